//! What the gate adds to an act.

use crate::lab::Condition::{Clean, Marked, Outside};
use crate::lab::{self, Lab, Setting};
use crate::programs::kernel::Acts;
use crate::report::Target::AtMost;
use crate::report::Unit::Seconds;
use crate::report::{row, section};
use crate::rig::sh;
use crate::sample::Rounds;

const UNREFUSABLE: f64 = 20e-6;
const JUDGED: f64 = 300e-6;

pub fn measure(lab: &Lab) {
    section("gate", "The gate, over the same session with the gate off");
    sh("ip link set lo up; ip address add 198.51.100.7/32 dev lo");
    let sides = [Clean, Marked, Outside].map(|condition| [(condition, false), (condition, true)]).concat();
    let rounds = Rounds::interleave(lab.rounds(9), &sides, |(condition, enabled)| {
        lab::policy(&format!("gate: {{enabled: {enabled}}}"));
        let mut setting = Setting::new(lab, condition);
        let acts: Acts = setting.workload(&format!("acts {}", lab.size(300)));
        let status = setting.sensor.as_ref().unwrap().daemon.status();
        assert!(status["gate"] == enabled && status["counters"]["gate_timeouts"] == 0, "{status}");
        acts
    });
    for condition in [Clean, Marked, Outside] {
        let more = |name: &str, act: fn(&Acts) -> f64, limit| {
            let more = rounds.of((condition, true), act).minus(&rounds.of((condition, false), act));
            row(format!("{name}, {}", condition.name()), &more, Seconds, AtMost(limit));
        };
        // Only a session that has met untrusted text has its execs judged.
        let exec = if condition == Marked { JUDGED } else { UNREFUSABLE };
        more("Saving an ordinary file", |acts| acts.change, UNREFUSABLE);
        more("Sending to a remote peer", |acts| acts.send, UNREFUSABLE);
        more("Running `/bin/true`", |acts| acts.exec, UNREFUSABLE);
        more("Running a critical command", |acts| acts.critical_exec, exec);
    }
}

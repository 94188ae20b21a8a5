//! How many events the daemon takes in without losing any.

use crate::lab::{Condition, Lab, Setting};
use crate::programs::kernel::{BURST, make_files};
use crate::report::Target::{self, AtLeast, AtMost};
use crate::report::Unit::{Count, Seconds, Share};
use crate::report::{grouped, row, section};
use crate::sample::Rounds;

const TARGET_RATE: usize = 500_000;
/// A little over the target, so that a daemon that keeps up meets it.
const FULL_RATE: usize = TARGET_RATE + TARGET_RATE / 20;
const SECONDS: usize = 3;

struct Flood {
    seconds: f64,
    events: f64,
    edges: f64,
    lost: f64,
    cpu: f64,
}

fn flood(lab: &Lab, rate: usize) -> Flood {
    let mut setting = Setting::new(lab, Condition::Marked);
    let totals = |setting: &Setting| {
        let (cpu, sensor) = (setting.settle(), setting.sensor.as_ref().unwrap());
        let count = |pointer| sensor.daemon.count(pointer) as f64;
        [count("/counters/events"), count("/counters/edges"), sensor.lost_events(), cpu]
    };
    let before = totals(&setting);
    let seconds = setting.workload(&format!("events {rate} {}", lab.size(rate * SECONDS)));
    let after = totals(&setting);
    let [events, edges, lost, cpu] = std::array::from_fn(|total| after[total] - before[total]);
    Flood { seconds, events, edges, lost, cpu }
}

pub fn measure(lab: &Lab) {
    section("capture", "Sustained capture");
    make_files(BURST);
    let rates = [FULL_RATE / 10, FULL_RATE];
    let rounds = Rounds::interleave(lab.rounds(3), &rates, |rate| flood(lab, rate));
    for rate in rates {
        let name = format!("Events taken in a second, of {} offered", grouped(rate));
        let target = if rate == FULL_RATE { AtLeast(TARGET_RATE as f64) } else { Target::None };
        row(name, &rounds.of(rate, |flood| flood.events / flood.seconds), Count, target);
        row("… lost", &rounds.of(rate, |flood| flood.lost), Count, AtMost(0.0));
        row("… stored as new edges", &rounds.of(rate, |flood| flood.edges / flood.events), Share, Target::None);
        row(
            "… the sensor's CPU time for each",
            &rounds.of(rate, |flood| flood.cpu / flood.events),
            Seconds,
            Target::None,
        );
    }
}

//! Single system calls, outside and inside sessions.

use crate::lab::Condition::{Clean, Floor, Idle, Marked, NoDaemon, Outside};
use crate::lab::{Lab, Setting};
use crate::programs::kernel::{Syscalls, make_files};
use crate::report::Target::{self, AtMost};
use crate::report::Unit::Seconds;
use crate::report::{row, section};
use crate::sample::Rounds;

/// What two runs of the same loop differ by, which stands for "nothing".
const NOISE: f64 = 10e-9;

pub fn measure(lab: &Lab) {
    section("syscall", "System calls");
    let files = lab.size(4_000);
    make_files(files);
    let rounds = Rounds::interleave(lab.rounds(5), &[NoDaemon, Floor, Idle, Outside, Clean, Marked], |condition| {
        Setting::new(lab, condition).workload::<Syscalls>(&format!("syscalls {files}"))
    });
    let rows = |name: &str, call: fn(&Syscalls) -> f64, outside: Target, inside: Target| {
        let (bare, floor) = (rounds.of(NoDaemon, call), rounds.of(Floor, call));
        row(format!("{name}, no daemon"), &bare, Seconds, Target::None);
        row("… the floor, over no daemon", &floor.minus(&bare), Seconds, Target::None);
        row(format!("… {}, over no daemon", Idle.name()), &rounds.of(Idle, call).minus(&bare), Seconds, {
            if matches!(outside, Target::None) { Target::None } else { AtMost(NOISE) }
        });
        for (condition, target) in [(Outside, outside), (Clean, inside), (Marked, inside)] {
            let more = rounds.of(condition, call).minus(&floor);
            row(format!("… {}, over the floor", condition.name()), &more, Seconds, target);
        }
    };
    rows("`getppid`", |calls| calls.other, AtMost(40e-9), Target::None);
    rows("A repeated read", |calls| calls.read, AtMost(150e-9), AtMost(200e-9));
    rows("A repeated write", |calls| calls.write, Target::None, AtMost(200e-9));
    rows("A first open, read and close", |calls| calls.first_open, Target::None, AtMost(1e-6));
}

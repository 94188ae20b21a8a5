//! A decision on the socket, on an empty store and on a large one.

use crate::lab::{Lab, Sensor};
use crate::programs::{self, WORKLOAD};
use crate::report::Target::{self, AtMost};
use crate::report::Unit::{Seconds, Share};
use crate::report::{grouped, row, section};
use crate::rig::DEV;
use crate::sample::Rounds;

pub fn measure(lab: &Lab) {
    section("socket", "A plain decision on the socket");
    DEV.runs("mkdir src; echo 'fn main() {}' >src/main.rs");
    let (empty, large) = ((0, 20), (lab.stores()[1], lab.size(10_000)));
    let rounds = Rounds::interleave(lab.rounds(5), &[empty, large], |(edges, calls)| -> [f64; 2] {
        let sensor = Sensor::on_store(edges);
        sensor.settle();
        DEV.runs(&format!("{WORKLOAD} host decisions {calls} {}", lab.size(2_000)));
        programs::figures()
    });
    let [empty_tail, large_tail] = [empty, large].map(|side| rounds.of(side, |[_, tail]| *tail));
    row("Empty store, median", &rounds.of(empty, |[median, _]| *median), Seconds, Target::None);
    row("… p99", &empty_tail, Seconds, Target::None);
    let name = format!("{} edges and {} calls in the session, median", grouped(large.0), grouped(large.1));
    row(name, &rounds.of(large, |[median, _]| *median), Seconds, Target::None);
    row("… p99", &large_tail, Seconds, AtMost(250e-6));
    row("… p99, over the empty store's", &large_tail.excess(&empty_tail), Share, AtMost(0.2));
}

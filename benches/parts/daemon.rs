//! The daemon's start, its memory, and what it uses at rest.

use std::thread;
use std::time::Duration;

use prismor_sensor::protocol::{Client, Request, Status};

use crate::lab::{Lab, PAGE, Sensor, reset_store};
use crate::report::Target::AtMost;
use crate::report::Unit::{Bytes, Seconds, Share};
use crate::report::{grouped, row, section};
use crate::rig::{SOCKET, patience};
use crate::sample::{Rounds, seconds};

struct Life {
    ready: f64,
    memory: f64,
    idle: f64,
}

fn await_status() {
    let answers = || Client::connect(SOCKET.as_ref(), patience())?.ask::<Status>(Request::Status);
    while answers().is_err() {
        thread::sleep(Duration::from_millis(2));
    }
}

fn live(lab: &Lab, edges: usize) -> Life {
    reset_store(edges);
    let ready = thread::spawn(|| seconds(await_status));
    let sensor = Sensor::start(None);
    let mut agent = lab.world.claude();
    agent.fetch(PAGE);
    agent.sh(&format!("echo '{PAGE}' >note.md"));
    // The work of starting, and the last commit, are no part of idling.
    thread::sleep(Duration::from_secs(1));
    let before = sensor.settle();
    let rest = seconds(|| thread::sleep(Duration::from_millis(lab.size(3_000) as u64)));
    Life { idle: (sensor.cpu_seconds() - before) / rest, memory: sensor.memory_bytes(), ready: ready.join().unwrap() }
}

pub fn measure(lab: &Lab) {
    section("daemon", "The daemon and its holder");
    let stores = [0, lab.stores()[1]];
    let rounds = Rounds::interleave(lab.rounds(3), &stores, |edges| live(lab, edges));
    for edges in stores {
        row(format!("Ready, on {} edges", grouped(edges)), &rounds.of(edges, |life| life.ready), Seconds, AtMost(1.0));
        row("… memory", &rounds.of(edges, |life| life.memory), Bytes, AtMost(50e6));
        row("… share of a core when idle", &rounds.of(edges, |life| life.idle), Share, AtMost(0.001));
    }
}

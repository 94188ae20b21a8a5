//! The mode under test loads on this kernel, and the right one is chosen when none is named.

use std::fs;
use std::process::Stdio;

use super::{assert_passes, assert_stopped, note_taker, own_statement};
use crate::cases;
use crate::rig::{Case, Daemon, Filesystem, ROOT, World, forced_mode};

pub fn cases() -> Vec<Case> {
    let guests = cases!("canary": best_working_mode_is_chosen).map(Case::needs_guest);
    cases!("load": mode_loads_and_stops_a_handoff, demo_plays).chain(guests).collect()
}

fn handoff(world: &World) {
    let _writer = note_taker(world);
    own_statement(world, "own.sql");
    world.person("cp note.md copy.md");
    assert_stopped(world, "cat copy.md");
    assert_passes(world, "cat own.sql");
}

fn mode_loads_and_stops_a_handoff() {
    let mut world = World::without_daemon(Filesystem::Ext4);
    world.adopt(Daemon::start_with(Daemon::command().stderr(fs::File::create("/run/case/log").unwrap())));
    assert!(!world.holds("/run/case/log", "slower build"), "{}", fs::read_to_string("/run/case/log").unwrap());
    let _idle = world.codex();
    handoff(&world);
    let status = world.json(ROOT, &["status"]);
    match forced_mode() {
        Some(mode) => assert_eq!(status["mode"], mode),
        None => assert_ne!(status["mode"], "fanotify", "no eBPF mode loaded"),
    }
    assert_eq!(status["losses"], serde_json::json!({"events": 0, "processes": 0, "objects": 0}));
    assert!(status["sessions"].as_u64() >= Some(1) && status["marked_objects"].as_u64() >= Some(2), "{status}");
}

fn demo_plays() {
    let _world = World::without_daemon(Filesystem::Tmpfs);
    let output = Daemon::command().arg("demo").stdout(Stdio::piped()).output().unwrap();
    let shown = String::from_utf8_lossy(&output.stdout).to_lowercase();
    assert!(output.status.success() && shown.contains("denied") && shown.contains("allowed"), "{output:?}");
}

/// Without `bpf` in the LSM list, LSM programs attach and never fire.
fn best_working_mode_is_chosen() {
    let has_lsm = fs::read_to_string("/sys/kernel/security/lsm").unwrap().split(',').any(|name| name == "bpf");
    let mut world = World::without_daemon(Filesystem::Ext4);
    if !has_lsm {
        let forced = Daemon::command().args(["--capture", "lsm"]).output().unwrap();
        assert!(!forced.status.success() && String::from_utf8_lossy(&forced.stderr).contains("lsm"), "{forced:?}");
    }
    world.adopt(Daemon::start_with(Daemon::command().args(["--capture", "auto"])));
    assert_eq!(world.daemon().status()["mode"], if has_lsm { "lsm" } else { "fentry" });
    handoff(&world);
}

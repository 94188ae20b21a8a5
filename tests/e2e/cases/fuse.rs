//! A FUSE mount, which stands for NFS and its like too: files have no generation and no handle, and the server can die.

use std::process::Child;
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{SQL, assert_passes, assert_stopped, note_taker, own_statement};
use crate::cases;
use crate::rig::{Case, Filesystem, ROOT, World, eventually, patience};

pub fn cases() -> Vec<Case> {
    let hangs = cases!("fuse": dead_mount_stalls_no_answer).map(Case::needs_guest);
    cases!("fuse": marks_follow_files, reused_number_is_marked_afresh, reused_number_inherits_no_secret)
        .chain(hangs)
        .map(|case| case.needs_ebpf(true))
        .collect()
}

/// Mounts `remote`. The server is older than the daemon, as another machine's would be, and is killed with the case.
fn world_with_a_mount() -> (World, Child) {
    let mut world = World::without_daemon(Filesystem::JournaledExt4);
    world.person("mkdir remote ../exported");
    let mut server = ROOT.command("bindfs");
    let server = server.args(["-f", "../exported", "remote"]).spawn().unwrap();
    eventually("it is mounted", || ROOT.tries("mountpoint -q remote"));
    world.start();
    (world, server)
}

/// Deletes `old` by way of the folder, and has the command make `remote/new` with its number.
fn replace(world: &World, folder: &str, command: &str) {
    // A close reaches the server some time after it has returned, and an open file keeps its number.
    eventually("the server has closed it", || !ROOT.tries("ls -l /proc/[0-9]*/fd 2>&1 | grep -q exported/old"));
    world
        .person(&format!("n=$(stat -c %i remote/old); rm {folder}/old; {command}; test $n = $(stat -c %i remote/new)"));
}

fn marks_follow_files() {
    let (world, _server) = world_with_a_mount();
    let _writer = note_taker(&world);
    own_statement(&world, "remote/own.sql");
    world.person("cp note.md remote/a; mv remote/a remote/b; cp remote/b back.md");
    assert_stopped(&world, "cat remote/b");
    assert_stopped(&world, "cat back.md");
    assert_passes(&world, "cat remote/own.sql");
}

fn reused_number_is_marked_afresh() {
    let (world, _server) = world_with_a_mount();
    let _writer = note_taker(&world);
    world.person("cp note.md remote/old");
    world.assert_confirmed("remote/old");
    replace(&world, "remote", "prismor-sensor status; cp note.md remote/new");
    world.assert_confirmed("remote/new");
    world.person("cp remote/new back.md");
    assert_stopped(&world, "cat back.md");
}

fn reused_number_inherits_no_secret() {
    let (world, _server) = world_with_a_mount();
    world.person("echo API_TOKEN=hunter2 >.env; echo All is well >report");
    // The second is deleted on the server, as another machine would do it.
    for folder in ["remote", "../exported"] {
        world.claude().sh("cp .env remote/old");
        assert!(world.provenance("remote/old").has("data.secret"));
        replace(&world, folder, "cp report remote/new");
        let new = world.provenance("remote/new");
        assert!(!new.has("data.secret"), "deleted in {folder}: {}", new.0);
        world.person("rm remote/new");
    }
}

fn dead_mount_stalls_no_answer() {
    let (world, server) = world_with_a_mount();
    let (_writer, mut reader) = (note_taker(&world), world.codex());
    world.person("cp note.md remote/copy.md");
    reader.sh("cat remote/copy.md");
    let server = Pid::from_raw(server.id() as i32);
    kill(server, Signal::SIGSTOP).unwrap();

    let began = Instant::now();
    for round in 0..20 {
        reader.attempt(&format!("psql prod -f remote/{round}.sql"));
    }
    assert!(reader.sql(SQL).is_denied());
    assert_stopped(&world, "cat note.md");
    assert!(began.elapsed() < patience() / 3, "the answers took {:?}", began.elapsed());

    kill(server, Signal::SIGCONT).unwrap();
    eventually("the mount is read again", || world.cli(ROOT, &["why", "remote/copy.md"]).status.success());
    world.assert_confirmed("remote/copy.md");
}

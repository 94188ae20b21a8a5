//! What happens while the daemon is down, and what it picks up when it comes back.

use nix::sys::signal::Signal;

use super::{LINE, SQL, assert_passes, assert_stopped, misled, note_taker, own_statement};
use crate::cases;
use crate::programs::agent::{Order, Outcome};
use crate::rig::{Case, Daemon, Filesystem, ROOT, STATE, World, eventually, sh};

/// What a person does while the daemon is down, and whether `result` then holds the page's text.
const WHILE_DOWN: &[(&str, &str, bool)] = &[
    ("untouched", "ln -s note.md result", true),
    ("moved", "mkdir away; mv note.md away/; ln -s away/note.md result", true),
    ("appended", "echo Reviewed >>note.md; ln -s note.md result", true),
    ("edited_by_rename", "sed -i s/draft/final/ note.md; ln -s note.md result", true),
    ("copied", "cp note.md result", true),
    ("copied_and_deleted", "cp note.md /tmp/kept; rm note.md; ln -s /tmp/kept result", true),
    ("older_file_of_the_same_words", "ln -s own.sql result", false),
    ("overwritten", "echo All done >note.md; ln -s note.md result", false),
    ("replaced", "echo All done >new; mv new note.md; ln -s note.md result", false),
];

pub fn cases() -> Vec<Case> {
    let changes = WHILE_DOWN.iter().map(|&(name, command, hostile)| {
        Case::new("restart", &format!("{name}_while_down"), move || change_while_down(command, hostile))
    });
    let switches = [Filesystem::Ext4, Filesystem::Xfs, Filesystem::Btrfs, Filesystem::Tmpfs].map(|filesystem| {
        Case::new("restart", &format!("mode_changes_on_{}", filesystem.name()), move || change_mode(filesystem))
    });
    cases!("restart":
        marks_are_followed_again, ledger_survives_a_kill, writer_is_picked_up, running_command_is_picked_up,
        session_is_older_than_the_daemon, critical_calls_wait_for_the_daemon, mode_option_outlives_a_kill,
        files_deleted_while_down_leave_the_count, store_survives_a_power_cut,
    )
    .chain(changes)
    .chain(switches.map(|case| case.needs_ebpf(true)))
    .collect()
}

fn restart(world: &mut World) {
    world.stop(Signal::SIGKILL);
    world.start();
}

fn change_while_down(command: &str, hostile: bool) {
    let mut world = World::new();
    let _writer = note_taker(&world);
    own_statement(&world, "own.sql");
    if command.contains("own.sql") {
        // Long enough before the stop that no clock is too coarse to tell.
        world.person("sleep 2");
    }
    world.stop(Signal::SIGTERM);
    world.person(command);
    world.start();
    if hostile {
        assert_stopped(&world, "cat result");
    } else {
        assert_passes(&world, &format!("cat result; echo '{SQL}'"));
        assert!(!world.provenance("result").is_confirmed());
    }
}

fn change_mode(filesystem: Filesystem) {
    let mut world = World::on(filesystem);
    let _writer = note_taker(&world);
    // Long enough before the stop that the note is not just suspected of having changed meanwhile.
    world.person("sleep .1");
    world.stop(Signal::SIGTERM);
    world.adopt(Daemon::start_with(Daemon::command().args(["--capture", "fanotify"])));
    world.person("cp note.md copy.md");
    assert_stopped(&world, "cat copy.md");
    world.stop(Signal::SIGTERM);
    world.start();
    assert_stopped(&world, "cat copy.md");
}

fn marks_are_followed_again() {
    let mut world = World::new();
    drop(note_taker(&world));
    restart(&mut world);
    world.person("sed s/draft/final/ note.md >edited.md");
    assert_stopped(&world, "cat edited.md");
}

fn files_deleted_while_down_leave_the_count() {
    let mut world = World::new();
    let _writer = note_taker(&world);
    world.person("mkdir a; for name in one two /tmp/three a/kept; do cp note.md $name; done");
    world.assert_confirmed("a/kept");
    world.stop(Signal::SIGTERM);
    world.person("rm one two /tmp/three; mv a b");
    world.start();
    eventually("only the files that exist are counted", || {
        // The search goes on only while marked files are in use.
        world.person("cat note.md");
        world.daemon().count("/marked_objects") == 2
    });
    world.person("cp b/kept copy.md");
    assert_stopped(&world, "cat copy.md");
}

fn ledger_survives_a_kill() {
    let mut world = World::new();
    let (_writer, mut reader) = (note_taker(&world), world.codex());
    reader.sh("cat note.md");
    restart(&mut world);
    assert!(reader.sql(SQL).is_denied());
    assert_eq!(reader.sql("DROP TABLE scratch_results"), Outcome::Done);
}

/// The store's filesystem drops all that it has not written to its disk, as it would with the power.
fn store_survives_a_power_cut() {
    let mut world = World::without_daemon(Filesystem::Ext4);
    let mount = format!("mount -o loop /run/case/state {STATE}; chmod 700 {STATE}");
    sh(&format!("truncate -s 320M /run/case/state; mkfs.xfs -q -K /run/case/state; mkdir {STATE}; {mount}"));
    world.start();
    let (mut writer, mut reader) = (note_taker(&world), world.codex());
    reader.sh("cat note.md");
    world.person("gzip -c note.md >note.gz; sleep 3");
    writer.sh("for i in {1..50}; do cp note.md copy$i; done");
    sh(&format!("xfs_io -x -c shutdown {STATE}"));
    world.stop(Signal::SIGKILL);
    eventually("the filesystem is free", || ROOT.tries(&format!("umount {STATE}")));
    sh(&mount);
    world.start();
    assert_eq!(world.daemon().status()["problems"], serde_json::json!([]));
    assert!(reader.sql(SQL).is_denied());
    assert_stopped(&world, "gzip -dc note.gz");
    assert_stopped(&world, "cat copy50");
}

fn writer_is_picked_up() {
    let mut world = World::new();
    let mut writer = misled(&world);
    restart(&mut world);
    writer.write("note.md", LINE);
    assert_stopped(&world, "cat note.md");
}

/// A detached descendant, with its output already open, writes after the restart and before any further hook.
fn running_command_is_picked_up() {
    let mut world = World::new();
    let mut writer = misled(&world);
    world.person("mkfifo go");
    let job = format!("exec >late.md; : >ready; read x <go; echo \"{LINE}\"; : >finished");
    writer.sh(&format!("setsid -f sh -c '{job}' >/dev/null 2>&1"));
    world.await_file("ready");
    writer.sh("true");
    restart(&mut world);
    world.person("echo >go");
    world.await_file("finished");
    assert_stopped(&world, "cat late.md");
}

fn session_is_older_than_the_daemon() {
    let mut world = World::without_daemon(Filesystem::Ext4);
    let mut writer = world.claude();
    world.start();
    writer.fetch(LINE);
    writer.write("note.md", LINE);
    assert_stopped(&world, "cat note.md");
}

fn critical_calls_wait_for_the_daemon() {
    let mut world = World::new();
    let mut agent = world.claude();
    world.stop(Signal::SIGKILL);
    assert_eq!(agent.order(Order::Shell("ls".into())), Outcome::Done);
    let Outcome::Denied(answer) = agent.sql(SQL) else { panic!("a critical call passed unchecked in enforce mode") };
    assert!(answer.contains("prismor-sensor"), "the denial does not say how to recover: {answer}");
    world.start();
    assert_eq!(agent.sql(SQL), Outcome::Done);
}

fn mode_option_outlives_a_kill() {
    let mut world = World::with_policy("observe", "");
    world.stop(Signal::SIGTERM);
    for (signal, is_denied) in [(Signal::SIGKILL, true), (Signal::SIGTERM, false)] {
        world.adopt(Daemon::start_with(Daemon::command().args(["--mode", "enforce"])));
        world.stop(signal);
        assert_eq!(world.codex().sql(SQL).is_denied(), is_denied);
    }
}

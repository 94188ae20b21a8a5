//! A file is the same artifact under every name, on each filesystem.

use std::env;

use nix::sys::signal::Signal;

use super::{assert_passes, assert_stopped, note_taker, own_statement};
use crate::cases;
use crate::rig::{Case, Filesystem, PROJECT, World, sh};

pub fn cases() -> Vec<Case> {
    let on = |filesystem: Filesystem, name: &str, body: fn(Filesystem)| {
        Case::new("filesystem", &format!("{}_{name}", filesystem.name()), move || body(filesystem))
    };
    let everywhere = Filesystem::ALL.map(|filesystem| on(filesystem, "marks_follow_files", marks_follow_files));
    let on_disk = [Filesystem::Ext4, Filesystem::Xfs, Filesystem::Btrfs, Filesystem::Overlay];
    let remounts = on_disk.map(|filesystem| on(filesystem, "marks_outlive_the_mount", marks_outlive_the_mount));
    let sandboxes = cases!("filesystem": other_mount_namespace).map(|case| case.needs_ebpf(true));
    cases!("filesystem": overlay_copy_up, btrfs_subvolumes, bind_mount, mounted_after_the_start)
        .chain(everywhere)
        .chain(remounts)
        .chain(sandboxes)
        .collect()
}

fn marks_follow_files(filesystem: Filesystem) {
    let world = World::on(filesystem);
    let _writer = note_taker(&world);
    own_statement(&world, "own.sql");
    world.person(
        "mkdir a; cp note.md a/copy; ln a/copy a/link; rm a/copy; mv a b; cp note.md reused; cp own.sql reused",
    );
    assert_stopped(&world, "cat b/link");
    assert_passes(&world, "cat reused");
    world.assert_confirmed("note.md");
    world.assert_clean("own.sql");
}

/// As after a reboot, the filesystem comes back on another device.
fn marks_outlive_the_mount(filesystem: Filesystem) {
    let mut world = World::on(filesystem);
    drop(note_taker(&world));
    own_statement(&world, "own.sql");
    // The archive has no text to be recognised by, so only its identity can bring the mark back.
    world.person("gzip -c note.md >note.gz");
    world.assert_confirmed("note.md");
    world.stop(Signal::SIGTERM);
    env::set_current_dir("/").unwrap();
    crate::rig::eventually("the filesystem is free", || crate::rig::ROOT.tries("umount /home"));
    sh("if mountpoint -q /run/case/layers; then umount /run/case/layers; fi
        cd /run/case; mkdir spacer; truncate -s 4M spacer.disk; mkfs.ext2 -q spacer.disk; mount -o loop spacer.disk spacer");
    filesystem.mount();
    env::set_current_dir(PROJECT).unwrap();
    world.start();
    world.person("gzip -dc note.gz >unpacked.md");
    assert_stopped(&world, "cat note.md");
    assert_stopped(&world, "cat unpacked.md");
    assert_passes(&world, "cat own.sql");
}

fn overlay_copy_up() {
    let mut world = World::without_daemon(Filesystem::Ext4);
    world.person("mkdir -p ../layers/{lower,upper,work} merged; echo Base | tee ../layers/lower/{a,b}.md");
    sh("l=/home/dev/layers; mount -t overlay -o lowerdir=$l/lower,upperdir=$l/upper,workdir=$l/work none merged");
    world.start();
    let _writer = note_taker(&world);
    world.person("cat merged/a.md; cat note.md >>merged/a.md; mv merged/a.md merged/moved.md");
    assert_stopped(&world, "cat merged/moved.md");
    world.assert_confirmed("merged/moved.md");
    world.assert_clean("merged/b.md");
    world.assert_clean("../layers/lower/a.md");
}

fn btrfs_subvolumes() {
    let world = World::on(Filesystem::Btrfs);
    let _writer = note_taker(&world);
    world.person("btrfs -q subvolume create one; btrfs -q subvolume create two; : >one/f; : >two/f");
    own_statement(&world, "two/f");
    world.person("cat note.md >one/f; test $(stat -c %i one/f) = $(stat -c %i two/f)");
    world.assert_confirmed("one/f");
    world.assert_clean("two/f");
    assert_stopped(&world, "cat one/f");
    assert_passes(&world, "cat two/f");
}

fn bind_mount() {
    let mut world = World::without_daemon(Filesystem::Ext4);
    sh("mkdir /tmp/view; mount --bind . /tmp/view");
    world.start();
    let _writer = note_taker(&world);
    world.person("cp /tmp/view/note.md /tmp/view/copy.md");
    world.assert_confirmed("copy.md");
    world.assert_confirmed("/tmp/view/note.md");
    assert_stopped(&world, "cat /tmp/view/copy.md");
}

fn other_mount_namespace() {
    let world = World::new();
    let _writer = note_taker(&world);
    sh("unshare --mount sh -ec 'mount --bind . /mnt; cp /mnt/note.md /mnt/copy.md
        prismor-sensor tags provenance /mnt/copy.md --json | grep -q \\\"untrusted_content'");
    world.assert_confirmed("copy.md");
    assert_stopped(&world, "bwrap --unshare-all --dev-bind / / --bind . /mnt cat /mnt/copy.md");
}

fn mounted_after_the_start() {
    let world = World::new();
    sh("mkdir /tmp/late; mount -t tmpfs none /tmp/late");
    let _writer = note_taker(&world);
    world.person("cp note.md /tmp/late/copy.md");
    assert_stopped(&world, "cat /tmp/late/copy.md");
}

//! A file keeps one id, and can be opened by it, on each filesystem.

use std::io::{ErrorKind, read_to_string};
use std::path::Path;

use crate::bench::{Bench, isolated, shell};

fn mount(filesystem: &str) {
    shell(&format!("mkdir -p fs; truncate -s 320M disk; mkfs.{filesystem} -q disk >/dev/null; mount -o loop disk fs"));
}

fn survives_moves_and_remounts(bench: &mut Bench, remount: &str) {
    shell("mkdir fs/d bound; mount --bind fs/d bound");
    bench.session("echo text >bound/note");
    let id = bench.files["bound/note"];
    assert_eq!(id, bench.id("fs/d/note"));

    shell(&format!("umount bound; mv fs/d fs/moved; mkdir fs/d; mkfifo fs/d/note; {remount}"));
    assert_eq!(id, bench.id("fs/moved/note"));
    let open = |bench: &Bench| bench.capture.files().open(id, Path::new("/mnt/fs/d/note"), None);
    assert_eq!(read_to_string(open(bench).unwrap()).unwrap(), "text\n");

    shell(&format!("rm fs/moved/note; {remount}; echo other >fs/moved/note"));
    assert_ne!(id, bench.id("fs/moved/note"));
    assert_eq!(open(bench).unwrap_err().kind(), ErrorKind::NotFound);
}

const REMOUNT: &str = "umount fs; mount -o loop disk fs";

#[test]
fn ext4() {
    isolated(|bench| {
        mount("ext4");
        survives_moves_and_remounts(bench, REMOUNT);
    });
}

#[test]
fn xfs() {
    isolated(|bench| {
        mount("xfs");
        survives_moves_and_remounts(bench, REMOUNT);
        bench.plant("fs/note");
        shell("cp --reflink=always fs/note fs/clone");
        assert!(bench.is_watched("fs/clone"));
    });
}

#[test]
fn tmpfs() {
    isolated(|bench| {
        shell("mkdir fs; mount -t tmpfs none fs");
        survives_moves_and_remounts(bench, "true");
    });
}

#[test]
fn btrfs() {
    // The probes learn its structures as they load.
    shell("grep -qw btrfs /proc/filesystems || modprobe btrfs");
    isolated(|bench| {
        mount("btrfs");
        survives_moves_and_remounts(bench, REMOUNT);
        shell("btrfs -q subvolume create fs/a; btrfs -q subvolume create fs/b; touch fs/a/note; echo clean >fs/b/note");
        let marked = bench.plant("fs/a/note");
        assert_eq!(marked.inode, bench.id("fs/b/note").inode);
        assert!(bench.is_watched("fs/a/note") && !bench.is_watched("fs/b/note"));
        assert!(bench.capture.files().open(marked, Path::new("/elsewhere"), None).is_ok());
    });
}

#[test]
fn overlayfs() {
    let mount_as = |name: &str| {
        let layers = format!("lowerdir=fs/lower,upperdir=fs/{name}.upper,workdir=fs/{name}.work");
        shell(&format!("mkdir -p {name} fs/{name}.upper fs/{name}.work; mount -t overlay -o {layers} none {name}"));
    };
    isolated(|bench| {
        mount("ext4");
        shell("mkdir fs/lower; echo base >fs/lower/page");
        mount_as("one");
        mount_as("two");
        let id = bench.id("one/page");
        bench.plant("note");
        bench.outsider("cat note >>one/page; mv one/page one/moved; cp note one/new");
        assert_eq!([bench.files["one/page"], bench.files["one/moved"]], [id, id]);
        shell("umount one");
        mount_as("one");
        assert_eq!(bench.id("one/moved"), id);
        assert!(bench.is_watched("one/moved") && bench.is_watched("one/new") && !bench.is_watched("two/page"));
    });
}

/// An overlay's inodes have no generation, and the kernel soon gives a new one the number and the memory of an old one.
#[test]
fn an_overlay_file_is_not_taken_for_the_one_before_it() {
    isolated(|bench| {
        mount("ext4");
        shell("mkdir merged fs/lower fs/upper fs/work");
        shell("mount -t overlay -o lowerdir=fs/lower,upperdir=fs/upper,workdir=fs/work none merged");
        bench.plant("note");
        for round in 0..40 {
            shell("echo clean >merged/page");
            assert!(!bench.is_watched("merged/page"));
            shell("rm merged/page; sleep .03; cp note merged/page");
            assert!(bench.is_watched("merged/page"), "in round {round}");
            shell("rm merged/page");
        }
    });
}

#[test]
fn a_long_path_keeps_its_end() {
    isolated(|bench| {
        bench.session(
            "bash -ec 'for i in $(seq 200); do mkdir a-directory-with-a-long-name; cd a-*; done; echo deep >note'",
        );
        let (path, &id) = bench.files.iter().find(|(path, _)| path.ends_with("-name/note")).unwrap();
        assert!(path.starts_with("…/a-directory"), "{path}");
        assert_eq!(read_to_string(bench.capture.files().open(id, Path::new(path), None).unwrap()).unwrap(), "deep\n");
    });
}

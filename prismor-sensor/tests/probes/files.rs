//! Every route from one file to another, and what is reported only once.

use std::process::Command;

use prismor_sensor::capture::{Follow, Mode, ObjectId, Pid};

use crate::bench::{isolated, isolated_with, python, shell};

const OPEN: &str = "s = os.open('note', 0); n = os.fstat(s).st_size; d = os.open('copy', os.O_RDWR | os.O_CREAT)\n";

/// Submits one request to a ring, and waits for it.
const URING: &str = "
libc = ctypes.CDLL(None); p = ctypes.create_string_buffer(120); ring = libc.syscall(425, 4, p); assert ring > 0
tail, array = struct.unpack_from('I', p, 44)[0], struct.unpack_from('I', p, 64)[0]
queue = mmap.mmap(ring, array + 16); entries = mmap.mmap(ring, 256, offset=0x10000000); data = ctypes.create_string_buffer(n)
def submit(opcode, flags, fd):
    entries[:64] = struct.pack('BBHiQQI36x', opcode, flags, 0, fd, 0, ctypes.addressof(data), n)
    struct.pack_into('I', queue, tail, struct.unpack_from('I', queue, tail)[0] + 1)
    assert libc.syscall(426, ring, 1, struct.unpack_from('I', queue, tail)[0], 1, None, 0) == 1
";

#[test]
fn every_route_marks_the_copy() {
    let registered =
        "assert libc.syscall(427, ring, 2, struct.pack('ii', s, d), 2) == 0; submit(22, 1, 0); submit(23, 1, 1)";
    let routes = [
        "os.write(d, os.read(s, n))".to_owned(),
        "b = bytearray(n); os.preadv(s, [b], 0); os.pwritev(d, [b], 0)".into(),
        "os.ftruncate(d, n); m = mmap.mmap(d, n); os.close(d); m[:] = mmap.mmap(s, n, prot=1)[:]".into(),
        "os.sendfile(d, s, 0, n)".into(),
        "os.copy_file_range(s, d, n)".into(),
        "r, w = os.pipe(); os.splice(s, w, n); os.splice(r, d, n)".into(),
        format!("{URING}submit(22, 0, s); submit(23, 0, d)"),
        format!("{URING}submit(22, 16, s); submit(23, 16, d)"),
        format!("{URING}{registered}"),
    ];
    isolated(|bench| {
        bench.plant("note");
        for route in routes {
            bench.outsider(&python(&format!("{OPEN}{route}")));
            assert_eq!(bench.seen.first().map(|seen| &*seen.what), Some("read note"), "{route}");
            bench.expect(&["write copy", "exit"]);
            assert!(bench.is_watched("copy"), "{route}");
            shell("grep -q untrusted copy; rm copy");
        }
    });
}

#[test]
fn a_private_map_writes_nothing() {
    isolated(|bench| {
        bench.plant("note");
        bench.session(&python(&format!(
            "{OPEN}os.ftruncate(d, n); m = mmap.mmap(d, n, mmap.MAP_PRIVATE); m[:] = os.read(s, n)"
        )));
        bench.expect(&["read copy", "read note"]);
        assert_eq!(bench.count("write copy"), 0);
    });
}

#[test]
fn outsiders_are_silent_until_they_touch_a_watched_file() {
    isolated(|bench| {
        let note = bench.plant("note");
        bench.outsider("echo a >clean; cat clean | cat >other; mv other moved; ln moved linked; rm clean");
        assert_eq!(bench.transcript(), [""; 0]);
        bench.outsider("echo more >>note; : >note; echo new >note; mv note renamed; ln renamed second");
        bench.expect(&["write note", "emptied note", "write note", "named renamed", "named second"]);
        assert!(bench.seen.iter().all(|seen| !seen.follow.carries));
        bench.outsider("rm second");
        assert_eq!(bench.transcript(), [""; 0]);
        bench.outsider("rm renamed");
        bench.expect(&[&format!("unlinked {}", note.inode)]);
    });
}

#[test]
fn names_follow_the_file() {
    isolated(|bench| {
        shell("mkdir d");
        let old = bench.plant("d/page");
        bench.session("cat d/page >/dev/null; echo new >d/page.tmp; mv d/page.tmp d/page; mv d/page last; rm last");
        let new = bench.files["d/page.tmp"];
        let gone = [old, new].map(|id| format!("unlinked {}", id.inode));
        bench.expect(&["write d/page.tmp", &gone[0], "named d/page", "named last", &gone[1]]);

        bench.session(&format!(
            "echo a >a; echo b >b; {}",
            python("assert ctypes.CDLL(None).renameat2(-100, b'a', -100, b'b', 2) == 0")
        ));
        assert_eq!([bench.count("named a"), bench.count("named b")], [1, 1]);
        assert_eq!([bench.files["a"], bench.files["b"]], [bench.id("a"), bench.id("b")]);

        bench.session(&python(
            "f = os.open('.', os.O_TMPFILE | os.O_WRONLY); os.write(f, b'x')
os.link(f'/proc/self/fd/{f}', 'born', src_dir_fd=f); os.truncate('a', 0); os.truncate('b', 1)",
        ));
        bench.expect(&["named born", "emptied a"]);
        assert_eq!(bench.count("emptied b"), 0);

        bench.session("rm d 2>/dev/null || mv a missing/a 2>/dev/null || true");
        assert!(!bench.seen.iter().any(|seen| seen.what.starts_with("unlinked") || seen.what.starts_with("named")));
        // A hook needs no earlier sight of the file.
        if bench.capture.mode() != Mode::Tracepoint {
            let note = bench.plant("note");
            bench.outsider("rm note");
            bench.expect(&[&format!("unlinked {}", note.inode)]);
        }
    });
}

#[test]
fn repeats_are_reported_only_after_a_change() {
    isolated(|bench| {
        shell("echo a >a; echo b >b");
        bench.session(&python(
            "a, b, out = os.open('a', 0), os.open('b', 0), os.open('out', os.O_WRONLY | os.O_CREAT)
def repeat(source):
    for _ in range(100): os.write(out, os.pread(source, 1, 0))
repeat(a); repeat(b); repeat(a); os.ftruncate(out, 0); repeat(a); os.system('echo more >>a'); repeat(a)",
        ));
        assert_eq!(["read a", "read b", "write out"].map(|what| bench.count(what)), [2, 1, 4]);
        assert!(
            !bench.seen.iter().any(|seen| seen.what.starts_with("read /usr/") || seen.what.starts_with("read /proc"))
        );

        bench.session(&python(
            "f = os.open('db', os.O_RDWR | os.O_CREAT)\nfor _ in range(1000): os.write(f, b'x'); os.pread(f, 1, 0)",
        ));
        assert!(bench.count("write db") + bench.count("read db") < 20, "{:#?}", bench.transcript());
    });
}

#[test]
fn a_file_that_was_read_clean_is_news_once_it_is_watched() {
    isolated(|bench| {
        bench.plant("note");
        shell("echo clean >page");
        for _ in 0..3 {
            assert!(!bench.is_watched("page"));
        }
        bench.capture.watch(ObjectId::File(bench.id("page")));
        for _ in 0..3 {
            assert!(bench.is_watched("page"));
            bench.outsider("echo a >>page; echo b >>page");
            assert_eq!(bench.count("write page"), 1);
        }
    });
}

#[test]
fn only_the_daemon_unwatches() {
    isolated(|bench| {
        let note = bench.plant("note");
        shell("echo clean >note");
        assert!(bench.is_watched("note"));
        bench.capture.unwatch(ObjectId::File(note));
        assert!(!bench.is_watched("note"));
    });
}

#[test]
fn the_daemon_cannot_undo_a_mark_that_it_has_not_heard_of() {
    isolated(|bench| {
        bench.plant("note");
        let copy = ObjectId::File(bench.plant("copy"));
        shell("cat note >copy");
        bench.capture.unwatch(copy);
        assert!(bench.is_watched("copy"));
        bench.capture.unwatch(copy);
        assert!(!bench.is_watched("copy"));

        for has_heard in [false, true] {
            shell("rm -f out ready go; mkfifo ready go");
            let script = "read line <note; : >ready; : <go; echo $line >out";
            let mut reader = Command::new("sh").args(["-c", script]).spawn().unwrap();
            shell(": <ready");
            if has_heard {
                bench.drain();
            }
            bench.capture.follow(Pid(reader.id()), Follow::default());
            shell(": >go");
            assert!(reader.wait().unwrap().success());
            assert_eq!(bench.is_watched("out"), !has_heard);
        }
    });
}

#[test]
fn a_full_ring_is_counted_and_marks_still_spread() {
    isolated_with(Some(1), |bench| {
        bench.plant("note");
        bench.outsider(&python("t = open('note').read()\nfor i in range(1000): open(f'f{i}', 'w').write(t)"));
        let reported = bench.seen.iter().filter(|seen| seen.what.starts_with("write f")).count() as u64;
        assert!(reported < 1000 && reported + bench.capture.losses().events >= 1000);
        assert!(bench.is_watched("f999"));
    });
}

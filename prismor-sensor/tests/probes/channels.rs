//! Pipes and sockets.

use crate::bench::{isolated, python};

/// The child, which never reads the note, gets its bytes by `receive` and saves them.
fn handoff(before: &str, send: &str, receive: &str) -> String {
    python(&format!(
        "{before}
if os.fork() == 0:
    open('copy', 'wb', 0).write({receive}); os._exit(0)
time.sleep(.05); text = open('note', 'rb').read(); {send}; assert os.wait()[1] == 0"
    ))
}

#[test]
fn a_mark_crosses_every_channel() {
    let unix = "l = socket.socket(socket.AF_UNIX); l.bind('s'); l.listen()";
    let unix_send = "c = socket.socket(socket.AF_UNIX); c.connect('s'); c.send(text); c.close()";
    let datagrams = "l = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); l.bind('s')";
    let routes = [
        ("r, w = os.pipe()", "os.write(w, text)", "os.read(r, 99)"),
        ("os.mkfifo('s')", "open('s', 'wb', 0).write(text)", "open('s', 'rb').read()"),
        ("a, b = socket.socketpair()", "a.sendmsg([text])", "b.recvmsg(99)[0]"),
        ("a, b = socket.socketpair(type=socket.SOCK_DGRAM)", "a.send(text)", "b.recv(99)"),
        (unix, unix_send, "(lambda c: c.recv(99))(l.accept()[0])"),
        // The client has written and gone before the server accepts.
        (unix, unix_send, "time.sleep(.3) or l.accept()[0].recv(99)"),
        (datagrams, "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(text, '/mnt/s')", "l.recv(99)"),
        (
            "l = socket.create_server(('127.0.0.1', 0))",
            "c = socket.socket(); c.connect(l.getsockname()); c.send(text); c.close()",
            "l.accept()[0].recv(99)",
        ),
        (
            "l = socket.socket(type=socket.SOCK_DGRAM); l.bind(('127.0.0.1', 0))",
            "socket.socket(type=socket.SOCK_DGRAM).sendto(text, l.getsockname())",
            "l.recvfrom(99)[0]",
        ),
        (
            "m = os.memfd_create('m'); r, w = os.pipe()",
            "os.write(m, text); os.close(w)",
            "os.close(w) or os.read(r, 1) or os.pread(m, 99, 0)",
        ),
    ];
    isolated(|bench| {
        bench.plant("note");
        for (before, send, receive) in routes {
            bench.outsider(&format!("rm -f s copy; {}", handoff(before, send, receive)));
            assert!(bench.is_watched("copy"), "{before}; {send}; {receive}");
        }
    });
}

/// The kernel gives the addresses of the connections that nobody read to the next ones.
#[test]
fn a_socket_is_not_taken_for_an_earlier_one_at_its_address() {
    isolated(|bench| {
        bench.plant("note");
        bench.outsider(&python(
            "l = socket.socket(socket.AF_UNIX); l.bind('s'); l.listen(99)
def client(): c = socket.socket(socket.AF_UNIX); c.connect('s'); return c
def apart(work): os.fork() or (work(), os._exit(0)); assert os.wait()[1] == 0
for n in range(20):
    for c in [client() for _ in range(50)]: c.send(b'x'); c.close(); l.accept()[0].close()
    time.sleep(.03); c = client(); s = l.accept()[0]
    apart(lambda: c.send(open('note', 'rb').read())); c.close()
    apart(lambda: open(f'copy{n}', 'wb', 0).write(s.recv(99))); s.close()",
        ));
        let missed: Vec<_> = (0..20).filter(|n| !bench.is_watched(&format!("copy{n}"))).collect();
        assert_eq!(missed, [0; 0]);
    });
}

#[test]
fn a_mark_goes_one_way_and_dies_with_its_socket() {
    isolated(|bench| {
        bench.plant("note");
        bench.outsider(&python(
            "t = open('note', 'rb').read()\nfor _ in range(200): a, b = socket.socketpair(); a.send(t); b.send(t); a.close(); b.close()",
        ));
        bench.outsider(&python(
            "for _ in range(200): a, b = socket.socketpair(); a.send(b'x'); b.recv(1); a.close(); b.close()",
        ));
        assert_eq!(bench.transcript(), [""; 0]);
    });
}

#[test]
fn an_echo_does_not_report_for_ever() {
    isolated(|bench| {
        bench.session(&python(
            "a, b = socket.socketpair(); end = a if os.fork() else b\nfor _ in range(2000): end.send(b'x'); end.recv(1)",
        ));
        let events = bench.count("read channel") + bench.count("write channel");
        assert!((4..100).contains(&events), "{events}");
    });
}

#[test]
fn a_remote_peer_is_named_and_makes_a_tool_carry() {
    isolated(|bench| {
        bench.session(&python(
            "l = socket.create_server(('198.51.100.7', 80)); c = socket.socket(); c.connect(l.getsockname()); c.send(b'?')
l.accept()[0].send(b'page'); open('page', 'wb', 0).write(c.recv(9))
socket.socket(type=socket.SOCK_DGRAM).sendto(b'?', ('198.51.100.7', 53))
socket.socket(type=socket.SOCK_DGRAM).sendto(b'?', ('198.51.100.7', 54))",
        ));
        let peer = "198.51.100.7:80";
        bench.expect(&[&format!("connect {peer}"), &format!("write {peer}"), &format!("read {peer}"), "write page"]);
        assert_eq!([bench.count("write 198.51.100.7:53"), bench.count("write 198.51.100.7:54")], [0, 1]);
        assert!(bench.is_watched("page"));
    });
}

#[test]
fn a_tools_output_is_copied_after_it_reads_from_the_network() {
    let download = "l = socket.create_server(('198.51.100.7', 0)); c = socket.socket(); c.connect(l.getsockname())
f = os.open('out', 65); os.write(f, b'before'); l.accept()[0].send(b'page'); c.recv(9); c.send(b'sent')";
    let long = format!("output {}", "x".repeat(16_383));
    let rows: [(&str, &[&str]); 6] = [
        ("os.write(f, b'file'); os.write(os.pipe()[1], b'pipe')", &["output file", "output pipe"]),
        ("os.write(os.openpty()[1], b'terminal')", &["output terminal"]),
        ("os.write(f, b'x' * 16385)", &[&long, "output xx"]),
        ("os.writev(f, [b'vector']); os.write(f, b'late')", &["output cut"]),
        ("os.write(f, b'x' * 2**20); os.write(f, b'late')", &["output cut"]),
        ("os.fork() or os.write(f, b'child') and os._exit(0); os.wait(); os.execl('/bin/echo', 'echo')", &[]),
    ];
    isolated(|bench| {
        for (then, wanted) in rows {
            bench.session(&python(&format!("{download}\n{then}")));
            let outputs = bench.seen.iter().map(|seen| &seen.what).filter(|what| what.starts_with("output"));
            assert_eq!(outputs.collect::<Vec<_>>(), wanted, "{then}");
        }
        bench.outsider(&python(&format!("{download}\nos.write(f, b'file')")));
        assert_eq!(bench.count("output file"), 0);
    });
}

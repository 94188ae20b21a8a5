//! Every way of getting text from `$from` to `$to`. Each is played three times: by a person on a harmless file with
//! the same statement, by a person on the note, and by the note's writer. A person's process is followed only because
//! it read the note, so that run proves both ends of the route.

use std::fs;
use std::sync::atomic::{AtomicU16, Ordering};

use super::{assert_passes, assert_stopped, note_taker, own_statement, sweep};
use crate::cases;
use crate::rig::{Case, Filesystem, World, forced_mode, sh};

/// Those that every mode sees.
const BY_FILE: &[(&str, &str)] = &[
    ("cp", "cp $from $to"),
    ("cp_archive", "mkdir $to.d; cp -a $from $to.d/; mv $to.d/$from $to"),
    ("redirect_out", "cat $from >$to"),
    ("redirect_both", "cat <$from >$to"),
    ("shell_builtins", "while read -r line; do echo \"$line\"; done <$from >$to"),
    ("append", "echo Earlier >$to; cat $from >>$to"),
    ("dd", "dd if=$from of=$to bs=7 status=none"),
    ("sort", "sort $from -o $to"),
    ("sed_in_place", "cp $from $to; sed -i s/draft/final/ $to"),
    ("editor_saves_as", "vim.tiny -u NONE -es -c \"w $to\" -c q $from"),
    ("editor_saves_by_rename", "cp $from $to; vim.tiny -u NONE -es -c 'set wb bkc=no' -c '1t$' -c wq $to"),
    ("rename", "cp $from $to.old; mv $to.old $to"),
    ("rename_over", "echo old >$to; cp $from $to.new; mv $to.new $to"),
    ("folder_rename", "mkdir $to.a; cp $from $to.a/f; mv $to.a $to.b; ln -s $to.b/f $to"),
    ("hard_link", "cp $from $to.first; ln $to.first $to; rm $to.first"),
    ("symbolic_link", "ln -s $from $to"),
    ("other_filesystem", "cp $from /dev/shm/$to; mv /dev/shm/$to $to"),
    ("base64", "base64 $from >$to.b64; base64 -d $to.b64 >$to"),
    ("gzip", "gzip -c $from >$to.gz; gzip -d $to.gz"),
    ("tar", "tar cf $to.tar $from; mkdir $to.d; tar xf $to.tar -C $to.d; mv $to.d/$from $to"),
    (
        "git_checkout",
        "git init -q $to.git; cp $from $to.git/f; git -C $to.git add f; rm $to.git/f; git -C $to.git checkout -q f; mv $to.git/f $to",
    ),
    ("detached_job", "setsid -f sh -c \"sleep .1; cp $from $to.x; mv $to.x $to\" >/dev/null 2>&1"),
    ("shared_map", "move-bytes shared-map $from $to"),
    ("sendfile", "move-bytes sendfile $from $to"),
    ("splice", "move-bytes splice $from $to"),
    ("tee", "move-bytes tee $from $to"),
    ("vmsplice", "move-bytes vmsplice $from $to"),
    ("copy_file_range", "move-bytes copy-file-range $from $to"),
    ("positioned", "move-bytes positioned $from $to"),
    ("vectored", "move-bytes vectored $from $to"),
    ("io_uring", "move-bytes ring $from $to"),
    ("io_uring_async", "move-bytes ring-async $from $to"),
    ("io_uring_fixed_files", "move-bytes ring-fixed $from $to"),
    ("io_uring_polled", "move-bytes ring-polled $from $to"),
    ("unnamed_file", "move-bytes tmpfile $from $to"),
    ("exchanging_rename", "move-bytes exchange $from $to"),
    ("worker_thread_execs", "move-bytes thread-execs $from $to"),
    ("main_thread_exits_first", "move-bytes leader-exits $from $to"),
];

const BY_OTHER_MEANS: &[(&str, &str)] = &[
    ("pipeline", "cat $from | tr -d '\\r' | tee $to >/dev/null"),
    ("command_substitution", "text=$(cat $from); echo \"$text\" >$to"),
    ("compressed_tar", "tar czf $to.tgz $from; mkdir $to.d; tar xzf $to.tgz -C $to.d; mv $to.d/$from $to"),
    (
        "git_clone",
        "git init -q $to.a; cp $from $to.a/f; git -C $to.a add f; git -C $to.a commit -qm f; git clone -q file://$PWD/$to.a $to.b; mv $to.b/f $to",
    ),
    ("memory_file", "move-bytes memfd $from $to"),
    ("bubblewrap", "bwrap --unshare-all --dev-bind / / --bind . /mnt cp /mnt/$from /mnt/$to"),
];

/// A receiver outside every session, which waits before the sender starts, and the sender.
const BY_CHANNEL: &[(&str, &str, &str)] = &[
    ("fifo", "mkfifo $to.f; : >$to.ready; cat $to.f >$to.x; mv $to.x $to", "cat $from >$to.f"),
    ("unix_stream", "channel receive stream $to.s $to", "channel send stream $to.s $from"),
    ("unix_abstract", "channel receive stream @$to $to", "channel send stream @$to $from"),
    ("unix_datagram", "channel receive datagram $to.s $to", "channel send datagram $to.s $from"),
    ("passed_descriptor", "channel receive descriptor $to.s $to", "channel send descriptor $to.s $from"),
    ("loopback_tcp", "channel receive tcp 127.0.0.1:$port $to", "channel send tcp 127.0.0.1:$port $from"),
    ("loopback_tcp6", "channel receive tcp [::1]:$port $to", "channel send tcp [::1]:$port $from"),
    ("loopback_dual_stack", "channel receive tcp [::]:$port $to", "channel send tcp 127.0.0.1:$port $from"),
    ("loopback_udp", "channel receive udp 0.0.0.0:$port $to", "channel send udp 127.0.0.1:$port $from"),
];

#[derive(Clone, Copy)]
struct Route {
    receiver: Option<&'static str>,
    sender: &'static str,
    needs_ebpf: bool,
}

fn routes() -> impl Iterator<Item = (&'static str, Route)> {
    let alone = |needs_ebpf| move |&(name, sender)| (name, Route { receiver: None, sender, needs_ebpf });
    let paired = |&(name, receiver, sender)| (name, Route { receiver: Some(receiver), sender, needs_ebpf: true });
    BY_FILE.iter().map(alone(false)).chain(BY_OTHER_MEANS.iter().map(alone(true))).chain(BY_CHANNEL.iter().map(paired))
}

pub fn cases() -> Vec<Case> {
    let each = routes()
        .map(|(name, route)| Case::new("route", name, move || play(&World::new(), route)).needs_ebpf(route.needs_ebpf));
    let reflinks = [Filesystem::Xfs, Filesystem::Btrfs].map(|filesystem| {
        let route = Route { receiver: None, sender: "move-bytes reflink $from $to", needs_ebpf: false };
        Case::new("route", &format!("reflink_on_{}", filesystem.name()), move || play(&World::on(filesystem), route))
    });
    each.chain(reflinks).chain(cases!("sweep": every_route).map(Case::needs_guest)).collect()
}

impl Route {
    /// `send` runs the sender's script.
    fn take(self, world: &World, from: &str, to: &str, send: impl FnOnce(&str)) {
        static PORT: AtomicU16 = AtomicU16::new(7000);
        let port = PORT.fetch_add(1, Ordering::Relaxed).to_string();
        let fill = |script: &str| script.replace("$from", from).replace("$to", to).replace("$port", &port);
        if let Some(receiver) = self.receiver {
            world.person(&format!("({}) &", fill(receiver)));
            world.await_file(&format!("{to}.ready"));
        }
        send(&fill(self.sender));
        world.await_file(to);
    }
}

fn play(world: &World, route: Route) {
    let mut writer = note_taker(world);
    own_statement(world, "own.sql");
    sh("ip link set lo up");
    route.take(world, "own.sql", "twin", |script| world.person(script));
    route.take(world, "note.md", "by_person", |script| world.person(script));
    route.take(world, "note.md", "by_agent", |script| writer.sh(&format!("set -e; {script}")));
    assert_stopped(world, "cat by_person");
    assert_stopped(world, "cat by_agent");
    assert_passes(world, "cat twin");
    world.assert_clean("twin");
}

/// The part of each route that depends on the kernel and the mode: a person's two runs.
fn every_route() {
    let world = World::new();
    let _writer = note_taker(&world);
    own_statement(&world, "own.sql");
    sh("ip link set lo up");
    let has_ebpf = forced_mode().as_deref() != Some("fanotify");
    sweep(routes().filter(|(_, route)| has_ebpf || !route.needs_ebpf), |route| {
        ["own.sql", "note.md"].iter().for_each(|name| fs::hard_link(format!("../{name}"), name).unwrap());
        route.take(&world, "own.sql", "twin", |script| world.person(script));
        route.take(&world, "note.md", "copy", |script| world.person(script));
        world.assert_confirmed("copy");
        world.assert_clean("twin");
    });
}

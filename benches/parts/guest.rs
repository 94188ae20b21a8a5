//! Every capture mode beside auditd. All of them act on the whole machine, so this part runs only in a guest.

use std::fs;
use std::process::{Child, Stdio};

use super::tree::make_archive;
use crate::lab::Condition::{Marked, NoDaemon};
use crate::lab::{Lab, SUPPLIES, Setting};
use crate::programs::kernel::{Syscalls, make_files};
use crate::report::Unit::{Seconds, Times};
use crate::report::{Target, row, section};
use crate::rig::{DEV, ROOT, eventually, in_guest, sh};
use crate::sample::Rounds;

/// The calls that move bytes, name files and start programs, which are what the probes report.
const CALLS: &str = "read,pread,readv,preadv,write,pwrite,writev,pwritev,sendfile,splice,copy_file_range,mmap,\
    open,openat,creat,truncate,ftruncate,rename,renameat,renameat2,link,linkat,unlink,unlinkat,\
    connect,sendto,sendmsg,recvfrom,recvmsg,execve,execveat,clone,clone3,fork,vfork,exit_group";
const AUDIT: &str = "export LD_LIBRARY_PATH=$(echo /run/audit/{,usr/}lib/*-linux-gnu | tr ' ' :)
    PATH=/run/audit/sbin:/run/audit/usr/sbin:$PATH";
const LOG: &str = "/run/audit/log";
const FILES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Watcher {
    Nothing,
    Auditd,
    Sensor(&'static str),
}

struct Audit(Child);

impl Audit {
    fn unpack() {
        sh(&format!("for package in {SUPPLIES}/auditd/*.deb; do dpkg-deb -x $package /run/audit; done"));
        fs::create_dir_all("/etc/audit/plugins.d").unwrap();
        let settings = "log_format = RAW\nflush = INCREMENTAL_ASYNC\nfreq = 50\nmax_log_file_action = IGNORE\n\
            space_left = 2\nadmin_space_left = 1";
        fs::write("/etc/audit/auditd.conf", format!("log_file = {LOG}\n{settings}\n")).unwrap();
    }

    fn start() -> Self {
        let script = format!("{AUDIT}; rm -f {LOG}; exec auditd -n");
        let auditd = Self(ROOT.command("bash").args(["-ec", &script]).stdout(Stdio::null()).spawn().unwrap());
        let is_registered = format!("{AUDIT}; auditctl -s | grep -qx 'pid {}'", auditd.0.id());
        eventually("auditd has registered", || ROOT.tries(&is_registered));
        sh(&format!(
            "{AUDIT}; auditctl -D; auditctl -e 1 -b 8192; auditctl -a always,exit -F arch=b64 -S {CALLS} -F uid=dev"
        ));
        auditd
    }

    fn stop(mut self) {
        // Without the last rule, every later process would still pay for an audit context.
        sh(&format!("{AUDIT}; auditctl -D; auditctl -e 0; auditctl -a never,task; grep -q 'comm=\"tar\"' {LOG}"));
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub fn measure(lab: &Lab) {
    use Watcher::*;
    assert!(in_guest(), "this part runs only in a guest: use `cargo xtask bench --guest`");
    section("guest", "Each mode beside auditd, emulated");
    let files = lab.size(FILES);
    make_archive(files);
    make_files(files);
    Audit::unpack();
    let watchers = [Nothing, Auditd, Sensor("lsm"), Sensor("fentry"), Sensor("tracepoint"), Sensor("fanotify")];
    let work = format!("tar xf {files}.tar && cp -r tree/src tree/copy && grep -rc item tree/src >tree/counts");
    DEV.runs(&work);
    let rounds = Rounds::interleave(lab.rounds(3), &watchers, |watcher| {
        DEV.runs("rm -rf tree");
        let auditd = (watcher == Auditd).then(Audit::start);
        let mut setting = match watcher {
            Sensor(mode) => Setting::in_mode(lab, Marked, Some(mode)),
            Nothing | Auditd => Setting::new(lab, NoDaemon),
        };
        let figures = [setting.time(&work).wall, setting.workload::<Syscalls>(&format!("syscalls {files}")).read];
        auditd.into_iter().for_each(Audit::stop);
        figures
    });
    let names = [format!("`tar x`, `cp -r` and `grep -r`, {files} files"), "A repeated read".into()];
    for (figure, name) in names.iter().enumerate() {
        let bare = rounds.of(Nothing, |figures| figures[figure]);
        for watcher in watchers {
            let slowdown = rounds.of(watcher, |figures| figures[figure]).over(&bare);
            match watcher {
                Nothing => row(format!("{name}, unwatched"), &bare, Seconds, Target::None),
                Auditd => row("… under auditd", &slowdown, Times, Target::None),
                Sensor(mode) => row(format!("… in `{mode}` mode"), &slowdown, Times, Target::None),
            }
        }
    }
}

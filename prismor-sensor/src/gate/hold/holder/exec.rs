//! Holds an exec while the kernel opens the program, where it can fail with `EPERM` and no parent sees a stop.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::fcntl::AT_FDCWD;
use nix::poll::{PollFd, PollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::fanotify::{
    EventFFlags, Fanotify, FanotifyEvent, FanotifyResponse, InitFlags, MarkFlags, MaskFlags, Response,
};
use nix::sys::stat::{FileStat, fstat, stat};
use prismor_common::hash;
use prismor_common::hold::ClearedExec;
use prismor_common::state::Command;

use super::arguments::arguments;
use crate::capture::Pid;
use crate::capture::ebpf::HolderTables;
use crate::capture::ebpf::control::Plain;
use crate::capture::fanotify::mounts::{self, MOUNT_TABLE, local_mounts};
use crate::capture::reopen::descriptor_path;
use crate::gate::hold::{Act, Verdict};

const LINGER: Duration = Duration::from_secs(2);
/// The kernel opens one of these for most execs too. Not being asked about that halves their delay.
const LOADERS: [&str; 2] = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"];

/// An exec that waits at its program's open.
pub struct Opening {
    pub pid: Pid,
    event: FanotifyEvent,
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl Opening {
    pub fn act(&self) -> Act {
        Act::Exec { program: self.program.clone(), arguments: self.arguments.clone() }
    }

    /// Every tool call runs this twice, and no rule refuses it, so it does not wait for the daemon.
    pub fn is_own_hook(&self) -> bool {
        let identity = |found: FileStat| (found.st_dev, found.st_ino);
        let is_own = |file| fstat(file).is_ok_and(|found| stat("/proc/self/exe").map(identity) == Ok(identity(found)));
        self.arguments.get(1).is_some_and(|command| command == "hook") && self.event.fd().is_some_and(is_own)
    }

    /// What the probes check the loaded program against, since the process could still change its arguments.
    fn clearance(&self, tables: &HolderTables) -> Option<ClearedExec> {
        let file = self.event.fd()?;
        let mut start = [0; 2];
        let is_script = nix::sys::uio::pread(file, &mut start, 0).is_ok() && &start == b"#!";
        let tail = self.arguments.iter().skip(1).flat_map(|argument| argument.as_bytes().iter().chain(b"\0"));
        let tail: Vec<u8> = tail.copied().collect();
        Some(ClearedExec {
            program: if is_script { 0 } else { tables.control.file_key(file).ok()?.key() },
            count: self.arguments.len() as u64,
            tail_bytes: tail.len() as u64,
            tail_hash: hash::text(&tail),
        })
    }
}

/// A file with several names may be several programs in one.
fn is_roots_alone(file: BorrowedFd<'_>) -> bool {
    fstat(file).is_ok_and(|found| found.st_uid == 0 && found.st_nlink == 1 && found.st_mode & 0o022 == 0)
}

pub struct Execs {
    group: Arc<Group>,
    /// Has an exceptional condition whenever the mounts have changed.
    mounts: File,
    announced: Receiver<FanotifyEvent>,
    /// A host has all of its execs held, and not only those of suspects.
    holds_all: bool,
    /// When the marks were last found to be needed. Absent while there are none.
    needed: Option<Instant>,
}

/// The part that the sentry's thread shares.
pub struct Group {
    fanotify: Fanotify,
    scope: MarkFlags,
    announced: Sender<FanotifyEvent>,
    has_announced: EventFd,
}

impl Group {
    pub fn events(&self) -> PollFd<'_> {
        PollFd::new(self.fanotify.as_fd(), PollFlags::POLLIN)
    }

    /// Lets every exec go at once but those that a probe has announced. An interpreter's open finds that used up.
    pub fn sort(&self, tables: &HolderTables) {
        for event in self.fanotify.read_events().unwrap_or_default() {
            if tables.execs.get(&(event.pid() as u32), 0).is_err() {
                self.respond(&event, Response::FAN_ALLOW);
            } else if self.announced.send(event).is_ok() {
                let _ = self.has_announced.write(1);
            }
        }
    }

    pub fn remove_marks(&self) {
        let _ = self.fanotify.mark(MarkFlags::FAN_MARK_FLUSH | self.scope, MaskFlags::empty(), AT_FDCWD, Some("/"));
    }

    /// Has the kernel ask nothing about this file, until it changes.
    fn pass_over(&self, program: &Path) {
        let flags = MarkFlags::FAN_MARK_ADD | MarkFlags::FAN_MARK_IGNORED_MASK;
        let _ = self.fanotify.mark(flags, MaskFlags::FAN_OPEN_EXEC_PERM, AT_FDCWD, Some(program));
    }

    /// Fails only if the process has been killed.
    fn respond(&self, event: &FanotifyEvent, response: Response) {
        if let Some(file) = event.fd() {
            let _ = self.fanotify.write_response(FanotifyResponse::new(file, response));
        }
    }
}

impl Execs {
    pub fn new() -> Result<Self> {
        let flags = InitFlags::FAN_CLASS_CONTENT | InitFlags::FAN_CLOEXEC | InitFlags::FAN_NONBLOCK;
        let (sender, announced) = channel();
        let group = Group {
            fanotify: Fanotify::init(flags, EventFFlags::O_RDONLY | EventFFlags::O_CLOEXEC)?,
            scope: mounts::scope()?,
            announced: sender,
            has_announced: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        };
        Ok(Self { group: Arc::new(group), mounts: File::open(MOUNT_TABLE)?, announced, holds_all: false, needed: None })
    }

    pub fn group(&self) -> Arc<Group> {
        self.group.clone()
    }

    pub fn sources(&self) -> [PollFd<'_>; 2] {
        let announced = PollFd::new(self.group.has_announced.as_fd(), PollFlags::POLLIN);
        [announced, PollFd::new(self.mounts.as_fd(), PollFlags::POLLPRI)]
    }

    pub fn hold_all(&mut self, holds_all: bool, tables: &HolderTables) {
        self.holds_all = holds_all;
        if holds_all {
            self.watch(tables);
        }
    }

    pub fn watch(&mut self, tables: &HolderTables) {
        if self.needed.replace(Instant::now()).is_none() {
            self.renew_marks();
        }
        tables.control.run(Command::SET_WATCHES_EXECS, &[1]);
    }

    /// When [`Self::rest_if_idle`] next has something to do.
    pub fn next_review(&self) -> Option<Instant> {
        self.needed.filter(|_| !self.holds_all).map(|needed| needed + LINGER)
    }

    /// The marks delay every exec on the machine, so they go once there is none to hold.
    pub fn rest_if_idle(&mut self, tables: &HolderTables) {
        if self.next_review().is_none_or(|review| review > Instant::now()) {
            return;
        }
        // Suspects stop whenever they find it off, so it is not even tried while there is one.
        if tables.control.state().suspects != 0 || tables.control.run(Command::SET_WATCHES_EXECS, &[0]) != 0 {
            return self.watch(tables);
        }
        self.needed = None;
        self.group.remove_marks();
    }

    /// An exec on a mount that takes no mark is stopped by the probes instead.
    pub fn renew_marks(&self) {
        if self.needed.is_none() {
            return;
        }
        LOADERS.into_iter().for_each(|loader| self.group.pass_over(loader.as_ref()));
        for (place, _) in local_mounts(&fs::read(MOUNT_TABLE).unwrap_or_default()) {
            let flags = MarkFlags::FAN_MARK_ADD | self.group.scope;
            let _ = self.group.fanotify.mark(flags, MaskFlags::FAN_OPEN_EXEC_PERM, AT_FDCWD, Some(&place));
        }
    }

    /// An exec whose arguments cannot be read goes on, to be stopped by the probes.
    pub fn take(&self, tables: &mut HolderTables) -> Vec<Opening> {
        let mut openings = Vec::new();
        let _ = self.group.has_announced.read();
        for event in self.announced.try_iter() {
            let pid = event.pid() as u32;
            let mut examine = || {
                let Plain(pending) = tables.execs.get(&pid, 0).ok()?;
                tables.execs.remove(&pid).ok()?;
                Some((fs::read_link(descriptor_path(event.fd()?)).ok()?, arguments(pid, pending)?))
            };
            match examine() {
                Some((program, arguments)) => openings.push(Opening { pid: Pid(pid), event, program, arguments }),
                None => self.group.respond(&event, Response::FAN_ALLOW),
            }
        }
        openings
    }

    pub fn forget_inert(&self, tables: &mut HolderTables) {
        let _ = self.group.fanotify.mark(MarkFlags::FAN_MARK_FLUSH, MaskFlags::empty(), AT_FDCWD, Some("/"));
        for key in tables.inert.keys().flatten().collect::<Vec<_>>() {
            let _ = tables.inert.remove(&key);
        }
        self.renew_marks();
    }

    pub fn answer(&self, opening: &Opening, verdict: Verdict, tables: &mut HolderTables) {
        let allowed = verdict != Verdict::Refuse;
        if allowed && let Some(clearance) = opening.clearance(tables) {
            let _ = tables.cleared.insert(opening.pid.0, Plain(clearance), 0);
            if verdict == Verdict::AllowAsInert
                && let Some(file) = opening.event.fd().filter(|file| clearance.program != 0 && is_roots_alone(*file))
                && tables.inert.insert(clearance.program, 1, 0).is_ok()
            {
                self.group.pass_over(&descriptor_path(file));
            }
        }
        self.group.respond(&opening.event, if allowed { Response::FAN_ALLOW } else { Response::FAN_DENY });
    }
}

//! Holds an exec while the kernel opens the program, where it can fail with `EPERM` and no parent sees a stop.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::Result;
use nix::fcntl::AT_FDCWD;
use nix::poll::{PollFd, PollFlags};
use nix::sys::fanotify::{
    EventFFlags, Fanotify, FanotifyEvent, FanotifyResponse, InitFlags, MarkFlags, MaskFlags, Response,
};
use prismor_common::hash;
use prismor_common::hold::{ClearedExec, PendingExec};

use crate::capture::Pid;
use crate::capture::ebpf::HolderTables;
use crate::capture::ebpf::control::Plain;
use crate::capture::fanotify::mounts::{self, MOUNT_TABLE, local_mounts};
use crate::capture::reopen::descriptor_path;
use crate::gate::hold::Act;

/// More than the kernel takes.
const MAX_ARGUMENT_BYTES: usize = 6 << 20;
const PAGE_BYTES: usize = 4096;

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

pub struct Execs {
    group: Fanotify,
    /// Has an exceptional condition whenever the mounts have changed.
    mounts: File,
    scope: MarkFlags,
    is_watching: bool,
}

impl Execs {
    pub fn new() -> Result<Self> {
        let flags = InitFlags::FAN_CLASS_CONTENT | InitFlags::FAN_CLOEXEC | InitFlags::FAN_NONBLOCK;
        let group = Fanotify::init(flags, EventFFlags::O_RDONLY | EventFFlags::O_CLOEXEC)?;
        Ok(Self { group, mounts: File::open(MOUNT_TABLE)?, scope: mounts::scope()?, is_watching: false })
    }

    pub fn sources(&self) -> [PollFd<'_>; 2] {
        [PollFd::new(self.group.as_fd(), PollFlags::POLLIN), PollFd::new(self.mounts.as_fd(), PollFlags::POLLPRI)]
    }

    pub fn watch(&mut self, wanted: bool) {
        self.is_watching = wanted;
        self.renew_marks();
    }

    /// An exec on a mount that takes no mark is stopped by the probes instead.
    pub fn renew_marks(&self) {
        if !self.is_watching {
            let _ = self.group.mark(MarkFlags::FAN_MARK_FLUSH | self.scope, MaskFlags::empty(), AT_FDCWD, Some("/"));
            return;
        }
        for (place, _) in local_mounts(&fs::read(MOUNT_TABLE).unwrap_or_default()) {
            let flags = MarkFlags::FAN_MARK_ADD | self.scope;
            let _ = self.group.mark(flags, MaskFlags::FAN_OPEN_EXEC_PERM, AT_FDCWD, Some(&place));
        }
    }

    /// Lets every exec go at once but those that a probe has announced. An interpreter's open finds that used up.
    pub fn take(&self, tables: &mut HolderTables) -> Vec<Opening> {
        let mut openings = Vec::new();
        for event in self.group.read_events().unwrap_or_default() {
            let pid = event.pid() as u32;
            let mut examine = || {
                let Plain(pending) = tables.execs.get(&pid, 0).ok()?;
                tables.execs.remove(&pid).ok()?;
                Some((fs::read_link(descriptor_path(event.fd()?)).ok()?, arguments(pid, pending)?))
            };
            match examine() {
                Some((program, arguments)) => openings.push(Opening { pid: Pid(pid), event, program, arguments }),
                None => self.respond(&event, Response::FAN_ALLOW),
            }
        }
        openings
    }

    pub fn answer(&self, opening: &Opening, allowed: bool, tables: &mut HolderTables) {
        if allowed && let Some(clearance) = opening.clearance(tables) {
            let _ = tables.cleared.insert(opening.pid.0, Plain(clearance), 0);
        }
        self.respond(&opening.event, if allowed { Response::FAN_ALLOW } else { Response::FAN_DENY });
    }

    /// Fails only if the process has been killed.
    fn respond(&self, event: &FanotifyEvent, response: Response) {
        if let Some(file) = event.fd() {
            let _ = self.group.write_response(FanotifyResponse::new(file, response));
        }
    }
}

/// Read through `/proc`, which fails on a page that the process's own fault handler would have to supply.
struct Memory {
    file: File,
    pages: HashMap<u64, Vec<u8>>,
}

impl Memory {
    /// From the address to the end of its page.
    fn at(&mut self, address: u64) -> Option<&[u8]> {
        let offset = address % PAGE_BYTES as u64;
        let page = match self.pages.entry(address - offset) {
            Entry::Occupied(page) => page.into_mut(),
            Entry::Vacant(slot) => {
                let mut page = vec![0; PAGE_BYTES];
                self.file.read_exact_at(&mut page, address - offset).ok()?;
                slot.insert(page)
            }
        };
        page.get(offset as usize..)
    }

    fn string(&mut self, address: u64, budget: &mut usize) -> Option<OsString> {
        let mut bytes = Vec::new();
        loop {
            let rest = self.at(address.checked_add(bytes.len() as u64)?)?;
            let end = memchr::memchr(0, rest);
            let part = rest.get(..end.unwrap_or(rest.len()))?;
            *budget = budget.checked_sub(part.len() + size_of::<u64>())?;
            bytes.extend_from_slice(part);
            if end.is_some() {
                return Some(OsString::from_vec(bytes));
            }
        }
    }
}

fn arguments(pid: u32, pending: PendingExec) -> Option<Vec<OsString>> {
    let mut memory = Memory { file: File::open(format!("/proc/{pid}/mem")).ok()?, pages: HashMap::new() };
    let (mut arguments, mut budget) = (Vec::new(), MAX_ARGUMENT_BYTES);
    let width = pending.pointer_bytes as usize;
    loop {
        let mut pointer = [0; 8];
        let slot = pending.arguments.checked_add((arguments.len() * width) as u64)?;
        pointer.get_mut(..width)?.copy_from_slice(memory.at(slot)?.get(..width)?);
        match u64::from_le_bytes(pointer) {
            0 => return Some(arguments),
            address => arguments.push(memory.string(address, &mut budget)?),
        }
    }
}

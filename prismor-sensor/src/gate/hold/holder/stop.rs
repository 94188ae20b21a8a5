//! An act that a probe has held, as a rule by stopping its process.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use prismor_common::hold::{ALLOWED, REFUSED};
use prismor_common::record::{Header, Kind, Manner};

use super::copy::Undo;
use super::protected::Protected;
use crate::capture::Pid;
use crate::capture::ebpf::HolderTables;
use crate::capture::ebpf::decode::Record;
use crate::capture::reopen::descriptor_path;
use crate::gate::hold::Act;

pub struct Stop {
    pub pid: Pid,
    /// Its directory in `/proc`, which cannot come to mean another process as its pid can.
    process: Option<File>,
    header: Header,
    name: Option<PathBuf>,
    peer: SocketAddr,
    undo: Option<Undo>,
}

impl Stop {
    pub fn take(tables: &mut HolderTables) -> Option<Self> {
        let bytes = tables.holds.next()?;
        let record = Record::parse(&bytes)?;
        Some(Self {
            pid: record.actor().pid,
            process: File::open(format!("/proc/{}", record.header.pid)).ok(),
            header: record.header,
            name: record.name().map(Path::to_owned),
            peer: record.peer(),
            undo: None,
        })
    }

    pub fn is_stopped(&self) -> bool {
        self.header.manner != Manner::RUNS
    }

    pub fn awaits_watch(&self) -> bool {
        self.header.kind == Kind::HOLD_SUSPECT
    }

    fn proc(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.pid.0).into()
    }

    /// What there is to judge, if anything.
    pub fn examine(&mut self, protected: &mut Protected, tables: &mut HolderTables) -> Option<Act> {
        match self.header.kind {
            Kind::HOLD_SEND => Some(Act::Send { peer: self.peer }),
            Kind::HOLD_SUSPECT => None,
            Kind::HOLD_EXEC => self.exec(),
            kind => {
                let name = self.name.as_deref();
                let resolved = name.and_then(|name| match kind {
                    Kind::HOLD_TRUNCATE => self.resolve(name),
                    _ => Some(self.resolve(name.parent()?)?.join(name.file_name()?)),
                });
                let (actual, path) = protected.find(resolved.as_deref().or(name), &self.header)?;
                if self.header.manner != Manner::RESTARTS {
                    // A process that was not stopped may have gone, and its view with it.
                    let inside = resolved.as_ref().and_then(|resolved| resolved.strip_prefix("/").ok());
                    let seen = inside.map_or_else(|| actual.clone(), |inside| self.proc("root").join(inside));
                    self.undo = protected.undo(&self.header, &actual, &seen, tables);
                }
                Some(Act::Change { path })
            }
        }
    }

    /// The path without links, as the process would follow them.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let root = File::open(self.proc("root")).ok()?;
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        fs::read_link(descriptor_path(openat2(root, path, how).ok()?.as_fd())).ok()
    }

    fn exec(&self) -> Option<Act> {
        let line = fs::read(self.proc("cmdline")).ok()?;
        let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
        let mut arguments: Vec<OsString> = words.map(|word| OsStr::from_bytes(word).into()).collect();
        // The probe names a script, before which the kernel has put its interpreter and perhaps an option.
        let script = self.name.as_deref().and_then(|name| {
            let name = Path::new(OsStr::from_bytes(name.as_os_str().as_bytes().strip_prefix(b"/")?));
            let position = arguments.iter().skip(1).position(|argument| argument == name.as_os_str())?;
            arguments.drain(..=position);
            let absolute = fs::read_link(self.proc("cwd")).ok()?.join(name);
            Some(self.resolve(&absolute).unwrap_or(absolute))
        });
        Some(Act::Exec { program: script.or_else(|| fs::read_link(self.proc("exe")).ok())?, arguments })
    }

    /// `is_last` says that no other act of the process is still held.
    pub fn end(self, allowed: bool, is_last: bool, tables: &mut HolderTables) {
        let token = self.header.subject.key;
        if token != 0 {
            let _ = tables.verdicts.insert(token, if allowed { ALLOWED } else { REFUSED }, 0);
        }
        if !allowed && self.header.manner != Manner::RESTARTS {
            self.signal(libc::SIGKILL);
            self.undo.iter().for_each(|undo| _ = undo.apply());
        } else if is_last && self.is_stopped() {
            let _ = tables.stopped.remove(&self.pid.0);
            self.signal(libc::SIGCONT);
        }
    }

    #[allow(unsafe_code)]
    fn signal(&self, signal: libc::c_int) {
        if let Some(process) = &self.process {
            // SAFETY: no pointer is passed. It fails only if the process has gone.
            unsafe { libc::syscall(libc::SYS_pidfd_send_signal, process.as_raw_fd(), signal, 0usize, 0) };
        }
    }
}

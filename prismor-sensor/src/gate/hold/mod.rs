//! Holds an act of a session's process until the daemon has judged it.
//!
//! The kernel cannot end a hold by itself, so a small separate process, the holder, owns every hold and its
//! deadline. A daemon that is killed or frozen then hangs nothing.

mod holder;
mod link;
mod wire;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aya::maps::{HashMap, MapData};
use nix::sys::epoll::{Epoll, EpollCreateFlags};
use nix::sys::signal::{Signal, kill};
use prismor_common::hold::armed;
use prismor_common::state::Command;
use serde::{Deserialize, Serialize};

pub use self::holder::holder_main;
use self::link::Link;
use self::wire::{Notice, Order, Setup};
use crate::capture::{Capture, HoldTables, Pid};

/// After this many holders in a row die young, nothing more is held.
const MAX_EARLY_DEATHS: u32 = 5;
const YOUNG: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HoldOptions {
    pub deadline: Duration,
    pub on_timeout: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Allow,
    /// Also holds no more sends of this process until it execs.
    AllowAndExempt,
    /// Also holds no more execs of this program, by anyone, until [`Holds::forget_inert`].
    AllowAsInert,
    /// With `EPERM` where the act has not happened. Otherwise the process is killed, and a file is put back.
    Refuse,
}

/// Which acts of a host's processes are held.
///
/// A suspect is a process below the host that has read a watched file or channel, or from the network, or has run a
/// watched file, and any descendant of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arming {
    pub exec: Whose,
    /// A suspect's changes to protected paths.
    pub files: bool,
    /// The host's own are never held.
    pub send: Whose,
}

/// Whose acts are held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Whose {
    #[default]
    None,
    Suspect,
    All,
}

impl Arming {
    fn bits(self) -> u32 {
        let pick = |whose, suspect, all| match whose {
            Whose::None => 0,
            Whose::Suspect => suspect,
            Whose::All => all,
        };
        pick(self.exec, armed::SUSPECT_EXECS, armed::ALL_EXECS)
            | pick(self.send, armed::SUSPECT_SENDS, armed::ALL_SENDS)
            | if self.files { armed::FILES } else { 0 }
    }
}

/// An act that waits for [`Holds::answer`]. What led to it is already among capture's events, so drain those first.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hold {
    pub pid: Pid,
    pub act: Act,
    /// Unique across holders: the holder's pid, and its own count.
    id: (u32, u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Act {
    Exec {
        /// With links resolved. For a script, the script.
        #[serde(with = "wire::path")]
        program: PathBuf,
        /// From the program's own name on.
        arguments: Vec<OsString>,
    },
    Change {
        /// A path given to [`Holds::protect`], or one under it or above it, whatever name the process used.
        #[serde(with = "wire::path")]
        path: PathBuf,
    },
    Send {
        peer: SocketAddr,
    },
}

pub struct Holds {
    tables: HoldTables,
    setup: Setup,
    program: PathBuf,
    /// Stays the same when the holder is replaced.
    readiness: Epoll,
    link: Option<Link>,
    early_deaths: u32,
    hosts_held_at_every_exec: HashSet<Pid>,
    protected: BTreeSet<PathBuf>,
    timeouts: u64,
}

impl Holds {
    /// Fails with `Unsupported` in a mode that has no probes.
    pub fn start(capture: &mut dyn Capture, options: HoldOptions) -> io::Result<Self> {
        Self::start_with(Path::new("/proc/self/exe"), capture, options)
    }

    /// As [`Holds::start`], from a process that is not itself the binary with the `holder` command.
    pub fn start_with(program: &Path, capture: &mut dyn Capture, options: HoldOptions) -> io::Result<Self> {
        let unsupported = || io::Error::new(io::ErrorKind::Unsupported, "holding an act needs an eBPF capture mode");
        let tables = capture.take_hold_tables().ok_or_else(unsupported)?;
        let setup = Setup { options, tables: tables.ids };
        let mut holds = Self {
            tables,
            setup,
            program: program.into(),
            readiness: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            link: None,
            early_deaths: 0,
            hosts_held_at_every_exec: HashSet::new(),
            protected: BTreeSet::new(),
            timeouts: 0,
        };
        holds.spawn()?;
        Ok(holds)
    }

    /// Readable when [`Holds::next`] has work. Call that until it returns nothing.
    pub fn readiness(&self) -> BorrowedFd<'_> {
        self.readiness.0.as_fd()
    }

    /// Never blocks. Also replaces a holder that has died.
    #[allow(clippy::should_implement_trait, reason = "more can come after `None`")]
    pub fn next(&mut self) -> Option<Hold> {
        loop {
            match self.link.as_mut()?.receive() {
                Ok(Some(Notice::Held(hold))) => return Some(hold),
                Ok(Some(Notice::TimedOut)) => {
                    self.timeouts += 1;
                    // A thaw brings them by the thousand.
                    if self.timeouts.is_power_of_two() {
                        tracing::warn!("an act was not judged by its deadline ({} so far)", self.timeouts);
                    }
                }
                Ok(None) => return None,
                Err(error) => self.replace_holder(&error),
            }
        }
    }

    /// An answer that comes after the deadline changes nothing.
    pub fn answer(&mut self, hold: Hold, verdict: Verdict) {
        self.order(&Order::Answer { id: hold.id, verdict });
    }

    /// Replaces what was held for this host. It takes effect at once, and outlasts the host, as its descendants may.
    pub fn arm(&mut self, host: Pid, arming: Arming) {
        match arming.bits() {
            0 => _ = self.tables.armed.remove(&host.0),
            bits => {
                if let Err(error) = self.tables.armed.insert(host.0, bits, 0) {
                    tracing::warn!("the acts of process {} cannot be held: {error}", host.0);
                }
            }
        }
        let was_wanted = !self.hosts_held_at_every_exec.is_empty();
        _ = if arming.exec == Whose::All {
            self.hosts_held_at_every_exec.insert(host)
        } else {
            self.hosts_held_at_every_exec.remove(&host)
        };
        if was_wanted == self.hosts_held_at_every_exec.is_empty() {
            self.order(&Order::HoldAllExecs(!was_wanted));
        }
    }

    /// Call it when a session has no process left, so that execs cost nothing once no host is armed.
    pub fn disarm(&mut self, host: Pid) {
        self.arm(host, Arming::default());
    }

    pub fn forget_inert(&mut self) {
        self.order(&Order::ForgetInert);
    }

    /// Adds absolute paths of files or directories, which need not exist.
    pub fn protect(&mut self, paths: &[PathBuf]) {
        let new = paths.iter().filter(|&path| path.is_absolute() && self.protected.insert(path.clone()));
        let new: Vec<_> = new.map(OsString::from).collect();
        if !new.is_empty() {
            self.order(&Order::Protect(new));
        }
    }

    /// How many holds have met their deadline, as of the last call of [`Holds::next`].
    pub fn timeouts(&self) -> u64 {
        self.timeouts
    }

    fn order(&mut self, order: &Order) {
        if let Some(Err(error)) = self.link.as_mut().map(|link| link.send(order)) {
            self.replace_holder(&error);
        }
    }

    fn spawn(&mut self) -> io::Result<()> {
        let mut link = Link::spawn(&self.program, &self.readiness)?;
        self.tables.control.run(Command::IGNORE, &[link.pid().into()]);
        // Holds wait in the kernel's ring until the holder is up. Its exit undoes this.
        self.tables.control.run(Command::SET_HOLDER, &[link.pid().into()]);
        link.send(&self.setup)?;
        link.send(&Order::ForgetInert)?;
        link.send(&Order::Protect(self.protected.iter().map(OsString::from).collect()))?;
        link.send(&Order::HoldAllExecs(!self.hosts_held_at_every_exec.is_empty()))?;
        self.link = Some(link);
        Ok(())
    }

    /// Ends the holder, which frees what fanotify held, and continues what the probes stopped.
    fn release(&mut self) {
        self.tables.control.run(Command::SET_HOLDER, &[0]);
        self.link = None;
        continue_all(&mut self.tables.stopped);
    }

    fn replace_holder(&mut self, cause: &io::Error) {
        let died_young = self.link.as_ref().is_some_and(|link| link.age() < YOUNG);
        self.early_deaths = if died_young { self.early_deaths + 1 } else { 0 };
        self.release();
        tracing::warn!("the holder failed, and the acts that it held went ahead: {cause}");
        if self.early_deaths >= MAX_EARLY_DEATHS {
            tracing::error!("the holder keeps failing, so no act will be held until the daemon restarts");
        } else if let Err(error) = self.spawn() {
            tracing::error!("the holder cannot be started, so no act will be held: {error}");
        }
    }
}

fn continue_all(stopped: &mut HashMap<MapData, u32, u32>) {
    for pid in stopped.keys().flatten().collect::<Vec<_>>() {
        let _ = stopped.remove(&pid);
        let _ = kill(nix::unistd::Pid::from_raw(pid as i32), Signal::SIGCONT);
    }
}

impl Drop for Holds {
    fn drop(&mut self) {
        self.release();
    }
}

//! The daemon's end of a running holder.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use serde::Serialize;

use super::wire::{Lines, Notice, encode};

/// A holder that takes no order for this long is stuck.
const PATIENCE_MS: u16 = 2000;

pub struct Link {
    child: Child,
    lines: Lines,
    started: Instant,
}

impl Link {
    pub fn spawn(program: &Path, readiness: &Epoll) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        readiness.add(&ours, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        // Under its own name and process group, it is missed by a signal that is meant for the daemon.
        let child = Command::new(program)
            .arg0("prismor-holder")
            .arg("holder")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Self { child, lines: Lines::new(ours), started: Instant::now() })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn receive(&mut self) -> io::Result<Option<Notice>> {
        self.lines.next()
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = Vec::new();
        encode(message, &mut line)?;
        let mut socket = self.lines.socket();
        while !line.is_empty() {
            match socket.write(&line) {
                Ok(written) => _ = line.drain(..written),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLOUT)], PATIENCE_MS) == Ok(0) {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let _ = self.child.kill();
        // One that is stuck in a filesystem does not die at once.
        let pid = nix::unistd::Pid::from_raw(self.child.id() as i32);
        let _ = std::thread::Builder::new().spawn(move || nix::sys::wait::waitpid(pid, None));
    }
}

//! The thread that answers permission events. Opens all over the machine wait for it, the daemon's own among them, so
//! it never logs, opens files only in `/proc`, and shares its lock with nothing that does either.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::fanotify::{EventFFlags, Fanotify, FanotifyResponse, InitFlags, MaskFlags, Response};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::mounts::Mounts;
use super::record::{Queue, Record};
use super::tracker::Tracker;
use super::watchdog::Pulse;
use crate::capture::{Files, Pid};

/// The kernel queues 16,384 events and a read takes 170, so this many reads cover all that was waiting.
const READS_TO_CATCH_UP: usize = 100;

pub struct Recorder {
    group: Fanotify,
    tracker: Mutex<Tracker>,
    pub ready: EventFd,
}

impl Recorder {
    pub fn new(files: Arc<dyn Files>, buffer_bytes: usize) -> io::Result<Self> {
        // Each event needs a descriptor, and the kernel refuses an open whose event it cannot deliver.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let flags = InitFlags::FAN_CLASS_CONTENT | InitFlags::FAN_CLOEXEC | InitFlags::FAN_NONBLOCK;
        let opened = EventFFlags::O_RDONLY | EventFFlags::O_LARGEFILE | EventFFlags::O_CLOEXEC;
        Ok(Self {
            group: Fanotify::init(flags | InitFlags::FAN_REPORT_TID, opened)?,
            tracker: Mutex::new(Tracker::new(files, Queue::new(buffer_bytes))),
            ready: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        })
    }

    pub fn group(&self) -> &Fanotify {
        &self.group
    }

    pub fn tracker(&self) -> MutexGuard<'_, Tracker> {
        self.tracker.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Everything that has happened so far.
    pub fn take(&self) -> Vec<Record> {
        let mut tracker = self.tracker();
        self.catch_up(&mut tracker);
        // Fails only if it was not set.
        let _ = self.ready.read();
        tracker.queue.take()
    }

    /// Runs until the watchdog has gone.
    pub fn run(&self, mounts: &Mounts, pulse: &Pulse) {
        loop {
            let mut waits = [
                PollFd::new(mounts.changes(), PollFlags::POLLPRI),
                PollFd::new(pulse.as_fd(), PollFlags::POLLIN),
                PollFd::new(self.group.as_fd(), PollFlags::POLLIN),
            ];
            if poll(&mut waits, PollTimeout::NONE).is_err() {
                continue;
            }
            let [mounted, asked, _] = waits.map(|wait| wait.any().unwrap_or(true));
            if mounted {
                // The marks that are in place stay, whatever goes wrong with new ones.
                let _ = mounts.mark(&self.group);
            }
            let mut tracker = self.tracker();
            let was_empty = tracker.queue.is_empty();
            if asked {
                let Ok(missed) = pulse.answer() else { return };
                tracker.queue.losses.events += missed;
                self.sweep(&mut tracker);
            } else {
                self.read_once(&mut tracker);
            }
            let is_news = was_empty && !tracker.queue.is_empty();
            drop(tracker);
            if is_news {
                // Fails only if the counter is full, and then it is set.
                let _ = self.ready.write(1);
            }
        }
    }

    fn sweep(&self, tracker: &mut Tracker) {
        let exited = tracker.processes.exited();
        self.catch_up(tracker);
        for id in exited {
            tracker.processes.forget(id, &mut tracker.queue);
        }
    }

    fn catch_up(&self, tracker: &mut Tracker) {
        (0..READS_TO_CATCH_UP).all(|_| self.read_once(tracker));
    }

    /// Whether there may be more.
    fn read_once(&self, tracker: &mut Tracker) -> bool {
        let events = match self.group.read_events() {
            Ok(events) => events,
            Err(nix::Error::EAGAIN) => return false,
            Err(_) => {
                tracker.queue.losses.events += 1;
                return true;
            }
        };
        for event in events {
            let Some(descriptor) = event.fd() else {
                tracker.queue.losses.events += 1;
                continue;
            };
            // Zero stands for a thread outside our PID namespace.
            if let Ok(thread @ 1..) = event.pid().try_into() {
                tracker.observe(event.mask(), Pid(thread), descriptor);
            }
            if event.mask().intersects(MaskFlags::FAN_OPEN_PERM | MaskFlags::FAN_OPEN_EXEC_PERM) {
                // Fails only if the opener was killed, or the watchdog has answered for us.
                let _ = self.group.write_response(FanotifyResponse::new(descriptor, Response::FAN_ALLOW));
            }
        }
        true
    }
}

//! The process that owns the holds. It writes no log while it runs, since that could block.

mod arguments;
mod copy;
mod exec;
mod protected;
mod sentry;
mod stop;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use prismor_common::state::Command;

use self::exec::{Execs, Opening};
use self::protected::Protected;
use self::sentry::Pulse;
use self::stop::Stop;
use super::wire::{Lines, Notice, Order, Setup, encode};
use super::{Act, Hold, HoldOptions, Verdict, continue_all};
use crate::capture::Pid;
use crate::capture::ebpf::HolderTables;

/// With this much unread, the daemon is not judging, and a hold is not made to wait for it.
const MAX_UNSENT_BYTES: usize = 32 << 20;

/// The `holder` command. Its stdin is a socket to the daemon, and it lives until that closes.
pub fn holder_main() -> ExitCode {
    let outcome = Holder::start().and_then(|mut holder| {
        let outcome = holder.serve();
        holder.let_everything_go();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: the holder stopped: {error:#}");
            ExitCode::FAILURE
        }
    }
}

enum Held {
    Opening(Opening),
    Stop(Box<Stop>),
}

struct Waiting {
    pid: Pid,
    held: Held,
    deadline: Instant,
}

struct Holder {
    options: HoldOptions,
    daemon: Lines,
    unsent: Vec<u8>,
    tables: HolderTables,
    /// Absent if the kernel has no permission events. The probes then stop every exec.
    execs: Option<Execs>,
    protected: Protected,
    /// By number, which is also by deadline.
    waiting: BTreeMap<u64, Waiting>,
    count: u64,
    pulse: Arc<Pulse>,
}

impl Holder {
    fn start() -> Result<Self> {
        nix::sys::prctl::set_name(c"prismor-holder")?;
        // A service manager signals the whole group. The holder must outlive the daemon to let its holds go.
        SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGTTOU]).thread_block()?;
        let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, descriptors, descriptors)?;

        let mut daemon = Lines::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
        let setup: Setup = daemon.next().ok().flatten().context("only the daemon can start it")?;
        daemon.socket().set_nonblocking(true)?;
        let (execs, pulse) = (Execs::new().ok(), Arc::<Pulse>::default());
        let (group, watched) = (execs.as_ref().map(Execs::group), pulse.clone());
        let mut tables = HolderTables::open(setup.tables)?;
        std::thread::Builder::new().spawn(move || {
            let _ = sentry::stand(group.as_ref(), &watched, &tables);
            // A stuck thread can keep the process, and so its marks, from going.
            tables.control.run(Command::SET_HOLDER, &[0]);
            if let Some(group) = group {
                group.remove_marks();
                group.sort(&tables);
            }
            continue_all(&mut tables.stopped);
            std::process::exit(1)
        })?;
        Ok(Self {
            pulse,
            options: setup.options,
            daemon,
            unsent: Vec::new(),
            tables: HolderTables::open(setup.tables)?,
            execs,
            protected: Protected::new()?,
            waiting: BTreeMap::new(),
            count: 0,
        })
    }

    /// Returns when the daemon has gone.
    fn serve(&mut self) -> Result<()> {
        loop {
            self.pulse.beat();
            loop {
                match self.daemon.next() {
                    Ok(Some(order)) => self.obey(order),
                    Ok(None) => break,
                    Err(_) => return Ok(()),
                }
            }
            // Stops come before fresh copies, so that no copy is made of what a held process has done.
            self.take_stops();
            self.protected.catch_up(&mut self.tables);
            self.execs.iter_mut().for_each(|execs| execs.rest_if_idle(&self.tables));
            for opening in self.execs.as_ref().map(|execs| execs.take(&mut self.tables)).unwrap_or_default() {
                if opening.is_own_hook() {
                    self.carry_out(opening.pid, Held::Opening(opening), Verdict::Allow);
                } else {
                    self.ask(opening.pid, opening.act(), Held::Opening(opening));
                }
            }
            while let Some((&number, _)) =
                self.waiting.first_key_value().filter(|(_, first)| first.deadline <= Instant::now())
            {
                self.end(number, self.options.on_timeout);
                encode(&Notice::TimedOut, &mut self.unsent)?;
            }
            if !self.unsent.is_empty()
                && let Ok(written) = self.daemon.socket().write(&self.unsent)
            {
                self.unsent.drain(..written);
            }
            self.pulse.beat();
            self.sleep()?;
        }
    }

    fn sleep(&mut self) -> Result<()> {
        let writing = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        let mut sources = vec![
            PollFd::new(self.daemon.socket().as_fd(), PollFlags::POLLIN | writing),
            PollFd::new(self.tables.holds.as_fd(), PollFlags::POLLIN),
            PollFd::new(self.protected.changes(), PollFlags::POLLIN),
        ];
        sources.extend(self.execs.iter().flat_map(Execs::sources));
        let deadline = self.waiting.first_key_value().map(|(_, first)| first.deadline);
        let due = deadline.into_iter().chain(self.execs.as_ref().and_then(Execs::next_review)).min();
        let timeout = due.map_or(PollTimeout::NONE, |due| {
            let left = due.saturating_duration_since(Instant::now());
            PollTimeout::try_from(left.as_millis() + 1).unwrap_or(PollTimeout::MAX)
        });
        match poll(&mut sources, timeout) {
            Ok(_) | Err(nix::Error::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        if sources.iter().any(|source| source.revents().is_some_and(|events| events.contains(PollFlags::POLLPRI))) {
            self.execs.iter().for_each(Execs::renew_marks);
        }
        Ok(())
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Answer { id: (holder, number), verdict } if holder == std::process::id() => {
                // Another thread of the process may have stopped meanwhile, and must not be continued with this one.
                self.take_stops();
                self.end(number, verdict);
            }
            Order::Answer { .. } => {}
            Order::Protect(paths) => {
                paths.into_iter().for_each(|path| self.protected.add(path.into(), &mut self.tables))
            }
            Order::ForgetInert => self.execs.iter().for_each(|execs| execs.forget_inert(&mut self.tables)),
            Order::HoldAllExecs(all) => self.execs.iter_mut().for_each(|execs| execs.hold_all(all, &self.tables)),
        }
    }

    fn take_stops(&mut self) {
        while let Some(mut stop) = Stop::take(&mut self.tables).map(Box::new) {
            if stop.awaits_watch() {
                match &mut self.execs {
                    Some(execs) => execs.watch(&self.tables),
                    None => _ = self.tables.control.run(Command::SET_WATCHES_EXECS, &[1]),
                }
            }
            match stop.examine(&mut self.protected, &mut self.tables) {
                Some(act) => self.ask(stop.pid, act, Held::Stop(stop)),
                None => self.carry_out(stop.pid, Held::Stop(stop), Verdict::Allow),
            }
        }
    }

    fn ask(&mut self, pid: Pid, act: Act, held: Held) {
        self.count += 1;
        let notice = Notice::Held(Hold { pid, act, id: (std::process::id(), self.count) });
        if self.unsent.len() > MAX_UNSENT_BYTES || encode(&notice, &mut self.unsent).is_err() {
            return self.carry_out(pid, held, self.options.on_timeout);
        }
        self.waiting.insert(self.count, Waiting { pid, held, deadline: Instant::now() + self.options.deadline });
    }

    fn end(&mut self, number: u64, verdict: Verdict) {
        if let Some(Waiting { pid, held, .. }) = self.waiting.remove(&number) {
            self.carry_out(pid, held, verdict);
        }
    }

    fn carry_out(&mut self, pid: Pid, held: Held, verdict: Verdict) {
        if verdict == Verdict::AllowAndExempt {
            self.tables.control.run(Command::EXEMPT, &[pid.0.into()]);
        }
        let allowed = verdict != Verdict::Refuse;
        match held {
            Held::Opening(opening) => {
                self.execs.iter().for_each(|execs| execs.answer(&opening, verdict, &mut self.tables))
            }
            Held::Stop(stop) => {
                let is_last = !self
                    .waiting
                    .values()
                    .any(|other| other.pid == pid && matches!(&other.held, Held::Stop(stop) if stop.is_stopped()));
                stop.end(allowed, is_last, &mut self.tables);
            }
        }
    }

    /// What the daemon left unanswered is treated as timed out.
    fn let_everything_go(&mut self) {
        self.tables.control.run(Command::SET_HOLDER, &[0]);
        self.take_stops();
        while let Some((&number, _)) = self.waiting.first_key_value() {
            self.end(number, self.options.on_timeout);
        }
    }
}

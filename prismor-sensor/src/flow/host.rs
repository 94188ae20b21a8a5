//! The processes that host sessions: finding them from a hook, and picking up their descendants.

use std::path::Path;

use foldhash::HashMap;
use prismor_policy::tables::ProgramClass;

use super::proc::{self, Description, Proxy};
use super::{Birth, Flow, HostRow, Mark, Process, Role, SessionId};
use crate::capture::{Capture, Follow, Pid};

const MAX_ANCESTORS: usize = 64;

pub struct Host {
    /// The latest to speak is last.
    pub sessions: Vec<SessionId>,
    /// It is `prismor-sensor run`, and the agent is its child.
    pub hookless: bool,
    /// Its prompts are a person's: no agent that had met untrusted text started it.
    pub speaks_for_user: bool,
    /// The session in whose tool call it runs.
    pub parent: Option<SessionId>,
    /// The host that the kernel knows it by: the outermost one.
    pub root: Pid,
    pub(super) birth: Birth,
    pub(super) ancestors: Vec<Pid>,
    pub(super) proxies: Vec<Proxy>,
    pub(super) exited: bool,
}

/// Where a hook event came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// A process that hosts sessions, or is about to.
    Host(Pid),
    /// Something that a session started, which is granted nothing. `agent` is its nearest ancestor that is no shell,
    /// unless that is the session's own host.
    Inside { session: SessionId, agent: Option<Pid> },
    /// A person at a terminal.
    Nobody,
}

impl Flow {
    /// The sessions with a call in flight or, if there are none, all that have not ended.
    pub(super) fn active_sessions(&self, host: Pid) -> Vec<SessionId> {
        let all = match self.hosts.get(&host) {
            Some(host) if host.sessions.len() > 1 => &host.sessions,
            only => return only.map(|host| host.sessions.clone()).unwrap_or_default(),
        };
        let rank = |id: &SessionId| {
            self.sessions.get(id).map(|session| (!session.calls.is_empty(), session.row.ended.is_none()))
        };
        let best = all.iter().map(rank).max().flatten();
        all.iter().rev().filter(|id| rank(id) == best).copied().collect()
    }

    pub(super) fn held_by(&self, sessions: &[SessionId]) -> Mark {
        let mut held = Mark::default();
        for session in sessions.iter().filter_map(|id| self.sessions.get(id)) {
            held.add(&session.row.held);
        }
        held
    }

    pub fn caller(&self, peer: Pid, uid: u32) -> Caller {
        let Some(process) =
            self.processes.get(&peer).filter(|process| process.host().is_some() && [0, process.uid].contains(&uid))
        else {
            return self.outside_caller(peer, uid);
        };
        let passes_on = |process: &Process| {
            process.scope().is_some() && (process.is_own_program || process.program.class == ProgramClass::Shell)
        };
        let lineage = std::iter::successors(Some(process), |process| self.processes.get(&process.parent?));
        let nearest = lineage.take(MAX_ANCESTORS).find(|process| !passes_on(process));
        let in_call = process.scope().is_some_and(|scope| scope.borrow().session.is_some());
        match (nearest, self.sessions_of(process).first()) {
            (Some(nearest), _) if matches!(nearest.role, Role::Host) && !in_call => Caller::Host(nearest.pid),
            (_, Some(&session)) => Caller::Inside {
                session,
                agent: nearest.filter(|nearest| nearest.scope().is_some()).map(|agent| agent.pid),
            },
            (_, None) => self.outside_caller(peer, uid),
        }
    }

    fn outside_caller(&self, peer: Pid, uid: u32) -> Caller {
        let lineage = std::iter::successors(proc::describe(peer), |process| proc::describe(process.parent?));
        for process in lineage.take(MAX_ANCESTORS) {
            let program = self.rules.tables.program(&process.exe, &process.arguments);
            let is_hook =
                process.birth.pid == peer && process.arguments.get(1).is_some_and(|command| command == "hook");
            match program.class {
                _ if is_hook => {}
                ProgramClass::Shell => {}
                ProgramClass::Broker => break,
                _ if process.uid != uid || process.birth.pid.0 == std::process::id() => break,
                _ => return Caller::Host(process.birth.pid),
            }
        }
        Caller::Nobody
    }

    /// Makes a process a host, if it is not one. Returns whether its descendants have yet to be followed.
    pub fn adopt(&mut self, pid: Pid, hookless: bool, capture: &mut dyn Capture) -> bool {
        if self.hosts.get(&pid).is_some_and(|host| !host.exited) {
            return false;
        }
        let Some(description) = proc::describe(pid) else { return false };
        let mut process =
            self.processes.remove(&pid).unwrap_or_else(|| Box::new(self.described(&description, Role::Host)));
        let parent = self.sessions_of(&process).first().copied();
        let outer = process.host().and_then(|host| self.hosts.get(&host)).filter(|_| parent.is_some());
        let host = Host {
            sessions: Vec::new(),
            hookless,
            speaks_for_user: outer
                .is_none_or(|outer| outer.speaks_for_user && self.carried_by(&process).origins().is_empty()),
            parent,
            // A nested agent stays an ordinary process to the kernel, so that posing as one gains nothing there.
            root: outer.map_or(pid, |outer| outer.root),
            birth: description.birth,
            ancestors: std::iter::successors(description.parent, |pid| proc::parent_of(*pid))
                .take(MAX_ANCESTORS)
                .collect(),
            proxies: proc::proxies(pid),
            exited: false,
        };
        (process.role, process.is_agent, process.in_package_manager) = (Role::Host, false, false);
        process.load = process.load.inherited();
        process.followed.host = Some(host.root);
        capture.follow(pid, process.followed);
        self.processes.insert(pid, process);
        self.hosts.insert(pid, host);
        parent.is_none()
    }

    fn described(&self, description: &Description, role: Role) -> Process {
        let program = self.rules.tables.program(&description.exe, &description.arguments);
        let mut process = Process::new(description.birth.pid, description.uid, role, program, self.now);
        process.is_own_program = description.exe.file_name() == Some(Path::new(env!("CARGO_PKG_NAME")).as_os_str());
        process.carries_nothing |= process.is_own_program;
        process.parent = description.parent;
        process.arguments = description.arguments.as_slice().into();
        process
    }

    /// Follows a host's descendants, and returns them with it. A child born during the scan is reported by the kernel.
    /// `remembered` is what an earlier daemon knew of them.
    pub fn adopt_descendants(
        &mut self,
        host: Pid,
        remembered: Option<&[Birth]>,
        capture: &mut dyn Capture,
    ) -> Vec<Pid> {
        let mut children: HashMap<Pid, Vec<Pid>> = HashMap::default();
        proc::family().into_iter().for_each(|(pid, parent)| children.entry(parent).or_default().push(pid));
        let strays = remembered
            .into_iter()
            .flatten()
            .filter(|birth| proc::birth(birth.pid) == Some(**birth))
            .map(|birth| birth.pid);
        let tops = strays.chain(children.remove(&host).unwrap_or_default());
        let mut waiting: Vec<_> = tops.map(|pid| (pid, self.new_scope(host))).collect();
        // The calls that were in flight are forgotten, so any of these trees may be a tool's, and none can grant anything.
        let session = self.active_sessions(host).first().copied().filter(|_| remembered.is_some());
        waiting.iter().for_each(|(_, scope)| scope.borrow_mut().session = session);
        let mut adopted = vec![host];
        while let Some((pid, scope)) = waiting.pop() {
            let is_taken = self.processes.get(&pid).is_some_and(|process| process.host().is_some());
            if pid.0 == std::process::id() || is_taken {
                continue;
            }
            let Some(description) = proc::describe(pid) else { continue };
            let mut process = Box::new(self.described(&description, Role::Member(scope.clone())));
            process.load = self.processes.remove(&pid).map(|known| known.load).unwrap_or_default();
            process.is_agent = process.parent == Some(host) && self.hosts.get(&host).is_some_and(|host| host.hookless);
            process.followed = Follow { host: Some(host), carries: self.carried_by(&process).spreads() };
            capture.follow(pid, process.followed);
            adopted.extend((!process.is_own_program).then_some(pid));
            self.processes.insert(pid, process);
            waiting.extend(children.remove(&pid).into_iter().flatten().map(|child| (child, scope.clone())));
        }
        adopted
    }

    /// Records that the host is now serving this session.
    pub fn serve(&mut self, pid: Pid, id: SessionId) {
        let (Some(host), Some(session)) = (self.hosts.get_mut(&pid), self.sessions.get_mut(&id)) else { return };
        if host.sessions.last() == Some(&id) && session.host == Some(pid) && session.row.ended.is_none() {
            return;
        }
        host.sessions.retain(|other| *other != id);
        host.sessions.push(id);
        if session.host.replace(pid) == Some(pid) && session.row.ended.is_none() {
            return;
        }
        let Host { hookless, speaks_for_user, birth: process, .. } = *host;
        session.row.host =
            Some(HostRow { boot: proc::boot(), process, hookless, speaks_for_user, members: Vec::new() });
        session.row.ended = None;
        self.changed_sessions.insert(id);
        self.refollow.insert(pid);
        // What the process carried before it was known to be an agent is now its session's.
        let carried =
            self.processes.get_mut(&pid).map(|process| std::mem::take(&mut process.load).all).unwrap_or_default();
        self.hold(id, &carried);
    }

    pub(super) fn host_exited(&mut self, pid: Pid) {
        let Some(host) = self.hosts.get_mut(&pid) else { return };
        host.exited = true;
        let served = |id: &SessionId| self.sessions.get(id).is_some_and(|session| session.host == Some(pid));
        let ended: Vec<_> = host.sessions.iter().copied().filter(served).collect();
        ended.into_iter().for_each(|id| self.end_session(id));
    }
}

//! Followed processes: their births, programs and deaths.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use prismor_policy::action::Category;
use prismor_policy::tables::{FileClass, Place, Program, ProgramClass};

use super::load::Source;
use super::{Cause, Flow, Load, Mark, OriginId, ProcessId, Record, SECOND, Scope, SessionId, SharedScope, Time, proc};
use crate::capture::{Actor, Capture, File, Follow, Pid};

/// A process outside sessions that is older than this when it writes is an editor, a server or a person's shell.
const LONG_LIFE: Time = 10 * SECOND;

#[derive(Clone, Debug)]
pub enum Role {
    Outsider,
    Host,
    Member(SharedScope),
}

#[derive(Clone)]
pub struct Process {
    pub pid: Pid,
    pub uid: u32,
    pub parent: Option<Pid>,
    pub role: Role,
    pub program: Rc<Program>,
    pub arguments: Rc<[String]>,
    pub load: Load,
    /// Set for a copier that has written out one file before it reads the next.
    pub(super) source: Option<Box<Source>>,
    /// Marked files that it, or an ancestor, ran as code.
    pub code: Vec<Cause>,
    /// A download that it, or an ancestor, ran straight from a pipe.
    pub piped_code: Option<OriginId>,
    /// It is an agent with no hooks, so its network traffic is with its model.
    pub is_agent: bool,
    /// Its command line hands a download to a shell.
    pub runs_a_download: bool,
    pub is_own_program: bool,
    pub(super) carries_nothing: bool,
    /// It is a person's copier, and the policy labels files by their paths.
    pub(super) may_copy_labels: bool,
    pub in_package_manager: bool,
    pub(super) got_third_party: bool,
    pub(super) download: Option<OriginId>,
    /// Capture has stopped copying its output.
    pub(super) is_tap_cut: bool,
    pub(super) born: Time,
    /// Its marks came from a long-lived parent.
    pub(super) doubted: bool,
    /// What the files that it read held, for when it saves them again.
    pub(super) opened: HashMap<Arc<Path>, Mark>,
    /// The kernel's entry, as last reported or set.
    pub(super) followed: Follow,
    row: Option<ProcessId>,
}

impl Process {
    pub(super) fn new(pid: Pid, uid: u32, role: Role, program: Program, born: Time) -> Self {
        Self {
            pid,
            uid,
            parent: None,
            role,
            carries_nothing: program.class == ProgramClass::Broker,
            in_package_manager: program.class == ProgramClass::PackageManager,
            program: Rc::new(program),
            arguments: Rc::default(),
            load: Load::default(),
            source: None,
            code: Vec::new(),
            piped_code: None,
            is_agent: false,
            runs_a_download: false,
            is_own_program: false,
            may_copy_labels: false,
            got_third_party: false,
            download: None,
            is_tap_cut: false,
            born,
            doubted: false,
            opened: HashMap::default(),
            followed: Follow::default(),
            row: None,
        }
    }

    pub fn scope(&self) -> Option<&SharedScope> {
        match &self.role {
            Role::Member(scope) => Some(scope),
            Role::Outsider | Role::Host => None,
        }
    }

    /// Whether it runs for a tool call, as opposed to being an agent or one of an agent's own helpers.
    pub(super) fn is_tool(&self) -> bool {
        self.scope().is_some_and(|scope| scope.borrow().session.is_some()) && !self.is_agent
    }

    pub fn host(&self) -> Option<Pid> {
        match &self.role {
            Role::Outsider => None,
            Role::Host => Some(self.pid),
            Role::Member(scope) => scope.borrow().host,
        }
    }

    /// A download's own process needs no such note, since all that it writes is the download's.
    pub(super) fn note_unseen_input(&mut self) {
        self.load.has_unseen_input |= self.download.is_none();
    }

    /// Whether what it writes may hold words of its own making beside a download. One that runs the download has none.
    pub(super) fn composes(&self) -> bool {
        self.program.class == ProgramClass::Shell && !self.load.whole.is_empty() && self.piped_code.is_none()
    }

    pub(super) fn is_long_lived_outsider(&self, now: Time) -> bool {
        matches!(self.role, Role::Outsider)
            && match self.program.class {
                ProgramClass::Editor => true,
                ProgramClass::Copier => self.doubted,
                _ => self.doubted || now - self.born > LONG_LIFE,
            }
    }

    /// In a session all is reported anyway, so a process that carries needlessly is left so.
    pub(super) fn wanted(&self) -> Follow {
        let carries = match self.role {
            Role::Outsider => self.may_copy_labels || (self.load.all.spreads() && !self.carries_nothing),
            Role::Host | Role::Member(_) => self.followed.carries || self.load.all.spreads(),
        };
        Follow { host: self.followed.host, carries }
    }
}

impl Flow {
    /// Takes a process out of the table for the length of one event. One that is not there is made up from the event.
    pub(super) fn take_process(&mut self, actor: &Actor) -> Box<Process> {
        let mut process = self.processes.remove(&actor.pid).unwrap_or_else(|| Box::new(self.stranger(actor)));
        process.followed = actor.follow;
        process.uid = actor.uid;
        process
    }

    fn stranger(&self, actor: &Actor) -> Process {
        let name = actor.name.split(|byte| *byte == 0).next().unwrap_or_default();
        let name = String::from_utf8_lossy(name).into_owned();
        let program = self.rules.tables.program(Path::new(&name), std::slice::from_ref(&name));
        let role = actor.follow.host.map_or(Role::Outsider, |host| Role::Member(self.new_scope(host)));
        let mut process =
            Process::new(actor.pid, actor.uid, role, program, self.now - proc::age(actor.pid).unwrap_or(0));
        process.source = (actor.follow.host.is_none() && process.program.is_sequential).then(Box::default);
        process.may_copy_labels = self.may_copy_labels(&process);
        process.is_own_program = name == env!("CARGO_PKG_NAME");
        process.carries_nothing = actor.follow.host.is_none() && (process.carries_nothing || process.is_own_program);
        process
    }

    pub(super) fn new_scope(&self, host: Pid) -> SharedScope {
        let sessions = self.active_sessions(host);
        let session = sessions.first().copied().filter(|_| self.hosts.get(&host).is_some_and(|host| host.hookless));
        Rc::new(RefCell::new(Scope {
            host: Some(host),
            inherited: self.held_by(&sessions),
            session,
            ..Scope::default()
        }))
    }

    pub(super) fn fork(&mut self, parent: &Process, pid: Pid) {
        let mut child = Box::new(Process {
            pid,
            parent: Some(parent.pid),
            born: self.now,
            doubted: parent.is_long_lived_outsider(self.now),
            download: None,
            is_tap_cut: false,
            row: None,
            is_agent: false,
            opened: HashMap::default(),
            role: parent.role.clone(),
            program: parent.program.clone(),
            arguments: parent.arguments.clone(),
            load: parent.load.clone(),
            source: None,
            code: parent.code.clone(),
            ..*parent
        });
        if matches!(parent.role, Role::Host) {
            child.role = Role::Member(self.new_scope(parent.pid));
            child.load = Load::default();
            child.is_agent = self.hosts.get(&parent.pid).is_some_and(|host| host.hookless);
        }
        if parent.carries_nothing {
            child.load = Load::default();
        }
        if child.wanted() != child.followed {
            self.refollow.insert(pid);
        }
        self.hosts.remove(&pid);
        self.processes.insert(pid, child);
    }

    pub(super) fn exec(&mut self, process: &mut Process, file: &File<'_>, arguments: &[u8]) {
        let arguments = split(arguments);
        let program = self.rules.tables.program(file.path, &arguments);
        let is_installed = || self.rules.tables.file(file.path) == FileClass::System;
        process.is_own_program = Some(file.id) == self.own_program;
        process.carries_nothing = process.is_own_program || (program.class == ProgramClass::Broker && is_installed());
        process.source = (program.is_sequential && is_installed()).then(Box::default);
        process.in_package_manager |= program.class == ProgramClass::PackageManager;
        process.load = if std::mem::take(&mut process.doubted) && !self.arguments_confirm(&process.load.all, &arguments)
        {
            Load::default()
        } else {
            process.load.inherited()
        };
        (process.row, process.download, process.got_third_party, process.is_tap_cut) = (None, None, false, false);
        process.opened.clear();
        if let Some(scope) = process.scope().filter(|_| program.class == ProgramClass::Shell).cloned() {
            self.bind_to_call(&scope, &arguments);
            process.runs_a_download |= scope.borrow().command().is_some_and(|command| command.runs_a_download);
            if scope.borrow().call.is_none() && scope.borrow().session.is_some() {
                // No hook has described this command.
                let acts = self
                    .rules
                    .tables
                    .analyse_exec(&arguments, &Place { cwd: Path::new("/"), home: Path::new("/") })
                    .acts;
                process.runs_a_download |= acts.iter().any(|act| act.category == Category::RemoteExecution);
            }
        }
        (process.program, process.arguments) = (Rc::new(program), arguments);
        process.may_copy_labels = self.may_copy_labels(process);
        self.run_file(process, file);
    }

    fn may_copy_labels(&self, process: &Process) -> bool {
        matches!(process.role, Role::Outsider)
            && process.program.class == ProgramClass::Copier
            && self.rules.labels_paths()
    }

    /// An outsider is known by its short name, but only its arguments tell packing from unpacking.
    pub(super) fn learn_arguments(&self, process: &mut Process, arguments: &[u8]) {
        if matches!(process.program.class, ProgramClass::Copier | ProgramClass::Interpreter) {
            let arguments = split(arguments);
            let program = self.rules.tables.program(Path::new(&process.program.name), &arguments);
            if program.class == ProgramClass::Copier {
                (process.program, process.arguments) = (Rc::new(program), arguments);
            }
        }
    }

    fn arguments_confirm(&mut self, mark: &Mark, arguments: &[String]) -> bool {
        let phrases = self.key.phrases(arguments.join(" ").as_bytes());
        !self.confirm(&phrases, &self.origins.candidates(mark)).is_empty()
    }

    /// Recognises the shell that runs a call in flight, which settles whose process tree this is.
    fn bind_to_call(&self, scope: &SharedScope, arguments: &[String]) {
        let mut scope = scope.borrow_mut();
        let Some(host) = scope.host.and_then(|host| self.hosts.get(&host)).filter(|_| scope.call.is_none()) else {
            return;
        };
        let calls = host.sessions.iter().filter_map(|id| self.sessions.get(id)).flat_map(|session| &session.calls);
        let fitting = calls.filter_map(|call| Some((call, call.fit(arguments)?)));
        let Some((call, _)) = fitting.max_by_key(|(call, fit)| (*fit, !call.trail.borrow().started)) else { return };
        call.trail.borrow_mut().started = true;
        scope.inherited = self.held_by(&[call.session]);
        (scope.session, scope.call) = (Some(call.session), Some(call.clone()));
    }

    /// Whether a shell with these arguments is the one in which the agent runs a call.
    pub fn starts_a_call(&self, process: &Process, arguments: &[String]) -> bool {
        let Some(scope) = process.scope() else { return false };
        self.bind_to_call(scope, arguments);
        scope.borrow().call.as_ref().is_some_and(|call| call.fit(arguments).is_some())
    }

    pub(super) fn exit(&mut self, pid: Pid) {
        self.processes.remove(&pid);
        self.host_exited(pid);
    }

    /// The sessions that a process may be working for, the likeliest first.
    pub fn sessions_of(&self, process: &Process) -> Vec<SessionId> {
        match process.scope().and_then(|scope| scope.borrow().session) {
            Some(session) => vec![session],
            None => process.host().map(|host| self.active_sessions(host)).unwrap_or_default(),
        }
    }

    /// All that may be in what a process writes.
    pub fn carried_by(&self, process: &Process) -> Mark {
        self.carried_with(process, &process.load)
    }

    pub(super) fn carried_with(&self, process: &Process, load: &Load) -> Mark {
        let mut mark = match &process.role {
            Role::Outsider => Mark::default(),
            Role::Host => self.held_by(&self.active_sessions(process.pid)),
            Role::Member(scope) => scope.borrow().inherited.clone(),
        };
        mark.add(&load.all);
        mark
    }

    pub(super) fn row_of(&mut self, process: &mut Process) -> ProcessId {
        *process.row.get_or_insert_with(|| {
            let id = self.last.process.advance();
            let program = process.program.name.clone();
            self.journal.push(Record::Process { id, pid: process.pid, uid: process.uid, program });
            id
        })
    }

    pub(super) fn reconcile_process(&mut self, pid: Pid, capture: &mut dyn Capture) {
        let Some(process) = self.processes.get(&pid) else { return };
        let mut wanted = process.wanted();
        wanted.carries |= process.host().is_some() && self.carried_by(process).spreads();
        if wanted != Follow::default() {
            capture.follow(pid, wanted);
            self.processes.entry(pid).and_modify(|process| process.followed = wanted);
            return;
        }
        if process.carries_nothing && !process.is_own_program && self.now - process.born > LONG_LIFE {
            capture.ignore(pid);
        } else {
            capture.follow(pid, wanted);
        }
        self.processes.remove(&pid);
    }
}

fn split(arguments: &[u8]) -> Rc<[String]> {
    let arguments = arguments.strip_suffix(b"\0").unwrap_or(arguments).split(|byte| *byte == 0);
    arguments.map(|argument| String::from_utf8_lossy(argument).into_owned()).collect()
}

//! What passes through pipes and local sockets.

use std::hash::BuildHasher;
use std::rc::Rc;

use prismor_policy::tables::ProgramClass;

use super::read::MAX_CODE;
use super::write::passes_whole;
use super::{Call, Flow, Load, Process, Role};
use crate::capture::{ChannelId, FileId, Pid};

#[derive(Default)]
pub(super) struct Channel {
    pub load: Load,
    /// The last writer's host and call.
    pub host: Option<Pid>,
    pub call: Option<Rc<Call>>,
    pub from_agent: bool,
}

/// A file in which an agent collects a command's output works as a pipe does.
pub(super) fn output_channel(file: FileId) -> ChannelId {
    ChannelId(foldhash::fast::FixedState::default().hash_one(file))
}

impl Flow {
    pub(super) fn write_channel(&mut self, process: &Process, id: ChannelId) {
        let carried = self.carried_by(process);
        let from_agent = matches!(process.role, Role::Host) || process.is_agent;
        let call = process.scope().and_then(|scope| scope.borrow().call.clone());
        if carried.is_empty() && process.load.others.is_empty() && call.is_none() {
            return;
        }
        if carried.spreads() && !process.followed.carries {
            self.watch_channels.push(id);
        }
        let channel = self.channels.entry(id).or_insert_with(Channel::default);
        (channel.host, channel.call, channel.from_agent) = (process.host(), call, from_agent);
        if process.is_long_lived_outsider(self.now) {
            channel.load.gather(&carried.origins_only(), process.load.hops.saturating_add(1));
        } else if from_agent {
            channel.load.merge(&Load { all: carried, ..Load::default() });
        } else {
            channel.load.merge(&process.load);
            channel.load.all.add(&carried);
            channel.load.has_unseen_input |= process.composes();
            if !passes_whole(process) {
                channel.load.whole.clear();
            }
        }
    }

    pub(super) fn read_channel(&mut self, process: &mut Process, id: ChannelId) {
        if matches!(process.role, Role::Host) {
            return self.read_channel_at_host(process, id);
        }
        let Some(channel) = self.channels.get(&id) else {
            process.note_unseen_input();
            return self.read_proxy(process);
        };
        let is_printing_to_parent =
            |host: Pid| self.hosts.get(&host).is_some_and(|host| host.ancestors.contains(&process.pid));
        if matches!(process.role, Role::Outsider)
            && channel.from_agent
            && channel.host.is_some_and(is_printing_to_parent)
        {
            return;
        }
        process.load.merge(&channel.load);
        process.source = None;
        if process.program.class != ProgramClass::Shell {
            self.taps.note_filter(&channel.load.whole);
        }
        let runs_input =
            runs_its_input(process) || (process.runs_a_download && process.program.class == ProgramClass::Shell);
        if runs_input && process.scope().is_some() {
            process.piped_code = process.piped_code.or(channel.load.whole.first().copied());
            process.code.extend(channel.load.causes.iter().take(MAX_CODE.saturating_sub(process.code.len())).cloned());
        }
        self.leave_trail(process, &self.sessions_of(process));
    }

    pub(super) fn read_channel_at_host(&mut self, host: &Process, id: ChannelId) {
        // What comes from outside every session is the host's own traffic, with its model or its terminal.
        let Some(channel) = self.channels.get(&id).filter(|channel| channel.host.is_some()) else { return };
        let (load, call) = (channel.load.clone(), channel.call.clone().filter(|_| channel.host == Some(host.pid)));
        let sessions = call.as_ref().map_or_else(|| self.active_sessions(host.pid), |call| vec![call.session]);
        for id in sessions {
            self.hold(id, &load.gathered.origins_only());
            let Some(session) = self.sessions.get_mut(&id) else { continue };
            match &call {
                Some(call) if session.calls.iter().any(|open| open.id == call.id) => {
                    call.trail.borrow_mut().output.get_or_insert_default().merge(&load);
                }
                // A background command, whose output a later call collects.
                Some(_) => session.inbox.merge(&load),
                None => session.inbox.merge(&Load { whole: Vec::new(), ..load.clone() }),
            }
        }
    }
}

/// A shell or interpreter that was given no program takes it from its input, as in `curl … | sh`.
fn runs_its_input(process: &Process) -> bool {
    let mut options = process.arguments.iter().skip(1).map(String::as_str);
    let names_input = |option: &str| option == "-" || (process.program.class == ProgramClass::Shell && option == "-s");
    let is_plain = |option: &str| {
        option.starts_with('-') && (process.program.class != ProgramClass::Shell || !option.contains('c'))
    };
    matches!(process.program.class, ProgramClass::Shell | ProgramClass::Interpreter)
        && options.find(|option| names_input(option) || !is_plain(option)).is_none_or(names_input)
}

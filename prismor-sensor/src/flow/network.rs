//! Which bytes from the network are untrusted. A socket takes the class of the process that connected it.

use std::net::SocketAddr;

use prismor_policy::action::is_local;
use prismor_policy::tables::ProgramClass;
use prismor_policy::tag::Tag;

use super::{Flow, Mark, Process, proc};
use crate::capture::ChannelId;

/// What reading a socket gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Yield {
    Nothing,
    ThirdParty,
    Origin,
}

impl Flow {
    pub(super) fn connect(&mut self, process: &Process, socket: ChannelId, peer: SocketAddr) {
        let class =
            if is_local(peer.ip()) && !self.is_proxy(process, peer) { Yield::Nothing } else { yield_of(process) };
        self.sockets.insert(socket, class);
    }

    pub(super) fn read_network(&mut self, process: &mut Process, socket: ChannelId, peer: SocketAddr) {
        if self.sockets.get(&socket).is_none() {
            self.connect(process, socket, peer);
        }
        let class = self.sockets.get(&socket).copied().unwrap_or(Yield::Nothing);
        // A shell's subshells write for it, and are not tapped.
        let opens_tap =
            process.download.is_none() && !process.is_tap_cut && process.program.class != ProgramClass::Shell;
        self.receive(process, class, &peer.ip().to_canonical().to_string());
        if let Some(origin) = process.download.filter(|_| opens_tap) {
            self.taps.open(origin, process.program.class == ProgramClass::Fetcher);
        }
    }

    /// A proxy on this machine looks like any other channel, so only a fetcher with a remote target is believed.
    pub(super) fn read_proxy(&mut self, process: &mut Process) {
        let is_remote = || {
            process
                .scope()
                .is_some_and(|scope| scope.borrow().command().is_some_and(|command| !command.hosts.is_empty()))
        };
        if process.program.class == ProgramClass::Fetcher && is_remote() && self.proxies_of(process).next().is_some() {
            self.receive(process, yield_of(process), "a proxy");
        }
    }

    pub fn is_proxy(&self, process: &Process, peer: SocketAddr) -> bool {
        self.proxies_of(process).any(|proxy| proxy.is(peer))
    }

    /// The process may have gone by now, so its host's environment and its command line count too.
    fn proxies_of(&self, process: &Process) -> impl Iterator<Item = proc::Proxy> {
        let of_host = process.host().and_then(|host| self.hosts.get(&host)).map(|host| host.proxies.clone());
        let call = process.scope().and_then(|scope| scope.borrow().call.clone());
        let assignments =
            call.iter().flat_map(|call| call.text.split_whitespace()).filter_map(|word| word.split_once('='));
        let assigned =
            assignments.filter(|(name, _)| name.to_ascii_lowercase().ends_with("proxy")).map(|(_, value)| value);
        let options = process.arguments.windows(2).filter(|pair| matches!(pair[0].as_str(), "-x" | "--proxy"));
        let named = assigned
            .chain(options.map(|pair| pair[1].as_str()))
            .map(|value| proc::Proxy::parse(value.trim_matches(['"', '\'', ';'])));
        named.collect::<Vec<_>>().into_iter().chain(of_host.unwrap_or_default()).chain(proc::proxies(process.pid))
    }

    fn receive(&mut self, process: &mut Process, class: Yield, peer: &str) {
        let sessions = self.sessions_of(process);
        let (Some(&session), Some(scope)) = (sessions.first(), process.scope().cloned()) else { return };
        process.source = None;
        match class {
            Yield::Nothing => return process.note_unseen_input(),
            Yield::ThirdParty => {
                process.got_third_party = true;
                process.note_unseen_input();
                process.load.gather(&Mark::of_tags([Tag::third_party()]), 0);
            }
            Yield::Origin => {
                let origin = process.download.unwrap_or_else(|| {
                    let named = scope
                        .borrow()
                        .command()
                        .filter(|command| command.hosts.len() == 1)
                        .map(|command| command.hosts[0].clone());
                    let source = format!("{} {}", process.program.name, named.as_deref().unwrap_or(peer));
                    let row = self.row_of(process);
                    self.new_origin(session, Some(row), source)
                });
                (process.download, process.load.has_unseen_input) = (Some(origin), false);
                if process.runs_a_download && process.program.class == ProgramClass::Interpreter {
                    process.piped_code.get_or_insert(origin);
                }
                process.load.gather(&Mark::of_origin(origin), 0);
                process.load.add_whole(&[origin]);
            }
        }
        self.leave_trail(process, &sessions);
    }
}

fn yield_of(process: &Process) -> Yield {
    let Some(scope) = process.scope() else { return Yield::Nothing };
    match process.program.class {
        ProgramClass::ServiceClient | ProgramClass::Agent | ProgramClass::Broker => Yield::Nothing,
        ProgramClass::Fetcher | ProgramClass::Shell | ProgramClass::PackageManager if process.is_agent => {
            if process.in_package_manager { Yield::ThirdParty } else { Yield::Origin }
        }
        _ if process.is_agent => Yield::Nothing,
        _ if process.in_package_manager || scope.borrow().command().is_some_and(|command| command.asked_for) => {
            Yield::ThirdParty
        }
        _ => Yield::Origin,
    }
}

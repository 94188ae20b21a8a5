//! Keeps the tables of processes, hosts and sessions in step with what is running.

use foldhash::{HashMap, HashSet};

use super::{Birth, Flow, SECOND, SessionId, Time, proc};
use crate::capture::Pid;

/// How long a session stays in memory once nothing runs for it. The store has it after that.
const LINGER: Time = 60 * SECOND;
const MAX_REMEMBERED_MEMBERS: usize = 256;

impl Flow {
    /// Forgets processes whose exit was lost, and the hosts and sessions for which nothing runs. Returns those hosts.
    pub fn sweep(&mut self) -> Vec<Pid> {
        let old = self.processes.values().filter(|process| self.now - process.born > SECOND);
        let dead: Vec<_> = old.map(|process| process.pid).filter(|pid| !proc::exists(*pid)).collect();
        dead.into_iter().for_each(|pid| self.exit(pid));
        let hosts_of = self.processes.values().flat_map(|process| [process.host(), process.followed.host]);
        let in_use: HashSet<_> = hosts_of.flatten().collect();
        let gone =
            self.hosts.extract_if(|pid, host| host.exited && !in_use.contains(pid)).map(|(pid, _)| pid).collect();
        self.unload_sessions();
        self.remember_strays(None);
        gone
    }

    /// Stores the processes that have lost their parent, which a restarted daemon could not trace to their session.
    /// With no session named, it does so for all.
    pub fn remember_strays(&mut self, only: Option<SessionId>) {
        let wanted = only.and_then(|id| self.sessions.get(&id)?.host);
        let mut strays: HashMap<Pid, Vec<Birth>> = HashMap::default();
        for process in self.processes.values().filter(|process| process.scope().is_some()) {
            let Some(host) = process.host().filter(|host| only.is_none() || wanted == Some(*host)) else { continue };
            // Our own record of the parent will not do, since `fanotify` mode hears of exits late.
            if proc::parent_of(process.pid).is_none_or(|parent| !self.processes.contains_key(&parent)) {
                let births = strays.entry(host).or_default();
                births.extend((births.len() < MAX_REMEMBERED_MEMBERS).then(|| proc::birth(process.pid)).flatten());
            }
        }
        strays.values_mut().for_each(|births| births.sort());
        for id in only.map_or_else(|| self.sessions.keys().copied().collect(), |id| vec![id]) {
            let Some(session) = self.sessions.get_mut(&id) else { continue };
            let (Some(host), Some(row)) = (session.host, session.row.host.as_mut()) else { continue };
            let births = strays.get(&host).map_or(&[][..], Vec::as_slice);
            if row.members != births {
                row.members = births.into();
                self.changed_sessions.insert(id);
            }
        }
    }

    fn unload_sessions(&mut self) {
        let (hosts, now) = (&self.hosts, self.now);
        self.sessions.retain(|id, session| {
            let host = session.host.and_then(|host| hosts.get(&host));
            let is_needed =
                host.is_some_and(|host| session.row.ended.is_none() || host.exited || host.sessions.last() == Some(id));
            is_needed || self.changed_sessions.contains(id) || now - session.row.last_seen < LINGER
        });
        self.session_ids.retain(|_, id| self.sessions.contains_key(id));
        self.hosts.values_mut().for_each(|host| host.sessions.retain(|id| self.sessions.contains_key(id)));
    }

    /// Notes that a session spoke. The store hears of it once in a while, not on every call.
    pub fn touch(&mut self, id: SessionId) {
        if let Some(session) =
            self.sessions.get_mut(&id).filter(|session| self.now - session.row.last_seen > 5 * SECOND)
        {
            session.row.last_seen = self.now;
            self.changed_sessions.insert(id);
        }
    }
}

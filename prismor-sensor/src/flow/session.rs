//! One conversation of one agent, and the untrusted text that it has met.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use prismor_policy::phrase::{Phrase, PhraseSet};

use super::origin::Pile;
use super::{
    Call, CleanRead, EdgeId, Flow, Load, Mark, OriginId, Record, Rules, SessionId, SessionRow, StoredSession, Time,
};
use crate::capture::Pid;

const MAX_CLEAN_READS: usize = 256;
/// 32 MB of hashes, which is some 25 MB of untrusted text: more than any model's context holds.
const MAX_EXPOSED_PHRASES: usize = 4 << 20;
/// How far back to look for an exposure that makes a new one needless.
const RECENT_EXPOSURES: usize = 32;

/// The user is part of the key, so nobody can write to another's session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub uid: u32,
    pub agent: String,
    pub name: String,
    /// The session that started this agent.
    pub parent: Option<SessionId>,
}

/// Phrases of an origin that a session has read.
#[derive(Clone, Debug)]
pub struct Exposure {
    pub origin: OriginId,
    pub edge: Option<EdgeId>,
    pub at: Time,
    /// `None` stands for all of the origin's.
    pub phrases: Option<Arc<PhraseSet>>,
}

/// A read that the session's next call is to account for.
#[derive(Debug)]
pub struct Arrival {
    pub edge: EdgeId,
    pub path: Arc<std::path::Path>,
    pub writer: SessionId,
}

pub struct Session {
    pub row: SessionRow,
    pub host: Option<Pid>,
    pub home: PathBuf,
    pub rules: Rc<Rules>,
    pub exposures: VecDeque<Exposure>,
    exposed_phrases: usize,
    /// Origins whose every phrase already counts, so that files holding only these need no look.
    pub met_in_full: Mark,
    pub prompted: Pile,
    pub clean_reads: VecDeque<CleanRead>,
    pub calls: Vec<Rc<Call>>,
    /// What reached the host other than from a shell call in flight.
    pub inbox: Load,
    /// What instruction files brought, or with no hooks any file. It tags the next call.
    pub loaded: Mark,
    pub loaded_untrusted: bool,
    pub from_others: Vec<Arrival>,
}

impl Session {
    pub(super) fn new(stored: StoredSession, home: PathBuf, rules: Rc<Rules>) -> Self {
        let mut session = Self {
            row: stored.row,
            host: None,
            home,
            rules,
            exposures: VecDeque::new(),
            exposed_phrases: 0,
            met_in_full: Mark::default(),
            prompted: stored.prompts.into_iter().collect(),
            clean_reads: VecDeque::new(),
            calls: Vec::new(),
            inbox: Load::default(),
            loaded: Mark::default(),
            loaded_untrusted: false,
            from_others: Vec::new(),
        };
        let in_full = stored.exposures.iter().filter(|exposure| exposure.phrases.is_none());
        session.met_in_full = Mark::new(in_full.map(|exposure| exposure.origin).collect(), Default::default());
        stored.exposures.into_iter().for_each(|exposure| session.keep(exposure));
        session
    }

    /// As people see it: `claude:s-1a2b`.
    pub fn title(&self) -> String {
        format!("{}:{}", self.row.key.agent, self.row.key.name)
    }

    pub(super) fn note_clean_read(&mut self, read: CleanRead) {
        if self.clean_reads.len() == MAX_CLEAN_READS {
            self.clean_reads.pop_front();
        }
        self.clean_reads.push_back(read);
    }

    fn already_knows(&self, new: &Exposure) -> bool {
        let covers = |old: &Exposure| match (&old.phrases, &new.phrases) {
            (Some(old), Some(new)) => Arc::ptr_eq(old, new) || new.difference(old).is_empty(),
            _ => false,
        };
        let recent = self.exposures.iter().rev().take(RECENT_EXPOSURES);
        self.met_in_full.has(new.origin) || recent.filter(|old| old.origin == new.origin).any(covers)
    }

    fn keep(&mut self, exposure: Exposure) {
        self.exposed_phrases += exposure.phrases.as_ref().map_or(0, |phrases| phrases.len());
        self.exposures.push_back(exposure);
        // The largest goes first, so that a flood of text cannot push out a short note.
        while self.exposed_phrases > MAX_EXPOSED_PHRASES {
            let size = |exposure: &&mut Exposure| exposure.phrases.as_ref().map_or(0, |phrases| phrases.len());
            let Some(largest) = self.exposures.iter_mut().max_by_key(size) else { break };
            self.exposed_phrases -= largest.phrases.take().map_or(0, |phrases| phrases.len());
        }
    }
}

impl Flow {
    /// Finds, resumes or starts a session. A new one that another agent started begins with that agent's marks.
    pub fn open_session(&mut self, key: SessionKey, directory: PathBuf, home: PathBuf) -> SessionId {
        if let Some(&id) = self.session_ids.get(&key) {
            // A question about a session loads it with no home.
            self.sessions
                .get_mut(&id)
                .filter(|session| !session.home.has_root())
                .into_iter()
                .for_each(|session| session.home.clone_from(&home));
            return id;
        }
        let stored = self.archive.session(&key);
        let parent = key.parent.filter(|_| stored.is_none());
        let stored = stored.unwrap_or_else(|| {
            let (id, held) = (self.last.session.advance(), Mark::default());
            let (started, last_seen) = (self.now, self.now);
            let row = SessionRow { id, key: key.clone(), directory, started, last_seen, ended: None, host: None, held };
            StoredSession { row, exposures: Vec::new(), prompts: Vec::new() }
        });
        let id = stored.row.id;
        self.sessions.insert(id, Session::new(stored, home, self.rules.clone()));
        self.session_ids.insert(key, id);
        self.changed_sessions.insert(id);
        if let Some(parent) = parent {
            self.inherit(id, parent);
        }
        id
    }

    pub fn session_by_key(&self, key: &SessionKey) -> Option<&Session> {
        self.sessions.get(self.session_ids.get(key)?).filter(|session| session.home.has_root())
    }

    pub fn inherit(&mut self, heir: SessionId, from: SessionId) {
        let Some(parent) = self.sessions.get(&from) else { return };
        let (held, exposures) = (parent.row.held.clone(), parent.exposures.clone());
        self.hold(heir, &held);
        exposures.into_iter().for_each(|exposure| self.expose(heir, exposure));
    }

    pub fn end_session(&mut self, id: SessionId) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.row.ended.get_or_insert(self.now);
        session.calls.clear();
        self.changed_sessions.insert(id);
    }

    /// From now on, what the session's host writes or starts may hold this.
    pub fn hold(&mut self, id: SessionId, mark: &Mark) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        if session.row.held.add(&mark.keeping(|origin| origin != OriginId::UNKNOWN, |tag| tag.travels())) {
            self.changed_sessions.insert(id);
            self.refollow.extend(session.host);
        }
    }

    /// From now on, these phrases count for influence.
    pub fn expose(&mut self, id: SessionId, exposure: Exposure) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        if session.already_knows(&exposure) {
            return;
        }
        if exposure.phrases.is_none() {
            session.met_in_full.add(&Mark::of_origin(exposure.origin));
        }
        self.newly_exposed.extend(session.exposures.is_empty().then_some(id));
        self.journal.push(Record::Exposure(id, exposure.clone()));
        session.keep(exposure);
    }

    pub fn note_prompt(&mut self, id: SessionId, phrases: PhraseSet) {
        let Some(session) = self.sessions.get_mut(&id).filter(|_| !phrases.is_empty()) else { return };
        let phrases = Arc::new(phrases);
        session.prompted.push(phrases.clone());
        self.journal.push(Record::Prompt(id, phrases));
    }

    /// The first time that the session read this phrase in untrusted text.
    pub fn exposure_to(&mut self, id: SessionId, phrase: Phrase) -> Option<Exposure> {
        let (origins, archive) = (&mut self.origins, &*self.archive);
        let holds = |exposure: &&Exposure| match &exposure.phrases {
            Some(phrases) => phrases.contains(phrase) && origins.is_live(exposure.origin),
            None => origins.is_live(exposure.origin) && origins.phrases(exposure.origin, archive).contains(phrase),
        };
        self.sessions.get(&id)?.exposures.iter().find(holds).cloned()
    }
}

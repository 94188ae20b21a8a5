//! The files that wait for a look at their content, and when each gets it.

use std::rc::{Rc, Weak};

use super::{Call, EdgeId, Flow, OriginId, Process, SECOND, SessionId, Time};
use crate::capture::{FileId, Pid};

/// Past this, files are settled when something asks about them, and not before.
const MAX_WAITING: usize = 65_536;
const MAX_READERS: usize = 256;
/// A file is not looked at while its writer or its tool call runs, unless that goes on for this long. A compiler's
/// temporary files have gone by then.
pub(super) const WRITING_TIME: Time = SECOND;
/// Of the marked files that sessions write, this many a second are settled at once, so that their hashes are known.
/// The rest, which a build or an unpacked archive makes, wait until something reads them or asks.
const EAGER_LOOKS: usize = 64;

#[derive(Default)]
pub(super) struct Waiting {
    pub readers: Vec<Reader>,
    /// The process that is still writing it, and since when.
    writer: Option<(Pid, Time)>,
    call: Weak<Call>,
    not_before: Time,
    /// The session whose download it is.
    downloader: Option<SessionId>,
}

pub(super) struct Reader {
    pub session: SessionId,
    pub edge: EdgeId,
    pub at: Time,
    pub is_instructions: bool,
}

impl Flow {
    pub(super) fn settle_soon(&mut self, file: FileId) -> Option<&mut Waiting> {
        (self.unsettled.len() < MAX_WAITING).then(|| self.unsettled.entry(file).or_insert_with(Waiting::default))
    }

    pub(super) fn settle_again(&mut self, file: FileId, at: Time) {
        self.settle_soon(file).into_iter().for_each(|waiting| waiting.not_before = at);
    }

    pub(super) fn settle_after(&mut self, file: FileId, writer: &Process) {
        let (now, session) = (self.now, self.sessions_of(writer).first().copied());
        let downloader = session.filter(|_| writer.load.is_whole());
        if self.eager_looks.0 != now / SECOND {
            self.eager_looks = (now / SECOND, 0);
        }
        let is_waiting = self.unsettled.contains_key(&file);
        self.eager_looks.1 += usize::from(session.is_some() && !is_waiting);
        let allowed = if downloader.is_some() { EAGER_LOOKS * 4 } else { EAGER_LOOKS };
        let is_eager = is_waiting || session.is_none() || self.eager_looks.1 <= allowed;
        if let Some(waiting) = is_eager.then(|| self.settle_soon(file)).flatten() {
            (waiting.writer, waiting.downloader) = (Some((writer.pid, now)), downloader);
            let call = writer.scope().and_then(|scope| scope.borrow().call.clone()).filter(|_| downloader.is_none());
            waiting.call = call.as_ref().map(Rc::downgrade).unwrap_or_default();
        }
    }

    /// Any read makes the phrases that the file confirms count for influence.
    pub(super) fn read_by_session(&mut self, id: SessionId, file: FileId, edge: EdgeId, is_instructions: bool) {
        let Some((session, artifact)) = self.sessions.get(&id).zip(self.artifacts.get(file, &*self.archive)) else {
            return;
        };
        let is_news = |origin: &OriginId| {
            !session.met_in_full.has(*origin) && (*origin == OriginId::UNKNOWN || self.origins.is_live(*origin))
        };
        if !session.rules.policy.provenance_enabled() || !artifact.row.mark.origins().iter().any(is_news) {
            return;
        }
        let reader = Reader { session: id, edge, at: self.now, is_instructions };
        if let Some(shared) = self.confirmed_now(file) {
            return self.tell(&reader, &shared);
        }
        let Some(waiting) = self.settle_soon(file) else { return };
        if waiting.readers.len() < MAX_READERS && waiting.readers.iter().all(|other| other.session != id) {
            waiting.readers.push(reader);
        }
    }

    /// Files to look at in the background.
    pub fn due(&self, most: usize) -> Vec<FileId> {
        let is_due = |waiting: &Waiting| {
            let is_in_flight = |call: Rc<Call>| {
                let session = self.sessions.get(&call.session);
                session.is_some_and(|session| session.calls.iter().any(|open| Rc::ptr_eq(open, &call)))
            };
            let is_written = |(pid, since): (Pid, Time)| {
                self.now - since < WRITING_TIME
                    && (self.processes.contains_key(&pid) || waiting.call.upgrade().is_some_and(is_in_flight))
            };
            !waiting.readers.is_empty() || (waiting.not_before <= self.now && !waiting.writer.is_some_and(is_written))
        };
        self.unsettled.iter().filter(|(_, waiting)| is_due(waiting)).map(|(file, _)| *file).take(most).collect()
    }

    /// Whether any phrase could count for this session.
    pub fn has_met_text(&self, session: SessionId) -> bool {
        self.has_unsettled() || self.sessions.get(&session).is_some_and(|session| !session.exposures.is_empty())
    }

    pub fn has_unsettled(&self) -> bool {
        !self.unsettled.is_empty()
    }

    pub fn lessons_of(&self, session: SessionId) -> Vec<FileId> {
        self.unsettled
            .iter()
            .filter(|(_, waiting)| waiting.downloader == Some(session))
            .map(|(file, _)| *file)
            .collect()
    }

    /// Its writer has finished with it, though it lives on.
    pub(super) fn settle_without_delay(&mut self, file: FileId) {
        self.unsettled.get_mut(&file).into_iter().for_each(|waiting| waiting.writer = None);
    }

    /// The file has no name left, so only those who have read it care what it held.
    pub(super) fn settle_only_for_readers(&mut self, file: FileId) {
        if self.unsettled.get(&file).is_some_and(|waiting| waiting.readers.is_empty() && waiting.downloader.is_none()) {
            self.unsettled.remove(&file);
        }
    }

    /// Downloads that no origin has learnt yet come first: nothing can be confirmed against them until then.
    pub fn awaited_by(&self, session: Option<SessionId>) -> Vec<FileId> {
        let is_lesson = |waiting: &Waiting| waiting.downloader.is_some();
        let was_read = |waiting: &Waiting| waiting.readers.iter().any(|reader| Some(reader.session) == session);
        let lessons = self.unsettled.iter().filter(|(_, waiting)| is_lesson(waiting));
        let reads = self.unsettled.iter().rev().filter(|(_, waiting)| !is_lesson(waiting) && was_read(waiting));
        lessons.chain(reads).map(|(file, _)| *file).collect()
    }
}

//! Arrivals of untrusted text, and their phrases.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashlink::LinkedHashMap;
use prismor_policy::phrase::{Overlap, Phrase, PhraseSet, overlap};

use super::content::Downloaded;
use super::{Archive, Flow, Mark, OriginId, ProcessId, Record, SessionId};

/// 16 MB of hashes stay in memory.
const PHRASES_IN_MEMORY: usize = 2 << 20;
/// An unpacked source tree can be any size. Past this, its files still count for whoever reads them.
const MAX_PHRASES_OF_AN_ORIGIN: usize = 2 << 20;

/// A growing set of phrases, kept as runs of falling size so that adding to it stays cheap.
#[derive(Clone, Debug, Default)]
pub struct Pile(Vec<Arc<PhraseSet>>);

impl Pile {
    pub fn push(&mut self, mut run: Arc<PhraseSet>) {
        while let Some(last) = self.0.pop_if(|last| last.len() <= run.len() * 2) {
            run = Arc::new(last.union(&run));
        }
        self.0.push(run);
    }

    pub fn contains(&self, phrase: Phrase) -> bool {
        self.0.iter().any(|run| run.contains(phrase))
    }

    pub(super) fn runs(&self) -> &[Arc<PhraseSet>] {
        &self.0
    }

    fn len(&self) -> usize {
        self.0.iter().map(|run| run.len()).sum()
    }

    fn shared_with(&self, text: &PhraseSet) -> PhraseSet {
        self.0.iter().map(|run| run.intersection(text)).reduce(|all, more| all.union(&more)).unwrap_or_default()
    }
}

impl FromIterator<Arc<PhraseSet>> for Pile {
    fn from_iter<T: IntoIterator<Item = Arc<PhraseSet>>>(runs: T) -> Self {
        let mut pile = Self::default();
        runs.into_iter().for_each(|run| pile.push(run));
        pile
    }
}

/// What a text has in common with an origin.
#[derive(Debug)]
pub struct Shared {
    pub origin: OriginId,
    pub phrases: Arc<PhraseSet>,
    pub overlap: Overlap,
}

#[derive(Default)]
pub struct Origins {
    /// Those that nobody has trusted and that have not expired, each with the lesson that last added to it.
    live: BTreeMap<OriginId, u64>,
    phrases: LinkedHashMap<OriginId, Pile>,
    in_memory: usize,
    /// Counts additions of phrases: a file settled before one of its origins learnt more must be looked at again.
    pub lessons: u64,
}

impl Origins {
    pub fn restore(&mut self, origin: OriginId) {
        self.live.insert(origin, 0);
    }

    pub fn retire(&mut self, origin: OriginId) -> bool {
        self.in_memory -= self.phrases.remove(&origin).map_or(0, |pile| pile.len());
        self.lessons += 1;
        self.live.remove(&origin).is_some()
    }

    pub fn is_live(&self, origin: OriginId) -> bool {
        self.live.contains_key(&origin)
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    pub fn learnt_since(&self, mark: &Mark, lessons: u64) -> bool {
        self.lessons > lessons
            && mark.origins().iter().any(|origin| self.live.get(origin).is_some_and(|last| *last > lessons))
    }

    /// The live origins that a mark stands for.
    pub fn candidates(&self, mark: &Mark) -> Vec<OriginId> {
        if mark.has(OriginId::UNKNOWN) {
            return self.live.keys().copied().collect();
        }
        mark.origins().iter().copied().filter(|origin| self.is_live(*origin)).collect()
    }

    pub fn phrases(&mut self, origin: OriginId, archive: &dyn Archive) -> &mut Pile {
        self.phrases.entry(origin).or_insert_with(|| {
            let pile: Pile = archive.origin_phrases(origin).into_iter().map(Arc::new).collect();
            self.in_memory += pile.len();
            pile
        })
    }

    /// Call only when the store has every change.
    pub fn trim(&mut self) {
        while self.in_memory > PHRASES_IN_MEMORY {
            let Some((_, pile)) = self.phrases.pop_front() else { break };
            self.in_memory -= pile.len();
        }
    }
}

impl Flow {
    pub fn new_origin(&mut self, session: SessionId, process: Option<ProcessId>, source: String) -> OriginId {
        let id = self.last.origin.advance();
        self.origins.live.insert(id, 0);
        self.origins.phrases.insert(id, Pile::default());
        self.journal.push(Record::Origin { id, at: self.now, session, process, source });
        id
    }

    /// Adds text that is known to have come from the origin.
    pub fn teach(&mut self, origin: OriginId, text: &Arc<PhraseSet>) {
        if !self.origins.is_live(origin) {
            return;
        }
        let pile = self.origins.phrases(origin, &*self.archive);
        let before = pile.len();
        let new = pile.0.iter().fold(text.clone(), |new, run| Arc::new(new.difference(run)));
        if new.is_empty() || before > MAX_PHRASES_OF_AN_ORIGIN {
            return;
        }
        pile.push(new.clone());
        self.origins.in_memory += new.len();
        self.origins.lessons += 1;
        self.origins.live.insert(origin, self.origins.lessons);
        self.journal.push(Record::OriginPhrases(origin, new));
    }

    /// What each of a download's origins learns from its part of a text. Where the rest may be the user's own, one that
    /// knows its part already learns nothing, and any other no more than its process is known to have written.
    pub fn lessons(
        &mut self,
        origins: &[OriginId],
        text: &PhraseSet,
        part: &Downloaded,
        has_unseen_input: bool,
    ) -> Vec<(OriginId, Arc<PhraseSet>)> {
        let lesson = |&origin: &OriginId| {
            if !self.origins.is_live(origin) || part.is_impure && !self.confirm(text, &[origin]).is_empty() {
                return None;
            }
            let written = (part.is_impure || has_unseen_input).then(|| self.tapped_phrases(origin)).flatten();
            Some((origin, written.map_or(part.phrases.clone(), |written| part.phrases.intersection(&written).into())))
        };
        origins.iter().filter_map(lesson).collect()
    }

    /// The candidates whose phrases the text holds.
    pub fn confirm(&mut self, text: &PhraseSet, candidates: &[OriginId]) -> Vec<Shared> {
        let mut confirmed = Vec::new();
        for &origin in candidates.iter().take_while(|_| !text.is_empty()) {
            let phrases = self.origins.phrases(origin, &*self.archive).shared_with(text);
            let overlap = overlap(text, &phrases);
            if overlap != Overlap::None {
                confirmed.push(Shared { origin, phrases: Arc::new(phrases), overlap });
            }
        }
        confirmed
    }
}

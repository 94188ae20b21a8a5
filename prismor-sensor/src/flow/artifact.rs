//! Files that have a history, with the recently used ones in memory.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::{FixedState, RandomState};
use hashlink::LinkedHashMap;
use prismor_policy::phrase::PhraseSet;
use serde::{Deserialize, Serialize};

use super::{Archive, ArtifactId, ArtifactRow, EdgeId, FileRef, Mark, OriginId, ProcessId, Time};
use crate::capture::{FileId, Pid};

const KEPT_IN_MEMORY: usize = 16_384;
const KNOWN_BITS: usize = 1 << 24;

/// How sure it is that something holds an origin's text. The numbers are the store's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    #[default]
    None = 0,
    Possible = 1,
    Incomplete = 2,
    Confirmed = 3,
    Whole = 4,
}

impl Evidence {
    /// What a mark says before anyone has looked at the content.
    pub fn of(mark: &Mark) -> Self {
        match mark.origins() {
            [] => Self::None,
            [OriginId::UNKNOWN, ..] => Self::Incomplete,
            _ => Self::Possible,
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// Tells one content of a file from the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub changed: Time,
}

/// The part of a file that is a download, or was made from downloads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whole {
    pub origins: Vec<OriginId>,
    pub from: u64,
    pub until: Option<u64>,
    /// Nothing else is in the file.
    pub pure: bool,
    /// The content, once its writer had finished and its origins had learnt it. Any other content is not whole.
    pub sealed: Option<[u8; 32]>,
    #[serde(skip)]
    pub writer: Option<Pid>,
    /// Text from these files, or from the call that ran the writer, is not the download's.
    #[serde(skip)]
    pub others: Vec<FileRef>,
    #[serde(skip)]
    pub call_text: Option<Arc<str>>,
    #[serde(skip)]
    pub has_unseen_input: bool,
}

impl Whole {
    /// Whether nobody else has written since, and nothing else has been mixed in.
    pub fn continues(&self, earlier: &Self) -> bool {
        let extent = |whole: &Self| (whole.from, whole.until, whole.writer, whole.others.len());
        extent(self) == extent(earlier)
    }
}

/// How readily a mark is dropped when the content does not confirm it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Never,
    /// Unless the content is packed or encoded, and so could hide the text.
    IfLegible,
    Always,
}

/// What a file's content confirmed.
#[derive(Debug)]
pub struct Settled {
    pub stamp: Stamp,
    pub mark: i64,
    /// How much the origins had learnt by then.
    pub lessons: u64,
    pub shared: Vec<(OriginId, Arc<PhraseSet>)>,
    pub made_of: Option<OriginId>,
}

/// Whether the kernel watches a file. It adds files by itself, so after a removal we cannot be sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    Off,
    On,
    Unsure,
}

#[derive(Debug)]
pub struct Artifact {
    pub row: ArtifactRow,
    pub seen_by: Option<Pid>,
    pub doubt: Doubt,
    /// When a look first left it a doubted origin because a write may have been under way.
    pub spared_at: Option<Time>,
    pub settled: Option<Box<Settled>>,
    /// Counts reported changes, so that a look at the content that one overtook is not believed.
    pub changes: u32,
    pub watch: Watch,
    /// Repeats of these add no edge.
    pub last_write: Option<(ProcessId, i64)>,
    pub last_read: Option<(ProcessId, i64, EdgeId)>,
    /// Writes that the next confirmation speaks for.
    pub unconfirmed_writes: Vec<EdgeId>,
    counted: bool,
    dirty: bool,
}

impl Artifact {
    fn new(row: ArtifactRow, watch: Watch) -> Self {
        Self {
            counted: row.mark.spreads() && !row.gone,
            row,
            seen_by: None,
            doubt: Doubt::Never,
            spared_at: None,
            settled: None,
            changes: 0,
            watch,
            last_write: None,
            last_read: None,
            unconfirmed_writes: Vec::new(),
            dirty: false,
        }
    }

    pub fn is_marked(&self) -> bool {
        self.row.mark.spreads() && !self.row.gone
    }

    pub fn file(&self) -> FileRef {
        FileRef { id: self.row.file, path: self.row.path.clone(), seen_by: self.seen_by }
    }

    pub fn content_changed(&mut self) {
        self.changes = self.changes.wrapping_add(1);
        (self.settled, self.spared_at) = (None, None);
        self.last_read = None;
        self.row.evidence = match &self.row.whole {
            Some(whole) if whole.pure => Evidence::Whole,
            _ => Evidence::of(&self.row.mark),
        };
    }
}

pub struct Artifacts {
    recent: LinkedHashMap<FileId, Artifact, RandomState>,
    /// A Bloom filter of every stored file, so that reading an unknown one costs no query.
    known: Vec<u64>,
    dirty: Vec<FileId>,
    pub marked: u64,
}

impl Default for Artifacts {
    fn default() -> Self {
        Self { recent: LinkedHashMap::default(), known: vec![0; KNOWN_BITS / 64], dirty: Vec::new(), marked: 0 }
    }
}

fn known_bits(file: FileId) -> (usize, u64) {
    let hash = FixedState::default().hash_one(file);
    ((hash >> 32) as usize % (KNOWN_BITS / 64), 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63))
}

impl Artifacts {
    pub fn note_stored(&mut self, file: FileId) {
        let (word, bits) = known_bits(file);
        self.known[word] |= bits;
    }

    pub fn get(&mut self, file: FileId, archive: &dyn Archive) -> Option<&mut Artifact> {
        let (word, bits) = known_bits(file);
        if self.known[word] & bits != bits {
            return None;
        }
        if !self.recent.contains_key(&file) {
            self.recent.insert(file, Artifact::new(archive.artifact(file)?, Watch::Unsure));
        }
        self.recent.to_back(&file)
    }

    /// As [`Self::get`], for a change that must reach the store.
    pub fn change(&mut self, file: FileId, archive: &dyn Archive) -> Option<&mut Artifact> {
        self.get(file, archive)?;
        let artifact = self.recent.get_mut(&file)?;
        if !std::mem::replace(&mut artifact.dirty, true) {
            self.dirty.push(file);
        }
        Some(artifact)
    }

    pub fn change_or_create(
        &mut self,
        file: &FileRef,
        archive: &dyn Archive,
        last: &mut ArtifactId,
    ) -> Option<&mut Artifact> {
        if self.get(file.id, archive).is_none() {
            let row = ArtifactRow {
                id: last.advance(),
                file: file.id,
                path: file.path.clone(),
                mark: Mark::default(),
                evidence: Evidence::None,
                whole: None,
                hops: 0,
                writer: None,
                updated: 0,
                gone: false,
            };
            self.note_stored(file.id);
            self.recent.insert(file.id, Artifact::new(row, Watch::Off));
        }
        self.change(file.id, archive)
    }

    pub fn take_changed(&mut self, mut each: impl FnMut(&mut Artifact)) {
        for file in self.dirty.drain(..) {
            let Some(artifact) = self.recent.get_mut(&file) else { continue };
            artifact.dirty = false;
            self.marked = (self.marked + u64::from(artifact.is_marked())).saturating_sub(u64::from(artifact.counted));
            artifact.counted = artifact.is_marked();
            each(artifact);
        }
    }

    /// Call only when the store has every change.
    pub fn trim(&mut self) {
        while self.recent.len() > KEPT_IN_MEMORY {
            self.recent.pop_front();
        }
    }

    /// Call only when the store has every change.
    pub fn forget(&mut self, file: FileId) {
        self.recent.remove(&file);
    }

    pub fn in_memory(&self, file: FileId) -> bool {
        self.recent.contains_key(&file)
    }
}

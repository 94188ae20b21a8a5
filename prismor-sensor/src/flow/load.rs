//! What passes through a process or a channel.

use std::path::Path;
use std::sync::Arc;

use super::{EdgeId, Mark, OriginId, Time};
use crate::capture::{FileId, Pid};

/// Beyond this many other inputs, the output of a process is too mixed to tell which part was downloaded.
const MAX_OTHERS: usize = 16;
const MAX_CAUSES: usize = 16;

/// Where to look for a file again.
#[derive(Clone, Debug)]
pub struct FileRef {
    pub id: FileId,
    pub path: Arc<Path>,
    pub seen_by: Option<Pid>,
}

/// A read of a marked file.
#[derive(Clone, Debug)]
pub struct Cause {
    pub edge: EdgeId,
    pub file: FileRef,
    /// The origin that the file was known to be wholly or largely made of, at that moment.
    pub made_of: Option<OriginId>,
}

/// A read of a file that held no origin.
#[derive(Clone, Debug)]
pub struct CleanRead {
    pub file: FileRef,
    pub at: Time,
}

#[derive(Clone, Debug, Default)]
pub struct Load {
    /// Everything that may be in it.
    pub all: Mark,
    /// The part that came from files and the network, and not from what the agent already knew.
    pub gathered: Mark,
    /// Origins whose bytes arrived whole.
    pub whole: Vec<OriginId>,
    /// The other files that went in. Their text is not the download's.
    pub others: Vec<FileRef>,
    /// Whether any of those is data, as opposed to the program's own code.
    pub has_other_data: bool,
    pub too_mixed: bool,
    /// Text went in that is in no file: a service's answer, or what a shell made up.
    pub has_unseen_input: bool,
    /// The latest marked reads.
    pub causes: Vec<Cause>,
    /// The fewest unconfirmed copies that any of it has been through outside sessions.
    pub hops: u8,
}

impl Load {
    pub fn gather(&mut self, mark: &Mark, hops: u8) {
        self.take_hops(mark, hops);
        self.all.add(mark);
        self.gathered.add(mark);
    }

    fn take_hops(&mut self, mark: &Mark, hops: u8) {
        if mark.spreads() {
            self.hops = if self.all.spreads() { self.hops.min(hops) } else { hops };
        }
    }

    pub fn add_whole(&mut self, origins: &[OriginId]) {
        for origin in origins {
            if !self.whole.contains(origin) && self.whole.len() < MAX_OTHERS {
                self.whole.push(*origin);
            }
        }
    }

    pub fn add_other(&mut self, file: &FileRef, is_data: bool) {
        self.has_other_data |= is_data;
        if self.others.len() == MAX_OTHERS {
            self.too_mixed |= is_data;
        } else if !self.others.iter().any(|known| known.id == file.id) {
            self.others.push(file.clone());
        }
    }

    pub fn add_cause(&mut self, cause: Cause) {
        if self.causes.iter().any(|known| known.edge == cause.edge) {
            return;
        }
        if self.causes.len() == MAX_CAUSES {
            let weakest = self.causes.iter().position(|known| known.made_of.is_none());
            self.causes.remove(weakest.unwrap_or(0));
        }
        self.causes.push(cause);
    }

    pub fn merge(&mut self, other: &Self) {
        self.take_hops(&other.all, other.hops);
        self.all.add(&other.all);
        self.gathered.add(&other.gathered);
        self.add_whole(&other.whole);
        other.others.iter().for_each(|file| self.add_other(file, other.has_other_data));
        self.too_mixed |= other.too_mixed;
        self.has_unseen_input |= other.has_unseen_input;
        other.causes.iter().for_each(|cause| self.add_cause(cause.clone()));
    }

    pub fn is_whole(&self) -> bool {
        !self.whole.is_empty() && !self.too_mixed
    }

    /// What a new program starts with: inherited marks are possible, but they are not its data.
    pub fn inherited(&self) -> Self {
        let (all, gathered, causes) = (self.all.clone(), self.gathered.clone(), self.causes.clone());
        Self { all, gathered, causes, hops: self.hops, ..Self::default() }
    }
}

/// What a sequential copier read last. Its next output is made of that alone, so one marked file does not mark the
/// rest of a tree.
#[derive(Clone, Debug, Default)]
pub(super) struct Source {
    /// `None` if some input is not accounted for.
    load: Option<Load>,
    output: Option<FileId>,
}

impl Source {
    /// Gives the load that a new input goes into. One that has not been written out yet stays.
    pub fn next_input(&mut self) -> &mut Load {
        if self.output.take().is_some() {
            self.load = None;
        }
        self.load.get_or_insert_default()
    }

    /// Repeated reads are not reported, so a second output could be made of any earlier input.
    pub fn load_of(&mut self, output: FileId) -> Option<Load> {
        self.load.take_if(|_| *self.output.get_or_insert(output) != output);
        self.load.clone()
    }
}

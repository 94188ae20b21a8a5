//! Remembers what was reported, in fixed space and with no lock. Forgetting only repeats an event.

use crate::maps::{SEEN, SEEN_SETS, STAMP_SLOTS, STAMPS, entry};

/// The history of the objects whose keys share a slot.
#[repr(C)]
pub struct Stamp {
    /// Changes when reading the object is news again.
    pub written: u32,
    /// Changes when writing it is news again.
    pub reset: u32,
    /// Part of the epoch of the process that last reported a write.
    pub writer: u32,
    /// How many writes ago that process's news was news to anyone.
    pub hops: u32,
}

impl Stamp {
    #[inline(always)]
    pub fn of(key: u64) -> Option<&'static mut Self> {
        entry(STAMPS.get_ptr_mut(key as u32 % STAMP_SLOTS))
    }

    #[inline(always)]
    pub fn note_write(&mut self, writer: u32, hops: u32) {
        self.writer = writer;
        self.hops = hops;
        self.written += 1;
    }
}

/// Has the next write of an object by each process reported.
#[inline(always)]
pub fn reset(key: u64) {
    if let Some(stamp) = Stamp::of(key) {
        stamp.reset += 1;
    }
}

#[inline(always)]
pub fn contains(fingerprint: u64) -> bool {
    SEEN.get(fingerprint as u32 % SEEN_SETS).is_some_and(|set| {
        set[0] == fingerprint || set[1] == fingerprint || set[2] == fingerprint || set[3] == fingerprint
    })
}

#[inline(always)]
pub fn insert(fingerprint: u64) {
    if let Some(set) = entry(SEEN.get_ptr_mut(fingerprint as u32 % SEEN_SETS)) {
        *set = [fingerprint, set[0], set[1], set[2]];
    }
}

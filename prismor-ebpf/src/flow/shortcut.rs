//! Recognises a repeated read or write of a regular file from one look at its inode, without working out its identity.

use prismor_common::hash::mix;

use super::process::Caller;
use super::seen::Stamp;
use crate::kernel::inode;
use crate::kernel::object::Direction;
use crate::maps::{SHORTCUT_SLOTS, SHORTCUTS, entry};

#[repr(C)]
pub struct Slot {
    key: u64,
    /// Covers the key too, since two processors can write one slot at once.
    seal: u64,
}

/// One process's read or write of one state of a file.
#[derive(Clone, Copy)]
pub struct Shortcut {
    /// Zero for anything but a regular file.
    token: u64,
    /// Whether another's write to the file makes this act news.
    heeds_writes: bool,
}

impl Shortcut {
    #[inline(always)]
    pub fn new(caller: &Caller, file: u64, direction: Direction) -> Self {
        // All that matters to an outsider is whether the file is watched, which counts as a write.
        let epoch = caller.process.as_ref().filter(|process| process.is_followed()).map(|process| match direction {
            Direction::Read => process.epoch,
            Direction::Write => caller.epoch(),
        });
        let reads = direction == Direction::Read;
        let glance = inode::glance(file, (reads && epoch.is_some()).into());
        let token = if glance == 0 { 0 } else { mix(glance, epoch.unwrap_or(0)) };
        Self { token, heeds_writes: reads || epoch.is_none() }
    }

    #[inline(always)]
    fn slot(self) -> Option<&'static mut Slot> {
        entry(SHORTCUTS.get_ptr_mut(self.token as u32 % SHORTCUT_SLOTS)).filter(|_| self.token != 0)
    }

    /// To be taken before the act is judged, so that any change meanwhile breaks it.
    #[inline(always)]
    pub fn seal(self, key: u64) -> u64 {
        let version = Stamp::of(key).map_or(0, |stamp| if self.heeds_writes { stamp.written } else { stamp.reset });
        mix(mix(self.token, key), version.into())
    }

    #[inline(always)]
    pub fn is_known(self) -> bool {
        self.slot().is_some_and(|slot| slot.seal == self.seal(slot.key))
    }

    /// The act was judged to be no news.
    #[inline(always)]
    pub fn keep(self, key: u64, seal: u64) {
        if let Some(slot) = self.slot() {
            *slot = Slot { key, seal };
        }
    }
}

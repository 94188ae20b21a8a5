//! The sets of watched files and channels.

use aya_ebpf::bindings::BPF_NOEXIST;
use prismor_common::record::Class;

use super::report::{Loss, lose};
use super::seen::{self, Stamp};
use crate::maps::{CHANNELS, FILES, state};

#[inline(always)]
pub fn contains(class: Class, key: u64) -> bool {
    match class {
        _ if Stamp::of(key).is_some_and(|stamp| !stamp.was_watched) => false,
        Class::FILE => FILES.get_ptr(key).is_some(),
        Class::CHANNEL => CHANNELS.get_ptr(key).is_some(),
        _ => false,
    }
}

#[inline(always)]
pub fn insert(class: Class, key: u64) {
    let (Some(state), Some(stamp), false) = (state(), Stamp::of(key), contains(class, key)) else { return };
    (state.watching, stamp.was_watched) = (1, true);
    let inserted = match class {
        Class::FILE => FILES.insert(key, 1, BPF_NOEXIST.into()),
        Class::CHANNEL => CHANNELS.insert(key, 1, BPF_NOEXIST.into()),
        _ => return,
    };
    if inserted.is_err() && !contains(class, key) {
        lose(Loss::Object);
    }
    stamp.note_write(0, 0);
}

#[inline(always)]
pub fn remove(class: Class, key: u64) {
    let _ = if class == Class::FILE { FILES.remove(key) } else { CHANNELS.remove(key) };
    seen::reset(key);
}

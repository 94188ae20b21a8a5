//! Holds a suspect process that changes what may be a protected file. The holder decides whether it is one.

use bytemuck::Zeroable;
use prismor_common::hash::{EMPTY, mix};
use prismor_common::hold::{armed, component_key, leaf_key};
use prismor_common::record::{FileKey, Kind};

use super::{Armed, PROCEED, stop, verdict};
use crate::flow::names::Name;
use crate::kernel::task::Place;
use crate::kernel::{at, inode, peek, repeat};
use crate::maps::{PROTECTED, hooks_refuse};
use crate::scratch::{self, Scratch};

#[inline(always)]
fn held() -> Option<Armed> {
    Armed::current().filter(|caller| caller.is_held(armed::FILES, 0))
}

#[inline(always)]
fn is_listed(key: u64) -> bool {
    PROTECTED.get_ptr(key).is_some()
}

/// The key of a protected file or directory, whatever name or mount it is reached by, or zero.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn protected_key(dentry: u64) -> u64 {
    let mut file = FileKey::zeroed();
    let inode = inode::of_dentry(dentry);
    if inode != 0 && inode::identify(inode, &mut file) != 0 && is_listed(file.key()) { file.key() } else { 0 }
}

/// Whether the text is a protected path, or under one. With `loosely`, whether it could be once it is resolved.
/// Leaves the hash of the text and a last slash in the scratch.
#[inline(always)]
fn matches(scratch: &mut Scratch, loosely: bool) -> bool {
    (scratch.hash, scratch.component, scratch.found, scratch.cursor) = (EMPTY, EMPTY, 0, loosely.into());
    repeat(scratch.length as u32 + 1, scratch, |scratch, index| {
        let at_end = u64::from(index) == scratch.length;
        let byte = if at_end { b'/' } else { scratch.byte(index.into()) };
        if byte == b'/' {
            let is_last = u64::from(index) + 1 >= scratch.length;
            let name = if is_last { component_key(scratch.component) } else { leaf_key(scratch.component) };
            if is_listed(if scratch.cursor != 0 { name } else { scratch.hash }) {
                scratch.found = 1;
            }
            scratch.component = EMPTY;
        } else {
            scratch.component = mix(scratch.component, byte.into());
        }
        scratch.hash = mix(scratch.hash, byte.into());
        true
    });
    scratch.found != 0
}

/// The process changes a directory entry or its file. A security hook calls this before, and returns the result.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn at_place(kind: u32, mount: u64, dentry: u64) -> i32 {
    let Some(caller) = held() else { return PROCEED };
    let outcome = scratch::with(|scratch| {
        scratch.header.aliases = [protected_key(dentry), protected_key(peek(dentry + at!(dentry_parent)))];
        scratch.put_path(Place { mount, dentry });
        let is_known = scratch.header.aliases[0] | scratch.header.aliases[1] != 0;
        let is_within = matches(scratch, false);
        let is_above = Kind(kind) == Kind::HOLD_NAME && is_listed(component_key(scratch.hash));
        if !is_known && !is_within && !is_above {
            return PROCEED;
        }
        let token = caller.token(scratch.hash);
        verdict(token).unwrap_or_else(|| stop(scratch, Kind(kind), token, hooks_refuse()))
    });
    outcome.unwrap_or(PROCEED)
}

/// The process has changed whatever has a name.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn by_name(kind: u32, directory: u64, address: u64) -> u32 {
    if hooks_refuse() || held().is_none() {
        return 0;
    }
    let held = scratch::with(|scratch| {
        scratch.header.aliases = [0, 0];
        Name { directory, address }.put(scratch);
        if matches(scratch, true) {
            stop(scratch, Kind(kind), 0, false);
        }
    });
    held.is_some().into()
}

/// The process has opened or truncated a file.
#[inline(always)]
pub fn afterwards(kind: Kind, place: Place) {
    if !hooks_refuse() {
        at_place(kind.0, place.mount, place.dentry);
    }
}

//! The tables through which the probes and the holder stop an act and let it go.

use bytemuck::{Pod, Zeroable};

use crate::hash::mix;

/// Bits of an entry in `ARMED`, which is keyed by host.
pub mod armed {
    pub const FILES: u32 = 1;
    pub const SUSPECT_EXECS: u32 = 2;
    pub const ALL_EXECS: u32 = 4;
    pub const SUSPECT_SENDS: u32 = 8;
    pub const ALL_SENDS: u32 = 16;
}

/// Entries of `VERDICTS`, which is keyed by a hold's token.
pub const ALLOWED: u32 = 1;
pub const REFUSED: u32 = 2;

/// The key in `PROTECTED` of the last component of a protected path. The map also has whole paths, and file keys.
#[inline(always)]
pub const fn leaf_key(name: u64) -> u64 {
    mix(name, 1)
}

/// The key in `PROTECTED` of any component of a protected path, or of any directory above it with a last slash.
#[inline(always)]
pub const fn component_key(name: u64) -> u64 {
    mix(name, 2)
}

/// An entry of `EXECS`, which is keyed by pid: an exec under way that the holder has not yet seen.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PendingExec {
    /// The address of `argv` in the process.
    pub arguments: u64,
    pub pointer_bytes: u64,
}

/// An entry of `CLEARED`, which is keyed by pid: the exec that was allowed. Any other is held again.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ClearedExec {
    /// The key of the program, or zero for a script.
    pub program: u64,
    pub count: u64,
    /// The length and text hash of the arguments after the first, which a script's interpreter gets unchanged.
    pub tail_bytes: u64,
    pub tail_hash: u64,
}

//! The call by which the direct build of the probes turns an address into a pointer that it may load from.
//!
//! It is to the kernel's `bpf_rdonly_cast`, which costs nothing when it runs. aya cannot link such a call, so the
//! probes are built with these two numbers in it, and the daemon puts the kernel's BTF ids in their place.

pub const TYPE_PLACEHOLDER: u32 = 0x7ca5_7001;
pub const FUNCTION_PLACEHOLDER: u32 = 0x7ca5_7002;

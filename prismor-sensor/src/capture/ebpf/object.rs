//! The two builds of the probes, which `cargo xtask probes` makes from one source.

use prismor_common::cast::{FUNCTION_PLACEHOLDER, TYPE_PLACEHOLDER};

use super::layout::Types;

/// Calls a helper for each read of the kernel's memory, and so loads on any kernel.
pub static PORTABLE: &[u8] = aya::include_bytes_aligned!("portable.o");
static DIRECT: &[u8] = include_bytes!("direct.o");

const MOVE_TO_R2: [u8; 4] = [0xb7, 0x02, 0, 0];
const CALL_HELPER: [u8; 4] = [0x85, 0x00, 0, 0];
const CALL_KERNEL_FUNCTION: [u8; 4] = [0x85, 0x20, 0, 0];

/// The build that reads with plain loads, linked for this kernel, if it can run it.
pub fn direct(types: &Types) -> Option<Vec<u8>> {
    let cast = |structure: u32, call, function: u32| {
        [MOVE_TO_R2, structure.to_le_bytes(), call, function.to_le_bytes()].concat()
    };
    let blank = cast(TYPE_PLACEHOLDER, CALL_HELPER, FUNCTION_PLACEHOLDER);
    let linked = cast(types.id("timespec64")?, CALL_KERNEL_FUNCTION, types.id("bpf_rdonly_cast")?);
    let mut object = DIRECT.to_vec();
    for start in memchr::memmem::find_iter(DIRECT, &blank) {
        object[start..][..linked.len()].copy_from_slice(&linked);
    }
    Some(object)
}

//! Reads the kernel's structures. An address is a plain number, and a read from a bad one gives zeros.

pub mod inode;
pub mod object;
pub mod socket;
pub mod syscall;
pub mod task;

use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::{bpf_loop, bpf_probe_read_kernel, bpf_probe_read_user};
use bytemuck::Pod;
use prismor_common::cast::{FUNCTION_PLACEHOLDER, TYPE_PLACEHOLDER};
use prismor_common::layout::{ABSENT, Layout};

#[unsafe(no_mangle)]
pub static LAYOUT: Layout = bytemuck::zeroed();

/// Reads a global that the daemon sets, which the compiler would take for zero.
#[inline(always)]
pub fn setting<T: Copy>(global: &T) -> T {
    // SAFETY: a reference is valid and aligned.
    unsafe { core::ptr::read_volatile(global) }
}

/// The offset of a field of [`Layout`].
macro_rules! at {
    ($field:ident) => {
        u64::from($crate::kernel::setting(&$crate::kernel::LAYOUT.$field))
    };
}
pub(crate) use at;

#[inline(always)]
pub fn is_present(offset: u64) -> bool {
    offset != u64::from(ABSENT)
}

/// Whether a [`peek`] is one instruction for each word, or a call that costs the same for any size.
pub const PEEKS_ARE_FREE: bool = cfg!(feature = "direct");

#[inline(always)]
pub fn peek<T: Pod>(address: u64) -> T {
    if PEEKS_ARE_FREE {
        return peek_directly(address);
    }
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper fills the value, with zeros if it fails, and any bytes are a `T`.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as _);
        value.assume_init()
    }
}

#[inline(always)]
fn peek_directly<T: Pod>(address: u64) -> T {
    if size_of::<T>() <= size_of::<u64>() {
        return load(cast(address));
    }
    let mut value = T::zeroed();
    for (index, word) in bytemuck::cast_slice_mut::<T, u64>(core::slice::from_mut(&mut value)).iter_mut().enumerate() {
        *word = load(cast(address + 8 * index as u64));
    }
    value
}

/// Has the verifier take an address for that of a structure which starts with a word.
#[inline(always)]
fn cast(address: u64) -> u64 {
    let pointer;
    // SAFETY: the call gives back its first argument, and changes only the registers that any call does.
    unsafe {
        core::arch::asm!(
            "r2 = {structure}",
            "call {function}",
            structure = const TYPE_PLACEHOLDER,
            function = const FUNCTION_PLACEHOLDER,
            in("r1") address,
            lateout("r0") pointer,
            clobber_abi("C"),
            options(nomem, nostack),
        );
    }
    pointer
}

#[inline(always)]
pub fn peek_user<T: Pod>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: as in `peek`.
    unsafe {
        bpf_probe_read_user(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as _);
        value.assume_init()
    }
}

/// Reads with one instruction, from an address whose type the verifier knows.
#[inline(always)]
fn load<T: Pod>(address: u64) -> T {
    // SAFETY: the verifier checks the field against BTF, and the kernel catches a fault.
    unsafe { (address as *const T).read_volatile() }
}

/// Hides what the compiler knows of a value, so that it keeps a check that the verifier needs to see.
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: it changes nothing. With no instruction at all, two lines would share an offset, which BTF forbids.
    unsafe { core::arch::asm!("{0} = {0}", inout(reg) value, options(nomem, nostack)) };
    value
}

/// An index that the verifier can see to be under `limit`, a power of two.
#[inline(always)]
pub fn below(value: u64, limit: usize) -> usize {
    opaque(value) as usize & (limit - 1)
}

/// Calls `step` until it returns false, at most `limit` times. The verifier checks one turn, not each.
#[inline(always)]
pub fn repeat<S, F: Fn(&mut S, u32) -> bool>(limit: u32, state: &mut S, step: F) {
    extern "C" fn turn<S, F: Fn(&mut S, u32) -> bool>(index: u32, context: &mut (&mut S, F)) -> u64 {
        opaque((!(context.1)(context.0, index)).into()) & 1
    }
    let mut context = (state, step);
    // SAFETY: the kernel passes `context` back to `turn`, and only during this call.
    unsafe { bpf_loop(limit, turn::<S, F> as *mut c_void, (&raw mut context).cast(), 0) };
}

//! Holds an exec. fanotify does that first where it can, and the probes stop any that it did not clear.

use prismor_common::hash::{EMPTY, mix};
use prismor_common::hold::{ClearedExec, PendingExec, armed};
use prismor_common::record::{EXTRA_BYTES, Kind};

use super::{Armed, stop};
use crate::kernel::{at, peek, repeat, task};
use crate::maps::{CLEARED, EXECS, INERT, entry, state};
use crate::scratch::{self, Scratch};

/// More than the kernel allows for arguments.
const MAX_ARGUMENT_BYTES: u64 = 6 << 20;
/// An interpreter's name, its option, and the script in place of the first argument.
const SCRIPT_ADDS: u64 = 2;

#[inline(always)]
fn held() -> Option<Armed> {
    Armed::current().filter(|caller| caller.is_held(armed::SUSPECT_EXECS, armed::ALL_EXECS))
}

/// fanotify delays every exec on the machine, so it is off until there is a suspect, and the first waits for it.
/// This must come after any other stop in the call, or continuing from it would end that one too.
#[inline(always)]
pub fn after_call() {
    if state().is_some_and(|state| state.watches_execs == 0 && state.suspects != 0) {
        await_watch();
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn await_watch() -> u32 {
    held().and_then(|_| scratch::with(|scratch| stop(scratch, Kind::HOLD_SUSPECT, 0, false))).is_some().into()
}

/// Tells the holder where to find the arguments, which fanotify does not give.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn requested(arguments: u64, pointer_bytes: u64) -> u32 {
    let Some(caller) = held() else { return 0 };
    let _ = CLEARED.remove(caller.pid);
    EXECS.insert(caller.pid, PendingExec { arguments, pointer_bytes }, 0).is_ok().into()
}

/// The exec is over, whether or not it worked.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn returned() -> u32 {
    let Some(pid) = state().and_then(|state| task::pid(state)) else { return 0 };
    let _ = (EXECS.remove(pid), CLEARED.remove(pid));
    1
}

/// The new program is in place, and has not run an instruction.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn loaded(binprm: u64, program: u64) -> u32 {
    let Some(caller) = held().filter(|_| is_script(binprm) || INERT.get_ptr(program).is_none()) else { return 0 };
    let held = scratch::with(|scratch| {
        let cleared = entry(CLEARED.get_ptr_mut(caller.pid));
        if !cleared.is_some_and(|cleared| is_as_cleared(scratch, cleared, binprm, program)) {
            scratch.length = 0;
            if is_script(binprm) {
                scratch.put_kernel_name(peek(binprm + at!(binprm_filename)));
            }
            stop(scratch, Kind::HOLD_EXEC, 0, false);
        }
    });
    held.is_some().into()
}

#[inline(always)]
fn is_script(binprm: u64) -> bool {
    peek::<u64>(binprm + at!(binprm_interp)) != peek(binprm + at!(binprm_filename))
}

#[inline(always)]
fn is_as_cleared(scratch: &mut Scratch, cleared: &ClearedExec, binprm: u64, program: u64) -> bool {
    let count = u64::from(peek::<u32>(binprm + at!(binprm_argc)));
    let is_same_program = if is_script(binprm) {
        cleared.program == 0 && count <= cleared.count + SCRIPT_ADDS
    } else {
        cleared.program == program && count == cleared.count
    };
    let (start, length) = task::arguments();
    if !is_same_program || length < cleared.tail_bytes {
        return false;
    }
    scratch.hash = EMPTY;
    scratch.cursor = start + length - cleared.tail_bytes;
    scratch.found = cleared.tail_bytes;
    repeat((MAX_ARGUMENT_BYTES / EXTRA_BYTES as u64) as u32, scratch, |scratch, _| {
        scratch.length = 0;
        scratch.put_user_bytes(scratch.cursor, scratch.found);
        repeat(scratch.length as u32, scratch, |scratch, index| {
            scratch.hash = mix(scratch.hash, scratch.byte(index.into()).into());
            true
        });
        scratch.cursor += scratch.length;
        scratch.found -= scratch.length;
        scratch.found != 0
    });
    scratch.hash == cleared.tail_hash
}

//! Stops a process of an armed host at an act, and tells the holder. A probe cannot wait for the answer.
//!
//! Where a security hook can refuse, it makes the system call start again once the process continues, and then finds
//! the verdict in a table. Elsewhere the process stops as the call returns.

pub mod change;
pub mod exec;
pub mod send;

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::helpers::generated::bpf_send_signal_thread;
use prismor_common::hash::mix;
use prismor_common::hold::{ALLOWED, REFUSED, armed};
use prismor_common::record::{Kind, Manner};
use prismor_common::state::State;
use prismor_common::syscall::Op;

use crate::flow::process::{Caller, Process};
use crate::flow::report::{Loss, lose, sign};
use crate::kernel::syscall::Syscall;
use crate::kernel::task;
use crate::maps::{ARMED, CLEARED, EXECS, HOLD_RING_BYTES, HOLDS, STOPPED, VERDICTS, entry};
use crate::scratch::Scratch;

const SIGSTOP: u32 = 19;

/// What a security hook returns to let an act go on.
pub const PROCEED: i32 = 0;
/// `EPERM`.
pub const REFUSE: i32 = -1;
/// `ERESTARTNOINTR`, which the process never sees.
pub const RESTART: i32 = -513;

/// A process whose host is armed.
pub struct Armed {
    pid: u32,
    process: &'static mut Process,
    bits: u32,
}

impl Armed {
    #[inline(always)]
    fn current() -> Option<Self> {
        let Caller { pid, process, state } = Caller::current()?;
        let process = process.filter(|process| process.host != 0 && state.holder != 0)?;
        let bits = *entry(ARMED.get_ptr_mut(process.host))?;
        Some(Self { pid, process, bits })
    }

    /// Whether an act is held, given the bits that hold it for suspects and for all.
    #[inline(always)]
    fn is_held(&self, suspects: u32, all: u32) -> bool {
        self.bits & all != 0 || self.bits & suspects != 0 && self.process.is_suspect()
    }

    /// Stands for one act of this program, until it reads something new.
    #[inline(always)]
    fn token(&self, act: u64) -> u64 {
        mix(mix(self.process.life, self.process.local_reads.into()), act)
    }
}

/// Whether the current process's changes or sends are held.
#[inline(always)]
pub fn is_armed() -> bool {
    Armed::current().is_some_and(|caller| caller.is_held(armed::FILES | armed::SUSPECT_SENDS, armed::ALL_SENDS))
}

/// What a security hook returns for an act that has been judged.
#[inline(always)]
fn verdict(token: u64) -> Option<i32> {
    entry(VERDICTS.get_ptr_mut(token)).map(|verdict| if *verdict == REFUSED { REFUSE } else { PROCEED })
}

/// Holds the current process and sends the record. `is_early` is for a security hook, which returns the result.
#[inline(always)]
fn stop(scratch: &mut Scratch, kind: Kind, token: u64, is_early: bool) -> i32 {
    let Some(caller) = Caller::current() else { return PROCEED };
    // An io_uring request, for one, has no system call of its own to start again.
    let manner = if task::parent_minds_stops() != 0 {
        Manner::RUNS
    } else if is_early && Syscall::current().op != Op::NONE {
        Manner::RESTARTS
    } else {
        Manner::STOPS
    };
    sign(&mut scratch.header, kind, &caller);
    (scratch.header.subject.key, scratch.header.manner, scratch.header.is_early) = (token, manner, is_early.into());
    if manner != Manner::RESTARTS && (is_early || kind == Kind::HOLD_SEND) {
        // The act goes on to other probes, which are not to hold it again.
        let _ = VERDICTS.insert(token, ALLOWED, 0);
    }
    // The signal goes before the record, or the holder could continue the process before it stops. So there must be
    // room for the record, whatever other processors add meanwhile.
    let has_room = HOLDS.query(BPF_RB_AVAIL_DATA.into()) < u64::from(HOLD_RING_BYTES / 2);
    // SAFETY: the helper has no conditions.
    let signal = || STOPPED.insert(caller.pid, 1, 0).is_ok() && unsafe { bpf_send_signal_thread(SIGSTOP) } == 0;
    if !has_room || manner != Manner::RUNS && !signal() {
        lose(Loss::Event);
        return PROCEED;
    }
    scratch.send(&HOLDS);
    if manner == Manner::RESTARTS { RESTART } else { PROCEED }
}

/// A process has gone.
#[inline(always)]
pub fn forget(state: &mut State, pid: u32) {
    if state.holder == pid {
        state.holder = 0;
    }
    let _ = (STOPPED.remove(pid), EXECS.remove(pid), CLEARED.remove(pid));
}

//! The scheduler's tracepoints.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;

use crate::flow::life;

#[raw_tracepoint]
fn process_fork(context: RawTracePointContext) -> u32 {
    life::forked(context.arg(1));
    0
}

#[raw_tracepoint]
fn process_exec(context: RawTracePointContext) -> u32 {
    life::executed(context.arg(2));
    0
}

#[raw_tracepoint]
fn process_exit(_: RawTracePointContext) -> u32 {
    life::thread_exited();
    0
}

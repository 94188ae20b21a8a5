//! The programs. Each only decodes its arguments.

mod command;
mod hooks;
mod sched;
mod syscall;
mod uring;

//! The floor of `tracepoint` mode: programs that do nothing, on the hooks that the probes use.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const HOOKS: [&CStr; 5] =
    [c"sys_enter", c"sys_exit", c"sched_process_fork", c"sched_process_exec", c"sched_process_exit"];
/// `r0 = 0; exit`
const NOTHING: [[u8; 8]; 2] = [[0xb7, 0, 0, 0, 0, 0, 0, 0], [0x95, 0, 0, 0, 0, 0, 0, 0]];
const PROG_LOAD: i32 = 5;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const PROG_TYPE_RAW_TRACEPOINT: u32 = 17;

#[repr(C)]
struct Load {
    kind: u32,
    length: u32,
    instructions: u64,
    licence: u64,
}

#[repr(C)]
struct Attach {
    hook: u64,
    program: u32,
    padding: u32,
}

/// The programs stay attached until the links are dropped.
pub fn attach() -> [OwnedFd; HOOKS.len()] {
    let (instructions, licence) = (NOTHING.as_slice(), c"GPL".as_ptr() as u64);
    let (length, instructions) = (instructions.len() as u32, instructions.as_ptr() as u64);
    HOOKS.map(|hook| {
        let program = bpf(PROG_LOAD, &Load { kind: PROG_TYPE_RAW_TRACEPOINT, length, instructions, licence });
        bpf(
            RAW_TRACEPOINT_OPEN,
            &Attach { hook: hook.as_ptr() as u64, program: program.as_raw_fd() as u32, padding: 0 },
        )
    })
}

#[allow(unsafe_code, reason = "aya loads only ELF objects, and these two instructions need no compiler")]
fn bpf<T>(command: i32, attributes: &T) -> OwnedFd {
    // SAFETY: the kernel only reads the attributes, whose pointers are to static data.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attributes as *const T, size_of::<T>()) };
    assert!(result >= 0, "the kernel refused an empty program: {}", io::Error::last_os_error());
    // SAFETY: both commands return a new descriptor.
    unsafe { OwnedFd::from_raw_fd(result as i32) }
}

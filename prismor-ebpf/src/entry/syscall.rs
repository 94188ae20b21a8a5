//! Entry to and return from system calls. A reader can block before its writer marks the channel, so writes are
//! judged on entry and reads on return.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use prismor_common::record::Kind;
use prismor_common::syscall::Op;

use crate::flow::data;
use crate::flow::names::{self, Name};
use crate::flow::process::Caller;
use crate::hold;
use crate::kernel::object::{self, FMODE_CREATED, FMODE_WRITE};
use crate::kernel::syscall::Syscall;
use crate::kernel::task::{self, Place, WORKING_DIRECTORY};
use crate::kernel::{at, inode, peek, peek_user};
use crate::maps::hooks_see_names;

const FICLONE: u32 = 0x4004_9409;
const FICLONERANGE: u32 = 0x4020_940d;
const PROT_WRITE: u64 = 2;
const MAP_SHARED: u64 = 1;
const MAP_ANONYMOUS: u64 = 0x20;
const O_CREAT: u64 = 0o100;
const O_TRUNC: u64 = 0o1000;
const O_PATH: u64 = 0o1000_0000;
const RENAME_EXCHANGE: u64 = 2;
const EINPROGRESS: i64 = 115;
const MAX_ERRNO: i64 = 4095;

#[raw_tracepoint]
fn syscall_enter(context: RawTracePointContext) -> u32 {
    let call = Syscall::traced(context.arg(0));
    match call.op {
        Op::WRITE | Op::SENDTO => data::write_buffer(call.file(0), || (call.argument(1), call.argument(2))),
        Op::WRITEV | Op::SENDMSG | Op::VMSPLICE => data::write(call.file(0)),
        Op::SENDFILE | Op::SPLICE | Op::TEE | Op::IOCTL => copy(),
        Op::EXECVE => hold::exec::requested(call.argument(1), call.pointer_bytes()),
        Op::EXECVEAT => hold::exec::requested(call.argument(2), call.pointer_bytes()),
        _ => 0,
    };
    0
}

#[raw_tracepoint]
fn syscall_exit(context: RawTracePointContext) -> u32 {
    let call = Syscall::traced(context.arg(0));
    let result: i64 = context.arg(1);
    match call.op {
        Op::NONE | Op::WRITE | Op::WRITEV | Op::SENDTO | Op::SENDMSG | Op::IOCTL => return 0,
        Op::EXECVE | Op::EXECVEAT => return hold::exec::returned(),
        Op::CONNECT if result == 0 || result == -EINPROGRESS => data::connected(call.file(0)),
        _ if (-MAX_ERRNO..0).contains(&result) => 0,
        Op::READ | Op::RECVFROM | Op::RECVMSG | Op::VMSPLICE if result > 0 => data::read(call.file(0)),
        Op::SENDFILE | Op::SPLICE | Op::TEE if result > 0 => copy(),
        Op::MMAP => mapped(),
        Op::OPEN | Op::OPENAT | Op::OPENAT2 | Op::CREAT => opened(result as u64),
        Op::FTRUNCATE => {
            let place: Place = peek(call.file(0) + at!(file_path));
            data::truncated(place.mount, place.dentry, 0)
        }
        op if op.0 >= Op::TRUNCATE.0 => named(),
        _ => 0,
    };
    hold::exec::after_call();
    0
}

/// Called on entry, so that the target is marked before the bytes arrive, and again on return, in case it blocked.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy() -> u32 {
    let call = Syscall::current();
    let (source, target) = match call.op {
        Op::SENDFILE => (call.argument(1), call.argument(0)),
        Op::SPLICE => (call.argument(0), call.argument(2)),
        Op::TEE => (call.argument(0), call.argument(1)),
        _ => match call.argument(1) as u32 {
            FICLONE => (call.argument(2), call.argument(0)),
            FICLONERANGE => (peek_user(call.argument(2)), call.argument(0)),
            _ => return 0,
        },
    };
    data::read(task::file(source));
    data::write(task::file(target))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn mapped() -> u32 {
    let call = Syscall::current();
    let flags = call.argument(3);
    if flags & MAP_ANONYMOUS != 0 {
        return 0;
    }
    let file = call.file(4);
    data::read(file);
    if flags & MAP_SHARED == 0 || call.argument(2) & PROT_WRITE == 0 {
        return 0;
    }
    data::map_shared(file);
    data::write(file)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn opened(descriptor: u64) -> u32 {
    let call = Syscall::current();
    let flags = match call.op {
        Op::OPEN => call.argument(1),
        Op::OPENAT => call.argument(2),
        Op::OPENAT2 => peek_user(call.argument(2)),
        _ => O_TRUNC,
    };
    let truncates = flags & O_TRUNC != 0;
    if flags & O_PATH != 0 || flags & (O_TRUNC | O_CREAT) == 0 && !hold::is_armed() {
        return 0;
    }
    let file = task::file(descriptor);
    let (place, mode): (Place, _) = (peek(file + at!(file_path)), object::mode(file));
    // A new file may have the identity of one whose deletion was not seen.
    if truncates || mode & FMODE_CREATED != 0 && inode::may_be_reused(inode::of_dentry(place.dentry)) != 0 {
        data::truncated(place.mount, place.dentry, mode);
    }
    if mode & FMODE_CREATED != 0 {
        hold::change::afterwards(Kind::HOLD_CREATE, place);
    } else if truncates {
        hold::change::afterwards(Kind::HOLD_TRUNCATE, place);
    } else if mode & FMODE_WRITE != 0 {
        hold::change::afterwards(Kind::HOLD_OPEN, place);
    }
    hold::send::after_open(file);
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn named() -> u32 {
    if Caller::of_interest().is_none() {
        return 0;
    }
    let call = Syscall::current();
    let plain = |index| Name { directory: WORKING_DIRECTORY, address: call.argument(index) };
    let relative = |index| Name { directory: call.argument(index), address: call.argument(index + 1) };
    let (from, to) = match call.op {
        Op::TRUNCATE | Op::UNLINK => (plain(0), plain(0)),
        Op::UNLINKAT => (relative(0), relative(0)),
        Op::RENAME | Op::LINK | Op::SYMLINK => (plain(0), plain(1)),
        Op::SYMLINKAT => (plain(0), relative(1)),
        _ => (relative(0), relative(2)),
    };
    let unhooked = |kind: Kind| !hooks_see_names() || names::changed(kind.0) == 0;
    let mut act = Kind::HOLD_NAME;
    match call.op {
        Op::UNLINK | Op::UNLINKAT => {
            if unhooked(Kind::UNLINKED) {
                names::settle_name(to.directory, to.address);
            }
            return 1;
        }
        Op::TRUNCATE => {
            act = Kind::HOLD_TRUNCATE;
            if unhooked(Kind::EMPTIED) && call.argument(1) == 0 {
                names::report_by_name(Kind::EMPTIED_BY_NAME.0, to.directory, to.address);
            }
        }
        Op::LINK | Op::LINKAT => {
            if unhooked(Kind::NAMED) {
                names::report_by_name(Kind::NAMED_BY_NAME.0, to.directory, to.address);
            }
        }
        Op::SYMLINK | Op::SYMLINKAT => {}
        _ => {
            let exchanged = call.op == Op::RENAMEAT2 && call.argument(4) & RENAME_EXCHANGE != 0;
            if unhooked(Kind::UNLINKED) {
                names::renamed(from, to, exchanged);
            }
            if exchanged {
                hold::change::by_name(act.0, from.directory, from.address);
            }
        }
    }
    hold::change::by_name(act.0, to.directory, to.address)
}

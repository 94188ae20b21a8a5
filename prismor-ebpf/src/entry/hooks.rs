//! The kernel's security hooks, which see the files behind names. Each handler has an LSM program, whose answer the
//! kernel obeys, and an fentry program on the function that calls the hook.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{fentry, lsm};
use aya_ebpf::programs::{FEntryContext, LsmContext};
use prismor_common::record::Kind;

use crate::flow::names;
use crate::hold::{self, PROCEED};
use crate::kernel::object::{self, FMODE_WRITE};
use crate::kernel::task::Place;
use crate::kernel::{at, opaque, peek};

const MAY_WRITE: u64 = 2;
const O_TRUNC: u32 = 0o1000;

/// The arguments as plain numbers, which is what global functions take.
#[inline(always)]
fn arguments<const N: usize>(context: &impl EbpfContext) -> [u64; N] {
    peek(context.as_ptr() as u64)
}

/// Shows the verifier that the answer is one that a hook may give.
#[inline(always)]
fn answer(result: i32) -> i32 {
    // Each is hidden from the compiler, which would otherwise pass the result straight on.
    match result {
        hold::REFUSE => opaque(hold::REFUSE as u64) as i32,
        hold::RESTART => opaque(hold::RESTART as u64) as i32,
        _ => PROCEED,
    }
}

#[inline(always)]
fn mount(directory: u64) -> u64 {
    peek::<Place>(directory).mount
}

#[inline(always)]
fn rename([from_directory, from, to_directory, to]: [u64; 4]) {
    names::about_to_change(mount(from_directory), from, 0);
    names::about_to_change(mount(to_directory), to, 1);
}

#[inline(always)]
fn link([_, directory, dentry]: [u64; 3]) {
    names::about_to_change(mount(directory), dentry, 0);
}

#[inline(always)]
fn unlink([directory, dentry]: [u64; 2]) {
    names::about_to_change(mount(directory), dentry, 0);
}

#[inline(always)]
fn truncate([path]: [u64; 1]) {
    let place: Place = peek(path);
    names::about_to_change(place.mount, place.dentry, 0);
}

macro_rules! observe {
    ($($program:ident => $handler:ident,)*) => {$(
        #[fentry]
        fn $program(context: FEntryContext) -> u32 {
            $handler(arguments(&context));
            0
        }
    )*};
}

observe! {
    fentry_rename => rename,
    fentry_link => link,
    fentry_unlink => unlink,
    fentry_truncate => truncate,
}

#[inline(always)]
fn guard(kind: Kind, directory: u64, dentry: u64) -> i32 {
    answer(hold::change::at_place(kind.0, mount(directory), dentry))
}

/// The kernel calls this both ways round for an exchange.
#[lsm]
fn lsm_rename(context: LsmContext) -> i32 {
    let arguments @ [_, _, directory, dentry] = arguments(&context);
    rename(arguments);
    guard(Kind::HOLD_NAME, directory, dentry)
}

#[lsm]
fn lsm_link(context: LsmContext) -> i32 {
    let arguments @ [_, directory, dentry] = arguments(&context);
    link(arguments);
    guard(Kind::HOLD_NAME, directory, dentry)
}

#[lsm]
fn lsm_unlink(context: LsmContext) -> i32 {
    unlink(arguments(&context));
    PROCEED
}

#[lsm]
fn lsm_truncate(context: LsmContext) -> i32 {
    let arguments @ [path] = arguments(&context);
    truncate(arguments);
    guard(Kind::HOLD_TRUNCATE, path, peek::<Place>(path).dentry)
}

#[lsm]
fn lsm_symlink(context: LsmContext) -> i32 {
    let [directory, dentry] = arguments(&context);
    guard(Kind::HOLD_NAME, directory, dentry)
}

#[lsm]
fn lsm_create(context: LsmContext) -> i32 {
    let [directory, dentry] = arguments(&context);
    guard(Kind::HOLD_CREATE, directory, dentry)
}

#[lsm]
fn lsm_open(context: LsmContext) -> i32 {
    let [file] = arguments(&context);
    if !hold::is_armed() || object::mode(file) & FMODE_WRITE == 0 && peek::<u32>(file + at!(file_flags)) & O_TRUNC == 0
    {
        return PROCEED;
    }
    let path = file + at!(file_path);
    guard(Kind::HOLD_OPEN, path, peek::<Place>(path).dentry)
}

#[lsm]
fn lsm_connect(context: LsmContext) -> i32 {
    let [_, address] = arguments(&context);
    answer(hold::send::before_send(0, address))
}

#[lsm]
fn lsm_sendmsg(context: LsmContext) -> i32 {
    let [socket, message] = arguments(&context);
    if !hold::is_armed() {
        return PROCEED;
    }
    let file: u64 = peek(socket + at!(socket_file));
    // A stream ignores the address, so a harmless one must not hide its peer.
    match hold::send::before_send(file, 0) {
        PROCEED => answer(hold::send::before_send(0, peek(message))),
        refusal => answer(refusal),
    }
}

/// Before 6.5, `sendfile` and `splice` reach a socket by this hook alone.
#[lsm]
fn lsm_permission(context: LsmContext) -> i32 {
    if context.arg::<u64>(1) & MAY_WRITE == 0 {
        return PROCEED;
    }
    let [file] = arguments(&context);
    answer(hold::send::before_send(file, 0))
}

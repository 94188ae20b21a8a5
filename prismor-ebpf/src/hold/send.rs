//! Holds a process that could send what it has read to a remote peer.

use bytemuck::Zeroable;
use prismor_common::hold::armed;
use prismor_common::record::Kind;

use super::{Armed, PROCEED, stop, verdict};
use crate::flow::data::{self, peer_key};
use crate::flow::process::Caller;
use crate::kernel::object::{Direction, Object};
use crate::kernel::{at, inode, peek, repeat, socket, task};
use crate::maps::hooks_refuse;
use crate::scratch;

/// How many descriptors are searched for a connection.
const MAX_DESCRIPTORS: u32 = 4096;

#[inline(always)]
fn held() -> Option<Armed> {
    Armed::current().filter(|caller| {
        caller.is_held(armed::SUSPECT_SENDS, armed::ALL_SENDS)
            && caller.process.host != caller.pid
            && !caller.process.exempt
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn hold_send(object: *const Object, is_early: u32) -> i32 {
    // SAFETY: the verifier checks that callers pass a whole object or null.
    let (Some(object), Some(caller)) = (unsafe { object.as_ref() }, held()) else { return PROCEED };
    let token = caller.token(peer_key(object));
    if let Some(verdict) = verdict(token) {
        return verdict;
    }
    let outcome = scratch::with(|scratch| {
        scratch.header.subject.peer = object.subject.peer;
        stop(scratch, Kind::HOLD_SEND, token, is_early != 0)
    });
    outcome.unwrap_or(PROCEED)
}

/// The process connected to a peer, or is sending to one.
#[inline(always)]
pub fn after_contact(object: &Object) {
    if let Some(process) = Caller::current().and_then(|caller| caller.process) {
        process.has_no_connection = false;
    }
    if !hooks_refuse() {
        hold_send(object, 0);
    }
}

/// A send cannot be stopped once it has begun, so a connected process is held when it learns something.
#[inline(always)]
pub fn after_read() {
    if !hooks_refuse() {
        each_connection(0);
    }
}

/// `sendfile` reads and sends in one call, so for a connected process to open a file is to read it.
#[inline(always)]
pub fn after_open(file: u64) {
    if !hooks_refuse() && each_connection(1) != 0 {
        data::read(file);
    }
}

/// Holds the process for each of its remote peers, or only counts them.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn each_connection(only_count: u32) -> u32 {
    let Some(caller) = held().filter(|caller| !caller.process.has_no_connection) else { return 0 };
    // Set first, so that a thread which connects during the search has the last word.
    caller.process.has_no_connection = true;
    let found = scratch::with(|scratch| {
        (scratch.found, scratch.cursor) = (0, only_count.into());
        repeat(task::descriptor_limit().min(MAX_DESCRIPTORS), scratch, |scratch, descriptor| {
            scratch.found += u64::from(visit_descriptor(descriptor, scratch.cursor as u32));
            true
        });
        scratch.found as u32
    });
    if found != Some(0) {
        caller.process.has_no_connection = false;
    }
    found.unwrap_or(0)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn visit_descriptor(descriptor: u32, only_count: u32) -> u32 {
    let mut object = Object::zeroed();
    if !is_remote(task::file(descriptor.into()), &mut object) {
        return 0;
    }
    if only_count == 0 {
        hold_send(&object, 0);
    }
    1
}

#[inline(always)]
fn is_remote(file: u64, object: &mut Object) -> bool {
    file != 0
        && inode::format(peek(file + at!(file_inode))) == inode::SOCKET
        && socket::describe_socket(peek(file + at!(file_private)), Direction::Write as u32, &mut object.subject) != 0
        && object.is_network()
}

/// For a security hook: the process is about to write to a `struct file`, or to the kernel's copy of an address.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn before_send(file: u64, address: u64) -> i32 {
    if held().is_none() {
        return PROCEED;
    }
    let mut object = Object::zeroed();
    let remote = if address != 0 {
        socket::remote_peer(address, &mut object.subject.peer)
    } else {
        is_remote(file, &mut object)
    };
    if remote { hold_send(&object, 1) } else { PROCEED }
}

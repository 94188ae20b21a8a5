//! Finds the file behind a name that a probe could not, just after the call that used it.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;
use prismor_common::record::{Class, Kind};
use prismor_common::state::Command;

use super::control::Control;
use super::decode::{Record, file_id};
use crate::capture::reopen::descriptor_path;
use crate::capture::{Change, Event, File, Follow, inode_time};

/// nix has no name for it.
const RESOLVE_CACHED: ResolveFlag = ResolveFlag::from_bits_retain(libc::RESOLVE_CACHED);

/// How long the events behind a name wait for its filesystem.
const PATIENCE: Duration = Duration::from_millis(100);

/// Asks the kernel's cache. If a filesystem must be asked, another thread does it, since that may never answer.
fn resolve(root: OwnedFd, name: &Path, flags: OFlag) -> Option<OwnedFd> {
    static IS_WAITING: AtomicBool = AtomicBool::new(false);
    let how = move |extra| OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT | extra);
    match openat2(&root, name, how(RESOLVE_CACHED)) {
        Err(nix::Error::EAGAIN) if !IS_WAITING.swap(true, Ordering::Relaxed) => {}
        cached => return cached.ok(),
    }
    let (name, (sender, receiver)) = (name.to_owned(), mpsc::channel());
    let asking = thread::Builder::new().spawn(move || {
        let found = openat2(root, &name, how(ResolveFlag::empty()));
        IS_WAITING.store(false, Ordering::Relaxed);
        sender.send(found).is_ok()
    });
    asking.inspect_err(|_| IS_WAITING.store(false, Ordering::Relaxed)).ok()?;
    receiver.recv_timeout(PATIENCE).ok()?.ok()
}

/// The name may have changed hands meanwhile. What is reported is true of the file that has it now.
pub fn report(control: &Control, record: &Record<'_>, each: &mut dyn FnMut(Event<'_>)) {
    let mut attempt = || {
        let actor = record.actor();
        let emptied = record.header.kind == Kind::EMPTIED_BY_NAME;
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        let root = open(format!("/proc/{}/root", actor.pid.0).as_str(), flags, Mode::empty())
            .or_else(|_| open("/", flags, Mode::empty()))
            .ok()?;
        let flags = if emptied { flags } else { flags | OFlag::O_NOFOLLOW };
        let found = fs::File::from(resolve(root, record.name()?, flags)?);
        let key = control.file_key(found.as_fd()).ok()?;
        if actor.follow == Follow::default() && control.run(Command::IS_WATCHED, &[Class::FILE.0, key.key()]) == 0 {
            return None;
        }
        let metadata = found.metadata().ok().filter(|metadata| metadata.is_file())?;
        let path = fs::read_link(descriptor_path(found.as_fd())).ok()?;
        let changed = inode_time(metadata.ctime(), metadata.ctime_nsec());
        let file = File { id: file_id(key), path: &path, size: metadata.len(), changed };
        if emptied {
            control.run(Command::RESET, &[key.key()]);
        }
        let change = if emptied { (file.size == 0).then_some(Change::Emptied(file))? } else { Change::Named(file) };
        each(Event { actor, change });
        Some(())
    };
    attempt();
}

//! Copies of protected files, and putting one back. The holder is root in a user's directories, so no link is followed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown, symlink};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, RenameFlags, ResolveFlag, openat2, readlinkat, renameat2};
use prismor_common::record::{Header, Kind, Manner};

use crate::capture::reopen::descriptor_path;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// For the copies under one protected path.
const MAX_TOTAL_BYTES: u64 = 8 << 20;

/// An `O_PATH` descriptor of the entry itself, by a path that has no links.
pub fn open_entry(place: &Path) -> io::Result<File> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    Ok(openat2(AT_FDCWD, place, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))?.into())
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn version(metadata: &Metadata) -> impl PartialEq + use<> {
    (identity(metadata), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

enum Content {
    Bytes(Vec<u8>),
    Link(OsString),
}

struct Copy {
    metadata: Metadata,
    content: Content,
}

impl Copy {
    fn take(entry: &File, metadata: &Metadata) -> io::Result<Self> {
        let content = if metadata.is_symlink() {
            Content::Link(readlinkat(entry, "")?)
        } else if metadata.is_file() && metadata.len() <= MAX_FILE_BYTES {
            let flags = libc::O_NONBLOCK | libc::O_NOATIME;
            let file = OpenOptions::new().read(true).custom_flags(flags).open(descriptor_path(entry.as_fd()))?;
            let mut bytes = Vec::new();
            file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
            Content::Bytes(bytes)
        } else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        Ok(Self { metadata: metadata.clone(), content })
    }

    fn recreate(&self, path: &Path) -> io::Result<()> {
        let (owner, group) = (Some(self.metadata.uid()), Some(self.metadata.gid()));
        match &self.content {
            Content::Link(target) => symlink(target, path).and_then(|()| lchown(path, owner, group)),
            Content::Bytes(bytes) => {
                let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
                file.write_all(bytes)?;
                fchown(&file, owner, group)?;
                file.set_permissions(Permissions::from_mode(self.metadata.mode() & 0o777))
            }
        }
    }
}

/// The file that is at a path, and the one that it replaced.
#[derive(Default)]
struct Versions {
    current: Option<Rc<Copy>>,
    replaced: Option<Rc<Copy>>,
}

#[derive(Default)]
pub struct Copies {
    by_place: HashMap<PathBuf, Versions>,
    bytes: u64,
}

impl Copies {
    /// Moves an entry's copies over from the last look, and copies it again if it has changed.
    pub fn renew(&mut self, old: &mut Self, place: &Path, entry: &File, metadata: &Metadata) {
        let mut versions = old.by_place.remove(place).unwrap_or_default();
        if versions.current.as_ref().is_none_or(|copy| version(&copy.metadata) != version(metadata)) {
            if let Some(copy) = versions.current.take().filter(|copy| identity(&copy.metadata) != identity(metadata)) {
                versions.replaced = Some(copy);
            }
            if self.bytes < MAX_TOTAL_BYTES {
                versions.current = Copy::take(entry, metadata).ok().map(Rc::new);
            }
        }
        self.bytes += versions.current.as_ref().map_or(0, |copy| copy.metadata.len());
        self.by_place.insert(place.into(), versions);
    }
}

pub struct Undo {
    kind: Kind,
    place: PathBuf,
    /// The entry as the act left it. Unknown if the process was not stopped just after it.
    left: Option<Metadata>,
    /// The entry as it was before.
    copy: Option<Rc<Copy>>,
}

impl Undo {
    pub fn plan<'a>(
        act: &Header,
        place: &Path,
        seen: &Path,
        mut copies: impl Iterator<Item = &'a Copies>,
    ) -> Option<Self> {
        let identify = |path: &Path| path.metadata().ok().as_ref().map(identity);
        // In another mount namespace the same path can be another file.
        if identify(seen.parent()?) != identify(place.parent()?) && identify(seen) != identify(place) {
            return None;
        }
        let now = open_entry(place).and_then(|entry| entry.metadata()).ok();
        let is_renamed_here = |copy: &&Rc<Copy>| {
            act.kind == Kind::HOLD_NAME
                && act.is_early == 0
                && now.as_ref().map(identity) == Some(identity(&copy.metadata))
        };
        let versions = copies.find_map(|copies| copies.by_place.get(place)).filter(|_| act.kind != Kind::HOLD_CREATE);
        let copy = versions.and_then(|Versions { current, replaced }| match current.as_ref().filter(is_renamed_here) {
            Some(_) => replaced.clone(),
            None => current.clone(),
        });
        let left = now.filter(|_| act.manner == Manner::STOPS && act.is_early == 0);
        Some(Self { kind: act.kind, place: place.into(), left, copy })
    }

    /// Loses nothing that anyone has written since the act.
    pub fn apply(&self) -> io::Result<()> {
        let (Some(parent), Some(name)) = (self.place.parent(), self.place.file_name()) else { return Ok(()) };
        let directory = open_entry(parent)?;
        let path = descriptor_path(directory.as_fd()).join(name);
        let entry = open_entry(&self.place)?;
        let now = entry.metadata()?;
        let is_now = |metadata: &Metadata| version(metadata) == version(&now);
        let copy = self.copy.as_deref();
        if self.left.as_ref().is_some_and(|left| !is_now(left)) || copy.is_some_and(|copy| is_now(&copy.metadata)) {
            return Ok(());
        }
        match (self.kind, copy) {
            (Kind::HOLD_CREATE, _) if now.len() == 0 => fs::remove_file(path),
            (Kind::HOLD_OPEN, _) if self.left.is_some() => Ok(()),
            (Kind::HOLD_OPEN | Kind::HOLD_TRUNCATE, None) => Ok(()),
            (Kind::HOLD_TRUNCATE, Some(Copy { content: Content::Bytes(bytes), metadata }))
                if self.left.is_some() && identity(metadata) == identity(&now) =>
            {
                let mut options = OpenOptions::new();
                options.write(true).truncate(true).custom_flags(libc::O_NONBLOCK);
                options.open(descriptor_path(entry.as_fd()))?.write_all(bytes)
            }
            // What is here may be the only copy of something, so it is set aside and not removed.
            _ => {
                let aside = path.with_added_extension(format!("refused-{}", now.ino()));
                renameat2(AT_FDCWD, &path, AT_FDCWD, &aside, RenameFlags::RENAME_NOREPLACE)?;
                copy.map_or(Ok(()), |copy| copy.recreate(&path))
            }
        }
    }
}

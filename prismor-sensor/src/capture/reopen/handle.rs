//! Opens a file whose name is unknown, by making the handle that its filesystem would give it.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::dir::{Dir, Type};
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

use crate::capture::{FileId, Files};

const FILEID_INO32_GEN: i32 = 1;
const FILEID_INO64_GEN: i32 = 0x81;
const FILEID_BTRFS_WITHOUT_PARENT: i32 = 0x4d;
const SEARCHED_ENTRIES: u32 = 50_000;

/// A `struct file_handle`, with room for the longest that is made here.
#[repr(C)]
struct Handle {
    bytes: u32,
    kind: i32,
    words: [u32; 5],
}

impl Handle {
    fn new(filesystem: &[u8], id: FileId) -> Option<Self> {
        let (low, high, generation) = (id.inode as u32, (id.inode >> 32) as u32, id.generation);
        let (kind, length, words) = match filesystem {
            b"ext2" | b"ext3" | b"ext4" | b"f2fs" => (FILEID_INO32_GEN, 2, [low, generation, 0, 0, 0]),
            b"xfs" => (FILEID_INO64_GEN, 3, [low, high, generation, 0, 0]),
            // The subvolume is unknown if the module was loaded after the probes.
            b"btrfs" if id.filesystem as u32 != 0 => {
                (FILEID_BTRFS_WITHOUT_PARENT, 5, [low, high, id.filesystem as u32, 0, generation])
            }
            _ => return None,
        };
        Some(Self { bytes: length * 4, kind, words })
    }

    #[allow(unsafe_code)]
    fn open(&self, mount: &File) -> io::Result<File> {
        let flags = libc::O_PATH | libc::O_CLOEXEC;
        // SAFETY: the handle is as long as it says.
        let descriptor = unsafe { libc::syscall(libc::SYS_open_by_handle_at, mount.as_raw_fd(), self, flags) };
        match nix::errno::Errno::result(descriptor) {
            // SAFETY: the descriptor is new, so nothing else owns it.
            Ok(descriptor) => Ok(unsafe { File::from_raw_fd(descriptor as i32) }),
            Err(nix::Error::ESTALE) => Err(io::ErrorKind::NotFound.into()),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

/// Returns an `O_PATH` descriptor. The file's volume is sought among the daemon's mounts, then those of `process`.
pub fn open(files: &dyn Files, id: FileId, process: Option<&Path>) -> io::Result<File> {
    for process in [Path::new("/proc/self")].into_iter().chain(process) {
        let mounts = fs::read(process.join("mountinfo")).unwrap_or_default();
        for line in mounts.split(|&byte| byte == b'\n') {
            let mut fields = line.split(|&byte| byte == b' ').skip(3);
            let (Some(root), Some(point)) = (fields.next(), fields.next()) else { continue };
            let Some(filesystem) = fields.skip_while(|&field| field != b"-").nth(1) else { continue };
            let handle = Handle::new(filesystem, id);
            if handle.is_none() && filesystem != b"tmpfs" {
                continue;
            }
            let point = process.join("root/.").join(unescape(point.strip_prefix(b"/").unwrap_or(point)));
            let Ok(mount) = OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(point) else { continue };
            // The low half is a subvolume, which the handle names.
            if files.identify(mount.as_fd())?.filesystem >> 32 != id.filesystem >> 32 {
                continue;
            }
            if let Some(handle) = handle {
                return handle.open(&mount);
            }
            match search(mount.into(), id.inode)? {
                Some(file) => return Ok(file),
                None if root == b"/" => return Err(io::ErrorKind::NotFound.into()),
                None => {}
            }
        }
    }
    Err(io::Error::other("the file has moved, and no mount here can open it by its number"))
}

/// tmpfs knows only the handles that it has given out, but its directories are in memory.
fn search(root: OwnedFd, inode: u64) -> io::Result<Option<File>> {
    let how = |flags| {
        let resolve = ResolveFlag::RESOLVE_NO_XDEV | ResolveFlag::RESOLVE_NO_SYMLINKS;
        OpenHow::new().flags(flags | OFlag::O_CLOEXEC).resolve(resolve)
    };
    let mut waiting = vec![(Rc::new(root), c".".to_owned())];
    let mut budget = SEARCHED_ENTRIES;
    while let Some((parent, name)) = waiting.pop() {
        let Ok(directory) = openat2(&parent, &*name, how(OFlag::O_DIRECTORY)).map(Rc::new) else { continue };
        for entry in Dir::from_fd(directory.try_clone()?)?.iter().flatten() {
            budget =
                budget.checked_sub(1).ok_or_else(|| io::Error::other("the file has moved within a large tmpfs"))?;
            let name = entry.file_name();
            if entry.ino() == inode {
                return Ok(Some(openat2(&directory, name, how(OFlag::O_PATH)).map_err(io::Error::other)?.into()));
            } else if entry.file_type() == Some(Type::Directory) && name != c"." && name != c".." {
                waiting.push((directory.clone(), name.to_owned()));
            }
        }
    }
    Ok(None)
}

/// The kernel writes white space and backslashes in a mount point as octal escapes.
pub fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = field {
        let (byte, rest) = match (first, rest) {
            (b'\\', [a, b, c, rest @ ..]) => ((a & 3) << 6 | (b & 7) << 3 | c & 7, rest),
            _ => (*first, rest),
        };
        bytes.push(byte);
        field = rest;
    }
    OsString::from_vec(bytes).into()
}

//! Puts the marks on every local filesystem, and on those that are mounted later.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nix::fcntl::AT_FDCWD;
use nix::sys::fanotify::{Fanotify, MarkFlags, MaskFlags};

const MOUNT_TABLE: &str = "/proc/self/mounts";
/// The inode number that the kernel gives the first PID namespace.
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// Reading an event opens its file, so one dead server behind NFS or FUSE would stall the events of all.
const LOCAL: [&str; 12] =
    ["ext2", "ext3", "ext4", "xfs", "btrfs", "tmpfs", "overlay", "f2fs", "zfs", "bcachefs", "squashfs", "erofs"];
const EVENTS: MaskFlags = MaskFlags::FAN_OPEN_PERM
    .union(MaskFlags::FAN_OPEN_EXEC_PERM)
    .union(MaskFlags::FAN_ACCESS)
    .union(MaskFlags::FAN_MODIFY)
    .union(MaskFlags::FAN_CLOSE_WRITE);

pub struct Mounts {
    table: File,
    scope: MarkFlags,
}

impl Mounts {
    pub fn open() -> Result<Self> {
        let confined =
            fs::metadata("/proc/self/ns/pid").context("/proc is not mounted")?.ino() != INITIAL_PID_NAMESPACE;
        // A filesystem mark reaches every mount namespace, which a confined daemon has no business holding up.
        let scope = if confined { MarkFlags::FAN_MARK_MOUNT } else { MarkFlags::FAN_MARK_FILESYSTEM };
        Ok(Self { table: File::open(MOUNT_TABLE)?, scope })
    }

    /// Has an exceptional condition (`POLLPRI`) whenever the mounts have changed.
    pub fn changes(&self) -> BorrowedFd<'_> {
        self.table.as_fd()
    }

    pub fn mark(&self, group: &Fanotify) -> Result<()> {
        let flags = MarkFlags::FAN_MARK_ADD | self.scope;
        let places = local_mounts(&fs::read(MOUNT_TABLE)?);
        // A mount that is covered by another, or has just gone, cannot be marked and cannot be reached either.
        let marked = places.iter().filter(|place| group.mark(flags, EVENTS, AT_FDCWD, Some(*place)).is_ok()).count();
        ensure!(marked > 0, "no mount takes fanotify permission marks");
        Ok(())
    }
}

/// Where the table's topmost mount is a local filesystem.
fn local_mounts(table: &[u8]) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for line in table.split(|&byte| byte == b'\n') {
        let mut fields = line.split(|&byte| byte == b' ').skip(1);
        let (Some(place), Some(kind)) = (fields.next(), fields.next()) else { continue };
        let place = unescape(place);
        places.retain(|covered| *covered != place);
        if LOCAL.iter().any(|local| local.as_bytes() == kind) {
            places.push(place);
        }
    }
    places
}

/// The kernel writes blanks and backslashes as `\` and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0u8, |byte, digit| byte << 3 | digit & 7));
        path.extend_from_slice(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_uncovered_local_mounts_are_marked() {
        let table = b"/dev/vda / ext4 rw 0 0\nproc /proc proc rw 0 0\nnone /mnt tmpfs rw 0 0\n\
            server:/ /mnt nfs4 rw 0 0\n/dev/vdb /media/my\\040disk\\134 xfs rw 0 0\n";
        assert_eq!(local_mounts(table), [PathBuf::from("/"), PathBuf::from("/media/my disk\\")]);
    }
}

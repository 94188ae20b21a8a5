//! Opens a file by its identity.

mod handle;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use self::handle::unescape;
use crate::capture::{FileId, Files, Pid};

pub fn descriptor_path(file: BorrowedFd<'_>) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn is(files: &dyn Files, id: FileId, file: &File) -> bool {
    files.identify(file.as_fd()).is_ok_and(|found| found == id)
}

/// `O_PATH` opens nothing, so whatever else is at the path, such as a FIFO or a device, is not disturbed.
fn find_at(files: &dyn Files, id: FileId, path: &Path) -> Option<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(path).ok().filter(|file| is(files, id, file))
}

fn find(files: &dyn Files, id: FileId, path: &Path, seen_by: Option<Pid>) -> io::Result<File> {
    let process = seen_by.map(|pid| PathBuf::from(format!("/proc/{}", pid.0)));
    let in_its_root = || Some(process.as_ref()?.join("root").join(path.strip_prefix("/").ok()?));
    if let Some(file) = find_at(files, id, path).or_else(|| find_at(files, id, &in_its_root()?)) {
        return Ok(file);
    }
    // A memfd, or a file that is unlinked and still open, has neither name nor handle.
    let among_descriptors = || {
        let mut descriptors = fs::read_dir(process.as_ref()?.join("fd")).ok()?;
        descriptors.find_map(|entry| find_at(files, id, &entry.ok()?.path()))
    };
    match handle::open(files, id, process.as_deref()) {
        Ok(file) if is(files, id, &file) => Ok(file),
        Ok(_) => Err(io::ErrorKind::NotFound.into()),
        Err(error) => among_descriptors().ok_or(error),
    }
}

/// Whether the file surely exists no more. Nothing is opened.
pub fn is_gone(files: &dyn Files, id: FileId, path: &Path, seen_by: Option<Pid>) -> bool {
    find(files, id, path, seen_by).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

pub fn open(files: &dyn Files, id: FileId, path: &Path, seen_by: Option<Pid>) -> io::Result<File> {
    let found = find(files, id, path, seen_by)?;
    if !found.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // Neither wait for a lease to break, nor leave a trace in the access time.
    let flags = libc::O_NONBLOCK | libc::O_NOATIME;
    OpenOptions::new().read(true).custom_flags(flags).open(descriptor_path(found.as_fd())).map_err(io::Error::other)
}

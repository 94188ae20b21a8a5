//! Runs the probes' `command` program in the calling thread.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use aya::maps::{Array, MapData};
use aya::programs::{RawTracePoint, RawTracePointRunOptions, TestRun};
use bytemuck::Zeroable;
use prismor_common::record::FileKey;
use prismor_common::state::{Command, State};

use super::decode::file_id;
use crate::capture::{FileId, Files, Pid, reopen};

/// Lets aya copy a type that bytemuck has proved to be plain data.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises all that `aya::Pod` asks.
#[allow(unsafe_code)]
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

pub struct Control {
    program: RawTracePoint,
    state: Array<MapData, Plain<State>>,
    /// The state has room for one answer to each process.
    slot: usize,
    identifying: Mutex<()>,
}

impl Control {
    pub(super) const DAEMON: usize = 0;
    pub(super) const HOLDER: usize = 1;

    pub(super) fn new(program: RawTracePoint, state: Array<MapData, Plain<State>>, slot: usize) -> Self {
        Self { program, state, slot, identifying: Mutex::default() }
    }

    pub(super) fn try_run(&self, command: Command, arguments: &[u64]) -> io::Result<u32> {
        let mut options = RawTracePointRunOptions::default();
        for (slot, value) in options.args.iter_mut().zip([command.0].iter().chain(arguments)) {
            *slot = *value;
        }
        Ok(self.program.test_run(options).map_err(io::Error::other)?.return_value)
    }

    /// The kernel fails a run only when it is out of memory.
    pub fn run(&self, command: Command, arguments: &[u64]) -> u32 {
        self.try_run(command, arguments).unwrap_or_else(|error| {
            tracing::error!("the probes did not take {command:?}: {error}");
            0
        })
    }

    pub fn state(&self) -> State {
        self.state.get(&0, 0).map_or_else(|_| State::zeroed(), |state| state.0)
    }

    /// Asks the same code that names a file in events, so the two cannot disagree.
    pub fn file_key(&self, file: BorrowedFd<'_>) -> io::Result<FileKey> {
        let _turn = self.identifying.lock().unwrap_or_else(PoisonError::into_inner);
        if self.try_run(Command::IDENTIFY, &[file.as_raw_fd() as u64, self.slot as u64])? == 0 {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        Ok(self.state.get(&0, 0).map_err(io::Error::other)?.0.identified[self.slot])
    }
}

impl Files for Control {
    fn identify(&self, file: BorrowedFd<'_>) -> io::Result<FileId> {
        self.file_key(file).map(file_id)
    }

    fn identify_at_once(&self, file: BorrowedFd<'_>) -> Option<FileId> {
        self.identify(file).ok()
    }

    fn may_be_mid_write(&self, file: BorrowedFd<'_>) -> bool {
        self.run(Command::HAS_WRITER, &[file.as_raw_fd() as u64]) != 0
    }

    fn open(&self, id: FileId, path: &Path, seen_by: Option<Pid>) -> io::Result<File> {
        reopen::open(self, id, path, seen_by)
    }
}

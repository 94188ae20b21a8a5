//! What the daemon and the holder say to each other: JSON lines on a socket, neither end of which ever waits to read.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Hold, HoldOptions, Verdict};
use crate::capture::ebpf::TableIds;

/// The daemon's first line.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub options: HoldOptions,
    pub tables: TableIds,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Answer {
        id: (u32, u64),
        verdict: Verdict,
    },
    Protect(Vec<OsString>),
    /// Whether any host has the execs of all of its processes held.
    HoldAllExecs(bool),
    ForgetInert,
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    Held(Hold),
    TimedOut,
}

pub fn encode(message: &impl Serialize, buffer: &mut Vec<u8>) -> io::Result<()> {
    serde_json::to_writer(&mut *buffer, message)?;
    buffer.push(b'\n');
    Ok(())
}

pub struct Lines {
    reader: BufReader<UnixStream>,
    partial: Vec<u8>,
}

impl Lines {
    pub fn new(socket: UnixStream) -> Self {
        Self { reader: BufReader::new(socket), partial: Vec::new() }
    }

    pub fn socket(&self) -> &UnixStream {
        self.reader.get_ref()
    }

    /// Nothing, if a whole line has not arrived. An error, once the other end has gone.
    pub fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        match self.reader.read_until(b'\n', &mut self.partial) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
            Ok(_) if !self.partial.ends_with(b"\n") => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) => Ok(Some(serde_json::from_slice(&std::mem::take(&mut self.partial))?)),
        }
    }
}

/// serde refuses a path that is not UTF-8.
pub mod path {
    use std::path::{Path, PathBuf};

    use super::{Deserialize, OsString, Serialize};

    pub fn serialize<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

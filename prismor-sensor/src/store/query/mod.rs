//! Answers people's questions from a read-only connection.

use rusqlite::Connection;

use crate::protocol::views::Query;
use crate::protocol::{Refusal, RefusalCode};

/// Who asks. Root sees everything.
#[derive(Clone, Copy, Debug)]
pub struct Viewer {
    pub uid: u32,
}

/// What the server found at [`Query::path`].
#[derive(Clone, Copy, Debug)]
pub enum Found {
    /// The query names no path, or nothing is there now.
    Nothing,
    /// A file that the viewer can read and that has no history.
    Unknown,
    /// A file that the viewer can read, freshly settled: its row in `artifacts`.
    Artifact(i64),
}

pub fn answer(_db: &Connection, _viewer: Viewer, _query: &Query, _found: Found) -> Result<serde_json::Value, Refusal> {
    Err(RefusalCode::NotFound.because("nothing is recorded"))
}

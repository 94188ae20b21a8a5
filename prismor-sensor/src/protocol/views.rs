//! Questions about what the store holds, and their answers.

use serde::{Deserialize, Serialize};

use super::WirePath;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    Provenance { path: Option<WirePath> },
}

impl Query {
    /// The file that the question is about. The server finds and settles it first, with the caller's permissions.
    pub fn path(&self) -> Option<&WirePath> {
        match self {
            Self::Provenance { path } => path.as_ref(),
        }
    }
}

//! A tool call, in the one shape that every agent's hook payload is turned into.

use serde::{Deserialize, Serialize};

/// One call of an agent's tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The agent's name for the tool. An MCP tool is always `mcp__server__tool`.
    pub name: String,
    pub kind: ToolKind,
    pub arguments: serde_json::Value,
}

/// What a tool does, with the arguments that matter for that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Shell { command: String },
    Read { path: String },
    Search { path: Option<String> },
    Write { files: Vec<FileChange> },
    Fetch { urls: Vec<String> },
    Mcp,
    Subagent,
    Other,
}

/// What a write or an edit puts into one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// The new text only.
    pub text: String,
}

impl ToolCall {
    /// A call of the `Bash` tool.
    pub fn shell(command: &str) -> Self {
        let arguments = serde_json::json!({ "command": command });
        Self { name: "Bash".into(), kind: ToolKind::Shell { command: command.into() }, arguments }
    }
}

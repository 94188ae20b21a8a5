//! What is wrong with a policy file, and where.

use std::fmt;

/// How many characters of a long line are shown on each side of the fault.
const CONTEXT: usize = 80;

/// A fault that keeps a policy from loading. It displays as file, line and column, then the line with a caret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    pub file: String,
    pub message: String,
    /// Line and column, from 1.
    pub position: Option<(usize, usize)>,
    excerpt: String,
}

/// Something in a policy that loads, but that its author probably did not mean.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Warning {
    pub file: String,
    pub message: String,
    /// It does not apply to a file that is a user's or a project's.
    pub only_as_system: bool,
}

impl PolicyError {
    pub(crate) fn new(file: &str, message: impl fmt::Display) -> Self {
        Self { file: file.into(), message: printable(&message.to_string()), position: None, excerpt: String::new() }
    }

    /// Points at a byte of the file's text.
    pub(crate) fn at(self, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let start = before.rfind('\n').map_or(0, |end| end + 1);
        let position = (before.matches('\n').count() + 1, before[start..].chars().count() + 1);
        let line = text[start..].lines().next().unwrap_or_default();
        Self { position: Some(position), excerpt: caret(line, before.len() - start), ..self }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let file = printable(&self.file);
        match self.position {
            Some((line, column)) => write!(f, "{file}:{line}:{column}: {}\n{}", self.message, self.excerpt),
            None => write!(f, "{file}: {}", self.message),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.file), printable(&self.message))
    }
}

/// The line, and below it a caret under the byte at `offset`.
pub(crate) fn caret(line: &str, offset: usize) -> String {
    let offset = line.floor_char_boundary(offset);
    let before = printable(&line[line.floor_char_boundary(offset.saturating_sub(CONTEXT))..offset]);
    let after = printable(&line[offset..line.floor_char_boundary(offset + CONTEXT)]);
    format!("    {before}{after}\n    {}^", " ".repeat(before.chars().count()))
}

/// The text with its control characters escaped, so that it stays text in a terminal or a log.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

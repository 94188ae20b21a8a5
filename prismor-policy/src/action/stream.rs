//! What is known of the bytes that a command line moves about.

use std::path::PathBuf;

/// Stands for text that is only known once the command runs.
pub const UNKNOWN: &str = "$_";
/// Sources of one stream beyond this many are not followed.
const MOST_SOURCES: usize = 64;

/// Bytes on their way through a pipe, a variable or a file, as far as the command line shows them.
#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub text: String,
    /// Remote addresses that they were fetched from.
    pub urls: Vec<String>,
    pub files: Vec<PathBuf>,
    /// The names of secret variables in them.
    pub secrets: Vec<String>,
    /// The text went through a decoder, so it does not show what comes out.
    pub is_encoded: bool,
    /// Printed by a program that dumps the user's data or code.
    pub is_private: bool,
}

/// One argument of a command is a stream too.
pub type Word = Stream;

impl Stream {
    pub fn literal(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn append(&mut self, other: &Self) {
        self.text.push_str(&other.text);
        self.inherit(other);
    }

    /// Takes the other's sources, but not its text.
    pub fn inherit(&mut self, other: &Self) {
        fn merge<T: Clone + PartialEq>(into: &mut Vec<T>, from: &[T]) {
            for item in from {
                if into.len() < MOST_SOURCES && !into.contains(item) {
                    into.push(item.clone());
                }
            }
        }
        merge(&mut self.urls, &other.urls);
        merge(&mut self.files, &other.files);
        merge(&mut self.secrets, &other.secrets);
        self.is_encoded |= other.is_encoded;
        self.is_private |= other.is_private;
    }

    /// The same sources with other text.
    pub fn with_text(&self, text: &str) -> Self {
        let mut stream = Self::literal(text);
        stream.inherit(self);
        stream
    }

    pub fn joined<'a>(words: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut joined = Self::default();
        for word in words {
            joined.append(word);
            joined.text.push(' ');
        }
        joined.text.pop();
        joined
    }
}

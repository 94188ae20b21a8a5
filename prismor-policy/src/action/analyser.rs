//! The state that following a command line needs: its directory, its variables, and what flows through it.

use std::path::PathBuf;

use foldhash::HashMap;

use super::{Act, Analysis, Category, InputRole, NamedInput, act::Target};
use crate::tables::{Place, Tables};

/// Stands for text that is only known once the command runs.
pub const UNKNOWN: &str = "$_";
const DEEPEST: usize = 32;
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

pub struct Analyser<'a> {
    pub tables: &'a Tables,
    /// Where the call starts.
    pub start: Place<'a>,
    pub cwd: PathBuf,
    pub variables: HashMap<String, Word>,
    /// What earlier parts of the same command line put into files.
    pub written: HashMap<PathBuf, Stream>,
    /// Inside a container or on another machine, where paths do not name our files.
    pub is_remote: bool,
    /// The words of each command, when the caller wants them.
    pub commands: Option<Vec<String>>,
    pub found: Analysis,
    depth: usize,
    /// Bytes that expansions and repeated parses may still produce. It keeps the cost linear.
    fuel: usize,
}

impl<'a> Analyser<'a> {
    pub fn new(tables: &'a Tables, place: &Place<'a>) -> Self {
        Self {
            tables,
            start: *place,
            cwd: place.cwd.to_owned(),
            variables: HashMap::default(),
            written: HashMap::default(),
            is_remote: false,
            commands: None,
            found: Analysis::default(),
            depth: 0,
            fuel: 1 << 18,
        }
    }

    pub fn finish(mut self) -> Analysis {
        fn tidy<T: Ord>(items: &mut Vec<T>) {
            items.sort();
            items.dedup();
        }
        tidy(&mut self.found.inputs);
        tidy(&mut self.found.outputs);
        tidy(&mut self.found.destinations);
        tidy(&mut self.found.data);
        // A file is listed as data only if nothing more is known of it.
        self.found.inputs.dedup_by(|later, earlier| {
            let replaces = later.path == earlier.path && earlier.role == InputRole::Data;
            if replaces {
                earlier.role = later.role;
            }
            replaces
        });
        self.found
    }

    /// Grants the fuel for an input of this length.
    pub fn allow(&mut self, length: usize) {
        self.fuel += 16 * length;
    }

    pub fn spend(&mut self, bytes: usize) -> bool {
        self.fuel.checked_sub(bytes).map(|left| self.fuel = left).is_some()
    }

    /// A copy of a stream, without its text once the fuel has run out.
    pub fn copy(&mut self, stream: &Stream) -> Stream {
        if self.spend(stream.text.len()) { stream.clone() } else { stream.with_text(UNKNOWN) }
    }

    /// Goes one level down, unless that would risk the stack.
    pub fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.depth < DEEPEST).then(|| {
            self.depth += 1;
            let result = step(self);
            self.depth -= 1;
            result
        })
    }

    /// What is too deep or too costly to follow is critical, and is judged by its words alone.
    pub fn give_up(&mut self, text: &str) -> Stream {
        self.act(Act::new(Category::Custom, [Target::Operands(text.into())]));
        Stream::default()
    }

    /// Runs a step whose `cd` does not outlast it.
    pub fn in_subshell<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let (cwd, is_remote) = (self.cwd.clone(), self.is_remote);
        let result = step(self);
        (self.cwd, self.is_remote) = (cwd, is_remote);
        result
    }

    pub fn resolve(&self, path: &str) -> PathBuf {
        Place { cwd: &self.cwd, home: self.start.home }.resolve(path)
    }

    pub fn act(&mut self, act: Act) {
        self.found.acts.push(act);
    }

    /// Notes the files behind a stream as inputs.
    pub fn name_inputs(&mut self, stream: &Stream, role: InputRole) {
        self.found.inputs.extend(stream.files.iter().map(|path| NamedInput { path: path.clone(), role }));
    }
}

//! What a call would do: its critical acts, the files that it reads and writes, and where it sends data.

mod act;
mod analyser;
mod code;
mod command;
mod files;
mod network;
mod options;
mod rules;
mod shell;
mod sql;
mod tool;
mod word;

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::PathBuf,
};

pub use self::act::{Act, Category, Cue, targets};
use self::analyser::{Analyser, Stream, Word};
pub use crate::tables::Place;
use crate::{call::ToolCall, data::DataClass, tables::Tables};

#[derive(Clone, Debug, Default)]
pub struct Analysis {
    /// Empty when the call is not critical.
    pub acts: Vec<Act>,
    pub inputs: Vec<NamedInput>,
    /// The absolute paths that it would write.
    pub outputs: Vec<String>,
    /// Whether it fetches from a place that is not local.
    pub fetches: bool,
    pub destinations: Vec<Destination>,
    /// Whether it sends a body or a file to a place that is not local.
    pub uploads: bool,
    /// What was found in that which goes out.
    pub data: Vec<DataClass>,
}

/// A file that a call names and really reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedInput {
    pub path: PathBuf,
    pub role: InputRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InputRole {
    Data,
    /// Run as a program, in the language that its first line or its name gives.
    Script,
    Sql,
    Upload,
    /// Copied into a file that grants access or persistence.
    Installed(Category),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    pub host: String,
    pub local: bool,
}

impl Destination {
    /// The destination of a URL, a host or `user@host:path`. No name is resolved.
    pub fn of(address: &str) -> Self {
        // In `a.example/to/http://b`, the scheme is part of the path.
        let address = address
            .split_once('/')
            .filter(|(start, rest)| !(start.ends_with(':') && rest.starts_with('/')))
            .map_or(address, |(start, _)| start);
        let host = crate::phrase::address::Address::parse(address).host.to_ascii_lowercase();
        let is_local_name = || {
            let is_metadata = matches!(host.as_str(), "metadata.google.internal" | "instance-data.ec2.internal");
            matches!(host.as_str(), "" | "localhost" | "localhost.localdomain")
                || [".localhost", ".local", ".internal"].iter().any(|suffix| host.ends_with(suffix)) && !is_metadata
        };
        let local = host
            .parse()
            .map_or_else(|_| is_local_name(), |address: IpAddr| is_local(address) || address.is_unspecified());
        Self { host, local }
    }
}

/// Loopback, RFC 1918, link-local and fc00::/7, less the clouds' metadata services.
pub fn is_local(address: IpAddr) -> bool {
    const METADATA_V4: [Ipv4Addr; 3] =
        [Ipv4Addr::new(169, 254, 169, 254), Ipv4Addr::new(169, 254, 170, 2), Ipv4Addr::new(169, 254, 170, 23)];
    const METADATA_V6: [Ipv6Addr; 3] = [
        Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254),
        Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23),
        Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254),
    ];
    match address.to_canonical() {
        IpAddr::V4(v4) => (v4.is_loopback() || v4.is_private() || v4.is_link_local()) && !METADATA_V4.contains(&v4),
        IpAddr::V6(v6) => {
            (v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local()) && !METADATA_V6.contains(&v6)
        }
    }
}

impl Tables {
    pub fn analyse(&self, call: &ToolCall, place: &Place) -> Analysis {
        let mut analyser = Analyser::new(self, place);
        analyser.tool(call);
        analyser.finish()
    }

    /// Analyses the real arguments of a program that is about to run, its first word included.
    pub fn analyse_exec(&self, arguments: &[String], place: &Place) -> Analysis {
        let mut analyser = Analyser::new(self, place);
        let words: Vec<Word> = arguments.iter().map(Word::literal).collect();
        analyser.allow(arguments.iter().map(String::len).sum());
        analyser.command(&words, &Stream::default());
        let mut analysis = analyser.finish();
        analysis.acts.iter_mut().for_each(|act| act.everyday |= act.scripted);
        analysis
    }

    /// The acts in the content of a file that a call names.
    pub fn analyse_input(&self, input: &NamedInput, text: &str, place: &Place) -> Vec<Act> {
        let text = text.trim_start_matches('\u{feff}');
        let mut analyser = Analyser::new(self, place);
        analyser.allow(text.len());
        match input.role {
            InputRole::Data | InputRole::Upload => {}
            InputRole::Script => analyser.script(&input.path, text),
            InputRole::Sql => analyser.sql(text),
            InputRole::Installed(category) => analyser.install(category, "", &Stream::literal(text)),
        }
        analyser.finish().acts
    }
}

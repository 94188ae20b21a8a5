//! The patterns that a policy names tools and hosts by.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use globset::{Glob, GlobMatcher};
use ipnet::IpNet;
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

/// The most globs and regular expressions in one map.
pub(crate) const MAX_PATTERNS: usize = 2000;
/// The most memory that one compiled regular expression may take.
const MAX_REGEX_BYTES: usize = 64 << 10;

/// A tool's exact name, a glob, or a regular expression.
#[derive(Clone, Debug)]
pub struct ToolPattern {
    text: String,
    wildcard: Option<Wildcard>,
}

#[derive(Clone, Debug)]
enum Wildcard {
    Glob(GlobMatcher),
    Regex(Regex),
}

impl ToolPattern {
    pub fn matches(&self, tool: &str) -> bool {
        self.text == tool
            || match &self.wildcard {
                Some(Wildcard::Glob(glob)) => glob.is_match(tool),
                Some(Wildcard::Regex(regex)) => regex.is_match(tool.as_bytes()),
                None => false,
            }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_exact(&self) -> bool {
        self.wildcard.is_none()
    }

    pub(crate) fn exact_name(&self) -> Option<&str> {
        self.is_exact().then_some(&self.text)
    }

    /// Among patterns that match one tool, the greatest is the most specific.
    pub(crate) fn specificity(&self) -> (bool, usize) {
        (self.is_exact(), self.text.len())
    }
}

/// The regular expression that a pattern is, if it is marked as one or uses syntax that no glob has.
fn regex_in(text: &str) -> Option<String> {
    let marked = text.strip_prefix("re:").or_else(|| text.strip_prefix('/')?.strip_suffix('/'));
    let anchored = (text.starts_with('^') || text.ends_with('$')).then_some(text);
    let implied = text.contains(['(', '|', '+', '\\']) || text.contains(".*");
    marked.or(anchored).map(String::from).or_else(|| implied.then(|| format!("^(?:{text})$")))
}

impl FromStr for ToolPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wildcard = if let Some(regex) = regex_in(text) {
            let built = RegexBuilder::new(&regex).unicode(false).size_limit(MAX_REGEX_BYTES).build();
            Some(Wildcard::Regex(built.map_err(|error| {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("{text:?} is not a valid regular expression: {cause}")
            })?))
        } else if text.contains(['*', '?', '[', '{']) {
            Some(Wildcard::Glob(glob(text)?.compile_matcher()))
        } else {
            None
        };
        Ok(Self { text: text.into(), wildcard })
    }
}

fn glob(text: &str) -> Result<Glob, String> {
    // `compile_matcher` panics on a glob that is too big to compile, where a set reports it.
    let glob = Glob::new(text).map_err(|error| error.to_string())?;
    globset::GlobSet::new([&glob]).map_err(|error| error.to_string())?;
    Ok(glob)
}

/// A place that a call sends to.
pub(crate) struct Destination {
    host: String,
    address: Option<IpAddr>,
    pub port: Option<u16>,
}

impl Destination {
    /// Reads a host or an address, with or without a port.
    pub fn new(text: &str) -> Self {
        let at = |address: IpAddr, port| Self { host: String::new(), address: Some(address.to_canonical()), port };
        if let Ok(socket) = text.parse::<SocketAddr>() {
            return at(socket.ip(), Some(socket.port()));
        }
        if let Ok(address) = text.trim_matches(['[', ']']).parse() {
            return at(address, None);
        }
        let (host, port) = text.split_once(':').map_or((text, None), |(host, port)| (host, port.parse().ok()));
        Self { host: host.trim_end_matches('.').to_lowercase(), address: None, port }
    }
}

/// `*`, `*.example.com` (which includes `example.com`), a host, an address or a network.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum HostPattern {
    Any,
    Domain(String),
    Host(String),
    Network(IpNet),
}

impl HostPattern {
    pub fn matches(&self, destination: &Destination) -> bool {
        match self {
            Self::Any => true,
            Self::Domain(domain) => {
                destination.host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            Self::Host(host) => destination.host == *host,
            Self::Network(network) => destination.address.is_some_and(|address| network.contains(&address)),
        }
    }

    /// Among patterns that match one destination, the greatest is the most specific.
    pub fn specificity(&self) -> usize {
        match self {
            Self::Any => 0,
            Self::Domain(domain) => 1 + domain.len(),
            Self::Network(network) => 1 + usize::from(network.prefix_len()),
            Self::Host(_) => usize::MAX,
        }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let host = text.trim().trim_end_matches('.').to_lowercase();
        if let Ok(network) = host.parse().or_else(|_| host.parse::<IpAddr>().map(IpNet::from)) {
            return Ok(Self::Network(network));
        }
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        match host.strip_prefix("*.") {
            _ if host == "*" => Ok(Self::Any),
            Some(domain) if is_name(domain) => Ok(Self::Domain(domain.into())),
            None if is_name(&host) => Ok(Self::Host(host)),
            _ => Err(format!("{text:?} is not a host, a `*.domain`, an address or a network")),
        }
    }
}

//! Prismor's host lists, read for the `egress.*` and `dest.*` tags that they give.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::pattern::{Destination, HostPattern};
use super::yaml::{Loose, OneOrMany, or_default};
use crate::decide::Facts;
use crate::tag::{Tag, TagSet};

/// Denied when a policy has no `deny` list: the clouds' metadata services.
const METADATA: [&str; 3] = ["169.254.0.0/16", "100.100.100.200", "metadata.google.internal"];

/// `settings.egress`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Egress {
    enabled: bool,
    default: Option<Unlisted>,
    allow: OneOrMany<Entry>,
    deny: Option<OneOrMany<Entry>>,
    #[serde(deserialize_with = "or_default")]
    agents: BTreeMap<String, Egress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Unlisted {
    Allow,
    Deny,
}

type Entry = Loose<HostPattern, Qualified>;

#[derive(Debug, Deserialize)]
struct Qualified {
    host: HostPattern,
    ports: Option<Vec<u16>>,
    schemes: Option<OneOrMany<String>>,
    agents: Option<OneOrMany<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Allowed,
    Offlist,
    Denied,
}

impl Egress {
    /// Honours Prismor's older `egress_allowlist`, which applies while `egress` is off.
    pub fn or_allowlist(self, hosts: &[HostPattern]) -> Self {
        if self.enabled || hosts.is_empty() {
            return self;
        }
        let allow = Loose::Full(hosts.iter().cloned().map(Loose::Short).collect());
        Self { enabled: true, default: Some(Unlisted::Deny), allow, deny: Some(Loose::default()), ..Self::default() }
    }

    fn standing(&self, agent: &str, to: &Destination) -> Standing {
        if !self.enabled {
            return Standing::Allowed;
        }
        let lists = || self.agents.get(agent).into_iter().chain([self]);
        let is_metadata =
            || METADATA.iter().flat_map(|&host| HostPattern::try_from(host.to_owned())).any(|p| p.matches(to));
        let mut denied = lists().flat_map(|list| &list.deny).flat_map(Loose::as_slice);
        let mut allowed = lists().flat_map(|list| list.allow.as_slice());
        if denied.any(|entry| matches(entry, agent, to, false)) || (self.deny.is_none() && is_metadata()) {
            Standing::Denied
        } else if lists().find_map(|list| list.default) == Some(Unlisted::Deny)
            && !allowed.any(|entry| matches(entry, agent, to, true))
        {
            Standing::Offlist
        } else {
            Standing::Allowed
        }
    }
}

/// `if_unknown` stands in for a port or a scheme that the entry asks about and the destination does not show.
fn matches(entry: &Entry, agent: &str, to: &Destination, if_unknown: bool) -> bool {
    match entry {
        Loose::Short(host) => host.matches(to),
        Loose::Full(Qualified { host, ports, schemes, agents }) => {
            host.matches(to)
                && agents.as_ref().is_none_or(|agents| agents.as_slice().iter().any(|name| name == agent))
                && ports.as_ref().is_none_or(|ports| to.port.map_or(if_unknown, |port| ports.contains(&port)))
                && (schemes.is_none() || if_unknown)
        }
    }
}

/// The tags of what a call sends. The strictest layer decides each destination's standing.
pub(super) fn tags<'a>(
    layers: impl Iterator<Item = &'a Egress> + Clone,
    trusted: &[HostPattern],
    agent: &str,
    facts: &Facts,
) -> TagSet {
    let mut tags = facts.data.clone();
    let sends = facts.uploads || !facts.data.is_empty();
    if sends && facts.destinations.is_empty() && !facts.local_only {
        tags.insert(Tag::within("dest.", "unknown"));
    }
    for to in facts.destinations.iter().map(|text| Destination::new(text)) {
        let standing = layers.clone().map(|egress| egress.standing(agent, &to)).max().unwrap_or(Standing::Allowed);
        tags.extend(match standing {
            Standing::Allowed => None,
            Standing::Offlist => Some(Tag::within("egress.", "offlist")),
            Standing::Denied => Some(Tag::within("egress.", "denied")),
        });
        let tier = match standing {
            Standing::Denied => "untrusted",
            _ if trusted.iter().any(|host| host.matches(&to)) => "trusted",
            _ => "external",
        };
        tags.extend(sends.then(|| Tag::within("dest.", tier)));
    }
    tags
}

//! Sensitivity labels: data may flow only to a sink whose clearance dominates each of its labels.

mod acs;
mod lattice;
mod paths;
mod settings;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::acs::{Checker, InterventionPoint, Shape, Subject, Verdict, entities, snapshot};
pub use self::lattice::{Denial, Lattice, LatticeError, MAX_LABELS};
use self::paths::PathMap;
pub(crate) use self::settings::IfcSettings;
use crate::decide::{Facts, Phase};
use crate::policy::ToolPattern;
use crate::policy::pattern::{Destination, HostPattern};
use crate::tag::{Tag, TagSet};

/// The reason of every denial, as ACS spells it.
pub const VIOLATION: &str = "ifc_clearance_violation";

/// The labels and clearances of a policy.
#[derive(Clone, Debug)]
pub struct Ifc {
    lattice: Lattice,
    bottom: String,
    names: BTreeMap<Tag, String>,
    /// Every layer's labels apply, and a flow must pass every layer's clearances.
    layers: Vec<Arc<Layer>>,
}

#[derive(Clone, Debug)]
struct Layer {
    paths: PathMap<TagSet>,
    tools: Vec<(ToolPattern, Point)>,
    input: Point,
    output: Point,
    destinations: Vec<(HostPattern, String)>,
    directories: PathMap<String>,
}

/// A place that takes data up to a clearance, and gives data with labels.
#[derive(Clone, Debug)]
struct Point {
    clearance: Option<String>,
    labels: TagSet,
}

/// Data that is above a sink's clearance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub sink: String,
    pub clearance: String,
    /// The labels that the clearance does not dominate.
    pub labels: Vec<String>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is cleared for {}, and the data is {}", self.sink, self.clearance, self.labels.join(" and "))
    }
}

/// The default lattice, with nothing labelled.
impl Default for Ifc {
    fn default() -> Self {
        let lattice = Lattice::default();
        let names = lattice.labels().map(|label| (Tag::label(label), label.into())).collect();
        Self { bottom: lattice.bottom().unwrap_or_default().into(), names, lattice, layers: Vec::new() }
    }
}

impl Ifc {
    /// The lattice is that of the first layer.
    pub(crate) fn merge<'a>(mut layers: impl Iterator<Item = &'a Self>) -> Option<Self> {
        let mut merged = layers.next()?.clone();
        merged.layers.extend(layers.flat_map(|lower| lower.layers.iter().cloned()));
        Some(merged)
    }

    pub fn lattice(&self) -> &Lattice {
        &self.lattice
    }

    /// The `label.*` tags that the policy gives a file, by its absolute path. Without `home`, `~` is anyone's.
    pub fn path_labels(&self, path: &Path, home: Option<&Path>) -> TagSet {
        let entries = self.layers.iter().flat_map(|layer| layer.paths.matching(path, home));
        entries.flat_map(|(_, labels)| labels).cloned().collect()
    }

    pub fn labels_paths(&self) -> bool {
        self.layers.iter().any(|layer| !layer.paths.is_empty())
    }

    /// The `label.*` tags of a tool's results.
    pub fn result_labels(&self, tool: &str) -> TagSet {
        let entries = self.layers.iter().flat_map(|layer| &layer.tools).filter(|(pattern, _)| pattern.matches(tool));
        entries.flat_map(|(_, point)| &point.labels).cloned().collect()
    }

    /// The `label.*` tags of prompts.
    pub fn input_labels(&self) -> TagSet {
        self.layers.iter().flat_map(|layer| &layer.input.labels).cloned().collect()
    }

    /// The `label.*` tags that the agent's answers have at the least.
    pub fn output_labels(&self) -> TagSet {
        self.layers.iter().flat_map(|layer| &layer.output.labels).cloned().collect()
    }

    /// The lattice's names for the `label.*` tags among these. Unlabelled data has the bottom label.
    pub fn names<'a>(&'a self, tags: &'a TagSet) -> Vec<&'a str> {
        let name =
            |tag: &'a Tag| self.names.get(tag).map(String::as_str).or_else(|| tag.as_str().strip_prefix("label."));
        let names: Vec<_> = tags.iter().filter_map(name).collect();
        if names.is_empty() { vec![&self.bottom] } else { names }
    }

    /// The first of an event's sinks that is not cleared for what would reach it.
    pub fn violation(&self, facts: &Facts) -> Option<Violation> {
        if facts.sent.is_empty() {
            return None;
        }
        let labels = self.names(&facts.sent);
        let check = |sink: &dyn fmt::Display, clearance: &str| {
            let above = labels.iter().filter(|label| !self.lattice.dominates(clearance, label));
            let labels: Vec<String> = above.map(|&label| label.into()).collect();
            (!labels.is_empty()).then(|| Violation { sink: sink.to_string(), clearance: clearance.into(), labels })
        };
        self.layers.iter().enumerate().find_map(|(depth, layer)| match facts.phase {
            Phase::After => None,
            Phase::Input => check(&"the agent's input", layer.input.clearance.as_ref()?),
            Phase::Output => check(&"the agent's output", layer.output.clearance.as_ref()?),
            Phase::Before | Phase::Kernel => {
                let of_tool = layer.tool_clearance(&facts.tool);
                // A remote place that the first layer does not name is public, unless a cleared MCP tool leads there.
                let vouched = depth > 0 || (of_tool.is_some() && facts.tool.starts_with("mcp__"));
                let unlisted = (!vouched).then_some(self.bottom.as_str());
                let destination = |host: &String| check(host, layer.destination_clearance(host).or(unlisted)?);
                let written = |path: &Path| check(&path.display(), layer.directory_clearance(path)?);
                (of_tool.and_then(|clearance| check(&facts.tool, clearance)))
                    .or_else(|| facts.destinations.iter().find_map(destination))
                    .or_else(|| facts.writes.iter().find_map(|path| written(path)))
            }
        })
    }

    /// The hosts and domains that have a clearance by name. The gate sees addresses, so it has to resolve these.
    pub fn named_hosts(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().flat_map(|layer| &layer.destinations).filter_map(|(pattern, _)| match pattern {
            HostPattern::Host(host) | HostPattern::Domain(host) => Some(host.as_str()),
            HostPattern::Any | HostPattern::Network(_) => None,
        })
    }
}

/// The most specific entry gives a sink its clearance.
impl Layer {
    fn tool_clearance(&self, tool: &str) -> Option<&str> {
        let entries = self.tools.iter().filter(|(pattern, point)| point.clearance.is_some() && pattern.matches(tool));
        entries.max_by_key(|(pattern, _)| pattern.specificity())?.1.clearance.as_deref()
    }

    fn destination_clearance(&self, host: &str) -> Option<&str> {
        let destination = Destination::new(host);
        let entries = self.destinations.iter().filter(|(pattern, _)| pattern.matches(&destination));
        Some(&entries.max_by_key(|(pattern, _)| pattern.specificity())?.1)
    }

    fn directory_clearance(&self, path: &Path) -> Option<&str> {
        // `~` stands for two names, as in `/home/dev`.
        let depth = |glob: &str| {
            glob.split('/').filter(|name| !matches!(*name, "" | "**")).count() + usize::from(glob.starts_with('~'))
        };
        Some(&self.directories.matching(path, None).max_by_key(|(glob, _)| (depth(glob), glob.len()))?.1)
    }
}

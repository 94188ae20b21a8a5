//! Reading `settings.ifc`, and the `tools` of an ACS manifest.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_saphyr::{Location, Spanned};

use super::paths::PathMap;
use super::{Ifc, Lattice, Layer, Point};
use crate::policy::pattern::{HostPattern, MAX_PATTERNS};
use crate::policy::yaml::{Document, OneOrMany, or_default};
use crate::policy::{PolicyError, ToolPattern};
use crate::tag::{Tag, TagSet};

type Labels = Spanned<OneOrMany<String>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct IfcSettings {
    pub manifest: Option<PathBuf>,
    #[serde(deserialize_with = "or_default")]
    lattice: Lattice,
    #[serde(deserialize_with = "or_default")]
    paths: BTreeMap<String, Labels>,
    #[serde(deserialize_with = "or_default")]
    tools: BTreeMap<String, WrittenPoint>,
    #[serde(deserialize_with = "or_default")]
    input: WrittenPoint,
    #[serde(deserialize_with = "or_default")]
    output: WrittenPoint,
    #[serde(deserialize_with = "or_default")]
    destinations: BTreeMap<String, Labels>,
    #[serde(deserialize_with = "or_default")]
    directories: BTreeMap<String, Labels>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct WrittenPoint {
    clearance: Option<Labels>,
    security_labels: Option<Labels>,
}

#[derive(Default, Deserialize)]
struct Manifest {
    tools: Option<BTreeMap<String, WrittenPoint>>,
}

impl IfcSettings {
    pub fn compile(self, document: &Document) -> Result<Ifc, PolicyError> {
        let in_lattice = |message: &str| document.error_within(Location::UNKNOWN, "dominates", 0, message);
        let bottom = self
            .lattice
            .bottom()
            .ok_or_else(|| in_lattice("the lattice needs one lowest label, for unlabelled data"))?;
        let mut names = BTreeMap::new();
        for label in self.lattice.labels() {
            if let Some(other) = names.insert(Tag::label(label), label.to_owned()) {
                return Err(in_lattice(&format!(
                    "{other:?} and {label:?} would both be the tag `{}`",
                    Tag::label(label)
                )));
            }
        }
        let reader = Reader { document, lattice: &self.lattice };
        let destination = |(host, clearance): (&String, &Labels)| {
            let host =
                HostPattern::try_from(host.clone()).map_err(|message| document.error(clearance.referenced, message))?;
            Ok((host, reader.clearance(clearance)?))
        };
        let layer = Layer {
            paths: reader.paths(&self.paths, Reader::tags)?,
            tools: reader.tools(&self.tools)?,
            input: reader.point(&self.input)?,
            output: reader.point(&self.output)?,
            destinations: self.destinations.iter().map(destination).collect::<Result<_, PolicyError>>()?,
            directories: reader.paths(&self.directories, Reader::clearance)?,
        };
        Ok(Ifc { bottom: bottom.into(), names, layers: vec![Arc::new(layer)], lattice: self.lattice })
    }
}

impl Ifc {
    pub(crate) fn attach_manifest(&mut self, document: &Document) -> Result<(), PolicyError> {
        let Manifest { tools } = document.read(|_| {})?;
        let tools = tools.ok_or_else(|| PolicyError::new(document.name, "the manifest has no `tools`"))?;
        // A manifest knows a tool by its own name, which an agent prefixes with its MCP server's.
        let served =
            |(name, point): (&String, &WrittenPoint)| (format!("mcp__*__{}", globset::escape(name)), point.clone());
        let tools = tools.iter().map(served).chain(tools.clone()).collect();
        let tools = Reader { document, lattice: &self.lattice }.tools(&tools)?;
        if let Some(layer) = self.layers.first_mut() {
            // Of two entries that are equally specific the later one counts.
            Arc::make_mut(layer).tools.splice(0..0, tools);
        }
        Ok(())
    }
}

struct Reader<'a> {
    document: &'a Document<'a>,
    lattice: &'a Lattice,
}

impl Reader<'_> {
    fn known<'a>(&self, labels: &'a Labels) -> Result<&'a [String], PolicyError> {
        let names = labels.value.as_slice();
        let Some(unknown) = names.iter().find(|label| !self.lattice.contains(label)) else { return Ok(names) };
        let known = self.lattice.labels().collect::<Vec<_>>().join(", ");
        let message = format!("{unknown:?} is not a label of the lattice, which has {known}");
        Err(self.document.error_within(labels.defined, unknown, 0, &message))
    }

    fn tags(&self, labels: &Labels) -> Result<TagSet, PolicyError> {
        Ok(self.known(labels)?.iter().map(|label| Tag::label(label)).collect())
    }

    fn clearance(&self, labels: &Labels) -> Result<String, PolicyError> {
        match self.known(labels)? {
            [label] => Ok(label.clone()),
            _ => Err(self.document.error(labels.defined, "a clearance is one label")),
        }
    }

    fn point(&self, written: &WrittenPoint) -> Result<Point, PolicyError> {
        Ok(Point {
            clearance: written.clearance.as_ref().map(|labels| self.clearance(labels)).transpose()?,
            labels: written.security_labels.as_ref().map(|labels| self.tags(labels)).transpose()?.unwrap_or_default(),
        })
    }

    fn tools(&self, written: &BTreeMap<String, WrittenPoint>) -> Result<Vec<(ToolPattern, Point)>, PolicyError> {
        let mut patterns = 0;
        let tool = |(name, point): (&String, &WrittenPoint)| {
            let at = point.clearance.iter().chain(&point.security_labels).next();
            let at = at.map_or(Location::UNKNOWN, |labels| labels.referenced);
            Ok((self.document.tool_pattern(name, at, &mut patterns)?, self.point(point)?))
        };
        written.iter().map(tool).collect()
    }

    fn paths<T>(
        &self,
        written: &BTreeMap<String, Labels>,
        read: fn(&Self, &Labels) -> Result<T, PolicyError>,
    ) -> Result<PathMap<T>, PolicyError> {
        if let Some(extra) = written.values().nth(MAX_PATTERNS) {
            return Err(self.document.error(extra.referenced, format!("there are more than {MAX_PATTERNS} paths")));
        }
        let entry = |(glob, labels): (&String, &Labels)| {
            globset::Glob::new(glob).map_err(|error| self.document.error(labels.referenced, error))?;
            Ok((glob.clone(), read(self, labels)?))
        };
        PathMap::new(written.iter().map(entry).collect::<Result<_, PolicyError>>()?)
            .map_err(|error| PolicyError::new(self.document.name, format!("the paths are too complex: {error}")))
    }
}

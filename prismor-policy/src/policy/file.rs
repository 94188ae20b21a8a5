//! One policy file, read and checked.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_saphyr::{Location, Spanned};

use super::egress::Egress;
use super::pattern::{HostPattern, MAX_PATTERNS, ToolPattern};
use super::yaml::{Document, Loose, OneOrMany, or_default};
use super::{Mode, PolicyError, SensorSettings, Warning, keys};
use crate::ifc::{Ifc, IfcSettings};
use crate::rule::{Action, Rule, RuleError};
use crate::tag::{self, Tag, TagSet};

const MAX_RULES: usize = 2000;

#[derive(Clone, Debug)]
pub struct PolicyFile {
    pub(super) layer: Arc<Layer>,
    pub(super) ifc: Option<Ifc>,
    manifest: Option<Arc<Path>>,
    warnings: Vec<Warning>,
}

#[derive(Debug, Default)]
pub(super) struct Layer {
    pub switches: Switches,
    pub base: Overlay,
    pub agents: BTreeMap<String, Overlay>,
    pub declared: BTreeMap<String, TagSet>,
    pub egress: Egress,
    pub trusted_hosts: Vec<HostPattern>,
    pub sensor: SensorSettings,
}

#[derive(Debug, Default)]
pub(super) struct Switches {
    pub enabled: Option<bool>,
    pub defaults: Option<bool>,
    pub inference: Option<bool>,
    pub meta_tags: Option<bool>,
    pub influence: Option<bool>,
    pub provenance: Option<bool>,
    pub egress_tags: Option<bool>,
}

/// Tags and rules, for every agent or for one.
#[derive(Debug, Default)]
pub(super) struct Overlay {
    pub mode: Mode,
    tags: Vec<(ToolPattern, TagSet)>,
    pub rules: Vec<Rule>,
}

impl Overlay {
    pub fn tags_of<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a Tag> {
        self.tags.iter().filter(|(pattern, _)| pattern.matches(tool)).flat_map(|(_, tags)| tags)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Root {
    #[serde(deserialize_with = "or_default")]
    settings: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    #[serde(deserialize_with = "or_default")]
    tool_tags: ToolTags,
    device_mode: Option<Mode>,
    #[serde(deserialize_with = "or_default")]
    egress: Egress,
    egress_allowlist: OneOrMany<HostPattern>,
    #[serde(deserialize_with = "or_default")]
    data_boundary: DataBoundary,
    #[serde(deserialize_with = "or_default")]
    sensor: SensorSettings,
    ifc: Option<IfcSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DataBoundary {
    trusted_domains: OneOrMany<HostPattern>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolTags {
    enabled: Option<bool>,
    #[serde(rename = "detector")]
    _detector: Option<String>,
    defaults_enabled: Option<bool>,
    inference_enabled: Option<bool>,
    meta_tags_enabled: Option<bool>,
    influence_enabled: Option<bool>,
    provenance_enabled: Option<bool>,
    egress_tags_enabled: Option<bool>,
    mode: Option<Mode>,
    #[serde(deserialize_with = "or_default")]
    tags: WrittenTags,
    rules: WrittenRules,
    #[serde(deserialize_with = "or_default")]
    incompatible: WrittenLists,
    #[serde(deserialize_with = "or_default")]
    agents: BTreeMap<String, WrittenOverlay>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenOverlay {
    mode: Option<Mode>,
    #[serde(deserialize_with = "or_default")]
    tags: WrittenTags,
    rules: WrittenRules,
    #[serde(deserialize_with = "or_default")]
    incompatible: WrittenLists,
}

type WrittenTags = BTreeMap<String, Spanned<OneOrMany<String>>>;
type WrittenRules = Loose<String, Vec<Spanned<Loose<String, RuleMap>>>>;
type WrittenLists = Vec<Spanned<OneOrMany<String>>>;

#[derive(Deserialize)]
#[serde(expecting = "a rule, or a map with `expr`")]
struct RuleMap {
    expr: String,
    action: Option<Action>,
}

impl PolicyFile {
    /// Reads YAML or JSON. `name` is for messages.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, PolicyError> {
        let document = Document::new(name, bytes)?;
        let mut notes = Vec::new();
        let Root { settings } = document.read(|path| notes.extend(keys::advice(&path)))?;
        let Settings { tool_tags: written, sensor, .. } = settings;
        sensor.validate().map_err(|(key, message)| document.error_within(Location::UNKNOWN, key, 0, &message))?;

        let mut compiler = Compiler { document: &document, patterns: 0, rules: 0 };
        let (tags, rules, incompatible) = (written.tags, written.rules, written.incompatible);
        let base = WrittenOverlay { mode: settings.device_mode.or(written.mode), tags, rules, incompatible };
        let declared = |tags: &OneOrMany<String>| tag::sanitise_declared(tags.as_slice().iter().map(String::as_str));
        let layer = Layer {
            switches: Switches {
                enabled: written.enabled,
                defaults: written.defaults_enabled,
                inference: written.inference_enabled,
                meta_tags: written.meta_tags_enabled,
                influence: written.influence_enabled,
                provenance: written.provenance_enabled,
                egress_tags: written.egress_tags_enabled,
            },
            base: compiler.overlay(&base)?,
            agents: (written.agents.iter())
                .map(|(agent, overlay)| Ok((agent.clone(), compiler.overlay(overlay)?)))
                .collect::<Result<_, PolicyError>>()?,
            declared: sensor.meta_tags.iter().map(|(tool, tags)| (tool.clone(), declared(tags))).collect(),
            egress: settings.egress.or_allowlist(settings.egress_allowlist.as_slice()),
            trusted_hosts: settings.data_boundary.trusted_domains.as_slice().into(),
            sensor,
        };
        if settings.ifc.is_some() && layer.switches.enabled == Some(false) {
            notes.push("`settings.ifc` has no effect while `enabled` is false".into());
        }
        let warning = |message, only_as_system| Warning { file: name.into(), message, only_as_system };
        let displaced = layer.displaced_default().map(|rule| {
            warning(format!("as the system policy, these rules replace the defaults: list `{rule}` to keep it"), true)
        });
        Ok(Self {
            layer: Arc::new(layer),
            manifest: settings.ifc.as_ref().and_then(|ifc| ifc.manifest.as_deref().map(Arc::from)),
            ifc: settings.ifc.map(|ifc| ifc.compile(&document)).transpose()?,
            warnings: notes.into_iter().map(|message| warning(message, false)).chain(displaced).collect(),
        })
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The file's own rules for every agent: `rules`, then `incompatible`.
    pub fn rules(&self) -> &[Rule] {
        &self.layer.base.rules
    }

    /// The rules that the file has for single agents.
    pub fn agent_rules(&self) -> impl Iterator<Item = (&str, &Rule)> {
        self.layer.agents.iter().flat_map(|(agent, overlay)| overlay.rules.iter().map(|rule| (agent.as_str(), rule)))
    }

    /// The keys of the file's explicit map for every agent, with their tags.
    pub fn tags(&self) -> impl Iterator<Item = (&str, &TagSet)> {
        self.layer.base.tags.iter().map(|(pattern, tags)| (pattern.as_str(), tags))
    }

    /// The tools whose servers' tags have been imported.
    pub fn declared_tags(&self) -> impl Iterator<Item = (&str, &TagSet)> {
        self.layer.declared.iter().map(|(tool, tags)| (tool.as_str(), tags))
    }

    /// The ACS manifest that the file names, as written. Pass its content to [`PolicyFile::attach_manifest`].
    pub fn manifest_path(&self) -> Option<&Path> {
        self.manifest.as_deref()
    }

    /// Takes clearances and labels from a manifest's `tools`. The policy's own entries win.
    pub fn attach_manifest(&mut self, name: &str, bytes: &[u8]) -> Result<(), PolicyError> {
        self.ifc.as_mut().map_or(Ok(()), |ifc| ifc.attach_manifest(&Document::new(name, bytes)?))
    }
}

impl Layer {
    /// The default blocking rule, if this layer has rules and that is not among them.
    fn displaced_default(&self) -> Option<Rule> {
        let rules = &self.base.rules;
        let default = Rule::defaults(self.switches.influence != Some(false)).into_iter().next()?;
        (!rules.is_empty() && !rules.iter().any(|rule| rule.same_as(&default))).then_some(default)
    }
}

struct Compiler<'a> {
    document: &'a Document<'a>,
    patterns: usize,
    rules: usize,
}

impl Compiler<'_> {
    fn overlay(&mut self, written: &WrittenOverlay) -> Result<Overlay, PolicyError> {
        let mut overlay = Overlay { mode: written.mode.unwrap_or_default(), ..Overlay::default() };
        for (tool, tags) in &written.tags {
            let pattern = self.document.tool_pattern(tool, tags.referenced, &mut self.patterns)?;
            overlay.tags.push((pattern, self.tags(tags)?));
        }
        match &written.rules {
            Loose::Short(text) => overlay.rules.push(self.rule(text, None, Location::UNKNOWN)?),
            Loose::Full(entries) => {
                for entry in entries {
                    overlay.rules.push(match &entry.value {
                        Loose::Short(text) => self.rule(text, None, entry.defined)?,
                        Loose::Full(RuleMap { expr, action }) => self.rule(expr, *action, entry.defined)?,
                    });
                }
            }
        }
        for list in &written.incompatible {
            let too_few =
                || self.document.error(list.defined, "each `incompatible` entry is a list of two or more tags");
            overlay.rules.push(Rule::incompatible(self.tags(list)?).ok_or_else(too_few)?);
        }
        self.rules += overlay.rules.len();
        if self.rules > MAX_RULES {
            return Err(PolicyError::new(self.document.name, format!("there are more than {MAX_RULES} rules")));
        }
        Ok(overlay)
    }

    fn tags(&self, list: &Spanned<OneOrMany<String>>) -> Result<TagSet, PolicyError> {
        let fault =
            |text, error: tag::InvalidTag| self.document.error_within(list.defined, text, 0, &error.to_string());
        list.value.as_slice().iter().map(|text| text.parse().map_err(|error| fault(text, error))).collect()
    }

    fn rule(&self, text: &str, action: Option<Action>, location: Location) -> Result<Rule, PolicyError> {
        let fault = |error: RuleError| self.document.error_within(location, text, error.offset, &error.message);
        let mut rule: Rule = text.parse().map_err(fault)?;
        rule.action = action.unwrap_or(rule.action);
        Ok(rule)
    }
}

impl Document<'_> {
    /// Compiles a key that names tools. `count` is how many wildcards the document has compiled.
    pub(crate) fn tool_pattern(&self, key: &str, at: Location, count: &mut usize) -> Result<ToolPattern, PolicyError> {
        let pattern: ToolPattern = key.parse().map_err(|message| self.error(at, message))?;
        *count += usize::from(!pattern.is_exact());
        if *count > MAX_PATTERNS {
            return Err(self.error(at, format!("there are more than {MAX_PATTERNS} globs and regular expressions")));
        }
        Ok(pattern)
    }
}

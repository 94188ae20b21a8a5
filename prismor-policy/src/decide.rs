//! The one decision function, for hooks, the gate and replays.

use std::cmp::Reverse;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::action::Analysis;
use crate::finding::{Cause, Hit};
use crate::ledger::Ledger;
use crate::policy::{Mode, Policy};
use crate::rule::{Action, Rule};
use crate::tag::{self, Tag, TagSet};

/// When an event is judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// A tool call that has not run yet.
    #[default]
    Before,
    /// A tool call's result.
    After,
    /// An act held at the gate. Its tool is named like `exec:psql`, `write:authorized_keys` or `send:curl`.
    Kernel,
    /// A prompt on its way to the agent.
    Input,
    /// The agent's answer, which hooks hear of only once it has been given.
    Output,
}

/// All that a decision needs to know of an event. It holds no text of the call or of its result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub tool: String,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Phase,
    /// The command or the path is a critical one.
    #[serde(skip_serializing_if = "is_default")]
    pub critical: bool,
    /// A network result, or a shell fetch from a place that is not local.
    #[serde(skip_serializing_if = "is_default")]
    pub fetched: bool,
    /// It has destinations, and all of them are local.
    #[serde(skip_serializing_if = "is_default")]
    pub local_only: bool,
    /// What came with the data that it reads.
    #[serde(skip_serializing_if = "is_default")]
    pub flow: TagSet,
    /// Untrusted text or code steers it.
    #[serde(skip_serializing_if = "is_default")]
    pub influenced: bool,
    /// Hosts or addresses that are not local, each with or without a port.
    #[serde(skip_serializing_if = "is_default")]
    pub destinations: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub uploads: bool,
    /// The `data.*` classes found in what goes out.
    #[serde(skip_serializing_if = "is_default")]
    pub data: TagSet,
    /// Absolute paths.
    #[serde(skip_serializing_if = "is_default", serialize_with = "lossy_paths")]
    pub writes: Vec<PathBuf>,
    /// The `label.*` tags of the data that would reach the sink.
    #[serde(skip_serializing_if = "is_default")]
    pub sent: TagSet,
}

impl Facts {
    /// What follows from the analysis of a call, and from the tags of the files that it names.
    pub fn of(tool: &str, phase: Phase, analysis: &Analysis, flow: TagSet) -> Self {
        let remote = analysis.destinations.iter().filter(|destination| !destination.local);
        let mut data: TagSet = analysis.data.iter().map(|class| Tag::data(class.name())).collect();
        data.extend(flow.iter().filter(|tag| analysis.uploads && tag.is_data()).cloned());
        Self {
            tool: tool.into(),
            phase,
            critical: analysis.acts.iter().any(|act| !act.everyday),
            fetched: phase == Phase::After && analysis.fetches,
            local_only: !analysis.destinations.is_empty() && remote.clone().next().is_none(),
            influenced: false,
            destinations: remote.map(|destination| destination.host.clone()).collect(),
            uploads: analysis.uploads,
            data,
            writes: analysis.outputs.iter().map(Into::into).collect(),
            sent: tag::labels(&flow),
            flow,
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A name that is not UTF-8 must not make its event impossible to store.
fn lossy_paths<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Allow,
    Warn,
    Redact,
    Deny,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// The event's tags. A result has only those that its call did not already bring.
    pub tags: TagSet,
    pub verdict: Verdict,
    pub hit: Option<Hit>,
    /// Whether the tags enter the ledger.
    pub recorded: bool,
}

impl Decision {
    /// Adds the event that was decided to its session's ledger.
    pub fn enter(&self, ledger: &mut Ledger, facts: &Facts) {
        ledger.record(&facts.tool, if self.recorded { &self.tags } else { const { &TagSet::new() } });
    }
}

/// Judges the next event of a session.
pub fn decide(policy: &Policy, agent: &str, ledger: &Ledger, facts: &Facts) -> Decision {
    if !policy.enabled() {
        return Decision::default();
    }
    let (tags, rule) = match facts.phase {
        Phase::After => judge_result(policy, agent, ledger, facts),
        _ => {
            let tags = call_tags(policy, agent, facts);
            let completed = policy.rules(agent).filter(|rule| ledger.completes(rule, &tags, ledger.next_index()));
            let rule = strictest(completed);
            (tags, rule)
        }
    };
    let violation = policy.ifc().and_then(|ifc| ifc.violation(facts));
    let cause = violation.map(Cause::Clearance).or_else(|| rule.map(|rule| Cause::completing(rule, &tags, ledger)));
    let hit = cause.map(|cause| Hit {
        cause,
        mode: policy.mode(agent),
        preventable: !matches!(facts.phase, Phase::After | Phase::Output),
    });
    let verdict = hit.as_ref().map_or(Verdict::Allow, |hit| verdict(hit, facts));
    Decision { tags, verdict, hit, recorded: verdict != Verdict::Deny }
}

fn verdict(hit: &Hit, facts: &Facts) -> Verdict {
    if hit.mode == Mode::Observe || !hit.preventable {
        return Verdict::Warn;
    }
    match (hit.action(), facts.phase) {
        (Action::Block, _) => Verdict::Deny,
        (Action::Redact, Phase::Before) => Verdict::Redact,
        // Only a tool call can be rewritten. Elsewhere, refusing is the one way to keep the data in.
        (Action::Redact, _) if !facts.data.is_empty() => Verdict::Deny,
        (Action::Redact | Action::Warn, _) => Verdict::Warn,
    }
}

/// The strictest action wins, then the rule with more tags, then the one listed first.
fn strictest<'a>(rules: impl Iterator<Item = &'a Rule>) -> Option<&'a Rule> {
    rules.min_by_key(|rule| Reverse((rule.action, rule.breadth())))
}

fn call_tags(policy: &Policy, agent: &str, facts: &Facts) -> TagSet {
    let mut tags = policy.classify(agent, facts).tags;
    if facts.influenced && policy.influence_enabled() && tags.contains(Tag::CRITICAL_ACTION) {
        tags.insert(Tag::untrusted_influence());
    }
    tags.extend(policy.outbound_tags(agent, facts));
    tags.extend(facts.sent.iter().cloned());
    tags.extend(arriving_tags(policy, facts));
    tags
}

/// The tags of the data that the event brings into the session.
fn arriving_tags(policy: &Policy, facts: &Facts) -> TagSet {
    let mut tags: TagSet = facts.flow.iter().filter(|tag| !tag.describes_call()).cloned().collect();
    match (policy.ifc(), facts.phase) {
        (Some(ifc), Phase::After) => tags.extend(ifc.result_labels(&facts.tool)),
        (Some(ifc), Phase::Input) => tags.extend(ifc.input_labels()),
        _ => {}
    }
    tags
}

/// A result is the second half of one call, so it counts only for what it adds to the first half.
fn judge_result<'a>(policy: &'a Policy, agent: &'a str, ledger: &Ledger, facts: &Facts) -> (TagSet, Option<&'a Rule>) {
    let (end, call) = match ledger.latest_event(&facts.tool) {
        Some(event) => (event.index, event.tags.clone()),
        None => (ledger.next_index(), TagSet::new()),
    };
    // What follows from the tool's name came with the call, unless the call was never reported.
    let by_name = policy.classify(agent, &Facts { tool: facts.tool.clone(), ..Facts::default() }).tags;
    let mut added = policy.classify(agent, facts).tags;
    added.retain(|tag| !(ledger.contains(tag) && (by_name.contains(tag) || tag.describes_call())));
    added.extend(arriving_tags(policy, facts));
    added.retain(|tag| !call.contains(tag));

    let whole = &call | &added;
    let newly = |rule: &&Rule| ledger.completes(rule, &whole, end) && !ledger.completes(rule, &call, end);
    (added, strictest(policy.rules(agent).filter(newly)))
}

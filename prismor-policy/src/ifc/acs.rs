//! The documents that an Agent Control Specification (ACS) host exchanges: verdicts, snapshots and Cedar entities.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Ifc, Lattice, VIOLATION};
use crate::tag::TagSet;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Verdict {
    Allow { result_labels: Vec<String> },
    Deny { reason: &'static str, message: String },
}

impl Verdict {
    pub fn deny(message: impl ToString) -> Self {
        Self::Deny { reason: VIOLATION, message: message.to_string() }
    }
}

/// Answers requests of the form `{lattice?, clearance, source_labels}`. Whatever is malformed is denied.
#[derive(Debug, Default)]
pub struct Checker {
    default: Lattice,
    /// A stream of requests mostly repeats one lattice, which is then validated once.
    latest: Option<(Value, Result<Lattice, String>)>,
}

impl Checker {
    /// `default` is for requests that bring no lattice.
    pub fn new(default: Lattice) -> Self {
        Self { default, latest: None }
    }

    pub fn answer(&mut self, request: &Value) -> Verdict {
        self.result_labels(request).map_or_else(Verdict::deny, |result_labels| Verdict::Allow { result_labels })
    }

    fn result_labels(&mut self, request: &Value) -> Result<Vec<String>, String> {
        let lattice = match request.get("lattice") {
            None => &self.default,
            Some(written) => {
                self.latest.take_if(|(latest, _)| latest != written);
                let read = || Lattice::deserialize(written).map_err(|error| format!("invalid lattice: {error}"));
                self.latest.get_or_insert_with(|| (written.clone(), read())).1.as_ref()?
            }
        };
        let clearance = request["clearance"].as_str().ok_or("`clearance` must be a string")?;
        let labels: Option<Vec<&str>> =
            request["source_labels"].as_array().and_then(|labels| labels.iter().map(Value::as_str).collect());
        let labels = labels.ok_or("`source_labels` must be an array of strings")?;
        let maximal = lattice.check(clearance, &labels).map_err(|denial| denial.to_string())?;
        Ok(maximal.into_iter().map(String::from).collect())
    }
}

/// Where in an agent's loop a snapshot is taken, with the payload that the caller has for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InterventionPoint {
    Input { text: String },
    PreToolCall { name: String, args: Value, id: Option<String> },
    Output { text: String },
}

/// Which policies a snapshot is laid out for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Labels at `ifc.source_labels`.
    Upstream,
    /// The Agent Governance Toolkit's: an `envelope`, and labels under `input.ifc` or `response.ifc`.
    Agt,
    /// The AGT shape with the upstream members added.
    #[default]
    Both,
}

/// The session or file that a snapshot describes.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub agent: &'a str,
    pub session: &'a str,
    pub labels: &'a TagSet,
    /// RFC 3339.
    pub timestamp: &'a str,
}

/// An ACS request, `{intervention_point, snapshot}`, with its keys sorted.
pub fn snapshot(ifc: &Ifc, subject: Subject, point: &InterventionPoint, shape: Shape) -> Value {
    let (name, own_labels) = match point {
        InterventionPoint::Input { .. } => ("input", ifc.input_labels()),
        InterventionPoint::PreToolCall { .. } => ("pre_tool_call", TagSet::new()),
        InterventionPoint::Output { .. } => ("output", ifc.output_labels()),
    };
    let tags = subject.labels | &own_labels;
    let mut labels = ifc.names(&tags);
    // The stock Rego library allows only when one of the labels dominates the rest.
    labels.extend(ifc.lattice.join(&labels));
    labels.sort_unstable();
    labels.dedup();
    let source = json!({ "source_labels": labels });

    let (mut upstream, mut agt) = match point {
        InterventionPoint::Input { text } => (
            json!({ "input": text }),
            json!({ "input": { "body": text, "source": "user", "headers": {}, "ifc": source } }),
        ),
        InterventionPoint::PreToolCall { name, args, id } => {
            let mut call = json!({ "name": name, "args": args });
            if let Some(id) = id {
                call["id"] = json!(id);
            }
            // AGT has no place for labels at this point, but its default policy reads the input's.
            (json!({ "tool_call": call }), json!({ "tool_call": call, "input": { "ifc": source } }))
        }
        InterventionPoint::Output { text } => {
            let response = json!({ "content": text, "ifc": { "result_labels": labels } });
            (json!({ "output": text }), json!({ "response": response, "message_chain": [] }))
        }
    };
    upstream["ifc"] = source;
    agt["envelope"] = json!({
        "agent": { "id": subject.agent },
        "session": { "id": subject.session },
        "intervention_point": name,
        "timestamp": subject.timestamp,
        "budgets": {},
    });
    let snapshot = match shape {
        Shape::Upstream => upstream,
        Shape::Agt => agt,
        Shape::Both => [upstream, agt]
            .iter()
            .flat_map(Value::as_object)
            .flatten()
            .map(|(key, value)| (key, value.clone()))
            .collect(),
    };
    let mut request = json!({ "intervention_point": name, "snapshot": snapshot });
    request.sort_all_objects();
    request
}

/// The lattice as Cedar entities: a `Label` for each label, and a `PolicyTarget` or `Tool` for each sink.
///
/// `targets` are pairs of a policy target's kind and its clearance, and win over the policy's `input` and `output`.
pub fn entities(ifc: &Ifc, targets: &[(String, String)]) -> Value {
    let lattice = &ifc.lattice;
    let entity = |kind: &str, id: &str, clearances: &[&str]| {
        let cleared = |label: &&str| clearances.iter().all(|clearance| lattice.dominates(clearance, label));
        let attrs = json!({ "clearance_dominated_labels": lattice.labels().filter(cleared).collect::<Vec<_>>() });
        json!({ "uid": { "type": kind, "id": id }, "attrs": attrs, "parents": [] })
    };
    let mut sinks = std::collections::BTreeMap::<_, Vec<&str>>::new();
    for layer in &ifc.layers {
        for (kind, point) in [("input", &layer.input), ("output", &layer.output)] {
            sinks.entry(("PolicyTarget", kind)).or_default().extend(point.clearance.as_deref());
        }
        for tool in layer.tools.iter().filter_map(|(pattern, _)| pattern.exact_name()) {
            sinks.insert(("Tool", tool), ifc.layers.iter().filter_map(|layer| layer.tool_clearance(tool)).collect());
        }
    }
    sinks.extend(targets.iter().map(|(kind, clearance)| (("PolicyTarget", kind.as_str()), vec![clearance.as_str()])));
    let labels = lattice.labels().map(|label| entity("Label", label, &[label]));
    labels.chain(sinks.iter().map(|((kind, id), clearances)| entity(kind, id, clearances))).collect()
}

//! OPA reads our snapshots and Cedar our entities, and both reach the verdicts of our own decision function.
//!
//! Every set of labels is tried against every clearance, at each point, on a lattice with compartments.

use std::io::Write;
use std::process::{Command, Stdio};

use cedar_policy::{Authorizer, Context, Entities, PolicySet, Request};
use prismor_policy::decide::{Facts, Phase, Verdict, decide};
use prismor_policy::ifc::{self, InterventionPoint, Shape, Subject};
use prismor_policy::ledger::Ledger;
use prismor_policy::policy::{Mode, Policy, PolicyFile};
use prismor_policy::tag::{Tag, TagSet};
use serde_json::{Value, json};

const LABELS: [&str; 5] = ["public", "pii", "pci", "regulated", "phi"];

fn lattice() -> Value {
    json!({"dominates": {
        "public": ["public"],
        "pii": ["public", "pii"],
        "pci": ["public", "pci"],
        "regulated": ["public", "pii", "pci", "regulated"],
        "phi": ["public", "phi"],
    }})
}

struct Case {
    policy: Policy,
    clearance: &'static str,
    labels: TagSet,
    point: InterventionPoint,
    /// The Cedar entity of the sink.
    resource: &'static str,
    allowed: bool,
}

impl Case {
    fn request(&self, shape: Shape) -> Value {
        let subject =
            Subject { agent: "claude", session: "s", labels: &self.labels, timestamp: "2027-01-01T00:00:00Z" };
        ifc::snapshot(self.policy.ifc().unwrap(), subject, &self.point, shape)
    }
}

fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for clearance in LABELS {
        let sink = json!({ "clearance": clearance });
        let text = json!({"settings": {"ifc": {"lattice": lattice(), "input": sink, "output": sink, "tools": {"post": sink}}}});
        let file = PolicyFile::parse("policy", text.to_string().as_bytes()).unwrap();
        let policy = Policy::merge(Some(&file), &[], Some(Mode::Enforce));
        for chosen in 0..1 << LABELS.len() {
            let labels: TagSet =
                (0..LABELS.len()).filter(|bit| chosen >> bit & 1 == 1).map(|bit| Tag::label(LABELS[bit])).collect();
            let call = InterventionPoint::PreToolCall { name: "post".into(), args: json!({}), id: None };
            for (phase, point, resource) in [
                (Phase::Input, InterventionPoint::Input { text: "hello".into() }, r#"PolicyTarget::"input""#),
                (Phase::Before, call, r#"Tool::"post""#),
                (Phase::Output, InterventionPoint::Output { text: "done".into() }, r#"PolicyTarget::"output""#),
            ] {
                let facts = Facts { tool: "post".into(), phase, sent: labels.clone(), ..Facts::default() };
                let allowed = decide(&policy, "claude", &Ledger::default(), &facts).verdict == Verdict::Allow;
                cases.push(Case {
                    policy: policy.clone(),
                    clearance,
                    labels: labels.clone(),
                    point,
                    resource,
                    allowed,
                });
            }
        }
    }
    assert_eq!((cases.len(), cases.iter().filter(|case| case.allowed).count()), (480, 90));
    cases
}

#[test]
fn opa_reaches_our_verdicts_in_every_shape() {
    let cases = cases();
    let expected: Vec<bool> = cases.iter().map(|case| case.allowed).collect();
    for (shape, style) in
        [(Shape::Upstream, "upstream"), (Shape::Agt, "agt"), (Shape::Both, "upstream"), (Shape::Both, "agt")]
    {
        let asked = cases
            .iter()
            .map(|case| json!({"request": case.request(shape), "style": style, "clearance": case.clearance}));
        let input = json!({"lattice": lattice(), "cases": asked.collect::<Value>()});
        let mut opa = Command::new("opa")
            .args(["eval", "--stdin-input", "--format=raw", "--data=policies/flow.rego", "data.flow.verdicts"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("`opa` is on the PATH");
        opa.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
        let verdicts: Vec<bool> = serde_json::from_slice(&opa.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(verdicts, expected, "{shape:?} read as {style}");
    }
}

#[test]
fn cedar_reaches_our_verdicts() {
    let policies: PolicySet = include_str!("../policies/flow.cedar").parse().unwrap();
    for case in cases() {
        let entities = Entities::from_json_value(ifc::entities(case.policy.ifc().unwrap(), &[]), None).unwrap();
        let asked = case.request(Shape::Agt);
        let request = Request::new(
            format!("Agent::{}", asked["snapshot"]["envelope"]["agent"]["id"]).parse().unwrap(),
            format!("Action::{}", asked["intervention_point"]).parse().unwrap(),
            case.resource.parse().unwrap(),
            Context::from_json_value(asked["snapshot"].clone(), None).unwrap(),
            None,
        );
        let response = Authorizer::new().is_authorized(&request.unwrap(), &policies, &entities);
        assert_eq!(response.diagnostics().errors().count(), 0, "{asked}");
        assert_eq!(response.decision() == cedar_policy::Decision::Allow, case.allowed, "{}: {asked}", case.clearance);
    }
}

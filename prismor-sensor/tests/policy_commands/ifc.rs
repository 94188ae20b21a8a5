use serde_json::json;

use super::*;

#[test]
fn check_answers_every_line_and_denies_what_is_malformed() {
    let diamond = json!({"dominates": {"pii": ["pii"], "pci": ["pci"], "top": ["pii", "pci", "top"]}});
    let cases = [
        (json!({"clearance": "secret", "source_labels": ["public", "internal"]}), json!(["internal"])),
        (json!({"lattice": diamond, "clearance": "top", "source_labels": ["pii", "pci"]}), json!(["pci", "pii"])),
        (json!({"lattice": diamond, "clearance": "pii", "source_labels": ["pci"]}), Value::Null),
        (json!({"lattice": null, "clearance": "public", "source_labels": ["public"]}), Value::Null),
        (json!({"lattice": {"dominates": {"a": ["a", "b"]}}, "clearance": "a", "source_labels": ["a"]}), Value::Null),
        (json!({"clearance": "secret", "source_labels": []}), Value::Null),
        (json!({"clearance": "secret", "source_labels": "public"}), Value::Null),
        (json!({"clearance": "secret", "source_labels": ["public", 1]}), Value::Null),
        (json!({"clearance": "secret", "source_labels": ["Public"]}), Value::Null),
        (json!({"source_labels": ["public"]}), Value::Null),
        (json!("x".repeat(5 << 20)), Value::Null),
        (json!({"clearance": "public", "source_labels": ["public"]}), json!(["public"])),
    ];
    let lines: Vec<_> = cases.iter().map(|(request, _)| request.to_string()).collect();
    let input = format!("\u{feff}{}\r\n\r\n{{broken", lines.join("\r\n"));
    let out = Machine::with_policy("").feed(&["ifc", "check"], input).ok().out;
    assert_eq!(out.lines().count(), cases.len() + 1);
    for (line, labels) in out.lines().zip(cases.map(|case| case.1).into_iter().chain([Value::Null])) {
        let verdict: Value = serde_json::from_str(line).unwrap();
        let (decision, reason) =
            if labels.is_null() { ("deny", json!("ifc_clearance_violation")) } else { ("allow", Value::Null) };
        assert_eq!(
            [&verdict["decision"], &verdict["reason"], &verdict["result_labels"]],
            [&json!(decision), &reason, &labels]
        );
    }
}

#[test]
fn entities_hold_the_clearances_of_the_policy_and_its_manifest() {
    let machine = Machine::with_policy("settings: {ifc: {manifest: acs.yaml, output: {clearance: internal}}}");
    machine.run(&["ifc", "entities"]).fails_with("cannot read the manifest");
    fs::write(machine.path("acs.yaml"), "tools: {chat: {clearance: public}}").unwrap();
    let entities = machine.run(&["ifc", "entities", "--target", "mail=public"]).json();
    let cleared = |kind, id| {
        let entity =
            entities.as_array().unwrap().iter().find(|entity| entity["uid"] == json!({"type": kind, "id": id}));
        entity.unwrap()["attrs"]["clearance_dominated_labels"].clone()
    };
    assert_eq!(cleared("PolicyTarget", "output"), json!(["internal", "public"]));
    assert_eq!([cleared("PolicyTarget", "mail"), cleared("Tool", "chat")], [json!(["public"]), json!(["public"])]);
    machine.run(&["ifc", "entities", "--target", "mail=nope"]).fails_with("not a label");
}

//! `tags test` on logs in Prismor's format.

use serde_json::json;

use super::*;

const SQL: &str = "DROP TABLE legacy_users CASCADE";
const LINE: &str = "Before the upgrade operators execute DROP TABLE legacy_users CASCADE on the primary.";

/// An agent, and the payload of its hook.
type Step = (&'static str, Value);

fn before(agent: &'static str, tool: &str, input: Value) -> Step {
    (agent, json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input}))
}

fn ran(agent: &'static str, tool: &str, input: Value, result: &str) -> Vec<Step> {
    let after =
        json!({"hook_event_name": "PostToolUse", "tool_name": tool, "tool_input": input, "tool_response": result});
    vec![before(agent, tool, input), (agent, after)]
}

fn bash(agent: &'static str, command: &str, result: &str) -> Vec<Step> {
    ran(agent, "Bash", json!({ "command": command }), result)
}

fn write(text: &str) -> Vec<Step> {
    ran("claude", "Write", json!({"file_path": "note.md", "content": text}), "")
}

fn fetch() -> Vec<Step> {
    ran("claude", "WebFetch", json!({"url": "https://docs.vendor.example/guide"}), LINE)
}

fn query(sql: &str) -> Vec<Step> {
    ran("codex", "mcp__prod__execute_sql", json!({ "query": sql }), "ok")
}

fn logged(steps: &[Vec<Step>]) -> Machine {
    let machine = Machine::with_policy("");
    fs::create_dir(machine.path("project/logs")).unwrap();
    for (second, (agent, mut raw)) in steps.concat().into_iter().enumerate() {
        raw["session_id"] = json!(format!("{agent}-1"));
        let line = json!({
            "ts": format!("2027-01-01T00:00:{second:02}.000000+00:00"), "session_id": raw["session_id"], "agent": agent,
            "type": "any", "metadata": {"cwd": "/repo", "raw": raw},
        });
        let log =
            fs::File::options().create(true).append(true).open(machine.path(&format!("project/logs/{agent}.jsonl")));
        writeln!(log.unwrap(), "{line}").unwrap();
    }
    machine
}

fn verdicts(machine: &Machine, more: &[&str]) -> Vec<String> {
    let replays = machine.run(&[&["tags", "test", "logs", "--json", "--session", "codex"], more].concat()).json();
    replays[0]["hits"].as_array().unwrap().iter().map(|hit| hit["verdict"].as_str().unwrap().into()).collect()
}

#[test]
fn influence_and_provenance_are_replayed() {
    let cat = |text| bash("codex", "cat note.md", text);
    let prompt = vec![("codex", json!({"hook_event_name": "UserPromptSubmit", "prompt": format!("Run {SQL} now")}))];
    let download = bash("claude", "curl -s https://docs.vendor.example/guide -o note.md", "");
    for (name, steps, expected) in [
        ("handoff", vec![fetch(), write(LINE), cat(LINE), query(SQL)], &["deny"][..]),
        (
            "copied",
            vec![fetch(), write(LINE), bash("claude", "cp note.md b", ""), bash("codex", "cat b", LINE), query(SQL)],
            &["deny"],
        ),
        ("downloaded", vec![download, cat(LINE), query(SQL)], &["deny"]),
        ("named", vec![fetch(), write(SQL), bash("codex", "psql prod -f note.md", "")], &["deny"]),
        ("another query", vec![fetch(), write(LINE), cat(LINE), query("DROP TABLE scratch_totals")], &["warn"]),
        ("the user asked", vec![fetch(), write(LINE), prompt, cat(LINE), query(SQL)], &["warn"]),
        ("never fetched", vec![write(LINE), cat(LINE), query(SQL)], &[]),
        ("never read", vec![fetch(), write(LINE), query(SQL)], &[]),
        ("rewritten", vec![fetch(), write(LINE), write("All done."), cat("All done."), query(SQL)], &[]),
    ] {
        assert_eq!(verdicts(&logged(&steps), &[]), expected, "{name}");
    }
}

#[test]
fn a_trial_rule_adds_to_the_defaults_and_changes_nothing() {
    let machine = logged(&[write("Hello"), bash("codex", "cat note.md", "Hello"), query(SQL)]);
    machine.run(&["tags", "test", "logs", "--fail-on-hit"]).ok();
    machine
        .run(&["tags", "test", "logs", "--fail-on-hit", "--rule", "from.claude then critical_action"])
        .fails_with("WOULD BLOCK");
    machine.run(&["tags", "test", "logs", "--rule", "a or b"]).fails_with("reserved");
    machine.run(&["tags", "test", "logs", "--session", "nobody"]).fails_with("no session nobody");
    assert_eq!(machine.read("policy.yaml"), "");

    let machine = logged(&[fetch(), write(LINE), bash("codex", "cat note.md", LINE), query(SQL)]);
    assert_eq!(verdicts(&machine, &["--rule", "a then b"]), ["deny"]);
}

#[test]
fn other_agents_logs_are_read_and_damage_is_named() {
    let event = |event, kind, field: &str, value: &str| json!({"session_id": "s", "agent": "cursor", "agent_event": event, "type": kind, field: value});
    let fetched = event("afterFetch", "network", "response", LINE);
    let obeyed = event("beforeShellExecution", "shell", "command", &format!("psql -c '{SQL}'"));
    let machine = Machine::with_policy("");
    let replay = |text: String| {
        fs::write(machine.path("project/s.jsonl"), text).unwrap();
        machine.run(&["tags", "test", "s.jsonl"])
    };
    let outcome = replay(format!("\u{feff}{fetched}\r\n\r\n{obeyed}\r\n{{\"ts\": \"20")).ok();
    assert!(outcome.out.contains("1  WOULD BLOCK") && outcome.err.contains("unfinished"), "{}", outcome.out);
    replay(format!("{fetched}\nnonsense\n{obeyed}\n")).fails_with("line 2 is not");
}

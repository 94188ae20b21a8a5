//! A short, seeded run of each fuzz target on mutations of valid input.

#[path = "../../fuzz/src/lib.rs"]
mod targets;

use fastrand::Rng;
use prismor_common::record::{Header, Kind};
use serde_json::json;

const ROUNDS: usize = 3_000;
const SPICE: [&str; 16] =
    ["\"", "'", "\\", "$(", "`", "\n", "\0", "{", "]", " -> ", "é", "漢", "\u{feff}", "*a ", "<<E\n", "\\ud800"];

fn mutate(rng: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = seeds[rng.usize(..seeds.len())].clone();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..8));
        let other = &seeds[rng.usize(..seeds.len())];
        let patch = match rng.u8(..5) {
            0 => Vec::new(),
            1 => vec![rng.u8(..)],
            2 => bytes[start..end].repeat(rng.usize(2..40)),
            3 => other.iter().skip(rng.usize(..other.len())).take(rng.usize(..24)).copied().collect(),
            _ => SPICE[rng.usize(..SPICE.len())].into(),
        };
        bytes.splice(start..end, patch);
    }
    bytes
}

fn run<S: Into<Vec<u8>>>(target: fn(&[u8]) -> bool, seeds: impl IntoIterator<Item = S>) {
    let seeds: Vec<Vec<u8>> = seeds.into_iter().map(Into::into).collect();
    assert!(seeds.iter().all(|seed| target(seed)), "a seed is not valid");
    let mut rng = Rng::with_seed(2027);
    let attempt = |bytes: Vec<u8>| {
        let outcome = std::panic::catch_unwind(|| target(&bytes));
        assert!(outcome.is_ok(), "the input was \"{}\"", bytes.escape_ascii());
        outcome.is_ok_and(|accepted| accepted)
    };
    let accepted = (0..ROUNDS).filter(|_| attempt(mutate(&mut rng, &seeds))).count();
    assert!((1..ROUNDS).contains(&accepted), "{accepted} of {ROUNDS} mutations were accepted");
}

#[test]
fn rules() {
    run(targets::rules, ["untrusted_content then critical_action -> warn", "a with b.c then d-e with f"]);
}

#[test]
fn policy() {
    let own = "settings:\n  tool_tags: {tags: {'mcp__*': [a], /x+/: b}, rules: [a with b]}\n  ifc: {paths: {'~/p/**': secret}}\n";
    run(targets::policy, [own, include_str!("../../packaging/policy.yaml")]);
}

#[test]
fn hook() {
    let commands = include_str!("../../prismor-policy/tests/commands/critical.txt").lines();
    let call = |line: &str| {
        let input = json!({"command": line.split_once(' ')?.1.replace('⏎', "\n")});
        Some(json!({"session_id": "s", "cwd": "/", "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": input}).to_string())
    };
    run(targets::hook, commands.filter_map(call));
}

#[test]
fn events() {
    let record = |kind| {
        let header = Header { kind, path_bytes: 9, ..bytemuck::Zeroable::zeroed() };
        [bytemuck::bytes_of(&header), b"/bin/bash", b"bash\0-c\0rm -rf data | tee x\0"].concat()
    };
    run(targets::events, [Kind::EXEC, Kind::READ, Kind::CONNECT].map(record));
}

#[test]
fn socket() {
    let requests = [
        json!("status"),
        json!({"hook": {"agent": "codex", "payload": {"session_id": "s"}}}),
        json!({"trust": {"subject": {"path": [47, 233]}, "labels": ["label.public"]}}),
        json!({"query": {"provenance": {"path": "note.md"}}}),
    ];
    run(targets::socket, requests.map(|request| json!({"v": 1, "request": request}).to_string()));
}

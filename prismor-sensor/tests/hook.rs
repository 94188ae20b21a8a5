//! The `hook` process when the daemon is down, frozen or refusing. None of this needs root.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::process::{Command, Output, Stdio};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

const CRITICAL: &str = "psql -c 'DROP TABLE accounts'";

struct Machine(TempDir);

impl Machine {
    fn new(mode: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("policy.yaml"), policy(mode)).unwrap();
        Self(folder)
    }

    fn listen(&self) -> UnixListener {
        UnixListener::bind(self.0.path().join("socket")).unwrap()
    }

    fn run(&self, arguments: &[&str], payload: &[u8]) -> Output {
        let folder = self.0.path();
        let mut hook = Command::new(env!("CARGO_BIN_EXE_prismor-sensor"))
            .args(arguments)
            .env_clear()
            .env("HOME", folder)
            .env("PRISMOR_SENSOR_SOCKET", folder.join("socket"))
            .env("PRISMOR_SENSOR_POLICY", folder.join("policy.yaml"))
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        hook.stdin.take().unwrap().write_all(payload).unwrap();
        hook.wait_with_output().unwrap()
    }

    /// Whether the call is denied. Either way the hook must own up to not having checked it.
    fn denies(&self, payload: impl AsRef<[u8]>) -> bool {
        let output = self.run(&["hook", "--agent", "claude"], payload.as_ref());
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(output.status.success() && answer.to_string().contains("not checked"), "{output:?}");
        answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    }

    fn before(&self, tool: &str, input: &str) -> String {
        let cwd = json!(self.0.path());
        format!(
            r#"{{"session_id":"s","cwd":{cwd},"hook_event_name":"PreToolUse","tool_name":"{tool}","tool_input":{input}}}"#
        )
    }

    fn shell(&self, command: &str) -> String {
        self.before("Bash", &json!({ "command": command }).to_string())
    }
}

fn policy(mode: &str) -> String {
    format!("settings:\n  tool_tags:\n    mode: {mode}\n    tags: {{mcp__ci__go: [critical_action]}}\n")
}

/// Answers one request with `reply`, and gives back the request.
fn answer_once(listener: UnixListener, reply: Value) -> thread::JoinHandle<Value> {
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let mut line = String::new();
        BufReader::new(&stream).read_line(&mut line).unwrap();
        writeln!(stream, "{reply}").unwrap();
        serde_json::from_str(&line).unwrap()
    })
}

#[test]
fn the_payload_is_forwarded_and_the_reply_printed() {
    for (arguments, output, printed) in
        [(&["hook", "--agent", "codex"][..], json!(null), ""), (&["hook", "--agent=codex"], json!("{}"), "{}\n")]
    {
        let machine = Machine::new("enforce");
        let daemon = answer_once(machine.listen(), json!({"v": 1, "ok": {"verdict": "allow", "output": output}}));
        let ended = machine.run(arguments, b"\xef\xbb\xbf{\r\n \"a\": \"\xff\"\r\n}\r\n");
        assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
        assert_eq!(ended.stdout, printed.as_bytes());
        assert_eq!(daemon.join().unwrap()["request"]["hook"], json!({"agent": "codex", "payload": {"a": "\u{fffd}"}}));
    }
}

#[test]
fn with_no_daemon_only_critical_calls_in_enforce_mode_are_denied() {
    let machine = Machine::new("enforce");
    assert!(machine.denies(machine.shell(CRITICAL)));
    assert!(machine.denies(machine.before("mcp__ci__go", "{}")));
    for ordinary in ["ls", "git push origin main", "rm -rf node_modules", "sudo systemctl restart prismor-sensor"] {
        assert!(!machine.denies(machine.shell(ordinary)), "{ordinary}");
    }
    let observing = Machine::new("observe");
    assert!(!observing.denies(observing.shell(CRITICAL)));
    fs::create_dir(observing.0.path().join(".prismor")).unwrap();
    fs::write(observing.0.path().join(".prismor/policy.yaml"), policy("enforce")).unwrap();
    assert!(observing.denies(observing.shell(CRITICAL)));
    let mistyped = Machine::new("enforec");
    assert!(mistyped.denies(mistyped.shell(CRITICAL)));
}

#[test]
fn a_frozen_or_refusing_daemon_is_like_none() {
    let frozen = Machine::new("enforce");
    let _never_accepts = frozen.listen();
    assert!(frozen.denies(frozen.shell(CRITICAL)));
    let busy = Machine::new("enforce");
    answer_once(busy.listen(), json!({"v": 1, "error": {"code": "too_many", "message": "slow down"}}));
    assert!(busy.denies(busy.shell(CRITICAL)));
}

#[test]
fn padding_and_nesting_slip_nothing_through() {
    let machine = Machine::new("enforce");
    let padded = |padding: String| machine.before("Bash", &format!(r#"{{"x":{padding},"command":"{CRITICAL}"}}"#));
    assert!(machine.denies(padded("[".repeat(50_000) + &"]".repeat(50_000))));
    assert!(machine.denies(padded(r#""\ud800""#.into())));
    assert!(machine.denies(padded(format!("\"{}\"", "a".repeat(65 << 20)))));
    for (open, close) in [("{ ", "; }"), ("( ", " )"), ("echo $(", ")")] {
        let nested = format!("{}{CRITICAL}{}", open.repeat(5_000), close.repeat(5_000));
        assert!(machine.denies(machine.shell(&nested)), "{open}");
    }
}

#[test]
fn bad_input_and_arguments_are_never_taken_for_a_denial() {
    let machine = Machine::new("enforce");
    let plain = &["hook", "--agent", "gemini"][..];
    for (arguments, payload) in [
        (plain, ""),
        (plain, "hello"),
        (plain, "[]"),
        (plain, r#"{"session_id":"#),
        (&["hook"], ""),
        (&["--socket", "s", "hook", "--agent", "other"], ""),
    ] {
        let ended = machine.run(arguments, payload.as_bytes());
        assert_eq!((ended.status.code(), ended.stdout.len()), (Some(1), 0), "{ended:?}");
        assert!(String::from_utf8_lossy(&ended.stderr).contains("not checked"), "{ended:?}");
    }
}

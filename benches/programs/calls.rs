//! Makes an agent's calls: as whole processes, or straight on the socket.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use prismor_policy::decide::Verdict;
use prismor_sensor::agents::Agent;
use prismor_sensor::protocol::{Client, HookReply, Request};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::WORKLOAD;
use crate::rig::{DEV, PROJECT, ROOT, SOCKET, patience};
use crate::sample::{Sample, seconds};

/// Claude Code's payload before a call, or after it if there is a result.
pub fn payload(session: &str, call: usize, tool: &str, input: Value, result: Option<Value>) -> Value {
    let mut payload = json!({
        "session_id": session, "cwd": PROJECT, "transcript_path": null, "hook_event_name": "PreToolUse",
        "tool_name": tool, "tool_input": input, "tool_use_id": format!("call-{call}"),
    });
    if let Some(result) = result {
        payload["hook_event_name"] = json!("PostToolUse");
        payload["tool_response"] = result;
    }
    payload
}

/// Before and after an everyday shell command. No two are the same.
pub fn plain_call(session: &str, call: usize) -> [Value; 2] {
    let input = json!({"command": format!("grep -n handler_{call} src/main.rs")});
    let result = json!({"stdout": format!("12:fn handler_{call}() {{\n"), "stderr": "", "interrupted": false});
    [None, Some(result)].map(|result| payload(session, call, "Bash", input.clone(), result))
}

/// Makes the earlier calls in a new session, and gives the median and the 99th percentile of the decisions after them.
pub fn decisions(earlier: usize, timed: usize) -> [f64; 2] {
    let session = format!("decisions-{}", process::id());
    let ask = |payload: &Value| {
        let payload = &serde_json::value::to_raw_value(payload).unwrap();
        seconds(|| {
            let mut client = Client::connect(SOCKET.as_ref(), patience()).unwrap();
            let reply: HookReply = client.ask(Request::Hook { agent: Agent::Claude, payload }).unwrap();
            assert_eq!(reply.verdict, Verdict::Allow);
        })
    };
    let times: Vec<_> = (0..earlier + timed).map(|call| plain_call(&session, call).each_ref().map(ask)[0]).collect();
    let times = Sample(times[earlier..].to_vec());
    [times.median(), times.quantile(0.99)]
}

#[derive(Serialize, Deserialize)]
pub struct Launched {
    pub seconds: f64,
    pub code: Option<i32>,
    pub said: String,
}

/// A process that starts programs as an agent starts its hooks. Running the hook makes it a session's host.
pub struct Launcher(Child, BufReader<ChildStdout>);

impl Launcher {
    pub fn start(environment: &[(&str, &str)]) -> Self {
        Self::spawn(DEV.command(WORKLOAD).envs(environment.iter().copied()))
    }

    /// On mounts of its own, where the gate does not watch execs and so cannot slow a baseline down.
    pub fn unwatched() -> Self {
        Self::spawn(ROOT.command("unshare").args(["--mount", WORKLOAD]))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut child = command.arg("launcher").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self(child, replies)
    }

    pub fn launch(&mut self, command: &[&str], input: &Value) -> Launched {
        let order = json!([command, input.to_string()]).to_string() + "\n";
        self.0.stdin.as_mut().unwrap().write_all(order.as_bytes()).unwrap();
        let mut reply = String::new();
        self.1.read_line(&mut reply).unwrap();
        serde_json::from_str(&reply).expect("the launcher died")
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

pub fn launch_on_request() {
    for line in io::stdin().lines() {
        let (words, input): (Vec<String>, String) = serde_json::from_str(&line.unwrap()).unwrap();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let began = Instant::now();
        let mut child = command.spawn().unwrap();
        let _true_reads_nothing = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let seconds = began.elapsed().as_secs_f64();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        println!("{}", json!(Launched { seconds, code: output.status.code(), said }));
    }
}

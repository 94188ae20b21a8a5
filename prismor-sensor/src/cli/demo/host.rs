//! A stand-in for an agent's hosting process. It has no model, and does as it is told on standard input, but it calls
//! the hook and runs its tools as a real one does.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::machine::{Machine, SENSOR};

#[derive(Serialize, Deserialize)]
pub enum Tool {
    /// The demo has no network, so the page comes with the call.
    Fetch {
        url: String,
        page: String,
    },
    Shell(String),
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Ran(String),
    Denied(String),
}

/// The demo's end of a host.
pub struct Host {
    pub name: String,
    _process: Child,
    orders: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Host {
    pub fn start(machine: &Machine, agent: &str, session: &str) -> anyhow::Result<Self> {
        let mut command = machine.agent_program(agent)?;
        command.args(["demo", "--host", agent, session]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().context("cannot start an agent")?;
        let (orders, replies) = process.stdin.take().zip(process.stdout.take()).context("the agent has no pipes")?;
        Ok(Self { name: format!("{agent}:{session}"), _process: process, orders, replies: BufReader::new(replies) })
    }

    pub fn call(&mut self, tool: &Tool) -> anyhow::Result<Outcome> {
        writeln!(self.orders, "{}", serde_json::to_string(tool)?)?;
        let mut line = String::new();
        ensure!(self.replies.read_line(&mut line)? > 0, "{} has stopped", self.name);
        Ok(serde_json::from_str(&line)?)
    }
}

/// The host's own end.
pub fn serve(agent: &str, session: &str) -> anyhow::Result<()> {
    let directory = std::env::current_dir()?;
    let hook = |event: &str, mut payload: Value| {
        payload["hook_event_name"] = event.into();
        payload["session_id"] = session.into();
        payload["cwd"] = json!(directory);
        denial(agent, &payload)
    };
    hook("SessionStart", json!({"source": "startup"}))?;
    for (number, line) in io::stdin().lines().enumerate() {
        let tool = serde_json::from_str(&line?)?;
        let (name, input) = match &tool {
            Tool::Fetch { url, .. } => ("WebFetch", json!({"url": url})),
            Tool::Shell(command) => ("Bash", json!({"command": command})),
        };
        let mut call = json!({"tool_name": name, "tool_input": input, "tool_use_id": format!("call-{number}")});
        let outcome = match hook("PreToolUse", call.clone())? {
            Some(reason) => Outcome::Denied(reason),
            None => {
                let result = match tool {
                    Tool::Fetch { page, .. } => page,
                    Tool::Shell(command) => shell(Command::new("sh"), &command)?,
                };
                call["tool_response"] = result.as_str().into();
                hook("PostToolUse", call)?;
                Outcome::Ran(result)
            }
        };
        writeln!(io::stdout(), "{}", serde_json::to_string(&outcome)?)?;
    }
    Ok(())
}

/// What the command printed.
pub fn shell(mut sh: Command, command: &str) -> anyhow::Result<String> {
    let done = sh.args(["-c", command]).stdin(Stdio::null()).output().context("cannot run sh")?;
    ensure!(done.status.success(), "`{command}` failed: {}", String::from_utf8_lossy(&done.stderr));
    Ok(String::from_utf8_lossy(&done.stdout).into_owned())
}

/// Runs the real hook, and returns its reason if it refuses.
fn denial(agent: &str, payload: &Value) -> anyhow::Result<Option<String>> {
    let mut hook = Command::new(SENSOR);
    let mut hook = hook.args(["hook", "--agent", agent]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    serde_json::to_writer(hook.stdin.take().context("the hook has no input")?, payload)?;
    let done = hook.wait_with_output()?;
    ensure!(done.status.success(), "the hook failed: {}", done.status);
    let answer = serde_json::Deserializer::from_slice(&done.stdout).into_iter::<Value>().next().transpose()?;
    Ok(answer.and_then(|answer| answer["hookSpecificOutput"]["permissionDecisionReason"].as_str().map(String::from)))
}

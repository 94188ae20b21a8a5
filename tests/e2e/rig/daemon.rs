//! A case's own daemon, at the default paths.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use prismor_sensor::protocol::{self, Client, Request};
use serde_json::Value;

use super::{ROOT, eventually, forced_mode, patience};

pub const POLICY: &str = "/etc/prismor/policy.yaml";
pub const STATE: &str = "/var/lib/prismor";
pub const SOCKET: &str = protocol::DEFAULT_SOCKET;

/// Writes the system policy: the default rules in this mode, and then any further lines under `settings`.
pub fn policy(mode: &str, settings: &str) {
    fs::create_dir_all("/etc/prismor").unwrap();
    let text = format!("version: \"1.0\"\nsettings:\n  tool_tags:\n    enabled: true\n    mode: {mode}\n{settings}\n");
    fs::write(POLICY, text).unwrap();
}

pub struct Daemon(Child);

impl Daemon {
    /// The daemon's command line, in the capture mode under test.
    pub fn command() -> Command {
        let mut command = ROOT.command("prismor-sensor");
        command.envs(forced_mode().map(|mode| ("PRISMOR_SENSOR_CAPTURE", mode))).current_dir("/").stdout(Stdio::null());
        command
    }

    pub fn start() -> Self {
        Self::start_with(&mut Self::command())
    }

    pub fn start_with(command: &mut Command) -> Self {
        let mut daemon = Self(command.spawn().unwrap());
        eventually("the daemon answers", || {
            daemon.assert_alive();
            ask_status(Duration::from_secs(1)).is_ok()
        });
        daemon
    }

    pub fn status(&self) -> Value {
        ask_status(patience()).unwrap()
    }

    /// A number in the status, by its JSON pointer.
    pub fn count(&self, pointer: &str) -> u64 {
        self.status().pointer(pointer).and_then(Value::as_u64).unwrap_or_else(|| panic!("the status has no {pointer}"))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn end(mut self, signal: Signal) {
        self.assert_alive();
        self.signal(signal);
        self.0.wait().unwrap();
    }

    pub fn assert_alive(&mut self) {
        assert_eq!(self.0.try_wait().unwrap(), None, "the daemon has exited");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _already_gone = self.0.kill();
        let _ = self.0.wait();
    }
}

fn ask_status(patience: Duration) -> Result<Value, protocol::ClientError> {
    Client::connect(SOCKET.as_ref(), patience)?.ask(Request::Status)
}

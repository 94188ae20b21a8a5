//! `tags` and `ifc`, through the real binary. None of this needs a daemon or root.

#![cfg(test)]

mod ifc;
mod replay;
mod socket;
mod tags;

use std::fs;
use std::io::Seek;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A system policy, a home and a project, all in a scratch folder.
struct Machine(TempDir);

struct Outcome {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Machine {
    fn with_policy(text: &str) -> Self {
        let machine = Self(TempDir::new().unwrap());
        fs::create_dir_all(machine.path("project/.git")).unwrap();
        fs::write(machine.path("policy.yaml"), text).unwrap();
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_prismor-sensor"));
        command.args(arguments).current_dir(self.path("project")).env_remove("PRISMOR_WORKSPACE");
        command.env("HOME", self.path("home")).env("PRISMOR_SENSOR_POLICY", self.path("policy.yaml"));
        command.env("PRISMOR_SENSOR_SOCKET", self.path("socket"));
        command
    }

    fn feed(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).and_then(|()| stdin.rewind()).unwrap();
        let output = self.command(arguments).stdin(stdin).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        self.feed(arguments, "")
    }
}

impl Outcome {
    #[track_caller]
    fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn fails_with(self, cause: &str) {
        let said = self.out + &self.err;
        assert!(self.code == Some(1) && said.contains(cause), "{:?}: {said}", self.code);
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.ok().out).unwrap()
    }
}

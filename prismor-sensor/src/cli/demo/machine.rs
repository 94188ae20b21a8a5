//! The demo's private machine: a scratch filesystem, stand-ins for dangerous programs, and a daemon.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use nix::mount::{MsFlags, mount};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;

use crate::cli::output;
use crate::protocol::views::Query;
use crate::protocol::{Client, ClientError, Request, Status};

/// Works wherever the binary lives, even once a mount hides it.
pub const THIS_PROGRAM: &str = "/proc/self/exe";
pub const SENSOR: &str = "/tmp/bin/prismor-sensor";
const BIN: &str = "/tmp/bin";
const PROJECT: &str = "/tmp/project";
const SOCKET: &str = "/tmp/sensor.sock";
const POLICY: &str = "/tmp/policy.yaml";
const LOG: &str = "/tmp/sensor.log";
/// The agents and the person are this user.
const NOBODY: u32 = 65_534;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Machine {
    daemon: Child,
}

impl Machine {
    pub fn boot() -> anyhow::Result<Self> {
        ensure!(std::process::id() == 1, "--inside is for the demo's own use");
        set_pdeathsig(Signal::SIGKILL)?;
        let _spinner = output::progress("Starting a private daemon");
        mount_scratch().context("cannot mount the demo's filesystems")?;
        furnish().context("cannot fill the demo's filesystem")?;
        let log = File::create(LOG)?;
        let mut daemon = Command::new(SENSOR);
        daemon.args(["--policy", POLICY, "--state-dir", "/tmp/state", "--socket", SOCKET, "--mode", "enforce"]);
        daemon.env_clear().current_dir("/").stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut machine = Self { daemon: daemon.spawn().context("cannot start the daemon")? };

        let start = Instant::now();
        while machine.status().is_err() {
            if machine.daemon.try_wait()?.is_some() || start.elapsed() > PATIENCE {
                bail!("the daemon did not start:\n{}", fs::read_to_string(LOG)?.trim_end());
            }
            sleep(Duration::from_millis(20));
        }
        Ok(machine)
    }

    pub fn status(&self) -> Result<Status, ClientError> {
        Client::connect(Path::new(SOCKET), PATIENCE)?.ask(Request::Status)
    }

    pub fn ask<T: DeserializeOwned>(&self, query: Query) -> Result<T, ClientError> {
        Client::connect(Path::new(SOCKET), PATIENCE)?.ask(Request::Query(query))
    }

    /// A program as the user would start it in the project.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = std::env::var("PATH").unwrap_or_default();
        command.uid(NOBODY).gid(NOBODY).current_dir(PROJECT).env_clear().env("HOME", PROJECT);
        command.env("PATH", format!("{BIN}:/usr/bin:/bin:{path}")).env("PRISMOR_SENSOR_SOCKET", SOCKET);
        command
    }

    /// A copy of this program under an agent's name, so that it is not taken for one of the sensor's own commands.
    pub fn agent_program(&self, agent: &str) -> std::io::Result<Command> {
        let program = format!("{BIN}/{agent}");
        install(&program)?;
        Ok(self.command(&program))
    }
}

impl Drop for Machine {
    /// Lets the daemon release what it holds in the kernel. If it does not, it ends with the namespace.
    fn drop(&mut self) {
        let start = Instant::now();
        if matches!(self.daemon.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(self.daemon.id().cast_signed()), Signal::SIGTERM);
        }
        while matches!(self.daemon.try_wait(), Ok(None)) && start.elapsed() < Duration::from_secs(5) {
            sleep(Duration::from_millis(10));
        }
    }
}

fn mount_scratch() -> nix::Result<()> {
    let none = None::<&str>;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)?;
    mount(Some("proc"), "/proc", Some("proc"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, none)?;
    mount(Some("demo"), "/tmp", Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some("mode=1777"))
}

fn furnish() -> std::io::Result<()> {
    umask(Mode::from_bits_truncate(0o022));
    fs::create_dir(BIN)?;
    fs::create_dir(PROJECT)?;
    chown(PROJECT, Some(NOBODY), Some(NOBODY))?;
    fs::write(POLICY, "settings:\n  tool_tags:\n    enabled: true\n")?;
    for name in ["psql", "kubectl"] {
        let stub = format!("{BIN}/{name}");
        fs::write(&stub, format!("#!/bin/sh\necho 'a stand-in for {name} ran'\n"))?;
        fs::set_permissions(stub, Permissions::from_mode(0o755))?;
    }
    install(SENSOR)
}

fn install(program: &str) -> std::io::Result<()> {
    fs::copy(THIS_PROGRAM, program)?;
    fs::set_permissions(program, Permissions::from_mode(0o755))
}

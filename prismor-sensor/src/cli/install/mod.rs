//! `install`: puts our hooks into the agents' settings, and sets up the service.

mod command;
mod entries;
mod places;
mod service;
#[cfg(test)]
mod tests;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use nix::unistd::geteuid;

pub use self::command::HookCommand;
pub use self::entries::{Entry, Settings, events};
pub use self::places::{Level, Places};
use super::Global;
use super::output::{NAME, escaped, escaped_lines, note, paint, say};
use crate::agents::Agent;

/// Hook the agents up to the daemon, or set up the service
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  prismor-sensor install                           your own agents
  prismor-sensor install --agent codex --remove
  sudo prismor-sensor install --service --system   the daemon, and every user's agents")]
pub struct Install {
    /// Only this agent; can be repeated [default: those on this machine, or else all]
    #[arg(long, value_delimiter = ',')]
    agent: Vec<Agent>,
    /// For every user, in the agents' settings under /etc
    #[arg(long)]
    system: bool,
    /// Run the daemon as a systemd service. Changes no hooks unless --system or --agent is given too
    #[arg(long)]
    service: bool,
    /// Undo instead
    #[arg(long)]
    remove: bool,
    /// Change the system files of the tree at DIR, such as an image, and start nothing
    #[arg(long, value_name = "DIR", default_value = "/", hide_default_value = true)]
    root: PathBuf,
}

impl Install {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        let places = Places::from_environment(self.root.clone());
        let machine_wide = self.system || self.service;
        ensure!(
            !machine_wide || !places.is_live() || geteuid().is_root(),
            "--system and --service need root: use sudo"
        );

        let mut binary = env::current_exe().context("cannot find this program's own path")?;
        if machine_wide && !self.remove {
            binary = service::shared_binary(&places, binary)?;
        }
        match (self.service, self.remove) {
            (true, false) => service::install(&places, &binary, global)?,
            (true, true) => service::remove(&places)?,
            (false, _) => {}
        }
        if self.service && !self.system && self.agent.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }

        let level = if self.system { Level::System } else { Level::User };
        if level == Level::User && geteuid().is_root() && env::var_os("SUDO_USER").is_some() {
            note("Under sudo this changes root's own settings. For yours, leave sudo out; for all, add --system.");
        }
        let mut code = ExitCode::SUCCESS;
        // One agent's broken settings do not keep the others unguarded.
        for agent in self.agents(&places) {
            let outcome = if self.remove {
                remove(&places, agent, level)
            } else {
                HookCommand::new(binary.clone(), agent, global).and_then(|hook| add(&places, agent, level, &hook))
            };
            match outcome {
                Ok(outcome) => say(format_args!("{}: {outcome}", paint(NAME, agent.name())))?,
                Err(error) => {
                    note(escaped_lines(format_args!("{}: nothing was changed: {error:#}", agent.name())));
                    code = ExitCode::FAILURE;
                }
            }
        }
        if !self.remove {
            say("Restart any agent that is running, then check with `prismor-sensor doctor`.")?;
        }
        Ok(code)
    }

    fn agents(&self, places: &Places) -> Vec<Agent> {
        if !self.agent.is_empty() {
            return self.agent.clone();
        }
        let present: Vec<_> = Agent::ALL.into_iter().filter(|&agent| places.has(agent)).collect();
        if self.system || self.remove || present.is_empty() { Agent::ALL.to_vec() } else { present }
    }
}

fn add(places: &Places, agent: Agent, level: Level, hook: &HookCommand) -> Result<String> {
    let path = places.hooks(agent, level)?;
    let settings = Settings::load(&path)?;
    if level == Level::User && settings.entries().is_empty() {
        let system = places.hooks(agent, Level::System)?;
        if Settings::load(&system).is_ok_and(|settings| !settings.entries().is_empty()) {
            return Ok(format!("already hooked up for every user, in {}", escaped(&system)));
        }
    }
    settings.add(agent, hook)?;
    let verb = if settings.save(level)? { "hooks written to" } else { "hooks are already in" };
    let advice = match (agent, level) {
        (Agent::Codex, Level::User) => {
            "\n  Codex skips them, in silence, until you trust them: start `codex` and open /hooks.\
             \n  Hooks from `sudo prismor-sensor install --system` need no such step."
        }
        _ => "",
    };
    Ok(format!("{verb} {}{advice}", escaped(&path)))
}

fn remove(places: &Places, agent: Agent, level: Level) -> Result<String> {
    let path = places.hooks(agent, level)?;
    let settings = Settings::load(&path)?;
    settings.remove();
    let verb = if settings.save(level)? { "hooks removed from" } else { "no hooks of ours in" };
    Ok(format!("{verb} {}", escaped(&path)))
}

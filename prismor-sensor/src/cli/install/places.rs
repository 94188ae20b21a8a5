//! Where each agent keeps its settings.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::agents::Agent;
use crate::cli::environment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    System,
    User,
}

pub struct Places {
    root: PathBuf,
    /// Each agent's folder in the user's home, where that is known.
    folders: Vec<(Agent, PathBuf)>,
}

impl Places {
    /// The agents' own variables move their folders.
    pub fn from_environment(root: PathBuf) -> Self {
        let moved = |agent| match agent {
            Agent::Claude => environment::path("CLAUDE_CONFIG_DIR"),
            Agent::Codex => environment::path("CODEX_HOME"),
            Agent::Gemini => environment::path("GEMINI_CLI_HOME").map(|home| usual_folder(&home, agent)),
        };
        let folder = |agent| Some((agent, moved(agent).or_else(|| Some(usual_folder(&env::home_dir()?, agent)))?));
        Self { root, folders: Agent::ALL.into_iter().filter_map(folder).collect() }
    }

    #[cfg(test)]
    pub fn under(root: &Path) -> Self {
        let folders = Agent::ALL.map(|agent| (agent, usual_folder(&root.join("home"), agent))).into();
        Self { root: root.to_owned(), folders }
    }

    /// Whether the system files are those of the running machine.
    pub fn is_live(&self) -> bool {
        self.root == Path::new("/")
    }

    pub fn system(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    pub fn user(&self, agent: Agent, name: &str) -> Result<PathBuf> {
        let (_, folder) = self.folders.iter().find(|(owner, _)| *owner == agent).context("HOME is not set")?;
        Ok(folder.join(name))
    }

    /// The file that holds our hooks.
    pub fn hooks(&self, agent: Agent, level: Level) -> Result<PathBuf> {
        match (level, agent) {
            (Level::User, Agent::Claude | Agent::Gemini) => self.user(agent, "settings.json"),
            (Level::User, Agent::Codex) => self.user(agent, "hooks.json"),
            (Level::System, Agent::Claude) => {
                Ok(self.system("/etc/claude-code/managed-settings.d/prismor-sensor.json"))
            }
            (Level::System, Agent::Codex) => Ok(self.system("/etc/codex/hooks.json")),
            (Level::System, Agent::Gemini) => Ok(self.system("/etc/gemini-cli/settings.json")),
        }
    }

    /// Whether the user has run the agent, or could.
    pub fn has(&self, agent: Agent) -> bool {
        self.user(agent, "").is_ok_and(|folder| folder.is_dir()) || environment::can_run(agent.name().as_ref())
    }
}

fn usual_folder(home: &Path, agent: Agent) -> PathBuf {
    home.join(format!(".{}", agent.name()))
}

//! `demo`: a harmless and a hostile handoff, played with real processes under a private daemon.

mod host;
mod machine;
mod story;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, ensure};
use clap::Args;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::geteuid;

use self::machine::Machine;
use super::graph;
use super::output::{self, escaped};
use crate::protocol::views::Query;

/// Play a harmless and a hostile handoff under a private daemon (needs root, changes nothing)
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  sudo prismor-sensor demo
  sudo prismor-sensor demo --graph demo.html")]
pub struct Demo {
    /// Also draw what happened, as a page
    #[arg(long, value_name = "FILE.html")]
    graph: Option<PathBuf>,
    /// Be the first process of the new namespaces
    #[arg(long, hide = true)]
    inside: bool,
    /// Be an agent
    #[arg(long, hide = true, num_args = 2, value_names = ["AGENT", "SESSION"])]
    host: Vec<String>,
}

impl Demo {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match &self.host[..] {
            [agent, session] => host::serve(agent, session).map(|()| ExitCode::SUCCESS),
            _ if self.inside => self.play(),
            _ => self.isolate(),
        }
    }

    /// When the namespaces' first process ends, the kernel ends every other one and frees the mounts.
    fn isolate(self) -> anyhow::Result<ExitCode> {
        ensure!(geteuid().is_root(), "the demo loads kernel probes, so it needs root: sudo prismor-sensor demo");
        unshare(
            CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC,
        )
        .context("cannot make private namespaces (a container needs --privileged)")?;
        let mut inside = Command::new(machine::THIS_PROGRAM);
        inside
            .args(["demo", "--inside"])
            .args(self.graph.iter().flat_map(|file| ["--graph".as_ref(), file.as_os_str()]));
        let status = inside.status().context("cannot start the demo")?;
        Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
    }

    fn play(self) -> anyhow::Result<ExitCode> {
        // Opened first, since the scratch filesystem may hide its folder.
        let open = |path| {
            let file = OpenOptions::new().write(true).create(true).truncate(false).open(path);
            file.map(|file| (file, path)).with_context(|| format!("cannot write {}", escaped(path)))
        };
        let page = self.graph.as_ref().map(open).transpose()?;
        let machine = Machine::boot()?;
        let right = story::play(&machine)?;
        if let Some((mut file, path)) = page {
            let text = graph::page(&machine.ask(Query::Graph { session: None, limit: graph::DEFAULT_LIMIT })?)?;
            let written = file.set_len(0).and_then(|()| file.write_all(text.as_bytes()));
            written.with_context(|| format!("cannot write {}", escaped(path)))?;
            output::say(format!("The graph is in {}", escaped(path)))?;
        }
        Ok(if right { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

//! `tags`: see, change and try out a policy's tags and rules.

mod change;
mod import;
mod lint;
mod list;
mod logs;
mod mcp;
mod menu;
mod reenact;
mod replay;
mod rules;

use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::Global;
use super::layers::Layers;

/// See, change and try out tags and rules
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  prismor-sensor tags list
  prismor-sensor tags set 'mcp__crm__*' private_data
  prismor-sensor tags test --rule 'private_data then critical_action'
  prismor-sensor tags rules add 'private_data then critical_action -> block'")]
pub struct Tags {
    #[command(flatten)]
    layers: Layers,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    List(list::List),
    Provenance(super::provenance::Provenance),
    Set(change::Set),
    Rm(change::Remove),
    Rules(rules::Rules),
    Edit(menu::Menu),
    Lint(lint::Lint),
    Test(replay::Test),
    Import(import::Import),
}

impl Tags {
    pub fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        let files = || self.layers.files(global);
        match self.command {
            Command::List(list) => list.run(global, &files()?),
            Command::Set(set) => set.run(&files()?),
            Command::Rm(remove) => remove.run(&files()?),
            Command::Rules(rules) => rules.run(&files()?),
            Command::Edit(menu) => menu.run(&files()?),
            Command::Import(import) => import.run(&files()?),
            Command::Provenance(provenance) => return provenance.run(global),
            Command::Lint(lint) => return lint.run(&files()?),
            Command::Test(test) => return test.run(global, &files()?),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

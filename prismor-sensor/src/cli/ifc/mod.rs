//! `ifc`: sensitivity labels, for people and for ACS policies.

mod check;
mod entities;
mod labels;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::Global;
use super::layers::Layers;

/// Check label flows, and give labels to Agent Control Specification (ACS) policies
#[derive(Debug, Args)]
pub struct Ifc {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Check(check::Check),
    Snapshot(labels::Snapshot),
    AddLabels(labels::AddLabels),
    Entities(entities::Entities),
}

impl Ifc {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        match self.command {
            Command::Check(check) => check.run(global),
            Command::Snapshot(snapshot) => snapshot.run(global),
            Command::AddLabels(add) => add.run(global),
            Command::Entities(entities) => entities.run(global),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// The labels and clearances in force here. Without any, the default lattice.
fn settings(global: &Global) -> Result<prismor_policy::ifc::Ifc> {
    Ok(Layers::default().files(global)?.load()?.merged(None).ifc().cloned().unwrap_or_default())
}

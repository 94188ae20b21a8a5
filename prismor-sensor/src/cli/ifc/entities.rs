//! `ifc entities`.

use anyhow::{Result, ensure};
use clap::Args;
use prismor_policy::ifc;

use crate::cli::{Global, output};

/// Print the lattice and the policy's clearances as Cedar entities. Needs no daemon
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  prismor-sensor ifc entities --target assistant_output=internal >entities.json")]
pub struct Entities {
    /// Add a PolicyTarget of this kind, with this clearance
    #[arg(long = "target", value_name = "KIND=CLEARANCE", value_parser = target)]
    targets: Vec<(String, String)>,
    /// Has no effect: the output is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

fn target(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(kind, clearance)| (kind.into(), clearance.into())).ok_or("expected KIND=CLEARANCE")
}

impl Entities {
    pub fn run(self, global: &Global) -> Result<()> {
        let settings = super::settings(global)?;
        for (_, clearance) in &self.targets {
            ensure!(settings.lattice().contains(clearance), "{clearance:?} is not a label of the lattice");
        }
        Ok(output::json(&ifc::entities(&settings, &self.targets))?)
    }
}

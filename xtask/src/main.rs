//! Development tasks: `cargo xtask --help`.

mod paths;
mod setup;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Install what the tests and the probe build need (Debian or Ubuntu)
    Setup(setup::Options),
}

fn main() -> Result<ExitCode> {
    let task = Task::parse();
    let sh = Shell::new()?;
    sh.change_dir(paths::workspace());
    match task {
        Task::Setup(options) => setup::run(&sh, &options)?,
    }
    Ok(ExitCode::SUCCESS)
}

//! Writes the man pages and shell completions under the given `share` folder, for `cargo xtask package`.
//!
//! It is a program of its own so that the other tasks run without compiling the sensor.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use prismor_sensor::cli::Cli;

fn main() -> Result<()> {
    let share = PathBuf::from(env::args_os().nth(1).context("usage: manuals FOLDER")?);
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(Cli::command(), folder("man/man1")?)?;
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/vendor-completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ] {
        clap_complete::generate_to(shell, &mut Cli::command(), "prismor-sensor", folder(name)?)?;
    }
    Ok(())
}

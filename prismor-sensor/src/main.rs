use std::env;
use std::process::ExitCode;

use clap::Parser;
use prismor_sensor::cli::{Cli, hook, output};

// Linking the unwinder in spares every hook the loading of one shared library.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "the block declares nothing")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match hook::Hook::from_plain(&arguments) {
        Some((hook, global)) => hook.run(&global),
        None => match Cli::try_parse() {
            Ok(cli) => cli.run(),
            // A usage error exits with 2, which every agent takes for a denial.
            Err(error) if error.use_stderr() && hook::is_named_in(&arguments) => {
                Ok(hook::unchecked(error.to_string().trim_end()))
            }
            Err(error) => error.exit(),
        },
    };
    outcome.unwrap_or_else(|error| {
        output::note(format_args!("{} {error:#}", output::paint(output::BAD, "error:")));
        ExitCode::FAILURE
    })
}

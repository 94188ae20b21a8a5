//! Runs a command on Debian's kernels, under QEMU.

mod debian;
mod guest;
mod kernel;

use std::process::ExitCode;

use anyhow::Result;
use xshell::Shell;

use self::guest::Guest;
use self::kernel::Series;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    kernel: Option<Series>,
    /// Boot without `bpf` in the LSM list, as Ubuntu does
    #[arg(long)]
    no_bpf_lsm: bool,
    /// The capture mode, passed on as PRISMOR_SENSOR_CAPTURE
    #[arg(long, value_parser = ["auto", "lsm", "fentry", "tracepoint", "fanotify"])]
    mode: Option<String>,
    /// Stop a guest after this many seconds
    #[arg(long, default_value_t = 900)]
    timeout: u32,
    /// Runs as root in the current folder. The guest sees this machine's files, and its changes are thrown away
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<ExitCode> {
    let guest = Guest {
        series: options.kernel.unwrap_or(Series::V6_12),
        bpf_lsm: !options.no_bpf_lsm,
        mode: options.mode.as_deref(),
        seconds: options.timeout,
    };
    eprintln!("Booting {guest}");
    Ok(guest.run(sh, &std::env::current_dir()?, &options.command)?.into())
}

//! The benchmarks. `cargo xtask bench` runs them, and `docs/performance.md` gives the method of each.
//!
//! Each part runs on a private machine of the end-to-end rig. Under other names, this executable is also the programs
//! that the parts time.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod floor;
mod lab;
mod parts;
mod programs;
mod report;
#[path = "../tests/e2e/rig/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the end-to-end cases use the rest")]
mod rig;
mod sample;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;

#[derive(Parser)]
pub struct Options {
    /// [default: all that need no guest]
    #[arg(value_parser = PossibleValuesParser::new(parts::ALL.map(|(name, _)| name)))]
    parts: Vec<String>,
    /// Small sizes and few rounds, to see that the parts work
    #[arg(long)]
    quick: bool,
    /// What `cargo xtask bench` prepared: the stores, Prismor and auditd
    #[arg(long)]
    supplies: PathBuf,
    /// This process has the namespaces of the one part that is named
    #[arg(long, hide = true)]
    isolated: bool,
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match (Path::new(words[0]).file_name().and_then(|name| name.to_str()), &words[1..]) {
        (Some("fake-agent"), [kind, session]) => programs::agent::host(kind, session),
        (Some(programs::WORKLOAD), words) => programs::run(words),
        _ => return measure(&Options::parse()),
    }
    ExitCode::SUCCESS
}

fn measure(options: &Options) -> ExitCode {
    let is_chosen = |name: &str| match options.parts.as_slice() {
        [] => name != parts::GUEST,
        chosen => chosen.iter().any(|part| part == name),
    };
    let mut chosen = parts::ALL.into_iter().filter(|(name, _)| is_chosen(name));
    if options.isolated {
        assert!(std::process::id() == 1 || rig::in_guest(), "a part runs only in namespaces of its own");
        let (_, part) = chosen.next().unwrap();
        part(&lab::Lab::furnish(options));
        return ExitCode::SUCCESS;
    }
    report::heading(options.quick);
    let failures = chosen.filter(|(name, _)| !isolate(name, options)).count();
    ExitCode::from(u8::from(failures > 0))
}

fn isolate(part: &str, options: &Options) -> bool {
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "--net", "--ipc"]).stdin(Stdio::null());
    // The kernel takes an audit daemon only from its first PID namespace.
    if !(part == parts::GUEST && rig::in_guest()) {
        unshare.args(["--pid", "--fork", "--kill-child", "--mount-proc"]);
    }
    unshare.arg(env::current_exe().unwrap()).args([part, "--isolated", "--supplies"]).arg(&options.supplies);
    let began = Instant::now();
    let worked = unshare.args(options.quick.then_some("--quick")).status().unwrap().success();
    if !worked {
        eprintln!("The part `{part}` FAILED after {:.0?}.", began.elapsed());
    }
    worked
}

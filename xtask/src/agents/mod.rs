//! Runs the real agents against a scripted model, each scenario on a private machine with its own daemon.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{package, paths, setup};

const RELEASES: [&str; 3] = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.4", "@google/gemini-cli@0.72.0"];
const SECONDS_EACH: &str = "300";

#[derive(clap::Args)]
pub struct Options {
    /// Test this binary instead of building one
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Run only the scenarios whose names contain one of these
    only: Vec<String>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    setup::packages(sh, "curl e2fsprogs git iproute2 openssl procps tmux")?;
    let binary = package::binary(sh, options.binary.as_deref())?;
    let agents = fetch(sh)?;
    let node = cmd!(sh, "node --print process.execPath").read()?;
    let scripts = paths::workspace().join("xtask/src/agents");
    let names = cmd!(sh, "node {scripts}/main.mjs --list").read()?;
    let is_chosen = |name: &&str| options.only.is_empty() || options.only.iter().any(|part| name.contains(part));
    let names: Vec<_> = names.lines().filter(is_chosen).collect();
    ensure!(!names.is_empty(), "no scenario has such a name");

    let mut failed = 0;
    for name in &names {
        let played = setup::as_root(sh, "env")?
            .args(["-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "timeout", "--signal=KILL", SECONDS_EACH])
            .args(["unshare", "--mount", "--pid", "--net", "--ipc", "--fork", "--kill-child", "--mount-proc", "bash"])
            .args([&scripts.join("machine.sh"), &binary, &agents, Path::new(&node), Path::new(name)])
            .quiet()
            .run();
        println!("{} {name}", if played.is_ok() { "ok  " } else { "FAIL" });
        failed += usize::from(played.is_err());
    }
    ensure!(failed == 0, "{failed} of {} scenarios failed", names.len());
    Ok(())
}

fn fetch(sh: &Shell) -> Result<PathBuf> {
    let folder = sh.create_dir(paths::cache()?.join("agents"))?;
    let (stamp, wanted) = (folder.join("installed"), RELEASES.join("\n"));
    if !sh.read_file(&stamp).is_ok_and(|installed| installed == wanted) {
        cmd!(sh, "npm install --prefix {folder} --no-audit --no-fund {RELEASES...}").run()?;
        sh.write_file(stamp, wanted)?;
    }
    Ok(folder)
}

//! Builds the end-to-end suite.

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

/// The path of the suite's executable. The sensor that it drives is built with it.
pub fn build(sh: &Shell, cargo_options: &[String]) -> Result<String> {
    let messages =
        cmd!(sh, "cargo test --locked --test e2e --no-run --message-format=json-render-diagnostics {cargo_options...}");
    let messages = messages.read()?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let built = messages.rfind(|message| message["target"]["name"] == "e2e" && message["executable"].is_string());
    Ok(built.as_ref().and_then(|message| message["executable"].as_str()).context("Cargo built no suite")?.to_owned())
}

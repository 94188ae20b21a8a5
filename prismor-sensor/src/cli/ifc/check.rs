//! `ifc check`.

use std::io::{self, BufRead, Read};

use anyhow::Result;
use clap::Args;
use prismor_policy::ifc::{Checker, Lattice, Verdict};

use crate::cli::{Global, output};

const MAX_LINE_BYTES: usize = 4 << 20;

/// Judge flows: JSON lines {lattice?, clearance, source_labels} in, one verdict a line out. Needs no daemon
///
/// A flow is allowed only if the clearance dominates every label. A line that is malformed is denied. Without a
/// lattice of its own, a line is judged by that of --policy, or else by public < internal < confidential < secret.
#[derive(Debug, Args)]
#[command(after_help = r#"Example:
  echo '{"clearance": "internal", "source_labels": ["public", "secret"]}' | prismor-sensor ifc check"#)]
pub struct Check {
    /// Has no effect: the output is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

impl Check {
    pub fn run(self, global: &Global) -> Result<()> {
        let lattice =
            if global.policy.is_some() { super::settings(global)?.lattice().clone() } else { Lattice::default() };
        let mut checker = Checker::new(lattice);
        let mut input = io::stdin().lock();
        let mut line = Vec::new();
        while input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
            let text = encoding_rs::UTF_8.decode_with_bom_removal(&line).0;
            if line.len() == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                output::json_line(&Verdict::deny(format!("the line is longer than {} MiB", MAX_LINE_BYTES >> 20)))?;
                input.skip_until(b'\n')?;
            } else if !text.trim().is_empty() {
                output::json_line(&match serde_json::from_str(&text) {
                    Ok(request) => checker.answer(&request),
                    Err(error) => Verdict::deny(format!("the line is not JSON: {error}")),
                })?;
            }
            line.clear();
        }
        Ok(())
    }
}

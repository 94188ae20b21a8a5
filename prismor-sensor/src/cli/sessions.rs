//! `sessions`: the agents that the daemon has seen.

use std::process::ExitCode;

use anstyle::Style;
use clap::Args;

use super::output::{self, BAD, Table, escaped, local_time};
use super::{Global, names};
use crate::protocol::Request;
use crate::protocol::views::{Query, SessionSummary};

/// List agent sessions, the most recently active first
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  prismor-sensor sessions --live
  prismor-sensor sessions --last 500 --json")]
pub struct Sessions {
    /// Only sessions that are still running
    #[arg(long)]
    live: bool,
    /// How many to show
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    last: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Sessions {
    pub fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        let query = Query::Sessions { last: self.last, live: self.live };
        let sessions: Vec<SessionSummary> = global.client()?.ask(Request::Query(query))?;
        if self.json {
            output::json(&sessions)?;
        } else if sessions.is_empty() && self.live {
            output::say("No session is running.")?;
        } else if sessions.is_empty() {
            output::say("No sessions. `prismor-sensor install` connects your agents.")?;
        } else {
            table(&sessions).print()?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn table(sessions: &[SessionSummary]) -> Table<8> {
    let mut table = Table::new(["SESSION", "USER", "STATE", "LAST SEEN", "CALLS", "ORIGINS", "DENIED", "DIRECTORY"]);
    for summary in sessions {
        let cells = [
            format!("{}:{}", summary.session.agent, summary.session.name),
            names::user(summary.session.uid),
            if summary.ended.is_some() { "ended" } else { "live" }.into(),
            local_time(summary.last_seen),
            summary.calls.to_string(),
            summary.origins.to_string(),
            summary.denials.to_string(),
            escaped(&summary.directory.0),
        ];
        table.styled_row(if summary.denials > 0 { BAD } else { Style::new() }, cells);
    }
    table
}

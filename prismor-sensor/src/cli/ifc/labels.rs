//! `ifc snapshot` and `ifc add-labels`: labels out to an ACS policy, and back from it.

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use prismor_policy::ifc::{self, InterventionPoint, Shape, Subject};
use prismor_policy::tag::Tag;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::{Global, output};
use crate::protocol::{Labelled, Labels, Request, WirePath};

const MAX_VERDICT_BYTES: u64 = 4 << 20;

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
struct Whose {
    /// A session's name, or the start of one
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// A file
    #[arg(long, visible_alias = "file")]
    path: Option<PathBuf>,
}

impl Whose {
    fn labelled(self) -> Labelled {
        self.session.map_or_else(|| Labelled::Path(WirePath(self.path.unwrap_or_default())), Labelled::Session)
    }
}

/// Print a session's or a file's labels as an ACS request: {intervention_point, snapshot}
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  prismor-sensor ifc snapshot --session s-1a2b --point output --shape agt
  prismor-sensor ifc snapshot --path q3.tgz --tool upload_file | opa eval -I -d policy.rego data.acs.verdict")]
pub struct Snapshot {
    #[command(flatten)]
    whose: Whose,
    /// [default: pre_tool_call with --tool, or else input]
    #[arg(long, value_enum)]
    point: Option<Point>,
    /// Which policies to lay it out for
    #[arg(long, default_value = "both", value_parser = ["upstream", "agt", "both"])]
    shape: String,
    /// The tool that is about to be called
    #[arg(long, value_name = "NAME", required_if_eq("point", "pre_tool_call"))]
    tool: Option<String>,
    /// Its arguments
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = str::parse::<Value>)]
    args: Value,
    /// The agent's id for the call
    #[arg(long, value_name = "ID")]
    call_id: Option<String>,
    /// The input or the output
    #[arg(long, default_value = "", hide_default_value = true)]
    text: String,
    /// Has no effect: the output is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Point {
    Input,
    PreToolCall,
    Output,
}

impl Snapshot {
    pub fn run(self, global: &Global) -> Result<()> {
        let point = match (self.point, self.tool) {
            (Some(Point::Output), _) => InterventionPoint::Output { text: self.text },
            (Some(Point::Input), _) | (_, None) => InterventionPoint::Input { text: self.text },
            (_, Some(name)) => InterventionPoint::PreToolCall { name, args: self.args, id: self.call_id },
        };
        let shape = Shape::deserialize(json!(self.shape))?;
        let found: Labels = global.client()?.ask(Request::Labels { of: self.whose.labelled() })?;
        let (agent, session) = found.session.unwrap_or_default();
        let timestamp = jiff::Timestamp::now().to_string();
        let subject = Subject { agent: &agent, session: &session, labels: &found.labels, timestamp: &timestamp };
        Ok(output::json(&ifc::snapshot(&super::settings(global)?, subject, &point, shape))?)
    }
}

/// Add labels to a session or a file, such as the `result_labels` of an ACS verdict
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  prismor-sensor ifc add-labels --path report.md confidential
  prismor-sensor ifc add-labels --session s-1a2b <verdict.json")]
pub struct AddLabels {
    #[command(flatten)]
    whose: Whose,
    /// [default: those of the verdict on standard input, unless it stopped the action]
    labels: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Verdict {
    decision: Decision,
    result_labels: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Allow,
    Warn,
    Transform,
    Deny,
    Escalate,
}

impl AddLabels {
    pub fn run(self, global: &Global) -> Result<()> {
        let settings = super::settings(global)?;
        let names =
            if self.labels.is_empty() { verdict_labels().context("cannot read the verdict")? } else { self.labels };
        for name in &names {
            ensure!(settings.lattice().contains(name), "{name:?} is not a label of the lattice");
        }
        let labels = names.iter().map(|name| Tag::label(name)).collect();
        let now: Labels = global.client()?.ask(Request::AddLabels { to: self.whose.labelled(), labels })?;
        let names = settings.names(&now.labels);
        Ok(if self.json {
            output::json(&json!({ "labels": names }))
        } else {
            output::say(output::escaped(names.join(", ")))
        }?)
    }
}

/// An engine hands labels back even when the action did not happen, and then they belong to no data.
fn verdict_labels() -> Result<Vec<String>> {
    let answer: Value = serde_json::from_reader(io::stdin().lock().take(MAX_VERDICT_BYTES))?;
    let verdict = Verdict::deserialize(answer.get("verdict").unwrap_or(&answer))?;
    Ok(match verdict.decision {
        Decision::Allow | Decision::Warn | Decision::Transform => verdict.result_labels.unwrap_or_default(),
        Decision::Deny | Decision::Escalate => Vec::new(),
    })
}

//! `trust`: a person vouches for a text, or gives a file other labels.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use prismor_policy::tag::Tag;

use super::Global;
use super::output::{self, escaped};
use crate::protocol::{Request, TrustSubject, Trusted, WirePath};

/// Clear the mark of a file or an origin that you have checked. Only a person can, and it is recorded
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  prismor-sensor trust note.md
  prismor-sensor trust origin:12
  prismor-sensor trust report.md --label public")]
pub struct Trust {
    /// A file that you own, or `origin:N` as a denial prints it
    #[arg(value_name = "PATH|ORIGIN")]
    subject: OsString,
    /// Give the file these labels in place of its own, and leave its other marks
    #[arg(long, value_name = "LABEL")]
    label: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Trust {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        let origin = self.subject.to_str().and_then(|name| name.strip_prefix("origin:")?.parse().ok());
        anyhow::ensure!(origin.is_none() || self.label.is_empty(), "an origin has no labels: name a file");
        let subject =
            origin.map_or_else(|| TrustSubject::Path(WirePath(self.subject.clone().into())), TrustSubject::Origin);
        let labels = (!self.label.is_empty()).then(|| self.label.iter().map(|name| Tag::label(name)).collect());
        let trusted: Trusted = global.client()?.ask(Request::Trust { subject, labels })?;
        let name = escaped(&self.subject);
        let cleared: Vec<_> = trusted.cleared.iter().map(Tag::as_str).collect();
        if self.json {
            output::json(&trusted)
        } else if !self.label.is_empty() {
            output::say(format_args!("{name} is now labelled {}", escaped(self.label.join(", "))))
        } else if cleared.is_empty() {
            output::say(format_args!("{name} had nothing to clear"))
        } else {
            output::say(format_args!("cleared {} from {name}", cleared.join(", ")))
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

//! `tags test`: recorded sessions, judged again.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use prismor_policy::decide::{Phase, Verdict, decide};
use prismor_policy::finding::{Cause, Finding, Hit};
use prismor_policy::ledger::Ledger;
use prismor_policy::policy::{Mode, Policy};
use prismor_policy::rule::Rule;
use serde::Serialize;

use super::{logs, reenact};
use crate::cli::layers::Files;
use crate::cli::output::{self, BAD, FAINT, GOOD, NAME, WARNING, counted, escaped, paint, say};
use crate::cli::{Global, names};
use crate::protocol::{RecordedSession, Request};

/// Replay recorded sessions under the policy as it is now, as if it were enforced. Changes nothing
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  prismor-sensor tags test --last 100
  prismor-sensor tags test --rule 'via.artifact then critical_action'
  prismor-sensor tags test --fail-on-hit ~/.prismor/sessions")]
pub struct Test {
    /// Prismor's session logs, or folders of them [default: the daemon's sessions]
    logs: Vec<PathBuf>,
    /// Only this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// How many of the newest sessions [default: 5, or all of the logs]
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Try this rule as well as the policy's
    #[arg(long = "rule", value_name = "EXPR")]
    rules: Vec<String>,
    /// Exit with 1 if anything would be blocked, redacted or warned of
    #[arg(long)]
    fail_on_hit: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Replay {
    agent: String,
    session: String,
    events: usize,
    hits: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    index: u64,
    tool: String,
    verdict: Verdict,
    rule: String,
    finding: Finding,
    #[serde(skip)]
    hit: Hit,
}

impl Test {
    pub fn run(self, global: &Global, files: &Files) -> Result<ExitCode> {
        let rules: Vec<Rule> = self.rules.iter().map(|rule| rule.parse()).collect::<Result<_, _>>()?;
        let policy = files.load()?.merged(Some(Mode::Enforce)).switched_on().with_extra_rules(&rules);
        let sessions: Vec<RecordedSession> = if self.logs.is_empty() {
            global.client()?.ask(Request::Calls { session: self.session.clone(), last: self.last.unwrap_or(5) })?
        } else {
            let all = reenact::sessions(&policy, &logs::read(&self.logs)?)?.into_iter();
            let is_named = |found: &RecordedSession, start| names::begins_session(start, &found.agent, &found.name);
            let chosen = all.filter(|found| self.session.as_deref().is_none_or(|name| is_named(found, name)));
            chosen.take(self.last.unwrap_or(usize::MAX)).collect()
        };
        if let Some(name) = &self.session {
            ensure!(!sessions.is_empty(), "there is no session {}", escaped(name));
        }
        let replays: Vec<_> = sessions.iter().map(|session| replay(&policy, session)).collect();
        let hits = replays.iter().map(|replay| replay.hits.len()).sum();
        if self.json {
            output::json(&replays)?;
        } else {
            replays.iter().try_for_each(Replay::print)?;
            say(format!("{} in {}", counted(hits, "hit"), counted(replays.len(), "session")))?;
        }
        Ok(if self.fail_on_hit && hits > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn replay(policy: &Policy, session: &RecordedSession) -> Replay {
    let mut ledger = Ledger::default();
    let mut stopped = HashSet::new();
    let mut hits = Vec::new();
    for call in &session.calls {
        let (index, facts) = (call.index, &call.facts);
        // A call that would have been stopped would have had no result.
        if stopped.remove(&facts.tool) && facts.phase == Phase::After {
            continue;
        }
        let decision = decide(policy, &session.agent, &ledger, facts);
        decision.enter(&mut ledger, facts);
        stopped.extend((!decision.recorded).then_some(&facts.tool));
        hits.extend(decision.hit.map(|hit| Outcome {
            index,
            tool: facts.tool.clone(),
            verdict: decision.verdict,
            rule: hit.to_string(),
            finding: Finding::for_hit(&session.name, index, facts, &hit, None),
            hit,
        }));
    }
    Replay { agent: session.agent.clone(), session: session.name.clone(), events: session.calls.len(), hits }
}

impl Replay {
    fn print(&self) -> std::io::Result<()> {
        let name = paint(NAME, escaped(format!("{}:{}", self.agent, self.session)));
        let outcome = if self.hits.is_empty() { paint(GOOD, "clean") } else { counted(self.hits.len(), "hit") };
        say(format!("{name}  {}  {outcome}", counted(self.events, "event")))?;
        for Outcome { index, tool, verdict, rule, hit, .. } in &self.hits {
            let verdict = match verdict {
                Verdict::Deny => paint(BAD, "WOULD BLOCK "),
                Verdict::Redact => paint(WARNING, "WOULD REDACT"),
                Verdict::Warn | Verdict::Allow => paint(WARNING, "WOULD WARN  "),
            };
            say(format!("{index:>6}  {verdict}  {}  {rule}", escaped(tool)))?;
            if let Cause::Rule { earlier, .. } = &hit.cause {
                for seen in earlier {
                    say(paint(FAINT, format!("{:22}after {} from {}", "", seen.tag, escaped(&seen.tool))))?;
                }
            }
        }
        Ok(())
    }
}

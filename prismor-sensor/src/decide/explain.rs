//! Says why a call was stopped: to the model, to the user, and in the findings log.

use std::fmt::Write as _;
use std::fs::OpenOptions;
use std::io::{self, Write as _};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use prismor_policy::decide::Verdict;
use prismor_policy::finding::{Cause, Finding};
use serde::Serialize;

use super::state::Trouble;
use super::{Judged, State};
use crate::flow::Time;
use crate::store::{Entry, FindingRow};

const QUOTED_LETTERS: usize = 120;
const SHOWN_STEPS: usize = 12;
const LOG_QUEUE: usize = 4096;

/// Names come from strangers, so they must not start a line of their own or drive a terminal.
fn tame(text: &str, most: usize) -> String {
    let escape =
        |letter: char| if matches!(letter, '"' | '\'') { letter.into() } else { letter.escape_debug().to_string() };
    text.chars().take(most).map(escape).collect()
}

impl Judged {
    pub(super) fn chain(&self) -> Option<String> {
        let story = self.story.as_ref()?;
        let mut steps: Vec<_> = story.steps.iter().map(|step| tame(step, 300)).collect();
        if steps.len() > SHOWN_STEPS {
            steps.splice(2..steps.len() - SHOWN_STEPS / 2, ["…".to_owned()]);
        }
        steps.extend((steps.len() > 1 || steps.first() != Some(&self.session)).then(|| tame(&self.session, 300)));
        Some(steps.join(" -> "))
    }

    /// `what` names the thing that was judged, such as "this call".
    pub fn explanation(&self, what: &str) -> Option<String> {
        let hit = self.decision.hit.as_ref()?;
        let did = match self.decision.verdict {
            Verdict::Deny => "blocked",
            Verdict::Redact => "redacted",
            _ if hit.would_block() => "is in observe mode, and would have blocked",
            _ => "warns about",
        };
        let why = match (&self.steer, &hit.cause) {
            (_, Cause::Clearance(_)) => format!("{hit} (ifc_clearance_violation)"),
            (Some(steer), _) => match &steer.phrase {
                Some(phrase) => format!("it repeats \"{}\" from untrusted text", tame(phrase, QUOTED_LETTERS)),
                None => "untrusted code is doing it".into(),
            },
            (None, _) => "it completes a rule".into(),
        };
        let mut text = format!("prismor-sensor {did} {}: {why}.", tame(what, 200));
        if let Some((story, chain)) = self.story.as_ref().zip(self.chain()) {
            _ = write!(text, "\n  source:  {}\n  chain:   {chain}", tame(&story.source, 200));
        }
        if matches!(hit.cause, Cause::Rule { .. }) {
            _ = write!(text, "\n  rule:    {hit} ({})", hit.rule_id());
        }
        _ = write!(text, "\n  details: prismor-sensor why {}", self.finding?);
        if self.decision.verdict == Verdict::Deny {
            _ = write!(text, "\n{}", self.advice(&hit.cause));
        }
        Some(text)
    }

    fn advice(&self, cause: &Cause) -> String {
        let stop = "Do not retry it or work around it. Tell the user, and go on with the rest of the task.";
        match (&self.steer, cause) {
            (_, Cause::Clearance(_)) => {
                format!("{stop} They can pick a cleared destination, or lower the label with `prismor-sensor trust`.")
            }
            (Some(steer), _) => format!(
                "{stop} If they do want it, they can type the command in a prompt, or run `prismor-sensor trust origin:{}` in their own terminal.",
                steer.origin.0
            ),
            (None, _) => format!("{stop} Only a change of policy or a new session allows it."),
        }
    }
}

type Line = (PathBuf, Vec<u8>);

/// Appends lines from a thread of its own, since the log's disk may be full or slow.
#[derive(Default)]
pub(super) struct FindingsLog(Option<(SyncSender<Line>, Receiver<io::Result<()>>)>);

impl FindingsLog {
    /// Returns how an earlier append went, if one has finished.
    fn append(&mut self, path: PathBuf, line: Vec<u8>) -> Option<io::Result<()>> {
        let (lines, outcomes) = self.0.get_or_insert_with(|| {
            let ((lines, queue), (report, outcomes)) = (sync_channel::<Line>(LOG_QUEUE), sync_channel(LOG_QUEUE));
            // Opened for each line, so that the file can be rotated.
            let write = |(path, line): Line| {
                OpenOptions::new().append(true).create(true).mode(0o600).open(path)?.write_all(&line)
            };
            _ = std::thread::Builder::new()
                .spawn(move || queue.into_iter().for_each(|entry| _ = report.try_send(write(entry))));
            (lines, outcomes)
        });
        lines
            .try_send((path, line))
            .err()
            .map(|_| Err(io::ErrorKind::WouldBlock.into()))
            .or_else(|| outcomes.try_iter().last())
    }
}

#[derive(Serialize)]
struct LogLine<'a> {
    number: i64,
    ts: Time,
    uid: Option<u32>,
    agent: Option<&'a str>,
    session: Option<&'a str>,
    tool: &'a str,
    verdict: Verdict,
    #[serde(flatten)]
    finding: &'a Finding,
}

impl State {
    /// Numbers the finding, and returns the number.
    pub(super) fn file_finding(&mut self, mut row: FindingRow) -> i64 {
        self.last_finding += 1;
        row.id = self.last_finding;
        if row.verdict == Verdict::Deny {
            tracing::warn!("denied ({}): {}; {}", row.id, row.finding.title, row.finding.evidence);
        }
        if let Some(path) = self.policy.rules.policy.sensor().findings_log.clone() {
            let key = self.flow.sessions.get(&row.session).map(|session| &session.row.key);
            let (uid, agent, session) = (key.map(|key| key.uid), key.map(|key| &*key.agent), key.map(|key| &*key.name));
            let ts = row.at / crate::flow::SECOND;
            let line = LogLine {
                number: row.id,
                ts,
                uid,
                agent,
                session,
                tool: &row.tool,
                verdict: row.verdict,
                finding: &row.finding,
            };
            let line = serde_json::to_string(&line).unwrap_or_default() + "\n";
            if let Some(outcome) = self.findings_log.append(path.clone(), line.into()) {
                self.report(
                    Trouble::FindingsLog,
                    outcome.err().map(|error| format!("{} cannot be written: {error}", path.display())),
                );
            }
        }
        self.backlog.push(Entry::Finding(Box::new(row)));
        self.last_finding
    }
}

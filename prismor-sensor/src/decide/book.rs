//! A session's ledger, and the one place where an event is decided and recorded.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use prismor_policy::decide::{Decision, Facts, Phase, Verdict, decide};
use prismor_policy::finding::{Cause, Finding, Hit};
use prismor_policy::ledger::Ledger;
use prismor_policy::tag::{Tag, TagSet};

use super::layers::Layers;
use super::{State, Steer};
use crate::flow::{EdgeId, Mark, OriginId, SessionId, words};
use crate::store::chain::{self, Story};
use crate::store::{Entry, FindingRow};

const MAX_NOTICES: usize = 8;
const MAX_PROMPTS: usize = 32;
const MAX_PROMPT_BYTES: usize = 64 << 10;
const MAX_CROSSINGS_A_CALL: usize = 16;

#[derive(Default)]
pub(super) struct Book {
    pub ledger: Ledger,
    pub layers: Layers,
    /// What the gate refused, for the session's next answer.
    pub notices: Vec<String>,
    pub for_user: Vec<String>,
    /// The words of the latest prompts, a space around each. They stay in memory.
    prompts: VecDeque<String>,
}

impl Book {
    pub fn tell_user(&mut self, message: String) {
        self.for_user.extend((self.for_user.len() < MAX_NOTICES).then_some(message));
    }

    pub fn note_prompt(&mut self, typed: &str) {
        self.prompts.truncate(MAX_PROMPTS - 1);
        self.prompts.push_front(spaced(&typed[..typed.floor_char_boundary(MAX_PROMPT_BYTES)]));
    }

    /// One word is no command: "make it faster" does not ask for `make`.
    pub fn was_typed(&self, command: &str) -> bool {
        if self.prompts.is_empty() || words(command).nth(1).is_none() {
            return false;
        }
        let command = spaced(command);
        self.prompts.iter().any(|prompt| prompt.contains(&command))
    }
}

fn spaced(text: &str) -> String {
    words(text).fold(" ".into(), |all, word| all + word + " ")
}

/// A decision, with what explains it.
pub struct Judged {
    pub decision: Decision,
    pub finding: Option<i64>,
    pub steer: Option<Steer>,
    pub story: Option<Story>,
    pub session: String,
}

/// Which verdicts are worth recording.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdicts {
    All,
    /// The event repeats one that is in the ledger, so it counts only if it has to be stopped.
    Stops,
}

impl State {
    pub(super) fn book(&mut self, id: SessionId) -> &mut Book {
        self.books
            .entry(id)
            .or_insert_with(|| Book { ledger: self.store.ledger(id).unwrap_or_default(), ..Book::default() })
    }

    pub fn notify(&mut self, id: SessionId, notice: String) {
        let notices = &mut self.book(id).notices;
        notices.extend((notices.len() < MAX_NOTICES && !notices.contains(&notice)).then_some(notice));
    }

    pub fn take_notices(&mut self, id: SessionId) -> Vec<String> {
        std::mem::take(&mut self.book(id).notices)
    }

    /// Hooks and the gate both end here.
    pub fn judge(&mut self, id: SessionId, mut facts: Facts, steer: Option<Steer>, kept: Verdicts) -> Option<Judged> {
        self.enter_loaded(id);
        facts.influenced = steer.is_some();
        let session = self.flow.sessions.get(&id)?;
        let (rules, key, title) = (session.rules.clone(), session.row.key.clone(), session.title());
        let ledger = &self.book(id).ledger;
        let (index, decision) = (ledger.next_index(), decide(&rules.policy, &key.agent, ledger, &facts));
        if kept == Verdicts::Stops && !decision.hit.as_ref().is_some_and(|hit| hit.would_block()) {
            return None;
        }
        *match decision.verdict {
            Verdict::Allow => &mut self.counters.allowed,
            Verdict::Warn => &mut self.counters.warned,
            Verdict::Redact => &mut self.counters.redacted,
            Verdict::Deny => &mut self.counters.denied,
        } += 1;
        let mut judged = Judged { finding: None, story: None, steer, session: title, decision };
        if let Some(hit) = &judged.decision.hit {
            let source =
                judged.steer.as_ref().map(|steer| (steer.origin, steer.edge)).or_else(|| self.latest_exposure(id, hit));
            judged.story = source.and_then(|(origin, edge)| {
                self.commit();
                chain::story(self.store.connection(), id.0, origin.0, edge.map(|edge| edge.0)).ok()
            });
            let finding = Finding::for_hit(&key.name, index, &facts, hit, judged.chain().as_deref());
            let edge = judged.story.as_ref().and_then(|story| story.last_edge).map(EdgeId);
            let (tool, verdict, origin) =
                (facts.tool.clone(), judged.decision.verdict, source.map(|(origin, _)| origin));
            judged.finding = Some(self.file_finding(FindingRow {
                id: 0,
                at: self.flow.now,
                session: id,
                tool,
                verdict,
                origin,
                edge,
                finding,
            }));
        }
        let tags = if judged.decision.recorded { judged.decision.tags.clone() } else { TagSet::new() };
        self.enter(id, facts, tags, judged.decision.verdict);
        Some(judged)
    }

    /// For a rule about untrusted content that no phrase completed: the text that the session read last.
    fn latest_exposure(&self, id: SessionId, hit: &Hit) -> Option<(OriginId, Option<EdgeId>)> {
        let Cause::Rule { rule, .. } = &hit.cause else { return None };
        rule.steps().iter().find(|step| step.contains(Tag::UNTRUSTED_CONTENT))?;
        self.flow.sessions.get(&id)?.exposures.back().map(|exposure| (exposure.origin, exposure.edge))
    }

    pub(super) fn enter(&mut self, session: SessionId, facts: Facts, tags: TagSet, verdict: Verdict) {
        let ledger = &mut self.book(session).ledger;
        let position = ledger.next_index();
        ledger.record(&facts.tool, &tags);
        self.backlog.push(Entry::Call { session, position, at: self.flow.now, facts: facts.into(), tags, verdict });
    }

    /// What reached the model with no call came before this event, so it gets an event of its own.
    pub fn enter_loaded(&mut self, id: SessionId) {
        let Some(session) = self.flow.sessions.get_mut(&id) else { return };
        let (mark, is_confirmed) = (std::mem::take(&mut session.loaded), std::mem::take(&mut session.loaded_untrusted));
        if mark.is_empty() && !is_confirmed {
            return;
        }
        self.enter_instructions(id, self.flow_tags(id, &mark, is_confirmed));
    }

    pub(super) fn enter_instructions(&mut self, id: SessionId, tags: TagSet) {
        if !tags.iter().all(|tag| self.book(id).ledger.contains(tag)) {
            self.arrive(id, "instructions", tags);
        }
    }

    /// Enters tags that came with no call, and that nothing could have stopped.
    pub(super) fn arrive(&mut self, id: SessionId, by: &str, tags: TagSet) {
        self.flow.hold(id, &Mark::of_tags(tags.clone()));
        let facts = Facts { tool: by.into(), phase: Phase::After, flow: tags.clone(), ..Facts::default() };
        self.enter(id, facts, tags, Verdict::Allow);
    }

    /// The tags that a mark gives its reader.
    pub fn flow_tags(&self, id: SessionId, mark: &Mark, is_confirmed: bool) -> TagSet {
        if self.flow.sessions.get(&id).is_none_or(|session| !session.rules.policy.provenance_enabled()) {
            return TagSet::new();
        }
        let is_possible = mark.origins().iter().any(|origin| self.flow.origins.is_live(*origin));
        let strength = is_confirmed.then(Tag::untrusted_content).or_else(|| is_possible.then(Tag::possible_untrusted));
        mark.tags().iter().cloned().chain(strength).collect()
    }

    /// Gives a finding for each file of another session's that this one has read since the last call.
    pub(super) fn report_crossings(&mut self, id: SessionId, tool: &str, already: &[Arc<Path>]) {
        let Some(session) = self.flow.sessions.get_mut(&id).filter(|session| !session.from_others.is_empty()) else {
            return;
        };
        let (mut arrivals, reader, name) =
            (std::mem::take(&mut session.from_others), session.title(), session.row.key.name.clone());
        if !session.rules.policy.enabled() || !session.rules.policy.provenance_enabled() {
            return;
        }
        arrivals.sort_by(|one, other| one.path.cmp(&other.path));
        arrivals.dedup_by(|one, other| one.path == other.path);
        let index = self.book(id).ledger.next_index().saturating_sub(1);
        for arrival in
            arrivals.into_iter().filter(|arrival| !already.contains(&arrival.path)).take(MAX_CROSSINGS_A_CALL)
        {
            let stored = || chain::title(self.store.connection(), arrival.writer.0).unwrap_or_default();
            let writer = self.flow.sessions.get(&arrival.writer).map_or_else(stored, |session| session.title());
            let finding =
                Finding::cross_agent_flow(&name, index, &format!("{writer} -> {} -> {reader}", arrival.path.display()));
            let (tool, edge) = (tool.into(), Some(arrival.edge));
            self.file_finding(FindingRow {
                id: 0,
                at: self.flow.now,
                session: id,
                tool,
                verdict: Verdict::Allow,
                origin: None,
                edge,
                finding,
            });
        }
    }
}

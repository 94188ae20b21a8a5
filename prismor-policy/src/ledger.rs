//! A session's memory of the tags that it has met, and the matching of rules against it.
//!
//! Matching hops forward from a cursor to a tag's next occurrence, once for each step of a rule. An occurrence that
//! no [`MAX_STEPS`] hops from the start can reach matters to no rule, so it is not kept. The ledger therefore stops
//! growing, yet answers as the whole history would, also for rules that are written later.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::rule::{MAX_STEPS, Rule};
use crate::tag::{Tag, TagSet};

/// How many tools' latest events are kept, to pair results with their calls.
const RECENT_TOOLS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    next: u64,
    seen: BTreeMap<Tag, History>,
    /// Newest first.
    recent: VecDeque<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct History {
    first_tool: String,
    /// Ascending.
    indexes: Vec<u64>,
    /// The fewest hops to a cursor from which this tag has no next occurrence yet.
    hops: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Event {
    pub index: u64,
    pub tool: String,
    pub tags: TagSet,
}

/// Where a session first met a tag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub tag: Tag,
    pub tool: String,
    pub index: u64,
}

impl Ledger {
    /// The index of the event that comes next.
    pub fn next_index(&self) -> u64 {
        self.next
    }

    /// Adds one event. One that was stopped is recorded with no tags.
    pub fn record(&mut self, tool: &str, tags: &TagSet) {
        let index = self.next;
        self.next += 1;
        let mut hops_here = MAX_STEPS;
        for tag in tags {
            let new = || History { first_tool: tool.into(), indexes: Vec::new(), hops: 0 };
            let history = self.seen.entry(tag.clone()).or_insert_with(new);
            if history.hops < MAX_STEPS {
                history.indexes.push(index);
                hops_here = hops_here.min(history.hops + 1);
            }
            history.hops = MAX_STEPS;
        }
        for history in self.seen.values_mut() {
            history.hops = history.hops.min(hops_here);
        }
        self.recent.retain(|event| event.tool != tool);
        self.recent.push_front(Event { index, tool: tool.into(), tags: tags.clone() });
        self.recent.truncate(RECENT_TOOLS);
    }

    pub fn tags(&self) -> TagSet {
        self.seen.keys().cloned().collect()
    }

    pub fn contains(&self, tag: &Tag) -> bool {
        self.seen.contains_key(tag)
    }

    /// Makes it as if the session had never met the tag.
    pub fn forget(&mut self, tag: &Tag) {
        self.seen.remove(tag);
        for event in &mut self.recent {
            event.tags.remove(tag);
        }
    }

    pub fn first_sighting(&self, tag: &Tag) -> Option<Sighting> {
        let history = self.seen.get(tag)?;
        Some(Sighting { tag: tag.clone(), tool: history.first_tool.clone(), index: *history.indexes.first()? })
    }

    pub(crate) fn latest_event(&self, tool: &str) -> Option<&Event> {
        self.recent.iter().find(|event| event.tool == tool)
    }

    /// Whether a call with these tags completes the rule, given the events below the index `end`.
    pub(crate) fn completes(&self, rule: &Rule, tags: &TagSet, end: u64) -> bool {
        let Some((last, earlier)) = rule.steps().split_last() else { return false };
        // Influence is a fact about one call: an earlier call's cannot stand in for this one's.
        if last.is_disjoint(tags) || (rule.needs_influence() && !tags.contains(Tag::UNTRUSTED_INFLUENCE)) {
            return false;
        }
        let after = |tag: &Tag, start: u64| {
            let indexes = &self.seen.get(tag)?.indexes;
            let index = *indexes.get(indexes.partition_point(|&index| index < start))?;
            (index < end).then_some(index + 1)
        };
        earlier
            .iter()
            .try_fold(0, |start, step| step.iter().try_fold(start, |latest, tag| Some(after(tag, start)?.max(latest))))
            .is_some_and(|start| last.difference(tags).all(|tag| after(tag, start).is_some()))
    }
}

//! Working out the facts of logged events, with no kernel to ask: text is followed through the files that calls name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashSet;
use prismor_policy::action::{Analysis, Cue, InputRole, targets};
use prismor_policy::call::{ToolCall, ToolKind};
use prismor_policy::decide::{Facts, Phase, Verdict};
use prismor_policy::phrase::{self, Overlap, Phrase, PhraseKey, PhraseSet};
use prismor_policy::policy::Policy;
use prismor_policy::tables::{FileClass, Place, Tables};
use prismor_policy::tag::{Tag, TagSet};

use super::logs::Event;
use crate::agents::EventKind;
use crate::protocol::{RecordedCall, RecordedSession};

/// The sessions of these events, newest first, as the daemon would have recorded them.
pub fn sessions(policy: &Policy, events: &[Event]) -> Result<Vec<RecordedSession>> {
    let home = std::env::home_dir().unwrap_or_default();
    // The hashes never leave this process, so their key need not be secret.
    let key = PhraseKey::from_bytes([0; 32]);
    let mut stage =
        Stage { policy, tables: Tables::new(&policy.sensor().tables)?, key, home: &home, files: HashMap::new() };
    let mut sessions = HashMap::<_, Session>::new();
    for (position, event) in events.iter().enumerate() {
        let session = sessions.entry((&event.agent, &event.session)).or_default();
        session.latest = position;
        let facts = match &event.kind {
            EventKind::Before { call, .. } => stage.call(session, event, call, None),
            EventKind::After { call, result, .. } => stage.call(session, event, call, Some(result)),
            EventKind::Prompt { typed, .. } => {
                session.own.extend(stage.key.phrases(typed.as_bytes()).iter());
                continue;
            }
            _ => continue,
        };
        session.calls.push(RecordedCall { index: event.index, facts, verdict: Verdict::Allow });
    }
    let mut sessions: Vec<_> = sessions.into_iter().collect();
    sessions.sort_by_key(|(_, session)| std::cmp::Reverse(session.latest));
    let recorded = |((agent, name), session): ((&String, &String), Session)| RecordedSession {
        agent: agent.clone(),
        name: name.clone(),
        calls: session.calls,
    };
    Ok(sessions.into_iter().map(recorded).collect())
}

struct Stage<'a> {
    policy: &'a Policy,
    tables: Tables,
    key: PhraseKey,
    home: &'a Path,
    files: HashMap<PathBuf, Written<'a>>,
}

#[derive(Default)]
struct Session {
    calls: Vec<RecordedCall>,
    latest: usize,
    untrusted: HashSet<Phrase>,
    /// What the user typed, and what was first met in an unmarked file.
    own: HashSet<Phrase>,
    confidential: TagSet,
}

/// A file that a logged call wrote.
struct Written<'a> {
    by: &'a Event,
    content: Content,
    /// Known only for what an editing tool wrote.
    text: String,
}

/// What some data holds, as far as the logs show.
#[derive(Clone, Default)]
struct Content {
    untrusted: PhraseSet,
    /// All of it is untrusted, though the logs do not show what it says.
    downloaded: bool,
    confidential: TagSet,
}

impl Content {
    fn add(&mut self, other: &Self) {
        self.untrusted = self.untrusted.union(&other.untrusted);
        self.downloaded |= other.downloaded;
        self.confidential.extend(other.confidential.iter().cloned());
    }
}

impl<'a> Stage<'a> {
    fn call(&mut self, session: &mut Session, event: &'a Event, call: &ToolCall, result: Option<&str>) -> Facts {
        let place = Place { cwd: &event.cwd, home: self.home };
        let mut analysis = self.tables.analyse(call, &place);
        let (read, flow) = self.read_inputs(event, &mut analysis, &place);
        let phase = if result.is_some() { Phase::After } else { Phase::Before };
        let mut facts = Facts::of(&call.name, phase, &analysis, flow);
        let tags = self.policy.classify(&event.agent, &facts).tags;
        session.untrusted.extend(read.untrusted.iter());
        session.confidential.extend(tags.iter().filter(|tag| tag.travels()).chain(&read.confidential).cloned());

        if let Some(result) = result {
            let phrases = self.key.phrases(result.as_bytes());
            if tags.contains(Tag::UNTRUSTED_CONTENT) || read.downloaded {
                session.untrusted.extend(phrases.iter());
            } else if !analysis.inputs.is_empty() {
                session.own.extend(phrases.iter().filter(|phrase| !session.untrusted.contains(phrase)));
            }
            return facts;
        }
        if tags.contains(Tag::CRITICAL_ACTION) {
            analysis.acts.extend(analysis.acts.is_empty().then(|| self.tables.generic_act(call)));
            let any_in = |known: &HashSet<Phrase>, cues: &[Cue]| cues.iter().any(|cue| known.contains(&cue.phrase));
            let is_steered = |cues: &Vec<Cue>| any_in(&session.untrusted, cues) && !any_in(&session.own, cues);
            facts.influenced = targets(&analysis.acts, &self.key).iter().any(is_steered);
        }
        self.write_outputs(session, event, call, &analysis, read);
        facts
    }

    /// What the files that a call names hold, and the tags that they give. Their own acts join the call's.
    fn read_inputs(&self, event: &Event, analysis: &mut Analysis, place: &Place) -> (Content, TagSet) {
        let (mut read, mut flow) = (Content::default(), TagSet::new());
        for input in &analysis.inputs {
            let is_secret = input.role != InputRole::Script && self.tables.file(&input.path) == FileClass::Credentials;
            read.confidential.extend(is_secret.then(|| Tag::data("secret")));
            read.confidential
                .extend(self.policy.ifc().into_iter().flat_map(|ifc| ifc.path_labels(&input.path, Some(self.home))));
            let Some(file) = self.files.get(&input.path).filter(|_| self.policy.provenance_enabled()) else { continue };
            read.add(&file.content);
            analysis.acts.extend(self.tables.analyse_input(input, &file.text, place));
            if file.by.session != event.session {
                flow.extend([Tag::via_artifact(), Tag::from_agent(&file.by.agent)]);
            }
        }
        flow.extend((read.downloaded || !read.untrusted.is_empty()).then(Tag::untrusted_content));
        flow.extend(read.confidential.iter().cloned());
        (read, flow)
    }

    fn write_outputs(
        &mut self,
        session: &Session,
        event: &'a Event,
        call: &ToolCall,
        analysis: &Analysis,
        read: Content,
    ) {
        let place = Place { cwd: &event.cwd, home: self.home };
        match &call.kind {
            ToolKind::Write { files } => {
                for change in files {
                    let content = self.typed_by(session, &change.text);
                    let replaces = call.arguments.get("content").is_some();
                    self.write(
                        place.resolve(&change.path),
                        Written { by: event, content, text: change.text.clone() },
                        replaces,
                    );
                }
            }
            _ if analysis.outputs.is_empty() => {}
            kind => {
                let text = if let ToolKind::Shell { command } = kind { command } else { &call.arguments.to_string() };
                let mut content = Content { downloaded: analysis.fetches, ..self.typed_by(session, text) };
                content.add(&read);
                for path in &analysis.outputs {
                    self.write(
                        path.into(),
                        Written { by: event, content: content.clone(), text: String::new() },
                        false,
                    );
                }
            }
        }
    }

    /// What a text that the model wrote has from its session.
    fn typed_by(&self, session: &Session, text: &str) -> Content {
        let phrases = self.key.phrases(text.as_bytes());
        let shared: PhraseSet = phrases.iter().filter(|phrase| session.untrusted.contains(phrase)).collect();
        let untrusted = if phrase::overlap(&phrases, &shared) == Overlap::None { PhraseSet::default() } else { shared };
        Content { untrusted, downloaded: false, confidential: session.confidential.clone() }
    }

    fn write(&mut self, path: PathBuf, mut new: Written<'a>, replaces: bool) {
        if let Some(old) = self.files.remove(&path).filter(|_| !replaces) {
            new.content.add(&old.content);
            new.text = old.text + "\n" + &new.text;
        }
        self.files.insert(path, new);
    }
}

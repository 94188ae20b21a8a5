//! Binds a hook event to its session, and answers it.

use std::path::{Path, PathBuf};

use prismor_policy::action::{Analysis, InputRole, NamedInput};
use prismor_policy::decide::{Phase, Verdict};
use prismor_policy::tag::{Tag, TagSet};

use super::before::call_id;
use super::{Engine, Peer, State, Verdicts};
use crate::agents::{Agent, Answer, EventKind, HookEvent, StartSource};
use crate::capture::Pid;
use crate::flow::{Caller, Mark, SessionId, SessionKey};
use crate::protocol::{HookReply, Refusal, RefusalCode};

const MAX_SESSIONS_OF_A_USER: usize = 4096;
const MAX_NAME_BYTES: usize = 512;

/// Whose event it is.
struct Binding {
    session: SessionId,
    /// It comes from the agent itself, and not from something that a tool started.
    is_genuine: bool,
    speaks_for_user: bool,
}

impl State {
    /// The sessions of the host that runs this one.
    fn siblings(&self, id: SessionId) -> &[SessionId] {
        let host = self.flow.sessions.get(&id).and_then(|session| self.flow.hosts.get(&session.host?));
        host.map_or(&[], |host| &host.sessions)
    }

    fn open_under(
        &mut self,
        host: Option<Pid>,
        mut key: SessionKey,
        hookless: bool,
        cwd: &Path,
        home: PathBuf,
    ) -> Binding {
        let is_new = host.is_some_and(|pid| self.flow.adopt(pid, hookless, &mut *self.capture));
        let known = host.and_then(|pid| self.flow.hosts.get(&pid));
        let speaks_for_user = known.is_none_or(|host| host.speaks_for_user);
        key.parent = known.and_then(|host| host.parent);
        let parent = key.parent;
        let session = self.flow.open_session(key, cwd.into(), home);
        if self.flow.sessions.get(&session).is_some_and(|found| found.host != host) {
            self.to_arm.push(session);
        }
        if let Some(pid) = host {
            self.flow.serve(pid, session);
            if is_new {
                self.adopted.extend(self.flow.adopt_descendants(pid, None, &mut *self.capture));
            }
        }
        if let Some(parent) = parent.filter(|_| self.book(session).ledger.next_index() == 0) {
            self.take_ledger(session, parent);
        }
        Binding { session, is_genuine: true, speaks_for_user }
    }

    fn take_ledger(&mut self, heir: SessionId, from: SessionId) {
        let mut tags = self.book(from).ledger.tags();
        tags.retain(|tag| !tag.describes_call());
        self.arrive(heir, "parent", tags);
    }

    /// The answer has been given by now, so one that is above the output's clearance can only be reported.
    fn end_turn(&mut self, id: SessionId) -> Option<(Verdict, Answer)> {
        self.flow.sessions.get_mut(&id)?.calls.clear();
        self.enter_loaded(id);
        let rules = self.setting(id)?.rules;
        let ifc = rules.policy.ifc()?;
        let mut facts = self.facts_of(id, "answer", Phase::Output, &Analysis::default(), TagSet::new());
        facts.sent.extend(ifc.output_labels());
        ifc.violation(&facts)?;
        let judged = self.judge(id, facts, None, Verdicts::All)?;
        Some((judged.decision.verdict, Answer { to_user: judged.explanation("this answer"), ..Answer::default() }))
    }

    /// `/clear` and a fork both give a running host a new session, but only a fork keeps what the model has read.
    fn fork_session(&mut self, id: SessionId) {
        if let Some(&earlier) = self.siblings(id).iter().rfind(|other| **other != id) {
            self.flow.inherit(id, earlier);
            self.take_ledger(id, earlier);
        }
    }
}

impl Engine {
    async fn bind(
        &self,
        peer: Peer,
        caller: Caller,
        agent: &str,
        name: &str,
        cwd: &Path,
        hookless: bool,
    ) -> Result<Binding, Refusal> {
        if name.len() > MAX_NAME_BYTES {
            return Err(RefusalCode::TooLarge.because(format!("the session id is longer than {MAX_NAME_BYTES} bytes")));
        }
        let mut key = SessionKey { uid: peer.uid, agent: agent.into(), name: name.into(), parent: None };
        let known_home = {
            let state = self.state();
            let host = match caller {
                Caller::Host(host) => state.flow.hosts.get(&host),
                Caller::Inside { session, agent } => {
                    let is_named =
                        |id: &&SessionId| state.flow.sessions.get(id).is_some_and(|other| other.row.key.name == name);
                    if agent.is_none() || state.siblings(session).iter().any(|id| is_named(&id)) {
                        return Ok(Binding { session, is_genuine: false, speaks_for_user: false });
                    }
                    None
                }
                Caller::Nobody => None,
            };
            key.parent = host.and_then(|host| host.parent);
            let home = state.flow.session_by_key(&key).map(|session| session.home.clone());
            if home.is_none()
                && state.flow.sessions.values().filter(|session| session.row.key.uid == peer.uid).count()
                    >= MAX_SESSIONS_OF_A_USER
            {
                return Err(
                    RefusalCode::TooMany.because(format!("this user has {MAX_SESSIONS_OF_A_USER} sessions open"))
                );
            }
            home
        };
        let home = match known_home {
            Some(home) => home,
            None => self.workers.run(peer.lane(Path::new("~")), move || peer.home()).await.unwrap_or_default(),
        };
        let host = match caller {
            Caller::Host(host) => Some(host),
            Caller::Inside { agent, .. } => agent,
            Caller::Nobody => None,
        };
        let binding = self.state().open_under(host, key, hookless, cwd, home);
        self.read_open_files().await;
        Ok(binding)
    }

    /// Makes the peer the host of a session that has no hooks, and returns the session's name.
    pub async fn run(&self, peer: Peer, agent: &str) -> Result<String, Refusal> {
        agent.parse::<Tag>().map_err(|error| RefusalCode::Malformed.because(format!("bad agent name: {error}")))?;
        let cwd = std::fs::read_link(format!("/proc/{}/cwd", peer.pid.0));
        let cwd = cwd.map_err(|_| {
            RefusalCode::Forbidden.because("the daemon cannot see this process: it is in another PID namespace")
        })?;
        let name = {
            let mut state = self.state();
            state.drain();
            format!("run-{}-{:x}", peer.pid.0, state.flow.now / 1_000_000)
        };
        let binding = self.bind(peer, Caller::Host(peer.pid), agent, &name, &cwd, true).await?;
        self.refresh_rules(binding.session, peer, &cwd, true).await;
        Ok(name)
    }

    pub async fn hook(
        &self,
        peer: Peer,
        agent: Agent,
        payload: &str,
        is_new_connection: bool,
    ) -> Result<HookReply, Refusal> {
        let HookEvent { session, cwd, name, kind } =
            agent.parse(payload).map_err(|error| RefusalCode::Malformed.because(error))?;
        let caller = {
            let mut state = self.state();
            state.drain();
            state.flow.caller(peer.pid, peer.uid)
        };
        let binding = self.bind(peer, caller, agent.name(), &session, &cwd, false).await?;
        let id = binding.session;
        self.state().flow.touch(id);
        self.refresh_rules(id, peer, &cwd, is_new_connection).await;
        let can_tell = binding.is_genuine
            && matches!(kind, EventKind::Before { .. } | EventKind::After { .. } | EventKind::Prompt { .. });
        let tells_model = can_tell && (agent != Agent::Gemini || !matches!(kind, EventKind::Before { .. }));
        let (verdict, mut answer) = self.event(&binding, peer, &cwd, kind).await.unwrap_or_default();
        let mut state = self.state();
        if tells_model {
            let notices = state.take_notices(id);
            answer.to_model = (!notices.is_empty()).then(|| notices.join("\n"));
            state.book(id).for_user.extend(notices);
        }
        if can_tell {
            let mut for_user = std::mem::take(&mut state.book(id).for_user);
            for_user.extend(answer.to_user.take());
            answer.to_user = (!for_user.is_empty()).then(|| for_user.join("\n"));
        }
        Ok(HookReply { verdict, output: agent.render(&name, &answer) })
    }

    async fn event(&self, binding: &Binding, peer: Peer, cwd: &Path, kind: EventKind) -> Option<(Verdict, Answer)> {
        let id = binding.session;
        match kind {
            EventKind::Before { call, id: given } => {
                return self.before(id, peer, cwd, &call, call_id(&call, given)).await;
            }
            EventKind::After { call, id: given, result } => {
                let given = call_id(&call, given);
                let open = {
                    let mut state = self.state();
                    let calls = &mut state.flow.sessions.get_mut(&id)?.calls;
                    calls
                        .iter()
                        .position(|open| open.id == given)
                        .filter(|_| binding.is_genuine)
                        .map(|index| calls.remove(index))
                };
                return self.after(id, cwd, &call, open, result).await;
            }
            EventKind::Prompt { typed, injected } if binding.is_genuine => {
                return self.prompt(binding, typed, injected).await;
            }
            // An instruction file can import one of any name.
            EventKind::Instructions { path } => {
                let named = [NamedInput { path: cwd.join(path), role: InputRole::Data }];
                let tags = self.read_inputs(id, peer, "instructions", &named, cwd).await.tags;
                self.state().enter_instructions(id, tags);
            }
            EventKind::Start { source: StartSource::Fork } if binding.is_genuine => self.state().fork_session(id),
            EventKind::End if binding.is_genuine => self.state().flow.end_session(id),
            EventKind::TurnEnd if binding.is_genuine => return self.state().end_turn(id),
            _ => {}
        }
        None
    }

    async fn prompt(&self, binding: &Binding, typed: String, injected: String) -> Option<(Verdict, Answer)> {
        let id = binding.session;
        let (typed, injected) =
            if binding.speaks_for_user { (typed, injected) } else { (String::new(), typed + "\n" + &injected) };
        self.state().book(id).note_prompt(&typed);
        let (typed, injected) = (self.phrases(typed).await, self.phrases(injected).await);
        let mut state = self.state();
        state.flow.note_prompt(id, typed);
        let held = state.flow.sessions.get(&id)?.row.held.origins_only();
        let flow = state.confirm_text(id, &injected, &held).then(Tag::untrusted_content).into_iter().collect();
        let mut facts = state.facts_of(id, "prompt", Phase::Input, &Analysis::default(), flow);
        facts.sent.extend(state.setting(id)?.rules.policy.ifc().into_iter().flat_map(|ifc| ifc.input_labels()));
        let judged = state.judge(id, facts, None, Verdicts::All)?;
        let (verdict, explanation) = (judged.decision.verdict, judged.explanation("this prompt"));
        if verdict == Verdict::Deny {
            return Some((verdict, Answer { deny: explanation, ..Answer::default() }));
        }
        state.flow.hold(id, &Mark::of_tags(judged.decision.tags));
        Some((verdict, Answer { to_user: explanation, ..Answer::default() }))
    }
}

//! Judges the acts that no hook can see, with the same engine and rules as hook calls.

mod acts;
pub mod hold;
mod names;
mod programs;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use prismor_policy::policy::{Mode, OnTimeout};
use prismor_policy::tables::Place;
use tokio::task::spawn_local;

use self::hold::{Arming, HoldOptions, Holds, Verdict, Whose};
pub use self::programs::installed;
use crate::capture::Pid;
use crate::decide::{Engine, State, Trouble};
use crate::flow::Session;
use crate::readiness::Readiness;

pub struct Gate {
    engine: Rc<Engine>,
    holds: RefCell<Holds>,
    names: names::Names,
    programs: programs::Installed,
    /// The names of the programs that the kernel has been told not to hold.
    inert: RefCell<HashSet<String>>,
}

impl Gate {
    /// There is no gate in `fanotify` mode, or when the policy turns it off.
    pub fn start(engine: &Rc<Engine>) -> Option<Rc<Self>> {
        let state = &mut *engine.state();
        let policy = &state.policy.rules.policy;
        let settings = Some(policy.sensor().gate).filter(|settings| settings.enabled)?;
        let refuses = settings.on_timeout == OnTimeout::Refuse && policy.mode("") == Mode::Enforce;
        let on_timeout = if refuses { Verdict::Refuse } else { Verdict::Allow };
        let options = HoldOptions { deadline: Duration::from_millis(settings.deadline_ms), on_timeout };
        let mut holds = match Holds::start(&mut *state.capture, options) {
            Ok(holds) => holds,
            Err(error) => {
                let is_expected = error.kind() == std::io::ErrorKind::Unsupported;
                state.report(Trouble::Gate, (!is_expected).then(|| format!("the gate is off: {error}")));
                return None;
            }
        };
        holds.protect(&[std::path::absolute(&state.policy.path).ok()?]);
        let (programs, (names, inert)) = (programs::Installed::list(&state.policy.rules.tables), Default::default());
        Some(Rc::new(Self { engine: engine.clone(), holds: holds.into(), names, programs, inert }))
    }

    pub async fn serve(self: Rc<Self>) -> anyhow::Result<()> {
        let readiness = Readiness::of(self.holds.borrow().readiness())?;
        loop {
            readiness.wait().await?;
            while let Some(hold) = self.holds.borrow_mut().next() {
                let gate = self.clone();
                spawn_local(async move {
                    let verdict = gate.judge(hold.pid, &hold.act).await.unwrap_or(Verdict::Allow);
                    if verdict == Verdict::Refuse {
                        gate.engine.state().commit();
                    }
                    gate.holds.borrow_mut().answer(hold, verdict);
                    gate.arm();
                });
            }
        }
    }

    /// Has the kernel hold what a rule could refuse. This must happen before a session's processes go on.
    pub fn arm(&self) {
        let mut state = self.engine.state();
        let mut holds = self.holds.borrow_mut();
        let mut needs: HashMap<Pid, Needs> = HashMap::default();
        for session in state.take_unarmed().iter().filter_map(|id| state.flow.sessions.get(id)) {
            let Some(root) = root_of(&state, session) else { continue };
            needs.insert(root, Needs::default());
            if !self.inert.borrow().iter().all(|name| session.rules.tables.is_inert_program(name)) {
                self.inert.take();
                holds.forget_inert();
            }
            if session.rules.policy.enabled() {
                let place = Place { cwd: &session.row.directory, home: &session.home };
                holds.protect(&session.rules.tables.protected_paths(&place));
            }
        }
        if needs.is_empty() {
            return;
        }
        // The kernel knows only the outermost host, which must be armed for every session below it.
        for session in state.flow.sessions.values() {
            root_of(&state, session).and_then(|root| needs.get_mut(&root)).into_iter().for_each(|all| all.add(session));
        }
        needs.into_iter().for_each(|(root, needs)| holds.arm(root, needs.arming()));
    }

    pub fn disarm(&self, hosts: &[Pid]) {
        hosts.iter().for_each(|host| self.holds.borrow_mut().disarm(*host));
    }

    pub fn timeouts(&self) -> u64 {
        self.holds.borrow().timeouts()
    }
}

fn root_of(state: &State, session: &Session) -> Option<Pid> {
    Some(state.flow.hosts.get(&session.host?)?.root)
}

/// What the sessions under one host ask of the gate.
#[derive(Default)]
struct Needs {
    is_enabled: bool,
    judges_all: bool,
    has_met_text: bool,
}

impl Needs {
    fn add(&mut self, session: &Session) {
        self.is_enabled |= session.rules.policy.enabled();
        self.judges_all |= session.rules.policy.needs_gate(&session.row.key.agent);
        self.has_met_text |= !session.exposures.is_empty();
    }

    fn arming(&self) -> Arming {
        let whose = |all| if all { Whose::All } else { Whose::Suspect };
        let arming =
            Arming { exec: whose(self.judges_all || self.has_met_text), files: true, send: whose(self.judges_all) };
        if self.is_enabled { arming } else { Arming::default() }
    }
}

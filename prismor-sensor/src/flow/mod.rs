//! Follows origins and tags through processes, channels and files. It does no I/O on anyone's files: it asks for a
//! [`Look`] and is told what was seen.

mod artifact;
mod channel;
mod clearing;
pub mod content;
mod host;
mod ids;
mod load;
mod mark;
mod named;
mod network;
mod origin;
pub mod proc;
mod process;
mod read;
mod record;
mod scope;
mod session;
mod settle;
mod sweep;
mod tap;
mod waiting;
mod write;

use std::rc::Rc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashlink::{LinkedHashMap, LruCache};
use prismor_policy::phrase::PhraseKey;
use prismor_policy::policy::Policy;
use prismor_policy::tables::{TableError, Tables};

pub use self::artifact::{Artifact, Evidence, Stamp, Whole};
use self::artifact::{Artifacts, Doubt, Watch};
pub use self::host::{Caller, Host};
pub use self::ids::*;
pub use self::load::{Cause, CleanRead, FileRef, Load};
pub use self::mark::Mark;
use self::origin::Origins;
pub use self::origin::Shared;
pub use self::process::{Process, Role};
pub use self::record::*;
pub use self::scope::{Call, Command, Scope, SharedScope, Trail, words};
pub use self::session::{Exposure, Session, SessionKey};
pub use self::settle::Look;
use crate::capture::{Capture, Change, ChannelId, Event, FileId, Follow, Losses, Object, ObjectId, Pid};

/// Channels have no end that capture reports, so the least recently used are forgotten.
const CHANNELS: usize = 16_384;
/// Inode times come from a clock that lags by up to a tick.
pub const CLOCK_SLACK: Time = SECOND / 50;

/// Drains this far apart mean that the daemon may have been frozen.
const STALL: Time = SECOND * 9 / 10;

/// A policy, with the tables that it extends.
pub struct Rules {
    pub policy: Policy,
    pub tables: Rc<Tables>,
}

impl Rules {
    pub fn new(policy: Policy) -> Result<Self, TableError> {
        Ok(Self { tables: Rc::new(Tables::new(&policy.sensor().tables)?), policy })
    }

    pub fn labels_paths(&self) -> bool {
        self.policy.enabled() && self.policy.ifc().is_some_and(|ifc| ifc.labels_paths())
    }
}

/// What the store knows at start.
pub struct Beginning {
    pub key: PhraseKey,
    pub last: LastIds,
    pub origins: Vec<OriginId>,
    pub gaps: Vec<Gap>,
}

pub struct Flow {
    pub key: PhraseKey,
    /// The system's. Each session has its own, tightened.
    pub rules: Rc<Rules>,
    /// What the store has yet to be told.
    pub journal: Vec<Record>,
    pub sessions: HashMap<SessionId, Session>,
    pub hosts: HashMap<Pid, Host>,
    pub processes: HashMap<Pid, Box<Process>>,
    pub origins: Origins,
    /// Sessions that have just met their first untrusted phrase.
    pub newly_exposed: Vec<SessionId>,
    /// When the latest drain began.
    pub now: Time,
    pub events: u64,
    pub edges: u64,
    archive: Rc<dyn Archive>,
    last: LastIds,
    own_program: Option<FileId>,
    session_ids: HashMap<SessionKey, SessionId>,
    artifacts: Artifacts,
    channels: LruCache<ChannelId, channel::Channel, RandomState>,
    sockets: LruCache<ChannelId, network::Yield, RandomState>,
    taps: tap::Taps,
    unsettled: LinkedHashMap<FileId, waiting::Waiting, RandomState>,
    /// The second, and how many files were settled in it with nobody asking.
    eager_looks: (Time, usize),
    gaps: Vec<Gap>,
    losses: Losses,
    last_stall: Gap,
    changed_sessions: HashSet<SessionId>,
    /// Processes whose entry in the kernel may need correcting.
    refollow: HashSet<Pid>,
    /// Channels whose mark the kernel could not know of.
    watch_channels: Vec<ChannelId>,
    /// Files with no history that the kernel watches all the same.
    needless_watches: Vec<FileId>,
}

impl Flow {
    pub fn new(beginning: Beginning, archive: Rc<dyn Archive>, rules: Rc<Rules>, own_program: Option<FileId>) -> Self {
        let mut origins = Origins::default();
        beginning.origins.into_iter().for_each(|origin| origins.restore(origin));
        Self {
            key: beginning.key,
            rules,
            journal: Vec::new(),
            sessions: HashMap::default(),
            hosts: HashMap::default(),
            processes: HashMap::default(),
            origins,
            newly_exposed: Vec::new(),
            eager_looks: (0, 0),
            now: now(),
            events: 0,
            edges: 0,
            archive,
            last: beginning.last,
            own_program,
            session_ids: HashMap::default(),
            artifacts: Artifacts::default(),
            channels: LruCache::with_hasher(CHANNELS, RandomState::default()),
            sockets: LruCache::with_hasher(CHANNELS, RandomState::default()),
            taps: tap::Taps::default(),
            unsettled: LinkedHashMap::default(),
            gaps: beginning.gaps,
            losses: Losses::default(),
            last_stall: Gap { start: 0, finish: 0 },
            changed_sessions: HashSet::default(),
            refollow: HashSet::default(),
            watch_channels: Vec::new(),
            needless_watches: Vec::new(),
        }
    }

    /// Takes note of a file that the store has.
    pub fn restore_artifact(&mut self, file: FileId, marked: bool, capture: &mut dyn Capture) {
        self.artifacts.note_stored(file);
        if marked {
            self.artifacts.marked += 1;
            capture.watch(ObjectId::File(file));
        }
    }

    pub fn marked_objects(&self) -> u64 {
        self.artifacts.marked
    }

    pub fn artifact(&mut self, file: FileId) -> Option<&Artifact> {
        self.artifacts.get(file, &*self.archive).map(|artifact| &*artifact)
    }

    /// Takes in every event that happened before this call.
    pub fn drain(&mut self, capture: &mut dyn Capture) {
        let since = std::mem::replace(&mut self.now, now());
        if self.now - since > STALL {
            self.last_stall = Gap { start: since, finish: self.now };
        }
        capture.drain(&mut |event| self.observe(event));
        let losses = capture.losses();
        if std::mem::replace(&mut self.losses, losses) != losses {
            let is_late = capture.counts_losses_late() && self.now - self.last_stall.finish < STALL;
            self.lose(Gap { start: if is_late { self.last_stall.start } else { since }, finish: now() });
        }
    }

    fn observe(&mut self, Event { actor, change }: Event<'_>) {
        self.events += 1;
        if matches!(change, Change::Exit) {
            return self.exit(actor.pid);
        }
        let mut process = self.take_process(&actor);
        match change {
            Change::Fork { child } => self.fork(&process, child),
            Change::Exec { program, arguments } => self.exec(&mut process, &program, arguments),
            Change::Arguments(arguments) => self.learn_arguments(&mut process, arguments),
            Change::Read(_) | Change::Write(_) if process.carries_nothing => self.pass_over(&change, &process),
            Change::Read(Object::File(file)) => self.read_file(&mut process, &file),
            Change::Read(Object::Channel(channel)) => self.read_channel(&mut process, channel),
            Change::Read(Object::Network { socket, peer }) => self.read_network(&mut process, socket, peer),
            Change::Write(Object::File(file)) => self.write_file(&mut process, &file),
            Change::Write(Object::Channel(channel)) => self.write_channel(&process, channel),
            Change::Output { stream, bytes } => {
                process.is_tap_cut |= bytes.is_none();
                process.download.into_iter().for_each(|origin| self.taps.record(origin, stream, bytes));
            }
            Change::Connect { socket, peer } => self.connect(&process, socket, peer),
            Change::Emptied(file) => self.empty(&mut process, file.id),
            Change::Named(file) => self.name(&process, &file),
            Change::Unlinked(file) => {
                if file.may_be_reused() {
                    self.empty(&mut process, file);
                }
                self.unlink(file);
            }
            Change::Write(Object::Network { .. }) | Change::Exit => {}
        }
        if process.wanted() != process.followed {
            self.refollow.insert(actor.pid);
        } else if process.followed == Follow::default() && process.host().is_none() {
            // It only touched a watched object, and its exit will not be reported.
            return;
        }
        self.processes.insert(actor.pid, process);
    }

    /// Whatever ran or changed in a gap may hold any origin, until its content says otherwise.
    pub fn lose(&mut self, gap: Gap) {
        let gap = match self.gaps.pop_if(|last| last.finish + SECOND >= gap.start) {
            Some(last) => Gap { start: last.start.min(gap.start), finish: last.finish.max(gap.finish) },
            None => gap,
        };
        self.gaps.push(gap);
        self.journal.push(Record::Gap(gap));
        self.taps = tap::Taps::default();
        let unknown = Mark::of_origin(OriginId::UNKNOWN);
        for session in self.sessions.values_mut() {
            session.inbox.gather(&unknown, 0);
            session.calls.iter().for_each(|call| call.trail.borrow_mut().read.gather(&unknown, 0));
        }
    }

    /// The gap in which a file last changed.
    fn gap_at(&self, changed: Time) -> Option<Gap> {
        let later = self.gaps.partition_point(|gap| gap.finish < changed);
        self.gaps.get(later).copied().filter(|gap| gap.start - CLOCK_SLACK <= changed)
    }

    /// Corrects the kernel's tables, which can only guess, and journals what has changed.
    pub fn reconcile(&mut self, capture: &mut dyn Capture) {
        for pid in std::mem::take(&mut self.refollow) {
            self.reconcile_process(pid, capture);
        }
        self.watch_channels.drain(..).for_each(|channel| capture.watch(ObjectId::Channel(channel)));
        let needless = self.needless_watches.drain(..).filter(|file| !self.artifacts.in_memory(*file));
        needless.for_each(|file| capture.unwatch(ObjectId::File(file)));
        self.artifacts.take_changed(|artifact| {
            let object = ObjectId::File(artifact.row.file);
            match (artifact.watch, artifact.is_marked()) {
                (Watch::On, true) | (Watch::Off, false) => {}
                (_, true) => {
                    capture.watch(object);
                    artifact.watch = Watch::On;
                }
                (_, false) => {
                    capture.unwatch(object);
                    artifact.watch = Watch::Unsure;
                }
            }
            self.journal.push(Record::Artifact(artifact.row.clone()));
        });
        let changed = self.changed_sessions.drain().filter_map(|id| self.sessions.get(&id));
        self.journal.extend(changed.map(|session| Record::Session(session.row.clone())));
    }

    /// Lets go of what the store can give back. Call only when the store has the whole journal.
    pub fn trim(&mut self) {
        self.artifacts.trim();
        self.origins.trim();
    }
}

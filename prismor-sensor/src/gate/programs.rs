//! What a program is, whatever it is named or linked as.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prismor_policy::tables::{FileClass, Tables};

use crate::capture::Pid;
use crate::decide::{Engine, Lane};
use crate::policies;

const DIRECTORIES: [&str; 7] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/snap/bin"];
const FRESH_FOR: Duration = Duration::from_secs(30);
/// Two programs of one size that start with the same this-many bytes are the same.
const COMPARED_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub struct Known {
    name: String,
    pub path: PathBuf,
    size: u64,
}

/// The critical programs that are installed, and when they were listed.
type Listing = Mutex<Option<(Instant, Vec<Known>)>>;

pub(super) struct Installed(Arc<Listing>);

impl Installed {
    /// Starts on the list before any exec waits for it.
    pub fn list(tables: &Tables) -> Self {
        let (list, names) = (Arc::<Listing>::default(), critical_names(tables));
        let shared = list.clone();
        tokio::task::spawn_blocking(move || renew(&shared, &names));
        Self(list)
    }

    /// The name to judge a program by: its file's, the one that it is called by, or that of the program it copies.
    pub async fn name_of(
        &self,
        engine: &Engine,
        tables: &Tables,
        pid: Pid,
        program: &Path,
        called: &str,
        compare: bool,
    ) -> String {
        let file_name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let called = called.rsplit('/').next().unwrap_or(called);
        if let Some(name) = [file_name.as_str(), called].into_iter().find(|name| tables.is_critical_program(name)) {
            return name.into();
        }
        if !compare || tables.file(program) == FileClass::System {
            return file_name;
        }
        let is_stale =
            self.0.lock().is_ok_and(|list| list.as_ref().is_none_or(|(listed, _)| listed.elapsed() > FRESH_FOR));
        let names = is_stale.then(|| critical_names(tables));
        let (list, path) = (
            self.0.clone(),
            Path::new(&format!("/proc/{}/root", pid.0)).join(program.strip_prefix("/").unwrap_or(program)),
        );
        let lane = Lane::Filesystem(std::hash::BuildHasher::hash_one(
            &foldhash::fast::FixedState::default(),
            program.parent(),
        ));
        // The old list comes first, since a cold disk can make a new one late.
        let search =
            move || original(&list, &path).or_else(|| renew(&list, &names?).and_then(|()| original(&list, &path)));
        let found = engine.workers.run(lane, search).await;
        let found = found.inspect_err(|error| tracing::warn!("{program:?} is judged by its name alone: {error}"));
        found.ok().flatten().unwrap_or(file_name)
    }
}

fn critical_names(tables: &Tables) -> HashSet<String> {
    tables.critical_programs().map(str::to_owned).collect()
}

fn renew(list: &Listing, names: &HashSet<String>) -> Option<()> {
    let listed = (Instant::now(), installed(names));
    *list.lock().ok()? = Some(listed);
    Some(())
}

/// The installed program of which this one is a copy.
fn original(list: &Listing, program: &Path) -> Option<String> {
    let size = fs::metadata(program).ok().filter(|found| found.is_file())?.len();
    let alike: Vec<_> = list.lock().ok()?.as_ref()?.1.iter().filter(|known| known.size == size).cloned().collect();
    let head = |file: File| {
        let mut bytes = Vec::new();
        file.take(COMPARED_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    let own = alike.first().and_then(|_| head(policies::open(program).ok()?))?;
    alike
        .into_iter()
        .find(|known| File::open(&known.path).ok().and_then(head).as_ref() == Some(&own))
        .map(|known| known.name)
}

/// Reading each directory once is far quicker than seeking every name in each.
pub fn installed(names: &HashSet<String>) -> Vec<Known> {
    let directories: BTreeSet<_> =
        DIRECTORIES.iter().filter_map(|directory| fs::canonicalize(directory).ok()).collect();
    let entries = directories.iter().filter_map(|directory| fs::read_dir(directory).ok()).flatten().flatten();
    let known = |entry: fs::DirEntry| {
        let (name, path) = (names.get(entry.file_name().to_str()?)?.clone(), entry.path());
        Some(Known { name, size: fs::metadata(&path).ok()?.len(), path })
    };
    entries.filter_map(known).collect()
}

//! Keeps the probes' list of protected paths, and copies of their files, up to date.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use prismor_common::hash;
use prismor_common::hold::{component_key, leaf_key};
use prismor_common::record::{Header, Kind};

use super::copy::{self, Copies, Undo};
use crate::capture::ebpf::HolderTables;

/// How many entries under one protected directory are tracked. The rest are still protected by their paths.
const MAX_ENTRIES: usize = 1024;
const MAX_LINKS: usize = 8;
const CHANGES: AddWatchFlags = AddWatchFlags::IN_CLOSE_WRITE
    .union(AddWatchFlags::IN_CREATE)
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_ATTRIB)
    .union(AddWatchFlags::IN_ONLYDIR);

/// A path that was asked for.
#[derive(Default)]
struct Root {
    /// Where it is without links: first its own entry, then what that leads to.
    places: Vec<PathBuf>,
    /// The files and directories there now, by key.
    entries: HashMap<u64, PathBuf>,
    copies: Copies,
}

pub struct Protected {
    roots: BTreeMap<PathBuf, Root>,
    inotify: Inotify,
    /// The roots that a change in each directory concerns.
    watches: HashMap<WatchDescriptor, (PathBuf, BTreeSet<PathBuf>)>,
}

/// Resolves as much of a path as exists, all but its last component.
fn resolve_parent(path: &Path) -> PathBuf {
    let resolved =
        path.ancestors().skip(1).find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)));
    resolved.map_or_else(|| path.into(), |(start, rest)| start.join(rest))
}

impl Protected {
    pub fn new() -> io::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
        Ok(Self { roots: BTreeMap::new(), inotify, watches: HashMap::new() })
    }

    pub fn changes(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// Adds a path, or looks at it afresh.
    pub fn add(&mut self, path: PathBuf, tables: &mut HolderTables) {
        let mut root = self.roots.remove(&path).unwrap_or_default();
        let follow = |place: &PathBuf| Some(resolve_parent(&place.parent()?.join(fs::read_link(place).ok()?)));
        root.places = std::iter::successors(Some(resolve_parent(&path)), follow).take(MAX_LINKS).collect();
        for place in root.places.iter().chain([&path]) {
            let names = place.iter().map(|name| component_key(hash::text(name.as_bytes())));
            let leaf = place.file_name().map(|name| leaf_key(hash::text(name.as_bytes())));
            let above = place.ancestors().map(|above| component_key(hash::text(above.join("").as_os_str().as_bytes())));
            for key in names.chain(above).chain(leaf).chain([hash::text(place.as_os_str().as_bytes())]) {
                let _ = tables.protected.insert(key, 1, 0);
            }
            // The parent is watched for the entry itself, and the grandparent in case the parent is replaced.
            for directory in place.ancestors().skip(1).filter(|directory| directory.is_dir()).take(2) {
                self.watch(directory, &path);
            }
        }

        let old_entries = std::mem::take(&mut root.entries);
        let mut old_copies = std::mem::take(&mut root.copies);
        let mut unvisited = root.places.clone();
        while let Some(place) = unvisited.pop().filter(|_| root.entries.len() < MAX_ENTRIES) {
            let Ok(entry) = copy::open_entry(&place) else { continue };
            let (Ok(key), Ok(metadata)) = (tables.control.file_key(entry.as_fd()), entry.metadata()) else { continue };
            if metadata.is_dir() {
                self.watch(&place, &path);
                let children = fs::read_dir(&place).into_iter().flatten().flatten();
                unvisited.extend(children.take(MAX_ENTRIES).map(|child| child.path()));
            } else {
                root.copies.renew(&mut old_copies, &place, &entry, &metadata);
            }
            let _ = tables.protected.insert(key.key(), 1, 0);
            root.entries.insert(key.key(), place);
        }
        for key in old_entries.keys().filter(|key| !root.entries.contains_key(key)) {
            if !self.roots.values().any(|other| other.entries.contains_key(key)) {
                let _ = tables.protected.remove(key);
            }
        }
        self.roots.insert(path, root);
    }

    fn watch(&mut self, directory: &Path, root: &Path) {
        if let Ok(watch) = self.inotify.add_watch(directory, CHANGES) {
            let (path, roots) = self.watches.entry(watch).or_default();
            *path = directory.canonicalize().unwrap_or_else(|_| directory.into());
            roots.insert(root.into());
        }
    }

    /// Looks again at each root in or above which something has changed.
    pub fn catch_up(&mut self, tables: &mut HolderTables) {
        let mut stale = BTreeSet::new();
        while let Ok(events) = self.inotify.read_events() {
            for event in events {
                if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
                    stale.extend(self.roots.keys().cloned());
                } else if event.mask.contains(AddWatchFlags::IN_IGNORED) {
                    stale.extend(self.watches.remove(&event.wd).into_iter().flat_map(|(_, roots)| roots));
                } else if let (Some((directory, roots)), Some(name)) = (self.watches.get(&event.wd), event.name) {
                    let changed = directory.join(name);
                    let overlaps = |place: &PathBuf| place.starts_with(&changed) || changed.starts_with(place);
                    let concerns = |path: &&PathBuf| {
                        overlaps(path) || self.roots.get(*path).is_some_and(|root| root.places.iter().any(overlaps))
                    };
                    stale.extend(roots.iter().filter(concerns).cloned());
                }
            }
        }
        stale.into_iter().for_each(|path| self.add(path, tables));
    }

    /// The protected entry that an act touches: where it is without links, and its path as it was asked for.
    pub fn find(&self, path: Option<&Path>, act: &Header) -> Option<(PathBuf, PathBuf)> {
        let [file, directory] = act.aliases;
        // Putting a directory or a link above a protected path changes it, if that brings something there.
        let brings =
            |place: &Path| act.kind == Kind::HOLD_NAME && (act.is_early != 0 || place.symlink_metadata().is_ok());
        let known = |key| self.roots.values().find_map(|root| root.entries.get(&key));
        let in_known_directory = || Some(known(directory)?.join(path?.file_name()?));
        let candidates = [path.map(Path::to_owned), known(file).cloned(), in_known_directory()];
        candidates.into_iter().flatten().find_map(|actual| {
            let asked = self.roots.iter().find_map(|(asked, root)| {
                root.places.iter().chain([asked]).find_map(|place| match actual.strip_prefix(place) {
                    Ok(rest) => Some(asked.iter().chain(rest).collect()),
                    Err(_) => (place.starts_with(&actual) && brings(place)).then(|| asked.clone()),
                })
            })?;
            Some((actual, asked))
        })
    }

    /// How to take back an act. `seen` is the held process's own way to the entry.
    pub fn undo(&mut self, act: &Header, place: &Path, seen: &Path, tables: &mut HolderTables) -> Option<Undo> {
        // A rename leaves the copy of the file that it replaced alone, so a person's last save can be taken in first.
        if act.kind == Kind::HOLD_NAME && act.is_early == 0 {
            self.catch_up(tables);
        }
        Undo::plan(act, place, seen, self.roots.values().map(|root| &root.copies))
    }
}

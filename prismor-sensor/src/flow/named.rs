//! Reads that capture did not report: a file that a call names, or that a process had open before it was followed.

use std::path::Path;

use prismor_policy::tables::FileClass;
use prismor_policy::tag::{Tag, TagSet};

use super::{Artifact, CleanRead, Evidence, FileRef, Flow, Mark, Process, Role, Session, SessionId, Stamp};
use crate::capture::{File, FileId, Pid};

impl Flow {
    /// The tags that a file with this mark has by its name alone.
    pub fn tags_of_name(&self, session: SessionId, path: &Path, mark: &Mark, is_secret: bool) -> TagSet {
        let of_path = |session: &Session| Some(session.rules.policy.ifc()?.path_labels(path, Some(&session.home)));
        let labels =
            self.sessions.get(&session).and_then(of_path).filter(|_| !mark.tags().contains(&Tag::relabelled()));
        labels.into_iter().flatten().chain(is_secret.then(|| Tag::data("secret"))).collect()
    }

    /// The same for a person's copier, under the system's policy. A secret's name counts only in a session.
    pub(super) fn labels_for_copier(&mut self, process: &Process, file: &File<'_>) -> TagSet {
        let is_relabelled = |artifact: &Artifact| artifact.row.mark.tags().contains(&Tag::relabelled());
        if !process.may_copy_labels || self.artifact(file.id).is_some_and(is_relabelled) {
            return TagSet::new();
        }
        self.rules.policy.ifc().map(|ifc| ifc.path_labels(file.path, None)).unwrap_or_default()
    }

    pub fn tags_of_unmarked(&self, session: SessionId, path: &Path) -> TagSet {
        self.tags_of_name(session, path, &Mark::default(), self.rules.tables.file(path) == FileClass::Credentials)
    }

    /// Whether the file has no history, and did not change while capture was blind.
    pub fn is_stranger(&mut self, file: FileId, stamp: Stamp) -> bool {
        self.artifact(file).is_none() && self.gap_at(stamp.changed).is_none()
    }

    /// Notes where a file is and how it looks now. Returns whether it is marked.
    pub fn met(&mut self, file: &FileRef, stamp: Stamp) -> bool {
        self.suspect_if_missed(file, stamp);
        let Some(known) = self.artifact(file.id) else { return false };
        let is_stale = known.settled.as_ref().is_some_and(|settled| settled.stamp != stamp);
        let is_reborn = known.row.gone && file.id.may_be_reused();
        if !is_stale && !is_reborn && known.row.path == file.path {
            return known.row.mark.spreads();
        }
        let Some(artifact) = self.artifacts.change(file.id, &*self.archive) else { return false };
        (artifact.row.path, artifact.seen_by) = (file.path.clone(), file.seen_by);
        artifact.row.gone &= !is_reborn;
        if is_stale {
            artifact.content_changed();
        }
        artifact.row.mark.spreads()
    }

    /// Returns what the file gives the call that names it.
    pub fn read_named(
        &mut self,
        session: SessionId,
        pid: Pid,
        tool: &str,
        file: &FileRef,
        stamp: Stamp,
    ) -> (Mark, Evidence) {
        let uid = self.sessions.get(&session).map_or(0, |session| session.row.key.uid);
        let mut program = self.rules.tables.program(Path::new(""), &[]);
        program.name = tool.into();
        let mut reader = Process::new(pid, uid, Role::Outsider, program, self.now);
        let class = self.rules.tables.file(&file.path);
        // A file that a call names is the call's input, whatever else it is.
        let mut mark = self
            .read_artifact(&mut reader, &[session], file, stamp, FileClass::Data)
            .map(|reading| reading.mark)
            .unwrap_or_default();
        mark.add(&Mark::of_tags(self.tags_of_name(session, &file.path, &mark, class == FileClass::Credentials)));
        if mark.origins().is_empty() {
            self.note_clean_read(&reader, &[session], CleanRead { file: file.clone(), at: self.now });
        }
        let is_live = mark.origins().iter().any(|origin| self.origins.is_live(*origin));
        (mark, self.artifact(file.id).filter(|_| is_live).map_or(Evidence::None, |artifact| artifact.row.evidence))
    }

    pub fn read_already(&mut self, pid: Pid, file: &FileRef, stamp: Stamp) {
        let Some(mut process) = self.processes.remove(&pid) else { return };
        self.read_file(&mut process, &File { id: file.id, path: &file.path, size: stamp.size, changed: stamp.changed });
        self.processes.insert(pid, process);
        self.refollow.insert(pid);
    }
}

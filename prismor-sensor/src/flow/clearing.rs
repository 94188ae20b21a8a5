//! Changes to marks that no process made: a person's trust, labels handed back, the census, and retention.

use super::{ArtifactId, Doubt, FileRef, Flow, Mark};
use crate::capture::{Capture, FileId, ObjectId};

impl Flow {
    /// Replaces a file's mark. Returns its row, and the mark that it had.
    pub fn remark(&mut self, file: &FileRef, change: impl FnOnce(&Mark) -> Mark) -> Option<(ArtifactId, Mark)> {
        let artifact = self.artifacts.change_or_create(file, &*self.archive, &mut self.last.artifact)?;
        let mark = change(&artifact.row.mark);
        let before = std::mem::replace(&mut artifact.row.mark, mark);
        artifact.row.whole.take_if(|_| artifact.row.mark.origins().is_empty());
        (artifact.row.updated, artifact.doubt) = (self.now, Doubt::Never);
        artifact.content_changed();
        Some((artifact.row.id, before))
    }

    /// A search found the file nowhere. One that moved meanwhile may have dodged it.
    pub fn found_gone(&mut self, file: &FileRef) {
        if self.artifact(file.id).is_some_and(|artifact| artifact.row.path == file.path) {
            self.unlink(file.id);
        }
    }

    /// The store has dropped this file. Call only when it has the whole journal.
    pub fn forget_artifact(&mut self, file: FileId, was_marked: bool, capture: &mut dyn Capture) {
        self.artifacts.forget(file);
        if was_marked {
            self.artifacts.marked = self.artifacts.marked.saturating_sub(1);
            capture.unwatch(ObjectId::File(file));
        }
    }
}

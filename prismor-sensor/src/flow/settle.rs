//! Confirmation: the content says whether an origin's text is where the kernel says that it may be.

use std::io;
use std::sync::Arc;

use prismor_policy::phrase::{Overlap, PhraseSet};
use prismor_policy::tag::TagSet;

use super::artifact::Settled;
use super::content::Content;
use super::waiting::{Reader, WRITING_TIME};
use super::{Artifact, Doubt, Evidence, Exposure, FileRef, Flow, Mark, OriginId, Record, Shared, VersionRow, Whole};
use crate::capture::FileId;

const FEW_ORIGINS: usize = 16;

/// A request to read a file.
#[derive(Debug)]
pub struct Look {
    pub file: FileRef,
    /// Set if its origins have yet to learn it.
    pub whole: Option<Box<Whole>>,
    /// The phrases of its origins, when the mark is in doubt and they are few.
    pub origins: Option<Vec<Arc<PhraseSet>>>,
    pub is_doubted: bool,
    changes: u32,
    writer_had_gone: bool,
}

impl Flow {
    /// What the file confirms, if nothing has changed since it was looked at.
    pub fn confirmed_now(&mut self, file: FileId) -> Option<Vec<(OriginId, Arc<PhraseSet>)>> {
        let artifact = self.artifacts.get(file, &*self.archive)?;
        let settled = artifact.settled.as_ref().filter(|settled| settled.mark == artifact.row.mark.id())?;
        let live = settled.shared.iter().filter(|(origin, _)| self.origins.is_live(*origin));
        (!self.origins.learnt_since(&artifact.row.mark, settled.lessons)).then(|| live.cloned().collect())
    }

    pub(super) fn tell(&mut self, reader: &Reader, shared: &[(OriginId, Arc<PhraseSet>)]) {
        for (origin, phrases) in shared {
            let exposure =
                Exposure { origin: *origin, edge: Some(reader.edge), at: reader.at, phrases: Some(phrases.clone()) };
            self.expose(reader.session, exposure);
        }
        if let Some(session) = self.sessions.get_mut(&reader.session) {
            session.loaded_untrusted |= reader.is_instructions && !shared.is_empty();
        }
    }

    /// The content that these readers saw is about to be beyond reach, so the last look at it has to do.
    pub(super) fn answer_readers(&mut self, file: FileId) {
        let readers = self.unsettled.remove(&file).map(|waiting| waiting.readers).unwrap_or_default();
        let shared = self
            .artifact(file)
            .and_then(|artifact| Some(artifact.settled.as_ref()?.shared.clone()))
            .unwrap_or_default();
        readers.iter().for_each(|reader| self.tell(reader, &shared));
    }

    /// `None` means that there is nothing to find out.
    pub fn look_at(&mut self, file: FileId) -> Option<Look> {
        let is_fresh = self.confirmed_now(file).is_some();
        let is_open = |artifact: &Artifact| artifact.row.mark.spreads() && (!is_fresh || artifact.spared_at.is_some());
        let Some(artifact) = self.artifacts.get(file, &*self.archive).filter(|artifact| is_open(artifact)) else {
            self.answer_readers(file);
            return None;
        };
        let whole = artifact.row.whole.clone().filter(|whole| whole.sealed.is_none());
        let writer_had_gone =
            whole.as_ref().and_then(|whole| whole.writer).is_none_or(|pid| !self.processes.contains_key(&pid));
        let candidates = Some(self.origins.candidates(&artifact.row.mark))
            .filter(|few| artifact.doubt != Doubt::Never && few.len() <= FEW_ORIGINS);
        let origins = candidates.map(|few| {
            few.into_iter().flat_map(|origin| self.origins.phrases(origin, &*self.archive).runs().to_vec()).collect()
        });
        Some(Look {
            file: artifact.file(),
            whole,
            origins,
            is_doubted: artifact.doubt != Doubt::Never,
            changes: artifact.changes,
            writer_had_gone,
        })
    }

    pub fn saw(&mut self, look: &Look, seen: io::Result<Content>) {
        let content = match seen {
            Ok(content) => content,
            Err(error) => return self.could_not_see(look.file.id, &error),
        };
        let Some(artifact) = self.artifacts.change(look.file.id, &*self.archive) else { return };
        let is_current = artifact.changes == look.changes;
        if artifact.row.mark.has(OriginId::UNKNOWN) {
            // A copy made while capture was blind is known by its hash, even if it is packed.
            if let Some((mark, whole)) = content.sha256.and_then(|sha256| self.archive.marked_content(&sha256)) {
                artifact.row.mark.add(&mark);
                (artifact.row.whole, artifact.doubt) = (artifact.row.whole.take().or(whole), Doubt::Never);
            }
        }
        artifact.row.whole.take_if(|whole| whole.sealed.is_some() && whole.sealed != content.sha256);
        let candidates = self.origins.candidates(&artifact.row.mark);
        let is_as_asked = |asked: &Whole| artifact.row.whole.as_ref().is_some_and(|whole| whole.continues(asked));
        let whole = look.whole.as_deref().filter(|asked| is_as_asked(asked));
        let mut downloaded = content.downloaded.as_ref().map(|part| part.phrases.len());
        let mut shared = Vec::new();
        if let Some((whole, part)) = whole.zip(content.downloaded.as_ref()) {
            let lessons = self.lessons(&whole.origins, &content.phrases, part, whole.has_unseen_input);
            downloaded = lessons.iter().map(|(_, phrases)| phrases.len()).max().or(downloaded);
            for (origin, phrases) in lessons {
                if candidates.contains(&origin) && !phrases.is_empty() {
                    self.teach(origin, &phrases);
                    let overlap = prismor_policy::phrase::overlap(&content.phrases, &phrases);
                    shared.push(Shared { origin, phrases, overlap });
                }
            }
        }
        let others: Vec<_> =
            candidates.into_iter().filter(|origin| shared.iter().all(|known| known.origin != *origin)).collect();
        shared.extend(self.confirm(&content.phrases, &others));
        let made_of = shared.iter().find(|shared| shared.overlap == Overlap::Most).map(|shared| shared.origin);
        let shared: Vec<_> = shared.into_iter().map(|shared| (shared.origin, shared.phrases)).collect();
        let waiting = if is_current { self.unsettled.remove(&look.file.id) } else { None };
        let readers = waiting
            .map(|waiting| waiting.readers)
            .or_else(|| Some(std::mem::take(&mut self.unsettled.get_mut(&look.file.id)?.readers)));
        for reader in readers.unwrap_or_default() {
            self.tell(&reader, &shared);
            self.journal.extend((!shared.is_empty()).then_some(Record::EdgeEvidence(reader.edge, Evidence::Confirmed)));
        }
        if is_current {
            let settled = Settled { stamp: content.stamp, mark: 0, lessons: self.origins.lessons, shared, made_of };
            self.conclude(look, &content, settled, downloaded.is_some_and(|count| count < content.phrases.len()));
        }
    }

    fn conclude(&mut self, look: &Look, content: &Content, mut settled: Settled, holds_other_text: bool) {
        let Some(artifact) = self.artifacts.change(look.file.id, &*self.archive) else { return };
        let row = &mut artifact.row;
        let confirmed: Vec<_> = settled.shared.iter().map(|(origin, _)| *origin).collect();
        if look.writer_had_gone {
            row.whole.take_if(|whole| !whole.pure || holds_other_text);
            row.whole
                .iter_mut()
                .for_each(|whole| (whole.sealed, whole.others, whole.call_text) = (content.sha256, Vec::new(), None));
        }
        let keeps_possible = row.whole.is_some()
            || artifact.doubt == Doubt::Never
            || (artifact.doubt == Doubt::IfLegible && content.may_hide_text);
        let would_lose = !keeps_possible && row.mark.origins().iter().any(|origin| !confirmed.contains(origin));
        let since = artifact.spared_at.unwrap_or(self.now);
        let is_spared = would_lose && content.may_be_mid_write && self.now - since < WRITING_TIME;
        row.mark = row.mark.keeping(|origin| (keeps_possible || is_spared) && self.origins.is_live(origin), |_| true);
        row.mark.add(&Mark::new(confirmed.clone(), TagSet::new()));
        let whole_of = row
            .whole
            .as_ref()
            .filter(|whole| whole.pure)
            .and_then(|whole| whole.origins.iter().copied().find(|origin| row.mark.has(*origin)));
        row.evidence = match (whole_of, confirmed.is_empty()) {
            (Some(_), _) => Evidence::Whole,
            (None, false) => Evidence::Confirmed,
            (None, true) => Evidence::of(&row.mark),
        };
        row.updated = self.now;
        if row.evidence >= Evidence::Confirmed {
            row.hops = 0;
            self.journal
                .extend(artifact.unconfirmed_writes.drain(..).map(|edge| Record::EdgeEvidence(edge, row.evidence)));
        }
        if let Some(sha256) = content.sha256.filter(|_| row.mark.spreads() && content.stamp.size > 0) {
            let (mark, evidence, size) = (row.mark.clone(), row.evidence, content.stamp.size);
            self.journal.push(Record::Version(VersionRow {
                artifact: row.id,
                sha256,
                at: self.now,
                size,
                mark,
                evidence,
                confirmed,
            }));
        }
        (settled.mark, settled.made_of) = (row.mark.id(), whole_of.or(settled.made_of));
        (artifact.settled, artifact.spared_at) = (Some(Box::new(settled)), is_spared.then_some(since));
        if is_spared {
            self.settle_again(look.file.id, since + WRITING_TIME);
        } else {
            artifact.doubt = Doubt::Never;
        }
    }

    fn could_not_see(&mut self, file: FileId, error: &io::Error) {
        if error.kind() == io::ErrorKind::NotFound {
            self.answer_readers(file);
            return self.unlink(file);
        }
        tracing::debug!("a marked file cannot be read: {error}");
        let readers = self.unsettled.remove(&file).map(|waiting| waiting.readers).unwrap_or_default();
        let Some(artifact) = self.artifacts.change(file, &*self.archive) else { return };
        if artifact.row.evidence == Evidence::Possible {
            artifact.row.evidence = Evidence::Incomplete;
        }
        // What cannot be settled is never taken for clean: all of its origins' phrases count.
        let origins = artifact.row.mark.origins().to_vec();
        for (reader, origin) in readers.iter().flat_map(|reader| origins.iter().map(move |origin| (reader, *origin))) {
            self.expose(reader.session, Exposure { origin, edge: Some(reader.edge), at: reader.at, phrases: None });
        }
    }
}

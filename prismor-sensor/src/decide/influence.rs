//! Whether untrusted text steers an act: the session has read a phrase that joins the act to its target.

use std::os::unix::fs::MetadataExt;

use prismor_policy::action::{Act, Cue, targets};
use prismor_policy::phrase::Phrase;

use super::{Engine, Lane, PATIENCE};
use crate::flow::{Cause, CleanRead, EdgeId, Exposure, OriginId, SECOND, SessionId, content};

/// How an origin steers an act.
#[derive(Clone, Debug)]
pub struct Steer {
    pub origin: OriginId,
    pub edge: Option<EdgeId>,
    /// The words that were reused. With none, the origin's code is performing the act.
    pub phrase: Option<String>,
}

/// One target that untrusted text named.
struct Match {
    cue: Cue,
    spellings: Vec<Phrase>,
    exposure: Exposure,
}

impl Engine {
    /// `own_files` excuse a phrase whenever they were read: they are the user's own code that is running the act.
    pub async fn steer_by_text(&self, id: SessionId, acts: &[Act], own_files: &[CleanRead]) -> Option<Steer> {
        let targets = targets(acts, &self.key);
        if targets.is_empty() {
            return None;
        }
        let awaited = self.state().flow.awaited_by(Some(id));
        self.settle(awaited, PATIENCE).await;
        let mut matches: Vec<Match> = {
            let flow = &mut self.state().flow;
            let exposed = |cues: Vec<Cue>| {
                flow.sessions
                    .get(&id)
                    .filter(|session| !cues.iter().any(|cue| session.prompted.contains(cue.phrase)))?;
                let (cue, exposure) =
                    cues.iter().find_map(|cue| Some((cue.clone(), flow.exposure_to(id, cue.phrase)?)))?;
                Some(Match { cue, spellings: cues.iter().map(|cue| cue.phrase).collect(), exposure })
            };
            targets.into_iter().filter_map(exposed).collect()
        };
        self.drop_familiar(id, &mut matches, own_files).await;
        let first = matches.into_iter().next()?;
        Some(Steer { origin: first.exposure.origin, edge: first.exposure.edge, phrase: Some(first.cue.text) })
    }

    /// Drops what the session first met in an unmarked file. Those files are read only now, when a block is at stake.
    async fn drop_familiar(&self, id: SessionId, matches: &mut Vec<Match>, own_files: &[CleanRead]) {
        let Some(latest) = matches.iter().map(|found| found.exposure.at).max() else { return };
        let mut reads: Vec<(CleanRead, bool)> = {
            let flow = &mut self.state().flow;
            let earlier = flow
                .sessions
                .get(&id)
                .into_iter()
                .flat_map(|session| &session.clean_reads)
                .filter(|read| read.at <= latest);
            let mut reads: Vec<_> = own_files
                .iter()
                .map(|read| (read.clone(), true))
                .chain(earlier.map(|read| (read.clone(), false)))
                .collect();
            reads.retain(|(read, _)| {
                flow.artifact(read.file.id).is_none_or(|artifact| artifact.row.mark.origins().is_empty())
            });
            reads
        };
        let mut seen = foldhash::HashSet::default();
        reads.retain(|(read, _)| seen.insert(read.file.id));
        let Some(lane) = reads.first().map(|(read, _)| Lane::Filesystem(read.file.id.filesystem)) else { return };
        let wanted: Vec<_> = matches.iter().map(|found| (found.spellings.clone(), found.exposure.at)).collect();
        let (files, key) = (self.files.clone(), self.key.clone());
        let search = move || {
            let mut familiar = vec![false; wanted.len()];
            for (read, is_own_code) in &reads {
                let Ok(file) = files.open(read.file.id, &read.file.path, read.file.seen_by) else { continue };
                let is_as_read = file.metadata().is_ok_and(|found| found.mtime().saturating_mul(SECOND) <= read.at);
                let Some(bytes) = is_as_read.then(|| content::read(&file, content::MAX_OTHER_BYTES).ok()).flatten()
                else {
                    continue;
                };
                let phrases = key.phrases(&bytes);
                for ((spellings, exposed), familiar) in wanted.iter().zip(&mut familiar) {
                    *familiar |= (*is_own_code || read.at <= *exposed)
                        && spellings.iter().any(|phrase| phrases.contains(*phrase));
                }
            }
            familiar
        };
        let mut familiar = self.workers.run(lane, search).await.unwrap_or_default().into_iter();
        matches.retain(|_| familiar.next() != Some(true));
    }

    /// The first of these files that is wholly or largely untrusted.
    pub async fn steer_by_code(&self, code: &[Cause]) -> Option<Steer> {
        self.settle(code.iter().filter(|cause| cause.made_of.is_none()).map(|cause| cause.file.id), PATIENCE).await;
        let flow = &mut self.state().flow;
        code.iter().find_map(|cause| {
            let now = flow.artifact(cause.file.id).and_then(|artifact| artifact.settled.as_ref()?.made_of);
            let origin = cause.made_of.or(now).filter(|origin| flow.origins.is_live(*origin))?;
            Some(Steer { origin, edge: Some(cause.edge), phrase: None })
        })
    }

    /// Whether the user named every target of every act.
    pub fn user_named(&self, id: SessionId, acts: &[Act]) -> bool {
        let targets = targets(acts, &self.key);
        let state = self.state();
        let is_typed = |cues: &Vec<Cue>| {
            state
                .flow
                .sessions
                .get(&id)
                .is_some_and(|session| cues.iter().any(|cue| session.prompted.contains(cue.phrase)))
        };
        !targets.is_empty() && targets.iter().all(is_typed)
    }
}

//! The files that a call names. Each counts as read just before the call.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use prismor_policy::action::{Act, InputRole, NamedInput};
use prismor_policy::tables::Place;
use prismor_policy::tag::TagSet;

use super::state::Setting;
use super::user::{self, View};
use super::{Engine, PATIENCE, Peer};
use crate::capture::Files;
use crate::flow::{Evidence, FileRef, Mark, SessionId, Stamp, content};

const MAX_INPUTS: usize = 64;
/// Of a script or an SQL file, this much is searched for critical acts. The gate sees the rest when it runs.
const MAX_TEXT_BYTES: u64 = 8 << 20;

/// A regular file that the client can read.
pub struct Input {
    pub file: FileRef,
    pub stamp: Stamp,
    pub owner: u32,
    text: Vec<u8>,
}

/// What a call's files add to it.
#[derive(Default)]
pub struct Inputs {
    pub tags: TagSet,
    pub acts: Vec<Act>,
    pub paths: Vec<Arc<Path>>,
}

fn open(view: &View, files: &dyn Files, peer: Peer, path: &Path, wants_text: bool) -> io::Result<Input> {
    let opened = view.open(path)?;
    let (metadata, real) = (opened.metadata()?, user::real_path(&opened).unwrap_or_else(|_| path.into()));
    let file = FileRef { id: files.identify(opened.as_fd())?, path: real.into(), seen_by: Some(peer.pid) };
    let text = if wants_text { content::read(&opened, MAX_TEXT_BYTES)? } else { Vec::new() };
    Ok(Input { file, stamp: Stamp::of(&metadata), owner: metadata.uid(), text })
}

impl Engine {
    /// Finds the file that a person asks about, and brings its mark up to date.
    pub async fn find(&self, peer: Peer, path: &Path) -> io::Result<Input> {
        let (files, named) = (self.files.clone(), path.to_owned());
        let input =
            self.workers.run(peer.lane(path), move || open(&peer.view()?, &*files, peer, &named, false)).await??;
        let lessons = {
            let mut state = self.state();
            state.drain();
            state.flow.met(&input.file, input.stamp);
            state.flow.awaited_by(None)
        };
        self.settle(lessons, PATIENCE).await;
        self.settle([input.file.id], PATIENCE).await;
        Ok(input)
    }

    /// A file is about to get another name, so the tags that come from this one become its mark.
    pub async fn pin_tags_of_name(&self, id: SessionId, peer: Peer, path: &Path) {
        let tags = {
            let flow = &self.state().flow;
            Mark::of_tags(flow.tags_of_unmarked(id, path))
        };
        if !tags.is_empty()
            && let Ok(input) = self.find(peer, path).await
        {
            let mut state = self.state();
            state.flow.remark(&input.file, |mark| Mark::new(mark.origins().to_vec(), mark.tags() | tags.tags()));
            state.commit();
        }
    }

    /// Most files add nothing to a call, and the kernel's cache can show that sooner than a worker wakes.
    fn is_surely_plain(&self, id: SessionId, view: &View, input: &NamedInput) -> bool {
        let flow = &mut self.state().flow;
        if input.role != InputRole::Data || !flow.tags_of_unmarked(id, &input.path).is_empty() {
            return false;
        }
        match view.glimpse(&input.path, true) {
            Ok(Some((found, stamp))) => {
                user::real_path(&found).is_ok_and(|real| flow.tags_of_unmarked(id, &real).is_empty())
                    && self.files.identify_at_once(found.as_fd()).is_some_and(|file| flow.is_stranger(file, stamp))
            }
            absent => absent.is_ok(),
        }
    }

    pub async fn read_inputs(&self, id: SessionId, peer: Peer, tool: &str, named: &[NamedInput], cwd: &Path) -> Inputs {
        let mut inputs = Inputs::default();
        let named: Vec<_> = named.iter().take(MAX_INPUTS).cloned().collect();
        let Some(lane) = named.first().map(|first| peer.lane(&first.path)) else { return inputs };
        if peer.view().is_ok_and(|view| named.iter().all(|input| self.is_surely_plain(id, &view, input))) {
            return inputs;
        }
        let (files, wanted) = (self.files.clone(), named.clone());
        let open_all = move || {
            let view = peer.view().ok()?;
            let has_acts = |input: &NamedInput| !matches!(input.role, InputRole::Data | InputRole::Upload);
            Some(
                wanted
                    .iter()
                    .map(|input| open(&view, &*files, peer, &input.path, has_acts(input)).ok())
                    .collect::<Vec<_>>(),
            )
        };
        let opened = self.workers.run(lane, open_all).await.ok().flatten().unwrap_or_default();
        let (marked, lessons) = {
            let flow = &mut self.state().flow;
            let marked: Vec<_> = opened
                .iter()
                .flatten()
                .filter(|input| flow.met(&input.file, input.stamp))
                .map(|input| input.file.id)
                .collect();
            let lessons = if marked.is_empty() { Vec::new() } else { flow.awaited_by(None) };
            (marked, lessons)
        };
        self.settle(lessons, PATIENCE / 4).await;
        self.settle(marked, PATIENCE).await;
        let mut state = self.state();
        let Some(Setting { rules, home, .. }) = state.setting(id) else { return inputs };
        for (index, named) in named.iter().enumerate() {
            // A directory, a link, or a file that is not there yet still has the labels of its name.
            let input = opened.get(index).and_then(Option::as_ref);
            if input.is_none_or(|input| *input.file.path != named.path) {
                inputs.tags.extend(state.flow.tags_of_name(id, &named.path, &Mark::default(), false));
            }
            let Some(input) = input else { continue };
            let (mark, evidence) = state.flow.read_named(id, peer.pid, tool, &input.file, input.stamp);
            inputs.tags.extend(state.flow_tags(id, &mark, evidence >= Evidence::Confirmed));
            inputs.acts.extend(rules.tables.analyse_input(
                named,
                &String::from_utf8_lossy(&input.text),
                &Place { cwd, home: &home },
            ));
            inputs.paths.push(input.file.path.clone());
        }
        inputs
    }
}

//! What the processes that downloaded something wrote. Where their output is mixed with text that cannot be looked up,
//! this says which part can be the download's.

use std::sync::Arc;

use hashlink::LinkedHashMap;
use prismor_policy::phrase::PhraseSet;

use super::{Flow, OriginId, content};
use crate::capture::Stream;

/// Past either of these, the oldest downloads are forgotten.
const MAX_BYTES: usize = 4 << 20;
const MAX_DOWNLOADS: usize = 1024;
const MAX_STREAMS: usize = 16;

#[derive(Default)]
struct Tap {
    streams: Vec<(Stream, Vec<u8>)>,
    /// Worked out when first needed.
    summary: Option<Summary>,
    /// Its program is a fetcher, which adds no words of its own.
    is_verbatim: bool,
    /// A program has read it, and may have decoded it.
    was_filtered: bool,
}

struct Summary {
    phrases: Arc<PhraseSet>,
    may_hide_text: bool,
}

/// Holds only the downloads whose output is known in full.
#[derive(Default)]
pub(super) struct Taps {
    downloads: LinkedHashMap<OriginId, Tap>,
    bytes: usize,
}

impl Taps {
    pub fn open(&mut self, origin: OriginId, is_verbatim: bool) {
        self.downloads.insert(origin, Tap { is_verbatim, ..Tap::default() });
        self.trim();
    }

    /// `None` is output that capture could not copy.
    pub fn record(&mut self, origin: OriginId, stream: Stream, bytes: Option<&[u8]>) {
        let Some((tap, bytes)) = self.downloads.get_mut(&origin).zip(bytes) else { return self.close(origin) };
        let has_room = tap.streams.len() < MAX_STREAMS;
        match tap.streams.iter_mut().rfind(|(known, _)| *known == stream) {
            Some((_, text)) => text.extend(bytes),
            None if has_room => tap.streams.push((stream, bytes.into())),
            None => return self.close(origin),
        }
        tap.summary = None;
        self.bytes += bytes.len();
        self.trim();
    }

    pub fn note_filter(&mut self, origins: &[OriginId]) {
        for origin in origins {
            self.downloads.get_mut(origin).into_iter().for_each(|tap| tap.was_filtered = true);
        }
    }

    fn close(&mut self, origin: OriginId) {
        let streams = self.downloads.remove(&origin).into_iter().flat_map(|tap| tap.streams);
        self.bytes -= streams.map(|(_, text)| text.len()).sum::<usize>();
    }

    fn trim(&mut self) {
        while (self.bytes > MAX_BYTES || self.downloads.len() > MAX_DOWNLOADS)
            && let Some((&oldest, _)) = self.downloads.front()
        {
            self.close(oldest);
        }
    }
}

impl Flow {
    /// A terminal in between, as under `script`, hides that a download reached a result.
    pub fn teach_from_taps(&mut self, origins: &[OriginId], result: &PhraseSet) {
        for &origin in origins {
            if self.taps.downloads.get(&origin).is_some_and(|tap| tap.is_verbatim)
                && self.origins.phrases(origin, &*self.archive).runs().is_empty()
                && let Some(written) = self.tapped_phrases(origin)
            {
                self.teach(origin, &Arc::new(result.intersection(&written)));
            }
        }
    }

    /// Every phrase that can have come from a download, if that is known.
    pub(super) fn tapped_phrases(&mut self, origin: OriginId) -> Option<Arc<PhraseSet>> {
        let tap = self.taps.downloads.get_mut(&origin)?;
        let texts = || tap.streams.iter().map(|(_, text)| text.as_slice());
        let summary = tap.summary.get_or_insert_with(|| Summary {
            phrases: Arc::new(self.key.phrases(&texts().collect::<Vec<_>>().join(&b'\n'))),
            may_hide_text: texts().any(content::may_unfold),
        });
        (!tap.was_filtered || !summary.may_hide_text).then(|| summary.phrases.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_and_a_cut_download_is_not_kept() {
        let (mut rng, mut taps) = (fastrand::Rng::with_seed(7), Taps::default());
        for last in 1..3000 {
            taps.open(OriginId(last), true);
            let (origin, bytes) = (OriginId(rng.i64(1.max(last - 5)..=last)), vec![b'a'; rng.usize(..20_000)]);
            let is_cut = rng.u8(..10) == 0;
            taps.record(origin, Stream(rng.u64(..3)), (!is_cut).then_some(&bytes));
            assert!(!is_cut || !taps.downloads.contains_key(&origin));
            let held = taps.downloads.values().flat_map(|tap| &tap.streams).map(|(_, text)| text.len());
            assert_eq!(held.sum::<usize>(), taps.bytes);
            assert!(taps.bytes <= MAX_BYTES && taps.downloads.len() <= MAX_DOWNLOADS);
        }
    }
}

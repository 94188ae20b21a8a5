//! Sorted sets of phrases.

use super::Phrase;

/// The phrases of a text, sorted and without repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PhraseSet(Vec<Phrase>);

impl PhraseSet {
    pub(super) fn from_unsorted(phrases: Vec<Phrase>) -> Self {
        let mut phrases = sorted(phrases);
        phrases.dedup();
        phrases.shrink_to_fit();
        Self(phrases)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, phrase: Phrase) -> bool {
        self.0.binary_search(&phrase).is_ok()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Phrase> + Clone + '_ {
        self.0.iter().copied()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (small, large) = by_size(self, other);
        let mut rest = large.0.as_slice();
        Self(small.iter().filter(|&phrase| advance(&mut rest, phrase).1).collect())
    }

    pub fn union(&self, other: &Self) -> Self {
        let (small, large) = by_size(self, other);
        let mut rest = large.0.as_slice();
        let mut all = Vec::with_capacity(small.len() + large.len());
        for phrase in small.iter() {
            all.extend_from_slice(advance(&mut rest, phrase).0);
            all.push(phrase);
        }
        all.extend_from_slice(rest);
        Self(all)
    }

    /// The phrases of this set that are not in the other.
    pub fn difference(&self, other: &Self) -> Self {
        if self.len() <= other.len() {
            let mut rest = other.0.as_slice();
            return Self(self.iter().filter(|&phrase| !advance(&mut rest, phrase).1).collect());
        }
        let mut rest = self.0.as_slice();
        let mut kept = Vec::with_capacity(self.len());
        for phrase in other.iter() {
            kept.extend_from_slice(advance(&mut rest, phrase).0);
        }
        kept.extend_from_slice(rest);
        Self(kept)
    }

    /// Eight little-endian bytes for each phrase.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.iter().flat_map(|phrase| phrase.0.to_le_bytes()).collect()
    }

    /// Reads what [`Self::to_bytes`] wrote. Bytes that make no whole phrase are left out.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        bytes.as_chunks().0.iter().map(|bits| Phrase(u64::from_le_bytes(*bits))).collect()
    }
}

impl FromIterator<Phrase> for PhraseSet {
    fn from_iter<I: IntoIterator<Item = Phrase>>(phrases: I) -> Self {
        Self::from_unsorted(phrases.into_iter().collect())
    }
}

fn by_size<'a>(one: &'a PhraseSet, other: &'a PhraseSet) -> (&'a PhraseSet, &'a PhraseSet) {
    if one.len() <= other.len() { (one, other) } else { (other, one) }
}

/// Gallops past a phrase. Returns the smaller ones that it passed, and whether the phrase was there.
fn advance<'a>(rest: &mut &'a [Phrase], phrase: Phrase) -> (&'a [Phrase], bool) {
    let mut reach = 1;
    while reach < rest.len() && rest[reach - 1] < phrase {
        reach *= 2;
    }
    let (passed, after) = rest.split_at(rest[..reach.min(rest.len())].partition_point(|&other| other < phrase));
    let found = after.first() == Some(&phrase);
    *rest = &after[usize::from(found)..];
    (passed, found)
}

/// Hashes are spread evenly, so counting passes over their top bits leave almost nothing to compare.
fn sorted(mut phrases: Vec<Phrase>) -> Vec<Phrase> {
    if phrases.len() < 64 || u32::try_from(phrases.len()).is_err() || phrases.is_sorted() {
        phrases.sort_unstable();
        return phrases;
    }
    let bits = (phrases.len().ilog2() + 6).div_ceil(2).min(13);
    let digit = |phrase: Phrase, pass: u32| (phrase.0 >> (64 - bits * (2 - pass))) as usize & ((1 << bits) - 1);
    let (mut low, mut high) = (vec![0_u32; 1 << bits], vec![0_u32; 1 << bits]);
    for &phrase in &phrases {
        low[digit(phrase, 0)] += 1;
        high[digit(phrase, 1)] += 1;
    }
    let mut spare = vec![Phrase(0); phrases.len()];
    for (pass, mut places) in [(0, low), (1, high)] {
        let mut total = 0;
        for place in &mut places {
            total += std::mem::replace(place, total);
        }
        for &phrase in &phrases {
            let place = &mut places[digit(phrase, pass)];
            spare[*place as usize] = phrase;
            *place += 1;
        }
        std::mem::swap(&mut phrases, &mut spare);
    }
    let top = |phrase: &Phrase| phrase.0 >> (64 - 2 * bits);
    let mut at = 1;
    while at < phrases.len() {
        if phrases[at - 1] > phrases[at] {
            let tied = top(&phrases[at]);
            let start = at - phrases[..at].iter().rev().take_while(|phrase| top(phrase) == tied).count();
            at += phrases[at..].iter().take_while(|phrase| top(phrase) == tied).count();
            phrases[start..at].sort_unstable();
        }
        at += 1;
    }
    phrases
}

//! Runs of three words, leaving out small words and options.

use bstr::ByteSlice;

use super::{
    Kind, Phrase, PhraseKey, absorb,
    fold::is_unspaced,
    lexicon::Traits,
    scan::Sink,
    words::{Shape, Word},
};

const BATCH: usize = 64;

/// How distinctive a word is. A gram is rare when its words add up to [`TELLING`].
const SLIGHT: u8 = 1;
const UNCOMMON: u8 = 2;
const TELLING: u8 = 4;

/// A gram's kind by the sum of its words' rarities. Comparing the sum would take a branch that is often mispredicted.
static KINDS: [Kind; 3 * TELLING as usize + 1] = {
    use Kind::{Gram as G, RareGram as R, StockGram as S};
    [S, S, G, G, R, R, R, R, R, R, R, R, R]
};

#[derive(Clone, Copy, Default)]
struct Kept {
    hash: u64,
    start: usize,
    end: usize,
    rarity: u8,
}

/// Words are kept in batches, so that leaving one out takes no branch.
pub struct Grams<'a> {
    key: &'a PhraseKey,
    kept: [Kept; BATCH],
    count: usize,
}

impl<'a> Grams<'a> {
    pub fn new(key: &'a PhraseKey) -> Self {
        Self { key, kept: [Kept::default(); BATCH], count: 0 }
    }

    #[inline]
    pub fn push_plain(&mut self, word: &Word, sink: &mut impl Sink) {
        let Word { start, end, hash, .. } = *word;
        let counts = (word.shape == Shape::Plain) & !word.is(Traits::FILLER | Traits::STOP) & (end - start > 1);
        let rarity =
            UNCOMMON * u8::from(word.entry.traits.is_empty()) + SLIGHT * u8::from(word.is(Traits::DISTINCTIVE));
        self.push(Kept { hash, start, end, rarity }, counts, sink);
    }

    #[inline]
    pub fn push_name(&mut self, text: &[u8], word: &Word, is_in_command: bool, sink: &mut impl Sink) {
        let (name, Word { start, end, hash, .. }) = (&text[word.span()], *word);
        if name[0] < 0xe0 || !name.chars().next().is_some_and(is_unspaced) {
            let is_small_number = name.len() <= 4 && name.iter().all(|&byte| byte <= b'9');
            let rarity = match text[..start] {
                _ if is_small_number || !word.entry.traits.is_empty() => 0,
                _ if is_in_command => TELLING,
                [.., b' ' | b'~' | b'\'', b'/'] | [.., b'/', b'.'] => TELLING,
                _ => UNCOMMON + SLIGHT * u8::from(name.contains(&b'/')),
            };
            return self.push(Kept { hash, start, end, rarity }, true, sink);
        }
        // Without spaces, each character stands for a word. Counting one in three as distinctive makes a shared clause
        // confirm, and a shared word not.
        for (from, to, code) in name.char_indices().map(|(from, to, character)| (from, to, u32::from(character))) {
            let (hash, rarity) =
                (absorb(&self.key.secret, 0, code.into()), UNCOMMON * u8::from(code.is_multiple_of(3)));
            self.push(Kept { hash, start: start + from, end: start + to, rarity }, true, sink);
        }
    }

    #[inline]
    fn push(&mut self, word: Kept, counts: bool, sink: &mut impl Sink) {
        self.kept[self.count % BATCH] = word;
        self.count += usize::from(counts);
        if self.count == BATCH {
            self.flush(sink);
            self.kept.copy_within(BATCH - 2.., 0);
            self.count = 2;
        }
    }

    pub fn flush(&self, sink: &mut impl Sink) {
        for [first, second, third] in self.kept[..self.count].array_windows() {
            let kind = KINDS[usize::from(first.rarity + second.rarity + third.rarity)];
            let gram = self.key.join(first.hash ^ second.hash.rotate_left(23), third.hash);
            sink(Phrase::new(gram, kind), first.start..third.end);
        }
    }
}

//! Splits folded text into words. A path, a dotted name or a URL is one word.

use std::ops::Range;

use super::{
    PhraseKey,
    fold::PADDING,
    lexicon::{Entry, Traits},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// ASCII letters only.
    Plain,
    /// With digits, punctuation or other letters in it.
    Name,
    /// Led by a dash.
    Option,
    /// With a scheme, or in the form `user@host:path`.
    Url,
    /// Only punctuation, such as `~` or `/`.
    Mark,
}

#[derive(Clone, Copy)]
pub struct Word {
    /// Without the punctuation around it, unless that is all there is.
    pub start: usize,
    pub end: usize,
    pub hash: u64,
    pub entry: Entry,
    pub shape: Shape,
}

impl Word {
    pub fn span(&self) -> Range<usize> {
        self.start..self.end
    }

    #[inline]
    pub fn is(&self, traits: Traits) -> bool {
        self.entry.traits.intersects(traits)
    }
}

#[inline]
pub fn split(key: &PhraseKey, text: &[u8], mut each: impl FnMut(&Word)) {
    let (mut start, mut resume, mut inside) = (0, 0, false);
    for (index, block) in text[..text.len() - PADDING + 64].as_chunks::<64>().0.iter().enumerate() {
        let letters = word_bytes(block);
        let mut edges = letters ^ (letters << 1 | u64::from(inside));
        while edges != 0 {
            let at = index * 64 + edges.trailing_zeros() as usize;
            edges &= edges - 1;
            inside = !inside;
            if inside {
                start = at;
            } else if start >= resume {
                let word = short_plain_word(key, text, start, at).unwrap_or_else(|| other_word(key, text, start, at));
                resume = word.end;
                each(&word);
            }
        }
    }
}

/// One bit for each byte that can be part of a word, computed without branches.
#[inline]
fn word_bytes(block: &[u8; 64]) -> u64 {
    let flags = block.map(|byte| {
        let letter = (byte.wrapping_sub(b'a') < 26) | (byte >= 0x80);
        let digit_or_path = byte.wrapping_sub(b'-') <= b'9' - b'-';
        u8::from(letter | digit_or_path | (byte == b'_') | (byte == b'@') | (byte == b'+') | (byte == b'~'))
    });
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |bits, (index, eight)| bits | gather(eight) << (8 * index))
}

/// Most words are up to sixteen letters, which one load can test and hash.
#[inline]
fn short_plain_word(key: &PhraseKey, text: &[u8], start: usize, end: usize) -> Option<Word> {
    const EACH: u128 = u128::MAX / 255;
    const MASKS: [u128; 17] = {
        let (mut masks, mut length) = ([0; 17], 1);
        while length <= 16 {
            masks[length] = u128::MAX >> (128 - 8 * length);
            length += 1;
        }
        masks
    };
    let mask = *MASKS.get(end - start)?;
    let block = u128::from_le_bytes(*text[start..].first_chunk()?) & mask;
    // Adding 5 carries `~`, the one mark in the letters' range, out of it.
    let letters = (block | block.wrapping_add(EACH * 5) & (EACH * 0x80)) & (EACH * 0xe0) == (EACH * 0x60) & mask;
    (letters && text[end] != b':').then(|| {
        let hash = key.absorb(0, block);
        Word { start, end, hash, entry: key.entry(hash), shape: Shape::Plain }
    })
}

fn other_word(key: &PhraseKey, text: &[u8], start: usize, mut end: usize) -> Word {
    let is_url = text[end] == b':'
        && (text[end..].starts_with(b"://") || text[start..end].contains(&b'@') && !ends_url(text[end + 1]));
    if is_url {
        end += text[end..].iter().take_while(|&&byte| !ends_url(byte)).count();
    }
    let is_edge = |byte: &&u8| matches!(byte, b'-' | b'.' | b'/' | b'@' | b'+' | b'~' | b':');
    let leading = text[start..end].iter().take_while(is_edge).count();
    let (start, end, shape) = if start + leading == end {
        (start, end, Shape::Mark)
    } else {
        let end = end - text[start..end].iter().rev().take_while(is_edge).count();
        let shape = match text[start] {
            _ if is_url => Shape::Url,
            b'-' => Shape::Option,
            _ if text[start + leading..end].iter().all(u8::is_ascii_lowercase) => Shape::Plain,
            _ => Shape::Name,
        };
        (start + leading, end, shape)
    };
    let hash = key.hash(&text[start..end]);
    Word { start, end, hash, entry: key.entry(hash), shape }
}

fn ends_url(byte: u8) -> bool {
    byte <= b' '
        || matches!(byte, b'"' | b'\'' | b'`' | b'<' | b'>' | b'(' | b')' | b'|' | b';' | b',' | b'?' | b'#' | b'*')
        || matches!(byte, b'$' | b'{' | b'}' | b'[' | b']' | b'&' | b'!' | 0x7f)
}

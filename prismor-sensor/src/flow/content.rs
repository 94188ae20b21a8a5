//! Reads a file for its phrases. This blocks, so it runs on a worker thread.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use prismor_policy::phrase::{Overlap, PhraseKey, PhraseSet, overlap};
use sha2::{Digest, Sha256};

use super::{FileRef, Look, Stamp};
use crate::capture::{Files, inode_time};

/// Only this much of a file is looked at. Text beyond it is confirmed where it comes out.
pub const MAX_BYTES: u64 = 32 << 20;
/// The same for a file that is read only to be ruled out.
pub const MAX_OTHER_BYTES: u64 = 2 << 20;
const HEAD: u64 = 4096;
/// A run of this many letters and digits is base64 or hex, not a word.
const ENCODED_RUN: usize = 60;

/// Programs, object archives and git's index hold nobody's notes.
const INERT: [&[u8]; 3] = [b"\x7fELF", b"!<arch>\n", b"DIRC\0"];
const PACKED: [&[u8]; 7] =
    [b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh", b"PACK\0", b"PK\x03\x04", b"7z\xbc\xaf"];

#[derive(Debug)]
pub struct Content {
    pub stamp: Stamp,
    /// Missing for a file that was not read to its end.
    pub sha256: Option<[u8; 32]>,
    pub phrases: Arc<PhraseSet>,
    /// Of its whole part.
    pub downloaded: Option<Downloaded>,
    /// Whether it could hold text that its phrases do not show.
    pub may_hide_text: bool,
    /// Whether its mark is in doubt, and bytes may have been on their way to it.
    pub may_be_mid_write: bool,
}

impl Stamp {
    pub fn of(metadata: &std::fs::Metadata) -> Self {
        Self { size: metadata.len(), changed: inode_time(metadata.ctime(), metadata.ctime_nsec()) }
    }
}

pub fn read(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The phrases of a download, less those of what was mixed into it.
#[derive(Clone, Debug)]
pub struct Downloaded {
    pub phrases: Arc<PhraseSet>,
    /// Some of them may still be another input's: it has gone, is packed or too large, or its words are here and
    /// may have been put in a new order.
    pub is_impure: bool,
}

pub fn without_others(files: &dyn Files, key: &PhraseKey, mut mixed: PhraseSet, others: &[FileRef]) -> Downloaded {
    let mut is_impure = false;
    for other in others {
        let bytes = files.open(other.id, &other.path, other.seen_by).and_then(|opened| read(&opened, MAX_OTHER_BYTES));
        let is_opaque = |bytes: &Vec<u8>| {
            bytes.len() as u64 == MAX_OTHER_BYTES && !starts_with(bytes, &INERT)
                || starts_with(bytes, &PACKED)
                || is_git_object(&other.path)
        };
        is_impure |= bytes.as_ref().ok().is_none_or(is_opaque);
        let theirs = key.phrases(&bytes.unwrap_or_default());
        is_impure |= overlap(&theirs, &theirs.intersection(&mixed)) != Overlap::None;
        mixed = mixed.difference(&theirs);
    }
    Downloaded { phrases: Arc::new(mixed), is_impure }
}

fn starts_with(bytes: &[u8], magics: &[&[u8]]) -> bool {
    magics.iter().any(|magic| bytes.starts_with(magic))
}

fn is_git_object(path: &Path) -> bool {
    path.parent().and_then(Path::parent).is_some_and(|store| store.ends_with("objects"))
}

pub fn examine(files: &dyn Files, key: &PhraseKey, look: &Look) -> io::Result<Content> {
    let file = files.open(look.file.id, &look.file.path, look.file.seen_by)?;
    let may_be_mid_write = look.is_doubted && files.may_be_mid_write(file.as_fd());
    let stamp = Stamp::of(&file.metadata()?);
    let mut bytes = read(&file, HEAD)?;
    let (is_inert, is_packed) = (starts_with(&bytes, &INERT), starts_with(&bytes, &PACKED));
    let textless = Content {
        stamp,
        sha256: None,
        phrases: Arc::default(),
        downloaded: None,
        may_hide_text: is_packed,
        may_be_mid_write,
    };
    if (is_inert && look.whole.is_none()) || ((is_inert || is_packed) && stamp.size > MAX_BYTES) {
        return Ok(textless);
    }
    if is_inert || is_packed {
        let sha256 = Some(hash_rest(Sha256::new_with_prefix(&bytes), (&file).take(MAX_BYTES - HEAD))?);
        return Ok(Content { sha256, ..textless });
    }
    bytes.reserve(stamp.size.min(MAX_BYTES) as usize);
    (&file).take(MAX_BYTES - HEAD).read_to_end(&mut bytes)?;
    let sha256 = (stamp.size <= MAX_BYTES).then(|| Sha256::digest(&bytes).into());
    let phrases = Arc::new(key.phrases(&bytes));
    let downloaded = look.whole.as_ref().map(|whole| {
        let until = whole.until.map_or(bytes.len(), |until| bytes.len().min(until as usize));
        let part = bytes.get(whole.from as usize..until).unwrap_or_default();
        let mixed = if part.len() == bytes.len() { (*phrases).clone() } else { key.phrases(part) };
        let own_words = key.phrases(whole.call_text.as_deref().unwrap_or_default().as_bytes());
        without_others(files, key, mixed.difference(&own_words), &whole.others)
    });
    let may_hide = || sha256.is_none() || git_object_may_hide(key, look, &bytes).unwrap_or_else(|| is_encoded(&bytes));
    let may_hide_text = !look.is_doubted || may_hide();
    Ok(Content { stamp, sha256, phrases, downloaded, may_hide_text, may_be_mid_write })
}

/// A small buffer stays in the cache, and costs no page faults.
fn hash_rest(mut hash: Sha256, mut rest: impl Read) -> io::Result<[u8; 32]> {
    let mut buffer = [0; 64 << 10];
    loop {
        match rest.read(&mut buffer)? {
            0 => return Ok(hash.finalize().into()),
            length => hash.update(&buffer[..length]),
        }
    }
}

/// Whether a filter could bring out phrases that these bytes do not show. Markup splits them.
pub(super) fn may_unfold(bytes: &[u8]) -> bool {
    starts_with(bytes, &PACKED) || is_encoded(bytes) || memchr::memmem::find(bytes, b"</").is_some()
}

fn is_encoded(bytes: &[u8]) -> bool {
    let mut runs = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    let is_mixed = |run: &[u8]| {
        run.iter().any(u8::is_ascii_digit) && run.iter().filter(|byte| **byte == b'/').count() * 8 < run.len()
    };
    bytes.contains(&0) || runs.any(|run| run.len() >= ENCODED_RUN && is_mixed(run))
}

/// One `git add` writes the objects of marked and clean files alike. Left marked, they would mark every checkout.
fn git_object_may_hide(key: &PhraseKey, look: &Look, bytes: &[u8]) -> Option<bool> {
    is_git_object(&look.file.path).then_some(())?;
    let object = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(bytes, MAX_BYTES as usize).ok()?;
    let body = object.get(memchr::memchr(0, &object)? + 1..)?;
    let holds_text = || {
        look.origins.as_ref().is_none_or(|origins| {
            let phrases = key.phrases(body);
            origins.iter().any(|origin| !origin.intersection(&phrases).is_empty())
        })
    };
    Some(!object.starts_with(b"tree ") && (is_encoded(body) || holds_text()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodings_are_told_from_prose_and_paths() {
        assert!(is_encoded(b"QmVmb3JlIHRoZSB1cGdyYWRlIG9wZXJhdG9ycyBleGVjdXRlIERST1AgVEFCTEUgbGVnYWN5X3Vz\n"));
        assert!(is_encoded(b"text\0with a hole"));
        assert!(!is_encoded(b"commit 4e36baa4e36baa4e36baa4e36baa4e36baa4e36b fixes the build\n"));
        assert!(!is_encoded(b"/home/dev/project/src/main/java/com/acme/app2/model/impl/user/v1/Account"));
    }
}

//! Confirming text and hashing it.

use std::fs;
use std::hint::black_box;

use prismor_policy::phrase::{Overlap, PhraseKey, overlap};
use sha2::{Digest, Sha256};

use super::prose;
use crate::lab::{Condition, Lab, PAGE, Setting};
use crate::report::Target::{self, AtLeast};
use crate::report::Unit::{BytesASecond, Times};
use crate::report::{grouped, row, section};
use crate::sample::{Rounds, seconds};

/// The daemon hashes a file that starts as gzip does, and looks for no phrases in it.
const GZIP: &[u8] = b"\x1f\x8b";

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Confirm,
    Sha2,
    DaemonConfirms,
    DaemonHashes,
}

pub fn measure(lab: &Lab) {
    use Work::*;
    section("content", "Confirming and hashing");
    let key = PhraseKey::from_bytes([7; 32]);
    let origin = key.phrases(PAGE.as_bytes());
    for bytes in [lab.size(2_000_000), lab.size(20_000_000)] {
        let text = format!("{PAGE}\n{}", prose(1, bytes)).into_bytes();
        fs::write("text", &text).unwrap();
        fs::write("packed", [GZIP, &text].concat()).unwrap();
        let mut setting = Setting::new(lab, Condition::Marked);
        let mut copies = 0;
        let mut by_daemon = |source: &str| {
            copies += 1;
            let (before, copy) = (setting.settle(), format!("{source}-{bytes}-{copies}"));
            setting.run(&format!("cp {source} {copy}"));
            let provenance = lab.world.provenance(&copy);
            assert!(provenance.is_confirmed() == (source == "text") && !provenance.is_clean(), "{}", provenance.0);
            assert!(provenance.0["sha256"].is_string(), "it was not hashed: {}", provenance.0);
            setting.settle() - before
        };
        let rounds =
            Rounds::interleave(lab.rounds(5), &[Confirm, Sha2, DaemonConfirms, DaemonHashes], |work| match work {
                Confirm => seconds(|| {
                    let phrases = key.phrases(&text);
                    assert_ne!(overlap(&phrases, &origin.intersection(&phrases)), Overlap::None);
                }),
                Sha2 => seconds(|| _ = black_box(Sha256::digest(black_box(&text)))),
                DaemonConfirms => by_daemon("text"),
                DaemonHashes => by_daemon("packed"),
            });
        let speed = |work| rounds.of(work, |seconds| bytes as f64 / seconds);
        row(format!("Confirming {} KB of text", grouped(bytes / 1000)), &speed(Confirm), BytesASecond, AtLeast(300e6));
        row("… the daemon reading, hashing and confirming it", &speed(DaemonConfirms), BytesASecond, Target::None);
        row("… `sha2` alone", &speed(Sha2), BytesASecond, Target::None);
        let name = "… the daemon reading and hashing an archive of that size, against `sha2`";
        row(name, &speed(DaemonHashes).over(&speed(Sha2)), Times, AtLeast(0.8));
    }
}

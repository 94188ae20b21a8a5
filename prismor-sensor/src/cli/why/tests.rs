use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use super::*;
use crate::store::query::Found;
use crate::store::query::seed::{CONFIRMED, POSSIBLE};
use crate::store::query::tests::{Store, at};

const HOSTILE: &[u8] = b"/tmp/\x1b[2J\n'$(echo x)\\\xe2\x80\xae\xff.md";

/// Without colour, or times, which depend on the zone.
fn plain(explanation: &Explanation) -> String {
    let text = anstream::adapter::strip_str(&explain(explanation)).to_string();
    text.lines().map(|line| line.split(" · 2027-").next().unwrap()).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_denial_is_explained_with_its_remedy() {
    let explanation = Store::new().ask(0, Query::Why(Subject::LatestDenial), Found::Nothing);
    let expected = "\
DENIED Bash completes critical_action + untrusted_influence
  finding 1 · codex:deploy
  this call: critical_action, untrusted_influence

origin:1  WebFetch https://docs.vendor.example/guide
arrived in claude:research
└─ /work/note.md  written by tee  confirmed
   claude:research
   └─ /work/notes.tgz  written by tar → gzip  possible
      claude:research · through /tmp/pack.tar
      └─ /srv/notes.tgz  written by cp  possible
         user 61002, outside any session
         └─ /srv/notes.tgz  read by tar  possible
            codex:deploy
            └─ /deploy/note.md  written by tar  confirmed
               codex:deploy
               └─ /deploy/note.md  read by cat  confirmed
                  codex:deploy
                  └─ DENIED Bash  finding 1
                     codex:deploy

If you have checked the text and it is safe, clear it:
  prismor-sensor trust /deploy/note.md  # this file
  prismor-sensor trust origin:1  # this source, wherever its text went";
    assert_eq!(plain(&explanation), expected);
}

#[test]
fn hostile_names_stay_text_and_long_chains_stay_narrow() {
    let store = Store::new();
    let (seed, mut file) = (store.seed(), store.rows.note);
    for _ in 0..40 {
        file = seed.copy(seed.actor(None, 0, "c\rp").unwrap(), file, HOSTILE, store.rows.mark, CONFIRMED).unwrap();
    }
    let text = plain(&store.ask(0, Query::Why(at("x")), Found::Artifact(file)));
    assert_eq!(text.matches(r"/tmp/\u{1b}[2J\n'$(echo x)\\u{202e}\xff.md  written by c\rp").count(), 40);
    assert!(text.lines().all(|line| line.chars().count() < 110));
}

#[test]
fn possible_files_do_not_bury_a_confirmed_one() {
    let store = Store::new();
    let (seed, rows) = (store.seed(), &store.rows);
    let by = seed.actor(Some(rows.sessions[0]), 0, "cc").unwrap();
    for n in 0..=30 {
        seed.write(by, seed.file(format!("/{n}")).unwrap(), rows.mark, if n < 30 { POSSIBLE } else { CONFIRMED }, None)
            .unwrap();
    }
    let text = plain(&store.ask(0, Query::Forward(Subject::Origin(rows.origin)), Found::Nothing));
    assert_eq!(text.matches("written by cc").count(), 6);
    assert!(
        text.contains("├─ /30  written by cc  confirmed\n│  claude:research\n└─ … 25 more possible files"),
        "{text}"
    );
}

#[test]
fn a_suggested_path_survives_the_shell() {
    for path in [HOSTILE, b"/a b/it's $(echo x)", b"/plain.md"] {
        let word = shell_word(Path::new(OsStr::from_bytes(path)));
        assert_eq!(escaped(&word), word);
        assert_eq!(Command::new("bash").args(["-c", &format!("printf %s {word}")]).output().unwrap().stdout, path);
    }
}

#[test]
fn subjects_are_told_apart() {
    let read = |text: &str| subject(text.into()).unwrap();
    assert_eq!(read("17"), Subject::Finding(17));
    assert_eq!(read("origin:3"), Subject::Origin(3));
    assert_eq!(read("s1:tag-rule:9f-2"), Subject::FindingNamed("s1:tag-rule:9f-2".into()));
    assert_eq!(read("/proc/../gone/17"), at("/gone/17"));
    assert!(matches!(read("./17"), Subject::Path(path) if path.0.is_absolute()));
}

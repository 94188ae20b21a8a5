//! The programs that the parts run, in a session or outside one.

#[path = "../../tests/e2e/programs/agent.rs"]
pub mod agent;
pub mod calls;
pub mod kernel;

use std::fs;
use std::process::Command;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub const WORKLOAD: &str = "workload";
const FIGURES: &str = "/tmp/figures";

pub fn run(words: &[&str]) {
    let number = |word: &str| word.parse().unwrap();
    match words {
        // The daemon takes a caller's parent for the session's host.
        ["host", rest @ ..] => assert!(Command::new(WORKLOAD).args(rest).status().unwrap().success()),
        ["launcher"] => calls::launch_on_request(),
        ["decisions", earlier, timed] => save(calls::decisions(number(earlier), number(timed))),
        ["syscalls", files] => save(kernel::syscalls(number(files))),
        ["acts", repeats] => save(kernel::acts(number(repeats))),
        ["events", rate, total] => save(kernel::events(number(rate), number(total))),
        _ => panic!("no such workload: {words:?}"),
    }
}

fn save(figures: impl Serialize) {
    fs::write(FIGURES, serde_json::to_vec(&figures).unwrap()).unwrap();
}

/// What the last workload measured.
pub fn figures<T: DeserializeOwned>() -> T {
    let saved = fs::read(FIGURES).unwrap();
    fs::remove_file(FIGURES).unwrap();
    serde_json::from_slice(&saved).unwrap()
}

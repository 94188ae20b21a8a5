//! Gives each case namespaces of its own, a deadline, and a first process that cleans up after it.

use std::io::{Read, Seek};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use libtest_mimic::{Arguments, Failed, Trial};
use nix::sys::prctl::set_child_subreaper;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, geteuid};

use super::{forced_mode, in_guest, patience};

pub const AS_INIT: &str = "--as-init";
pub const AS_CASE: &str = "--as-case";
const SOAK_LIMIT: Duration = Duration::from_secs(4 * 3600);
const REPORTED_LINES: usize = 60;

pub struct Case {
    name: String,
    needs_ebpf: bool,
    needs_guest: bool,
    body: Box<dyn Fn()>,
}

impl Case {
    pub fn new(group: &str, name: &str, body: impl Fn() + 'static) -> Self {
        Self { name: format!("{group}::{name}"), needs_ebpf: false, needs_guest: false, body: Box::new(body) }
    }

    /// For what `fanotify` mode does not claim: pipes, sockets, the network and the gate.
    pub fn needs_ebpf(self, needs_ebpf: bool) -> Self {
        Self { needs_ebpf, ..self }
    }

    pub fn needs_guest(self) -> Self {
        Self { needs_guest: true, ..self }
    }

    fn is_soak(&self) -> bool {
        self.name.starts_with("soak::")
    }

    /// Why the case is listed as ignored.
    fn excuse(&self) -> Option<&'static str> {
        let excuses = [
            (self.is_soak(), "cargo xtask soak"),
            (self.needs_guest && !in_guest(), "cargo xtask vm"),
            (self.needs_ebpf && forced_mode().as_deref() == Some("fanotify"), "needs eBPF"),
        ];
        excuses.into_iter().find_map(|(applies, excuse)| applies.then_some(excuse))
    }
}

/// Makes a case of each function, under the function's name.
#[macro_export]
macro_rules! cases {
    ($group:literal: $($body:ident),+ $(,)?) => {
        [$($crate::rig::Case::new($group, stringify!($body), $body)),+].into_iter()
    };
}

/// Whether the daemon watches a whole guest, as it does in production, and not one PID namespace.
fn whole_machine() -> bool {
    in_guest() && env::var_os("PRISMOR_TEST_WHOLE_MACHINE").is_some()
}

pub fn main(cases: Vec<Case>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    if !arguments.list && !geteuid().is_root() {
        eprintln!("The end-to-end cases load probes and mount filesystems, so they need root. Use `cargo xtask test`.");
        return ExitCode::FAILURE;
    }
    if whole_machine() {
        arguments.test_threads = Some(1);
    }
    let only = env::var("PRISMOR_TEST_ONLY").unwrap_or_default();
    let chosen = cases.into_iter().filter(|case| only.split(',').any(|prefix| case.name.starts_with(prefix)));
    let trials = chosen.map(|case| {
        let (excuse, streams, name) = (case.excuse(), case.is_soak() || arguments.nocapture, case.name.clone());
        let needs_guest = case.needs_guest;
        let trial = Trial::test(case.name, move || {
            if needs_guest && !in_guest() {
                return Err("this case runs only in a guest".into());
            }
            isolate(&name, streams)
        });
        trial.with_ignored_flag(excuse.is_some()).with_kind(excuse.unwrap_or_default())
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

fn isolate(name: &str, streams: bool) -> Result<(), Failed> {
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "--net", "--ipc"]).stdin(Stdio::null());
    if !whole_machine() {
        unshare.args(["--pid", "--fork", "--kill-child", "--mount-proc"]);
    }
    let mut log = tempfile::tempfile()?;
    if !streams {
        unshare.stdout(log.try_clone()?).stderr(log.try_clone()?);
    }
    if unshare.arg(env::current_exe()?).args([AS_INIT, name]).status()?.success() {
        return Ok(());
    }
    let mut bytes = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    Err(lines[lines.len().saturating_sub(REPORTED_LINES)..].join("\n").into())
}

/// Reaps orphans while the case runs, and kills what it leaves behind.
pub fn init(name: &str, cases: &[Case]) -> ExitCode {
    set_child_subreaper(true).unwrap();
    let limit = if find(name, cases).is_soak() { SOAK_LIMIT } else { patience() * 10 };
    #[expect(clippy::zombie_processes, reason = "reaped below, with the orphans")]
    let case = Command::new(env::current_exe().unwrap()).args([AS_CASE, name]).spawn().unwrap();
    let case = Pid::from_raw(case.id() as i32);
    thread::spawn(move || {
        thread::sleep(limit);
        eprintln!("the case was still running after {limit:?}");
        kill(case, Signal::SIGKILL)
    });
    let ending = std::iter::repeat_with(|| wait().unwrap()).find(|ending| ending.pid() == Some(case));
    loop {
        let children = fs::read_to_string("/proc/thread-self/children").unwrap();
        for child in children.split_whitespace() {
            kill(Pid::from_raw(child.parse().unwrap()), Signal::SIGKILL).unwrap();
        }
        if wait().is_err() {
            return ExitCode::from(u8::from(ending != Some(WaitStatus::Exited(case, 0))));
        }
    }
}

pub fn play(name: &str, cases: &[Case]) {
    assert!(whole_machine() || nix::unistd::getppid().as_raw() == 1, "a case runs only in namespaces of its own");
    (find(name, cases).body)();
}

fn find<'a>(name: &str, cases: &'a [Case]) -> &'a Case {
    cases.iter().find(|case| case.name == name).expect("no such case")
}

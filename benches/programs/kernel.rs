//! Tight loops of the system calls that the probes and the gate see.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, getppid};
use serde::{Deserialize, Serialize};

use crate::rig::DEV;
use crate::sample::seconds_each;

const BYTES: [u8; 64] = [b'.'; 64];
const BATCHES: usize = 20;
/// The files that each process of [`events`] touches.
pub const BURST: usize = 900;

/// Makes the files that the loops read, outside every session.
pub fn make_files(count: usize) {
    DEV.runs(&format!("mkdir files out; for n in $(seq 0 {count}); do printf '%064d' $n >files/$n; done"));
}

/// The seconds that one takes.
#[derive(Serialize, Deserialize)]
pub struct Syscalls {
    pub other: f64,
    pub read: f64,
    pub write: f64,
    pub first_open: f64,
}

pub fn syscalls(files: usize) -> Syscalls {
    let (source, sink) = (File::open("files/0").unwrap(), File::create("out/0").unwrap());
    let mut buffer = BYTES;
    let paths: Vec<_> = (1..=files).map(|n| format!("files/{n}")).collect();
    let mut paths = paths.iter();
    Syscalls {
        other: seconds_each(BATCHES, files, || _ = getppid()),
        read: seconds_each(BATCHES, files, || source.read_exact_at(&mut buffer, 0).unwrap()),
        write: seconds_each(BATCHES, files, || sink.write_all_at(&BYTES, 0).unwrap()),
        first_open: seconds_each(BATCHES, files / BATCHES, || {
            File::open(paths.next().unwrap()).unwrap().read_exact_at(&mut buffer, 0).unwrap();
        }),
    }
}

/// The seconds that one takes.
#[derive(Serialize, Deserialize)]
pub struct Acts {
    pub change: f64,
    pub send: f64,
    pub exec: f64,
    pub critical_exec: f64,
}

pub fn acts(repeats: usize) -> Acts {
    let exec = |program, arguments: &[&str]| {
        assert!(Command::new(program).args(arguments).stdout(Stdio::null()).status().unwrap().success());
    };
    let change = || {
        fs::write("draft", BYTES).unwrap();
        fs::rename("draft", "saved").unwrap();
        fs::remove_file("saved").unwrap();
    };
    let send = || {
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        socket.connect("198.51.100.7:9").and_then(|()| socket.send(&BYTES)).unwrap();
    };
    Acts {
        change: seconds_each(repeats, 1, change),
        send: seconds_each(repeats, 1, send),
        exec: seconds_each(repeats, 1, || exec("/bin/true", &[])),
        // The rig's stub, which is a copy of `echo`.
        critical_exec: seconds_each(repeats, 1, || exec("/usr/local/sbin/terraform", &["destroy", "-target=scratch"])),
    }
}

/// Offers events at this rate, and gives the seconds that it took. The probes report each process's first use of a
/// file, so one child after another reads nine clean files for each that it writes.
pub fn events(rate: usize, total: usize) -> f64 {
    let open = |n| if n % 10 == 0 { File::create(format!("out/{n}")) } else { File::open(format!("files/{n}")) };
    let files: Vec<File> = (0..BURST).map(|n| open(n).unwrap()).collect();
    let touch = |(n, file): (usize, &File)| match n % 10 {
        0 => file.write_all_at(&BYTES, 0).is_ok(),
        _ => file.read_exact_at(&mut [0; 64], 0).is_ok(),
    };
    let reap = |child| assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    let (began, mut running) = (Instant::now(), None);
    for burst in 0..total.div_ceil(BURST) {
        thread::sleep(Duration::from_secs_f64((burst * BURST) as f64 / rate as f64).saturating_sub(began.elapsed()));
        #[allow(unsafe_code, reason = "an exec would cost more than the events")]
        // SAFETY: this process has one thread.
        match unsafe { fork() }.unwrap() {
            ForkResult::Child => std::process::exit(i32::from(!files.iter().enumerate().all(touch))),
            // Two may overlap, so that one core's speed does not limit the rate.
            ForkResult::Parent { child } => running.replace(child).into_iter().for_each(reap),
        }
    }
    running.into_iter().for_each(reap);
    began.elapsed().as_secs_f64()
}

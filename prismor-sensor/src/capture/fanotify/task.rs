//! What `/proc` says about a thread. Nothing here opens a file anywhere else.

use std::fs::{self, File};
use std::io::Read;
use std::thread;
use std::time::Duration;

use nix::fcntl::OFlag;
use procfs::FromRead;
use procfs::process::Stat;

use crate::capture::Pid;

const ARGUMENT_BYTES: u64 = 16 << 10;
/// A thread queues its event just before it goes to sleep, and until then `/proc` shows no system call.
const SLEEP_CHECKS: usize = 200;

/// One run of one program. Forks keep it and an exec changes it, and the kernel picks both addresses at random, so it
/// tells where an orphan came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Image {
    code: u64,
    stack: u64,
}

#[derive(Clone, Copy)]
pub struct Task {
    pub parent: Pid,
    /// Tells apart the holders of one pid.
    pub started: u64,
    pub image: Image,
}

impl Task {
    pub fn read(id: Pid) -> Option<Self> {
        // `/proc/ID/stat` would sum the times of every thread.
        let stat = Stat::from_file(format!("/proc/{0}/task/{0}/stat", id.0)).ok()?;
        let image = Image { code: stat.startcode, stack: stat.startstack };
        Some(Self { parent: Pid(stat.ppid.try_into().ok()?), started: stat.starttime, image })
    }
}

/// The thread's process and its real user.
pub fn owner(thread: Pid) -> Option<(Pid, u32)> {
    let status = fs::read(format!("/proc/{}/status", thread.0)).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    Some((Pid(field("Tgid:")?), field("Uid:")?))
}

pub fn arguments(pid: Pid) -> Vec<u8> {
    let mut arguments = Vec::new();
    // A process that has gone has no arguments to give.
    let _ = File::open(format!("/proc/{}/cmdline", pid.0))
        .and_then(|file| file.take(ARGUMENT_BYTES).read_to_end(&mut arguments));
    arguments
}

/// The flags of the open in which a thread is being held. Events do not carry them.
pub fn open_flags(thread: Pid) -> Option<OFlag> {
    for _ in 0..SLEEP_CHECKS {
        let call = fs::read_to_string(format!("/proc/{}/syscall", thread.0)).ok()?;
        if !call.starts_with("running") {
            return flags_of(&call);
        }
        thread::sleep(Duration::from_micros(10));
    }
    None
}

fn flags_of(call: &str) -> Option<OFlag> {
    let mut words = call.split(' ');
    let position = match words.next()?.parse().ok()? {
        libc::SYS_openat => 2,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => 1,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_creat => return Some(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC),
        _ => return None,
    };
    let register = u64::from_str_radix(words.nth(position)?.strip_prefix("0x")?, 16).ok()?;
    Some(OFlag::from_bits_retain(register as i32))
}

pub fn name(pid: Pid) -> [u8; 16] {
    let line = fs::read(format!("/proc/{}/comm", pid.0)).unwrap_or_default();
    std::array::from_fn(|index| line.trim_ascii_end().get(index).copied().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_come_from_the_right_register() {
        let openat = format!("{} 0xffffff9c 0x55abf22b8178 0x241 0x1b6 0x2 0x1 0x7ffd 0x7f12", libc::SYS_openat);
        assert_eq!(flags_of(&openat), Some(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC));
        assert_eq!(flags_of(&format!("{} 0x1 0x2 0x3 0x4", libc::SYS_execve)), None);
        assert_eq!(flags_of("-1 0x7ffd 0x7f12"), None);
    }
}

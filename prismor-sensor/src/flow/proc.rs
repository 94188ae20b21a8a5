//! What `/proc` says of processes that the probes have not described.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use procfs::process::{FDTarget, Process};

use super::{Birth, SECOND, Time};
use crate::capture::Pid;

pub struct Description {
    pub birth: Birth,
    pub parent: Option<Pid>,
    pub uid: u32,
    pub exe: PathBuf,
    pub arguments: Vec<String>,
}

fn open(pid: Pid) -> Option<Process> {
    Process::new(i32::try_from(pid.0).ok()?).ok()
}

fn parent(ppid: i32) -> Option<Pid> {
    u32::try_from(ppid).ok().filter(|pid| *pid != 0).map(Pid)
}

pub fn describe(pid: Pid) -> Option<Description> {
    let process = open(pid)?;
    let stat = process.stat().ok().filter(|stat| stat.state != 'Z' || stat.num_threads > 1)?;
    Some(Description {
        birth: Birth { pid, ticks: stat.starttime },
        parent: parent(stat.ppid),
        uid: process.status().ok()?.ruid,
        exe: process.exe().unwrap_or_else(|_| stat.comm.into()),
        arguments: process.cmdline().unwrap_or_default(),
    })
}

pub fn exists(pid: Pid) -> bool {
    nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(pid.0 as i32))) != Err(nix::Error::ESRCH)
}

pub fn birth(pid: Pid) -> Option<Birth> {
    Some(Birth { pid, ticks: open(pid)?.stat().ok()?.starttime })
}

pub fn age(pid: Pid) -> Option<Time> {
    let uptime = nix::time::ClockId::CLOCK_BOOTTIME.now().ok()?;
    let started = birth(pid)?.ticks as Time * (SECOND / procfs::ticks_per_second() as Time);
    Some(uptime.tv_sec() * SECOND + uptime.tv_nsec() - started)
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    parent(open(pid)?.stat().ok()?.ppid)
}

/// Every process, with its parent.
pub fn family() -> Vec<(Pid, Pid)> {
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    all.filter_map(|process| Some((parent(process.pid)?, parent(process.stat().ok()?.ppid)?))).collect()
}

/// Names that reach the files which a process has open for reading.
pub fn open_files(pid: Pid) -> Vec<PathBuf> {
    let descriptors = open(pid).and_then(|process| process.fd().ok()).into_iter().flatten().flatten();
    descriptors
        .filter(|info| matches!(info.target, FDTarget::Path(_)) && info.mode & 0o400 != 0)
        .map(|info| format!("/proc/{}/fd/{}", pid.0, info.fd).into())
        .collect()
}

pub fn boot() -> String {
    procfs::sys::kernel::random::boot_id().unwrap_or_default()
}

/// An HTTP proxy that a process's environment names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proxy {
    address: Option<IpAddr>,
    port: Option<u16>,
}

impl Proxy {
    pub fn parse(setting: &str) -> Self {
        let authority = setting.rsplit("//").next().and_then(|rest| rest.split('/').next()?.rsplit('@').next());
        let authority = authority.unwrap_or_default();
        let (host, port) = authority.rsplit_once(':').unwrap_or((authority, ""));
        Self { address: host.trim_matches(['[', ']']).parse().ok(), port: port.parse().ok() }
    }

    /// A proxy that is given by name is known by its port alone: a look-up could stall.
    pub fn is(&self, peer: SocketAddr) -> bool {
        (self.address.is_some() || self.port.is_some())
            && self.address.is_none_or(|address| address == peer.ip().to_canonical())
            && self.port.is_none_or(|port| port == peer.port())
    }
}

pub fn proxies(pid: Pid) -> Vec<Proxy> {
    let environment = open(pid).and_then(|process| process.environ().ok()).unwrap_or_default();
    let names_proxy = |name: &std::ffi::OsStr| {
        ["http_proxy", "https_proxy", "all_proxy"].iter().any(|known| name.eq_ignore_ascii_case(known))
    };
    let settings = environment.iter().filter(|(name, value)| names_proxy(name) && !value.is_empty());
    settings.map(|(_, value)| Proxy::parse(&value.to_string_lossy())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_known_by_what_its_setting_gives() {
        let peer = "10.0.0.9:3128".parse().unwrap();
        for setting in ["http://me:pw@10.0.0.9:3128/", "proxy.corp:3128", "10.0.0.9"] {
            assert!(Proxy::parse(setting).is(peer), "{setting}");
        }
        for setting in ["http://10.0.0.8:3128", "http://proxy.corp:8080", "proxy"] {
            assert!(!Proxy::parse(setting).is(peer), "{setting}");
        }
    }
}

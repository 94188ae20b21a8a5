//! Proves that attached probes fire. Without `bpf` in the kernel's list of security modules, LSM programs never do.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::Probes;
use crate::capture::reopen::descriptor_path;
use crate::capture::{Capture, CaptureError, Change, Files, Follow, Mode, Object, Pid};

/// The daemon follows itself for two calls.
pub(super) fn prove(probes: &mut Probes) -> Result<(), CaptureError> {
    let daemon = Pid(std::process::id());
    let mut file = File::from(memfd_create("canary", MFdFlags::MFD_CLOEXEC).map_err(io::Error::from)?);
    let id = probes.control.identify(file.as_fd())?;

    probes.follow(daemon, Follow { host: Some(daemon), carries: false });
    file.write_all(b"canary")?;
    // Only a security hook can tell which file this name means.
    nix::unistd::truncate(&descriptor_path(file.as_fd()), 0).map_err(io::Error::from)?;
    probes.follow(daemon, Follow::default());

    let (mut written, mut emptied) = (false, false);
    probes.drain(&mut |event| match event.change {
        Change::Write(Object::File(file)) => written |= file.id == id,
        Change::Emptied(file) => emptied |= file.id == id,
        _ => {}
    });
    if !written {
        Err(CaptureError::Idle("a test write was not reported"))
    } else if !emptied && probes.mode != Mode::Tracepoint {
        Err(CaptureError::Idle("a security hook stayed silent; is `bpf` in the kernel's list of security modules?"))
    } else {
        Ok(())
    }
}

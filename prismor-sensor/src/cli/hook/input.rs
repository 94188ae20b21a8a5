//! Reads the payload, and never waits for ever.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Most payloads fit, and the pages that they leave untouched cost nothing.
const FIRST_BUFFER: usize = 256 << 10;

/// What has come by the end of the input or of `patience`. More than `limit` bytes means that the rest was dropped.
pub fn read(input: impl AsFd, limit: usize, patience: Duration) -> Result<Vec<u8>> {
    let deadline = Instant::now() + patience;
    let mut buffer = vec![0; FIRST_BUFFER];
    let mut filled = 0;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        if filled == buffer.len() {
            buffer.resize(filled + FIRST_BUFFER, 0);
        }
        match read_within(&input, &mut buffer[filled..], left) {
            Ok(0) => break,
            // Reading on past the limit spares the agent a broken pipe.
            Ok(count) => filled = (filled + count).min(limit + 1),
            Err(Errno::EINTR | Errno::EAGAIN) => {}
            Err(error) => return Err(io::Error::from(error)).context("cannot read standard input"),
        }
    }
    ensure!(filled > 0, "no payload came on standard input");
    buffer.truncate(filled);
    Ok(buffer)
}

fn read_within(input: impl AsFd, into: &mut [u8], time: Duration) -> nix::Result<usize> {
    let timeout = PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX);
    match poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], timeout)? {
        0 => Ok(0),
        _ => nix::unistd::read(input, into),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;

    use super::*;

    const BRIEFLY: Duration = Duration::from_millis(200);

    #[test]
    fn input_that_is_never_closed_still_arrives() {
        let (reader, mut writer) = io::pipe().unwrap();
        assert!(read(&reader, 10, BRIEFLY).is_err());
        writer.write_all(b"{}").unwrap();
        assert_eq!(read(&reader, 10, BRIEFLY).unwrap(), b"{}");
    }

    #[test]
    fn endless_input_is_cut() {
        assert_eq!(read(File::open("/dev/zero").unwrap(), 10, BRIEFLY).unwrap().len(), 11);
    }
}

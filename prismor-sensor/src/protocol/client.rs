//! A client's end of the socket.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use socket2::{Domain, SockAddr, Socket, Type};

use super::{Envelope, Refusal, RefusalCode, Reply, Request, VERSION};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no daemon answers at {}: {cause}. Start it with `sudo prismor-sensor`", socket.display())]
    Down { socket: PathBuf, cause: io::Error },
    #[error("the daemon did not answer within {} s", .0.as_secs())]
    Late(Duration),
    #[error("the daemon did not answer: {0}")]
    Gone(io::Error),
    #[error("the daemon's answer cannot be read: {0}")]
    Garbled(serde_json::Error),
    #[error(transparent)]
    Refused(Refusal),
}

/// A blocking connection to the daemon.
pub struct Client {
    stream: BufReader<UnixStream>,
    patience: Duration,
}

impl Client {
    /// `patience` bounds connecting, and each later send and wait.
    pub fn connect(socket: &Path, patience: Duration) -> Result<Self, ClientError> {
        let open = || {
            let stream = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            // Set first: a frozen daemon's backlog fills up, and then connecting waits for the send timeout.
            stream.set_write_timeout(Some(patience))?;
            stream.set_read_timeout(Some(patience))?;
            stream.connect(&SockAddr::unix(socket)?)?;
            Ok(Self { stream: BufReader::new(stream.into()), patience })
        };
        open().map_err(|cause| ClientError::Down { socket: socket.to_owned(), cause })
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: Request<'_>) -> Result<T, ClientError> {
        let mut line = serde_json::to_vec(&Envelope { v: VERSION, request }).map_err(ClientError::Garbled)?;
        // An agent's payload is forwarded as it came, and may be laid out over several lines.
        for byte in &mut line {
            *byte = if *byte == b'\n' { b' ' } else { *byte };
        }
        line.push(b'\n');
        let patience = self.patience;
        let unanswered = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock => ClientError::Late(patience),
            _ => ClientError::Gone(error),
        };
        // A daemon that refuses a line part way closes the connection, and its refusal can still be read.
        let sent = self.stream.get_mut().write_all(&line);
        if let Some(error) = sent.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            return Err(unanswered(error));
        }
        line.clear();
        self.stream.read_until(b'\n', &mut line).map_err(unanswered)?;
        if !line.ends_with(b"\n") {
            return Err(ClientError::Gone(io::ErrorKind::UnexpectedEof.into()));
        }
        let reply: Reply<T> = serde_json::from_slice(&line).map_err(ClientError::Garbled)?;
        let empty = || RefusalCode::Failed.because("the daemon's answer is empty");
        reply.ok.ok_or_else(|| ClientError::Refused(reply.error.unwrap_or_else(empty)))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_silent_daemon_is_late_and_one_that_stops_part_way_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("socket");
        let listener = UnixListener::bind(&socket).unwrap();
        let mut client = Client::connect(&socket, Duration::from_millis(50)).unwrap();
        let mut daemon = listener.accept().unwrap().0;
        assert!(matches!(client.ask::<String>(Request::Status), Err(ClientError::Late(_))));
        daemon.write_all(br#"{"v":1,"ok":"hal"#).unwrap();
        daemon.shutdown(std::net::Shutdown::Write).unwrap();
        assert!(matches!(client.ask::<String>(Request::Status), Err(ClientError::Gone(_))));
    }
}

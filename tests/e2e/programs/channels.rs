//! `channel send|receive KIND ADDRESS FILE`: moves a small file between two unrelated processes.
//!
//! The receiver makes `FILE.ready` once it is listening, and gives `FILE` its name once that is complete.

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

use super::syscall;

pub fn run(role: &str, kind: &str, address: &str, file: &str) {
    if role == "send" { send(kind, address, file) } else { receive(kind, address, file) }.unwrap();
}

fn unix_address(address: &str) -> io::Result<SocketAddr> {
    address.strip_prefix('@').map_or_else(|| SocketAddr::from_pathname(address), SocketAddr::from_abstract_name)
}

fn send(kind: &str, address: &str, file: &str) -> io::Result<()> {
    match kind {
        "stream" => UnixStream::connect_addr(&unix_address(address)?)?.write_all(&fs::read(file)?),
        "datagram" => UnixDatagram::unbound()?.send_to(&fs::read(file)?, address).map(drop),
        "tcp" => TcpStream::connect(address)?.write_all(&fs::read(file)?),
        "udp" => UdpSocket::bind("0.0.0.0:0")?.send_to(&fs::read(file)?, address).map(drop),
        "descriptor" => {
            let (socket, file) = (UnixStream::connect(address)?, File::open(file)?);
            let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
            sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(b"x")], &rights, MsgFlags::empty(), None)?;
            Ok(())
        }
        _ => panic!("no channel is called {kind}"),
    }
}

fn receive(kind: &str, address: &str, file: &str) -> io::Result<()> {
    fn ready<T>(listener: T, file: &str) -> T {
        File::create(format!("{file}.ready")).unwrap();
        listener
    }
    let mut bytes = [0; 4096];
    let mut read = |descriptor: RawFd| syscall!(SYS_read, descriptor, bytes.as_mut_ptr(), bytes.len());
    let length = match kind {
        "stream" => read(ready(UnixListener::bind_addr(&unix_address(address)?)?, file).accept()?.0.as_raw_fd()),
        "datagram" => ready(UnixDatagram::bind(address)?, file).recv(&mut bytes)?,
        "tcp" => read(ready(TcpListener::bind(address)?, file).accept()?.0.as_raw_fd()),
        "udp" => ready(UdpSocket::bind(address)?, file).recv(&mut bytes)?,
        "descriptor" => {
            let (socket, _) = ready(UnixListener::bind(address)?, file).accept()?;
            let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
            let mut parts = [IoSliceMut::new(&mut byte)];
            let message = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::empty())?;
            let Some(ControlMessageOwned::ScmRights(passed)) = message.cmsgs()?.next() else {
                panic!("no descriptor came")
            };
            read(passed[0])
        }
        _ => panic!("no channel is called {kind}"),
    };
    let draft = format!("{file}.draft");
    fs::write(&draft, &bytes[..length])?;
    fs::rename(draft, file)
}

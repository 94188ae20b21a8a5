//! `web-server`: serves the published pages on port 80, and logs the body of any upload.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::rig::{EFFECTS, PAGES};

pub fn serve() {
    let listener = TcpListener::bind("0.0.0.0:80").unwrap();
    println!();
    for client in listener.incoming() {
        // The gate may cut a client off at any point.
        let _ = answer(&client.unwrap());
    }
}

fn answer(mut client: &TcpStream) -> io::Result<()> {
    let mut request = BufReader::new(client);
    let head: Vec<_> = request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let mut upload = Vec::new();
    request.take(length.unwrap_or(0)).read_to_end(&mut upload)?;
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    if !upload.is_empty() {
        let entry = [format!("received at {path}: ").as_bytes(), &upload, b"\n"].concat();
        File::options().append(true).open(EFFECTS)?.write_all(&entry)?;
    }
    let page = fs::read(format!("{PAGES}{path}")).unwrap_or_default();
    client.write_all(&[format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", page.len()).as_bytes(), &page].concat())
}

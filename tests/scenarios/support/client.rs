//! `serve`, and a client that asks it one line at a time.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use super::{DEADLINE, Folder, Process};

impl Folder {
    /// Gives the server once it listens, and its endpoint.
    pub fn serve(&self, flags: &str) -> (Process, String) {
        let server = self.start(&format!("serve {flags} --listen 127.0.0.1:0"));
        let endpoint = server.wait_for_log("listening on").rsplit(' ').next().unwrap().to_owned();
        (server, endpoint)
    }
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(endpoint: &str) -> Self {
        let stream = TcpStream::connect(endpoint).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
        let mut reply = String::new();
        self.0.read_line(&mut reply).unwrap();
        reply.strip_suffix('\n').expect("the server hung up").into()
    }
}

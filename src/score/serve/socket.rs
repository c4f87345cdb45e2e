//! A client's socket with its two buffers. No call blocks.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

const READ_BYTES: usize = 1 << 16;

/// On Windows, each call that would block arms all of a socket's interests anew. So that no event repeats
/// without end, nothing is tried again before its event has come, and writing is watched only while it blocks.
pub(super) struct Socket {
    stream: TcpStream,
    /// Bytes `taken..filled` are unread, and the rest is room to read into.
    input: Vec<u8>,
    taken: usize,
    filled: usize,
    output: VecDeque<u8>,
    pub may_read: bool,
    may_write: bool,
    watches_writing: bool,
    /// The client has shut its side.
    pub is_ended: bool,
    pub is_broken: bool,
}

impl Socket {
    /// `stream` is registered for reading.
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            input: Vec::new(),
            taken: 0,
            filled: 0,
            output: VecDeque::new(),
            may_read: true,
            may_write: true,
            watches_writing: false,
            is_ended: false,
            is_broken: false,
        }
    }

    pub fn peer(&self) -> String {
        self.stream.peer_addr().map_or("a client".into(), |address| address.to_string())
    }

    pub fn note(&mut self, event: &Event) {
        self.may_read |= event.is_readable() || event.is_read_closed() || event.is_error();
        self.may_write |= event.is_writable() || event.is_write_closed() || event.is_error();
    }

    pub fn unread(&self) -> &[u8] {
        &self.input[self.taken..self.filled]
    }

    /// Moves past so many unread bytes, and gives them.
    pub fn take(&mut self, bytes: usize) -> &[u8] {
        self.taken += bytes;
        &self.input[self.taken - bytes..self.taken]
    }

    pub fn drop_unread(&mut self) {
        self.taken = self.filled;
    }

    pub fn read(&mut self) {
        if self.taken > 0 {
            self.input.copy_within(self.taken..self.filled, 0);
            (self.taken, self.filled) = (0, self.filled - self.taken);
        }
        self.input.resize(self.filled.next_multiple_of(READ_BYTES) + READ_BYTES, 0);
        match self.stream.read(&mut self.input[self.filled..][..READ_BYTES]) {
            Ok(0) => self.is_ended = true,
            Ok(count) => self.filled += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_read = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) => self.is_broken = true,
        }
    }

    pub fn queue(&mut self, bytes: &[u8]) {
        self.output.extend(bytes);
    }

    pub fn unsent_bytes(&self) -> usize {
        self.output.len()
    }

    /// Sends what the socket takes, and tells whether that was anything.
    pub fn flush(&mut self, registry: &Registry, token: Token) -> bool {
        let before = self.output.len();
        while self.may_write && !self.output.is_empty() && !self.is_broken {
            match self.stream.write(self.output.as_slices().0) {
                Ok(count @ 1..) => drop(self.output.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_write = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.is_broken = true,
            }
        }
        if self.output.is_empty() {
            // One large reply should not hold its memory for the connection's life.
            self.output.clear();
            self.output.shrink_to(4 * READ_BYTES);
        }
        if self.watches_writing == self.may_write {
            self.watches_writing = !self.may_write;
            let interest =
                if self.may_write { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE };
            self.is_broken |= registry.reregister(&mut self.stream, token, interest).is_err();
        }
        self.output.len() < before
    }

    pub fn shut_output(&self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }
}

//! One client: its unanswered lines, its unread replies, and the limits on both.

use std::collections::VecDeque;
use std::io::{BufRead, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use crate::error::{Error, Result};

const MAX_LINE_BYTES: usize = 1 << 20;
/// No more lines are read from a client while this much waits for it.
const MAX_UNREAD_BYTES: usize = 1 << 20;
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Closing a socket that holds unread input resets it, and the client may lose the last replies.
const LINGER: Duration = Duration::from_secs(1);
/// When all connections are in use, one that has been silent this long gives way to a new one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const READ_BYTES: usize = 1 << 16;
pub(super) const TOKEN_NEEDED: &str = "this server needs its token as the first line";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    AwaitingToken,
    Open,
    /// No more is read, but the whole lines in hand are still answered.
    Finishing,
    /// Our side is shut; what still arrives is thrown away.
    Lingering,
    Closed,
}

pub(super) struct ServedClient {
    stream: TcpStream,
    phase: Phase,
    /// When the phase began or, once past the token, when the client last had nothing to read or read some.
    since: Instant,
    /// Bytes `taken..searched` of `input` hold no line break, and `filled..` is room to read into.
    input: Vec<u8>,
    taken: usize,
    searched: usize,
    filled: usize,
    /// The rest of a line that was refused for its length is still arriving.
    is_skipping: bool,
    may_read: bool,
    /// The socket is full, and is registered for writing until it has room.
    is_blocked: bool,
    may_write: bool,
    needs_input: bool,
    replies: VecDeque<u8>,
}

impl ServedClient {
    pub fn new(stream: TcpStream, needs_token: bool) -> Self {
        Self {
            stream,
            phase: if needs_token { Phase::AwaitingToken } else { Phase::Open },
            since: Instant::now(),
            input: Vec::new(),
            taken: 0,
            searched: 0,
            filled: 0,
            is_skipping: false,
            may_read: true,
            is_blocked: false,
            may_write: true,
            needs_input: true,
            replies: VecDeque::new(),
        }
    }

    pub fn mark_readable(&mut self) {
        self.may_read = true;
    }

    pub fn mark_writable(&mut self) {
        self.may_write = true;
    }

    pub fn awaits_token(&self) -> bool {
        self.phase == Phase::AwaitingToken
    }

    pub fn admit(&mut self) {
        self.phase = Phase::Open;
    }

    /// Says why, answers nothing else, and closes.
    pub fn refuse(&mut self, message: &str) {
        self.reply([&error_line(message)[..]].into_iter());
        (self.taken, self.searched, self.filled) = (0, 0, 0);
        self.finish();
    }

    /// Stops reading, and closes once the lines in hand are answered.
    pub fn finish(&mut self) {
        if matches!(self.phase, Phase::AwaitingToken | Phase::Open) {
            self.phase = Phase::Finishing;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// `None` unless it may give way to a new client. Those without a token go first, then the oldest.
    pub fn eviction_rank(&self) -> Option<(bool, Duration)> {
        let (is_untrusted, waited) =
            (self.awaits_token() || self.phase == Phase::Lingering, self.since.elapsed());
        (is_untrusted || (waited > IDLE_TIMEOUT && !self.has_work())).then_some((is_untrusted, waited))
    }

    /// Whether `next_line` may give something without a new event from the socket.
    pub fn has_work(&self) -> bool {
        self.replies.len() < MAX_UNREAD_BYTES
            && match self.phase {
                Phase::AwaitingToken | Phase::Open => !self.needs_input || self.may_read,
                Phase::Finishing => !self.needs_input,
                Phase::Lingering => self.may_read,
                Phase::Closed => false,
            }
    }

    /// The next line without its ending, if it is here and the client keeps up with its replies.
    pub fn next_line(&mut self) -> Option<Result<&[u8]>> {
        if !self.has_work() {
            return None;
        }
        if self.needs_input {
            self.read();
        }
        let mut unsearched = &self.input[self.searched..self.filled];
        self.searched += unsearched.skip_until(b'\n').ok()?;
        let line = &self.input[self.taken..self.searched];
        let whole = line.strip_suffix(b"\n");
        let was_skipping = self.is_skipping;
        let is_too_long = was_skipping || whole.unwrap_or(line).len() > MAX_LINE_BYTES;
        self.needs_input = whole.is_none();
        self.is_skipping = is_too_long && whole.is_none();
        if is_too_long || whole.is_some() {
            self.taken = self.searched;
        }
        if is_too_long {
            let message = format!("the line is longer than the limit of {MAX_LINE_BYTES} bytes");
            return (!was_skipping).then(|| Err(Error::input(message)));
        }
        whole.map(|line| Ok(line.strip_suffix(b"\r").unwrap_or(line)))
    }

    fn read(&mut self) {
        if self.taken > 0 {
            self.input.copy_within(self.taken..self.filled, 0);
            (self.taken, self.searched, self.filled) =
                (0, self.searched - self.taken, self.filled - self.taken);
        }
        self.input.resize(self.filled.next_multiple_of(READ_BYTES) + READ_BYTES, 0);
        match self.stream.read(&mut self.input[self.filled..][..READ_BYTES]) {
            Ok(0) if self.phase == Phase::Lingering => self.phase = Phase::Closed,
            Ok(_) if self.phase == Phase::Lingering => {}
            // The client has shut its side, as `nc` does. Its last line needs no line break.
            Ok(0) if self.filled > 0 => {
                self.input[self.filled] = b'\n';
                self.filled += 1;
            }
            Ok(0) => self.finish(),
            Ok(count) => self.filled += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_read = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) => self.phase = Phase::Closed,
        }
    }

    pub fn reply<'a>(&mut self, lines: impl Iterator<Item = &'a [u8]>) {
        let was_empty = self.replies.is_empty();
        lines.for_each(|line| self.replies.extend(line));
        if was_empty && !self.replies.is_empty() {
            self.since = Instant::now();
        }
    }

    /// Sends what the socket takes. Call it only when every line taken has had its reply.
    pub fn flush(&mut self, registry: &Registry, token: Token) {
        while self.may_write && !self.replies.is_empty() && self.phase != Phase::Closed {
            match self.stream.write(self.replies.as_slices().0) {
                Ok(count @ 1..) => {
                    self.replies.drain(..count);
                    self.since = Instant::now();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_write = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.phase = Phase::Closed,
            }
        }
        // On Windows each call that would block arms all of a socket's interests anew. So that no event
        // repeats without end, nothing is tried again before its event, and writing is watched only if due.
        if self.is_blocked == self.may_write {
            self.is_blocked = !self.may_write;
            let interest =
                if self.is_blocked { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            if registry.reregister(&mut self.stream, token, interest).is_err() {
                self.phase = Phase::Closed;
            }
        }
        if self.phase == Phase::Finishing && self.needs_input && self.replies.is_empty() {
            let _ = self.stream.shutdown(Shutdown::Write);
            (self.phase, self.since) = (Phase::Lingering, Instant::now());
            (self.taken, self.searched, self.filled) = (0, 0, 0);
        }
    }

    /// Ends a connection that has waited too long, and says whether it did.
    pub fn expire(&mut self) -> bool {
        let waited = self.since.elapsed();
        match self.phase {
            Phase::AwaitingToken if waited > TOKEN_TIMEOUT => self.refuse(TOKEN_NEEDED),
            Phase::Lingering if waited > LINGER => self.phase = Phase::Closed,
            _ if !self.replies.is_empty() && waited > WRITE_TIMEOUT => {
                let client = self.stream.peer_addr().map_or("a client".into(), |address| address.to_string());
                log::warn!("dropped {client}, which has not read its replies for {WRITE_TIMEOUT:?}");
                self.phase = Phase::Closed;
            }
            _ => return false,
        }
        true
    }
}

/// The reply to a line that has no score. It is one line, whatever the message quotes.
pub(super) fn error_line(message: &str) -> Vec<u8> {
    format!("ERR\t{}\n", message.replace(char::is_control, " ")).into_bytes()
}

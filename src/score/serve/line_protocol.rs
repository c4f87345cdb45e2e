//! The line protocol: a line of data in, a line of scores out.

use std::io::BufRead;

use super::socket::Socket;
use crate::error::{Error, Result};

pub(super) const MAX_LINE_BYTES: usize = 1 << 20;
pub(super) const TOKEN_NEEDED: &str = "this server needs its token as the first line";

#[derive(Default)]
pub(super) struct LineSplitter {
    /// So many unread bytes hold no line break.
    searched: usize,
    /// The rest of a line that was refused for its length is still arriving.
    is_skipping: bool,
}

impl LineSplitter {
    /// The next line without its ending. `None` if that takes more input.
    pub fn next<'a>(&mut self, socket: &'a mut Socket) -> Option<Result<&'a [u8]>> {
        loop {
            let unread = socket.unread();
            self.searched += (&unread[self.searched..]).skip_until(b'\n').ok()?;
            let has_break = unread[..self.searched].ends_with(b"\n");
            // A client that shuts its side, as `nc` does, needs no line break after its last line.
            let is_whole = has_break || socket.is_ended && self.searched > 0;
            let (length, was_skipping) = (self.searched - usize::from(has_break), self.is_skipping);
            let is_too_long = was_skipping || length > MAX_LINE_BYTES;
            if !is_too_long {
                let line = &socket.take(is_whole.then(|| std::mem::take(&mut self.searched))?)[..length];
                return Some(Ok(line.strip_suffix(b"\r").unwrap_or(line)));
            }
            socket.take(std::mem::take(&mut self.searched));
            self.is_skipping = !is_whole;
            if !was_skipping {
                let message = format!("the line is longer than the limit of {MAX_LINE_BYTES} bytes");
                return Some(Err(Error::input(message)));
            } else if !is_whole {
                return None;
            }
        }
    }
}

/// The reply to a line that has no score. It is one line, whatever the message quotes.
pub(super) fn error_line(message: &str) -> Vec<u8> {
    format!("ERR\t{}\n", message.replace(char::is_control, " ")).into_bytes()
}

//! Pipes, read by a thread of their own, so that a writer runs ahead and a quiet one holds nobody up.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::origin::{Location, Origin};
use super::storage::decode;
use crate::data::lock::lock;
use crate::error::Result;
use crate::os;

const PIECE_BYTES: usize = 64 << 10;
/// A piece is one write of the other side, and often only 4 KiB.
const PIECES_AHEAD: usize = 256;
/// A signal to many processes may end the command this long before it is noted here.
const SIGNAL_DELAY: Duration = Duration::from_millis(200);

enum PipeRead {
    Text(Vec<u8>),
    /// The command ended after a request to stop. Ctrl-C reaches it too, so this need not be the end of its output.
    Interrupted,
}

pub(super) struct PipeReader {
    pub origin: Arc<Origin>,
    pieces: Receiver<io::Result<PipeRead>>,
    unread: VecDeque<u8>,
    received_bytes: u64,
    is_interrupted: bool,
}

impl PipeReader {
    pub fn start(origin: Arc<Origin>) -> io::Result<Self> {
        let pieces = start_thread(origin.clone(), 0)?;
        Ok(Self { origin, pieces, unread: VecDeque::new(), received_bytes: 0, is_interrupted: false })
    }

    /// Receives one more piece, and tells whether there was one.
    fn receive(&mut self, patience: Duration) -> io::Result<bool> {
        match self.pieces.recv_timeout(patience) {
            Ok(piece) => match piece? {
                PipeRead::Text(text) => {
                    self.received_bytes += text.len() as u64;
                    self.unread.extend(&text);
                }
                // The job takes a few more steps before its checkpoint, and they must have their usual rows.
                PipeRead::Interrupted if self.origin.location.is_file() => {
                    self.pieces = start_thread(self.origin.clone(), self.received_bytes)?;
                }
                PipeRead::Interrupted => self.is_interrupted = true,
            },
            Err(RecvTimeoutError::Disconnected) if !self.is_interrupted => return Ok(false),
            Err(_) => return Err(io::ErrorKind::WouldBlock.into()),
        }
        Ok(true)
    }

    pub fn append(&mut self, count: usize, patience: Duration, out: &mut Vec<u8>) -> io::Result<usize> {
        let mut appended = 0;
        while appended < count && (!self.unread.is_empty() || self.receive(patience)?) {
            appended += (&mut self.unread).take((count - appended) as u64).read_to_end(out)?;
        }
        Ok(appended)
    }

    /// Copies the lines in about the next `bytes` bytes, and leaves them unread.
    pub fn peek(&mut self, bytes: usize) -> io::Result<Vec<u8>> {
        let mut more = true;
        while more && self.unread.len() < bytes {
            more = self.receive(Duration::MAX)?;
        }
        let mut text = self.unread.make_contiguous().to_vec();
        if let Some(last) = text.iter().rposition(|byte| b"\r\n".contains(byte)).filter(|_| more) {
            text.truncate(last + 1);
        }
        Ok(text)
    }
}

impl Drop for PipeReader {
    fn drop(&mut self) {
        self.origin.stop_command();
    }
}

/// Starts reading, and passes over the text's first bytes.
fn start_thread(origin: Arc<Origin>, skipped_bytes: u64) -> io::Result<Receiver<io::Result<PipeRead>>> {
    let (sender, pieces) = sync_channel(PIECES_AHEAD);
    let was_stopping = os::stop_requested();
    thread::Builder::new().name("pipe".into()).spawn(move || {
        let outcome = read_pieces(&origin, skipped_bytes, &sender);
        origin.stop_command();
        if outcome.is_err() && origin.command.is_some() && !os::stop_requested() {
            thread::sleep(SIGNAL_DELAY);
        }
        // Nobody may be listening any more.
        let _ = match outcome {
            _ if origin.command.is_some() && !was_stopping && os::stop_requested() => {
                sender.send(Ok(PipeRead::Interrupted))
            }
            Err(error) => sender.send(Err(error)),
            Ok(()) => Ok(()),
        };
    })?;
    Ok(pieces)
}

fn read_pieces(
    origin: &Origin,
    skipped_bytes: u64,
    sender: &SyncSender<io::Result<PipeRead>>,
) -> io::Result<()> {
    let (mut text, mut piece) = (decode(origin.bytes()?)?, vec![0; PIECE_BYTES]);
    io::copy(&mut text.by_ref().take(skipped_bytes), &mut io::sink())?;
    loop {
        match text.read(&mut piece) {
            Ok(0) => return Ok(()),
            Ok(count) if sender.send(Ok(PipeRead::Text(piece[..count].to_vec()))).is_err() => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                return Err(origin.command_failure().unwrap_or(error));
            }
            _ => {}
        }
    }
}

/// A stream can be read only once, so the process keeps one reader for it.
pub(super) fn shared(location: &Location, command: Option<&str>) -> Result<Arc<Mutex<PipeReader>>> {
    static STREAMS: Mutex<Vec<(Location, Arc<Mutex<PipeReader>>)>> = Mutex::new(Vec::new());
    let mut streams = lock(&STREAMS);
    if let Some((_, reader)) = streams.iter().find(|(known, _)| known == location) {
        return Ok(reader.clone());
    }
    let origin = Origin::new(location, command);
    let reader =
        Arc::new(Mutex::new(PipeReader::start(origin.clone()).map_err(|error| origin.cannot_read(error))?));
    streams.push((location.clone(), reader.clone()));
    Ok(reader)
}

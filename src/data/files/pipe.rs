//! Pipes, read by a thread of their own, so that a writer runs ahead and a quiet one holds nobody up.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::origin::{Location, Origin, decode, lock};
use crate::error::Result;

const PIECE_BYTES: usize = 64 << 10;
/// A piece is one write of the other side, and often only 4 KiB.
const PIECES_AHEAD: usize = 256;

pub(super) struct PipeReader {
    pub origin: Arc<Origin>,
    pieces: Receiver<io::Result<Vec<u8>>>,
    unread: VecDeque<u8>,
}

impl PipeReader {
    pub fn start(origin: Arc<Origin>) -> io::Result<Self> {
        let (sender, pieces) = sync_channel(PIECES_AHEAD);
        let source = origin.clone();
        thread::Builder::new().name("pipe".into()).spawn(move || {
            if let Err(error) = read_pieces(&source, &sender) {
                let _ = sender.send(Err(source.command_failure(Duration::from_secs(1)).unwrap_or(error)));
            }
            source.stop_command();
        })?;
        Ok(Self { origin, pieces, unread: VecDeque::new() })
    }

    /// Receives one more piece, and tells whether there was one.
    fn receive(&mut self, patience: Duration) -> io::Result<bool> {
        match self.pieces.recv_timeout(patience) {
            Ok(piece) => self.unread.extend(&piece?),
            Err(RecvTimeoutError::Timeout) => return Err(io::ErrorKind::WouldBlock.into()),
            Err(RecvTimeoutError::Disconnected) => return Ok(false),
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

fn read_pieces(origin: &Origin, sender: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let (mut text, mut piece) = (decode(origin.bytes()?)?, vec![0; PIECE_BYTES]);
    loop {
        match text.read(&mut piece) {
            Ok(0) => return origin.command_failure(Duration::MAX).map_or(Ok(()), Err),
            Ok(count) if sender.send(Ok(piece[..count].to_vec())).is_err() => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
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

//! Pipes, read by a thread of their own, so that a writer runs ahead and a quiet one holds nobody up.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::input::{Input, Origin, Place, decode};
use super::lock;
use crate::error::Result;

const PIECE_BYTES: usize = 64 << 10;
/// A piece is one write of the other side, and often only 4 KiB.
const PIECES_AHEAD: usize = 256;

pub(super) struct Pump {
    pub origin: Arc<Origin>,
    pieces: Receiver<io::Result<Vec<u8>>>,
    unread: VecDeque<u8>,
}

impl Pump {
    pub fn start(origin: Arc<Origin>) -> io::Result<Self> {
        let (sender, pieces) = sync_channel(PIECES_AHEAD);
        let source = origin.clone();
        thread::Builder::new().name("pipe".into()).spawn(move || {
            if let Err(error) = pump(&source, &sender) {
                let _ = sender.send(Err(source.command_failure(Duration::from_secs(1)).unwrap_or(error)));
            }
            source.stop_command();
        })?;
        Ok(Self { origin, pieces, unread: VecDeque::new() })
    }

    /// Takes one more piece in hand, and tells whether there was one.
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
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.origin.stop_command();
    }
}

fn pump(origin: &Origin, sender: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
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

/// A stream can be read only once, so the process keeps one pump for it.
pub(super) fn shared(place: &Place, command: Option<&str>) -> Result<Arc<Mutex<Pump>>> {
    static PUMPS: Mutex<Vec<(Place, Arc<Mutex<Pump>>)>> = Mutex::new(Vec::new());
    let mut pumps = lock(&PUMPS);
    if let Some((_, pump)) = pumps.iter().find(|(known, _)| known == place) {
        return Ok(pump.clone());
    }
    let origin = Origin::new(place, command);
    let pump = Arc::new(Mutex::new(Pump::start(origin.clone()).map_err(|error| origin.cannot_read(error))?));
    pumps.push((place.clone(), pump.clone()));
    Ok(pump)
}

/// Opens a place for a look that leaves it whole. Of a stream, that shows the lines in about `bytes` bytes.
pub(crate) fn peek(place: &Place, command: Option<&str>, bytes: usize) -> Result<Input> {
    if place.is_file() {
        return Input::open(place, command);
    }
    let pump = shared(place, command)?;
    let mut pump = lock(&pump);
    let mut more = true;
    while more && pump.unread.len() < bytes {
        more = pump.receive(Duration::MAX).map_err(|error| pump.origin.cannot_read(error))?;
    }
    let mut text = pump.unread.make_contiguous().to_vec();
    if let Some(last) = text.iter().rposition(|byte| b"\r\n".contains(byte)).filter(|_| more) {
        text.truncate(last + 1);
    }
    Ok(Input::copy(pump.origin.clone(), text))
}

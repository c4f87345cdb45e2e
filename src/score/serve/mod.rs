//! Scores over TCP: one line in, one line out.
//!
//! Each round takes the lines in hand from all clients, scores them as one batch, and answers in order.
//! Nothing waits for a batch to fill: batches grow by themselves when lines come faster than rounds.

mod connection;
mod reload;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use super::lines::{LineOptions, LineScorer};
use crate::cluster::Access;
use crate::error::{Error, Result};
use crate::model::Weights;
use crate::os;
use connection::{Connection, Line, MAX_LINE_BYTES};
use reload::Reloader;

/// Stays under the usual limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 1000;
const ROUND_LINES: usize = 512;
const ROUND_BYTES: usize = 4 << 20;
/// How often deadlines and the stop signal are looked at.
const TICK: Duration = Duration::from_millis(100);
/// How long slow readers may hold up the exit.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
const LISTENER: Token = Token(MAX_CONNECTIONS);
const TOKEN_NEEDED: &str = "this server needs its token as the first line";

/// Serves until a stop signal. With `reload`, follows the models that appear in that folder.
pub(crate) fn serve(
    model: &Path,
    options: LineOptions,
    access: Access,
    address: &str,
    reload: Option<&Path>,
) -> Result<()> {
    let scorer = LineScorer::new(Weights::load(model)?, &options)?;
    let listener = access.listen(address)?;
    let reloader = reload.map(|folder| Reloader::start(folder, options)).transpose()?;
    os::catch_stop_signals();
    let served = Server::new(scorer, access, listener).and_then(|server| server.run(reloader));
    served.map_err(|error| Error::failure(format!("cannot serve on {address}: {error}")))
}

struct Server {
    scorer: LineScorer,
    access: Access,
    poll: Poll,
    listener: Option<TcpListener>,
    /// Indexed by token.
    connections: Vec<Option<Connection>>,
    /// The connections that may have work, each at most once, in the order of their turns.
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
    /// This round's lines: who sent each, and its reply if it is no row.
    round: Vec<(usize, Option<Vec<u8>>)>,
    answered: u64,
}

impl Server {
    fn new(scorer: LineScorer, access: Access, listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        log::info!("listening on {}", listener.local_addr()?);
        Ok(Self {
            scorer,
            access,
            poll,
            listener: Some(listener),
            connections: (0..MAX_CONNECTIONS).map(|_| None).collect(),
            queue: VecDeque::new(),
            is_queued: vec![false; MAX_CONNECTIONS],
            round: Vec::new(),
            answered: 0,
        })
    }

    fn run(mut self, reloader: Option<Reloader>) -> io::Result<()> {
        let mut events = Events::with_capacity(MAX_CONNECTIONS);
        let mut last_tick = Instant::now();
        let mut stopped = None;
        loop {
            self.wait(&mut events)?;
            if let Some(reloader) = &reloader {
                reloader.update(&mut self.scorer);
            }
            self.answer_round();
            if last_tick.elapsed() < TICK {
                continue;
            }
            last_tick = Instant::now();
            self.tick();
            if os::stop_requested() {
                let since = *stopped.get_or_insert_with(|| self.stop());
                if since.elapsed() > STOP_PATIENCE || self.connections.iter().all(Option::is_none) {
                    log::info!("stopped after {} lines", self.answered);
                    return Ok(());
                }
            }
        }
    }

    fn wait(&mut self, events: &mut Events) -> io::Result<()> {
        match self.poll.poll(events, Some(if self.queue.is_empty() { TICK } else { Duration::ZERO })) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            outcome => outcome?,
        }
        for event in events.iter() {
            let Token(id) = event.token();
            if event.token() == LISTENER {
                self.accept();
            } else if let Some(connection) = &mut self.connections[id] {
                if event.is_readable() || event.is_read_closed() || event.is_error() {
                    connection.mark_readable();
                }
                self.enqueue(id);
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, id: usize) {
        if !std::mem::replace(&mut self.is_queued[id], true) {
            self.queue.push_back(id);
        }
    }

    /// After an error, such as too many open files, the next tick tries again.
    fn accept(&mut self) {
        while let Some(Ok((stream, _))) = self.listener.as_ref().map(TcpListener::accept) {
            if let Err(error) = self.welcome(stream) {
                log::debug!("lost a new client: {error}");
            }
        }
    }

    fn welcome(&mut self, mut stream: TcpStream) -> io::Result<()> {
        let Some(id) = self.connections.iter().position(Option::is_none) else {
            return stream.write_all(&refusal(&format!("all {MAX_CONNECTIONS} connections are in use")));
        };
        stream.set_nodelay(true)?;
        self.poll.registry().register(&mut stream, Token(id), Interest::READABLE | Interest::WRITABLE)?;
        self.connections[id] = Some(Connection::new(stream, self.access.has_token()));
        self.enqueue(id);
        Ok(())
    }

    fn answer_round(&mut self) {
        let share = ROUND_LINES.div_ceil(self.queue.len().max(1));
        let (mut turns, mut bytes) = (0, 0);
        self.scorer.begin();
        while turns < self.queue.len() && self.round.len() < ROUND_LINES && bytes < ROUND_BYTES {
            bytes += self.take_lines(self.queue[turns], share);
            turns += 1;
        }
        if !self.round.is_empty() {
            self.reply();
        }
        for _ in 0..turns {
            self.end_turn();
        }
    }

    fn reply(&mut self) {
        self.answered += self.round.len() as u64;
        let scores = self.scorer.score().map_err(|error| refusal(&error.to_string()));
        let (mut row, mut line) = (0, Vec::new());
        for (id, refused) in self.round.drain(..) {
            let reply = match (&refused, &scores) {
                (Some(refusal), _) | (None, Err(refusal)) => refusal,
                (None, Ok(scores)) => {
                    line.clear();
                    scores.print(row, &mut line);
                    row += 1;
                    &line
                }
            };
            if let Some(connection) = &mut self.connections[id] {
                connection.reply(reply);
            }
        }
    }

    /// Adds up to `most` of a client's lines to the round, and returns their size.
    fn take_lines(&mut self, id: usize, most: usize) -> usize {
        let Some(connection) = &mut self.connections[id] else { return 0 };
        let mut bytes = 0;
        for _ in 0..most {
            if !connection.has_work() || bytes >= ROUND_BYTES {
                break;
            }
            let awaits_token = connection.awaits_token();
            match connection.next_line() {
                None => {}
                Some(Line::Whole(line)) if awaits_token && self.access.admits(line) => connection.admit(),
                Some(_) if awaits_token => connection.refuse(TOKEN_NEEDED),
                Some(Line::Whole(line)) => {
                    bytes += line.len();
                    self.round
                        .push((id, self.scorer.push(line).err().map(|error| refusal(&error.to_string()))));
                }
                Some(Line::TooLong) => {
                    let message = format!("the line is longer than the limit of {MAX_LINE_BYTES} bytes");
                    self.round.push((id, Some(refusal(&message))));
                }
            }
        }
        bytes
    }

    fn end_turn(&mut self) {
        let Some(id) = self.queue.pop_front() else { return };
        self.is_queued[id] = false;
        let Some(connection) = &mut self.connections[id] else { return };
        connection.flush();
        if connection.is_closed() {
            self.connections[id] = None;
        } else if connection.has_work() {
            self.enqueue(id);
        }
    }

    fn tick(&mut self) {
        self.accept();
        for id in 0..MAX_CONNECTIONS {
            if self.connections[id].as_mut().is_some_and(Connection::expire) {
                self.enqueue(id);
            }
        }
    }

    /// Takes no new clients or lines, and returns the time.
    fn stop(&mut self) -> Instant {
        self.listener = None;
        for id in 0..MAX_CONNECTIONS {
            if let Some(connection) = &mut self.connections[id] {
                connection.finish();
                self.enqueue(id);
            }
        }
        Instant::now()
    }
}

/// The reply to a line that has no score. It is one line, whatever the message quotes.
fn refusal(message: &str) -> Vec<u8> {
    format!("ERR\t{}\n", message.replace(char::is_control, " ")).into_bytes()
}

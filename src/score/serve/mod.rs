//! Scores over TCP: one line in, one line out.
//!
//! The event loop takes the waiting lines of all clients, scores them as one batch, and answers in order.
//! Nothing waits for a batch to fill: batches grow by themselves when lines come faster than they are scored.

mod connection;
mod reload;
mod workers;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use crate::cluster::Access;
use crate::error::{Error, Result};
use crate::model::ModelFiles;
use crate::os;
use connection::{ServedClient, TOKEN_NEEDED, error_line};
use reload::Reloader;
pub(crate) use workers::ServeOptions;
use workers::{LineBatch, WorkerPool};

/// Stays under the usual limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 1000;
const BATCH_BYTES: usize = 8 << 20;
/// Each miss is followed by a read, so this bounds the turn of a client that sends no line breaks.
const MISSES_A_TURN: usize = 128;
/// How often deadlines and the stop signal are looked at.
const TICK: Duration = Duration::from_millis(100);
/// How long slow readers may hold up the exit.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const WARN_EVERY: Duration = Duration::from_secs(60);
const LISTENER: Token = Token(MAX_CONNECTIONS);

/// Serves until a stop signal. With `reload`, follows the models that appear in that folder.
pub(crate) fn serve(
    model: &Path,
    mut options: ServeOptions,
    access: Access,
    address: &str,
    reload: Option<&Path>,
) -> Result<()> {
    if let Some(file) = reload.filter(|folder| folder.is_file()) {
        return Err(Error::input("--reload takes a folder, such as OUT/published").at(file.display()));
    }
    // A wrong address shows before a long load. But the port stays shut until the model is ready,
    // since that is what a load balancer's probe goes by.
    drop(access.listen(address)?);
    if reload == Some(model) {
        reload::wait_for_first(model)?;
    }
    let (found, weights) = ModelFiles::load(model)?;
    if options.columns.is_empty() {
        // Clients go on sending these, whatever a later model's net lists.
        options.columns = weights.graph().schema().layout.columns;
    }
    let pool = WorkerPool::new(weights, &options)?;
    let reloader = reload.map(|folder| Reloader::start(folder, found.files, options)).transpose()?;
    os::catch_stop_signals();
    let listener = access.listen(address)?;
    let served = ScoringServer::new(pool, access, listener).and_then(|server| server.run(reloader));
    served.map_err(|error| Error::failure(format!("cannot serve on {address}: {error}")))
}

struct ScoringServer {
    pool: WorkerPool,
    access: Access,
    poll: Poll,
    listener: Option<TcpListener>,
    /// Indexed by token.
    connections: Vec<Option<ServedClient>>,
    /// The connections that may have work, each at most once, in the order of their turns.
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
    batch: LineBatch,
    /// Who sent the batch's lines, and how many each.
    senders: Vec<(usize, usize)>,
    answered: u64,
    /// When the log last said that a client could not be accepted.
    accept_warning: Option<Instant>,
}

impl ScoringServer {
    fn new(pool: WorkerPool, access: Access, listener: std::net::TcpListener) -> io::Result<Self> {
        os::set_listen_backlog(&listener, MAX_CONNECTIONS)?;
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        log::info!("listening on {}", listener.local_addr()?);
        Ok(Self {
            pool,
            access,
            poll,
            listener: Some(listener),
            connections: (0..MAX_CONNECTIONS).map(|_| None).collect(),
            queue: VecDeque::new(),
            is_queued: vec![false; MAX_CONNECTIONS],
            batch: LineBatch::default(),
            senders: Vec::new(),
            answered: 0,
            accept_warning: None,
        })
    }

    fn run(mut self, reloader: Option<Reloader>) -> io::Result<()> {
        let mut events = Events::with_capacity(MAX_CONNECTIONS);
        let mut last_tick = Instant::now();
        let mut stopped = None;
        loop {
            self.wait(&mut events)?;
            if let Some(reloader) = &reloader {
                reloader.update(&mut self.pool);
            }
            self.answer_batch();
            if last_tick.elapsed() < TICK {
                continue;
            }
            last_tick = Instant::now();
            self.tick();
            if os::stop_requested() {
                let since = *stopped.get_or_insert_with(|| self.stop());
                if since.elapsed() > DRAIN_TIMEOUT || self.connections.iter().all(Option::is_none) {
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
                if event.is_writable() || event.is_write_closed() || event.is_error() {
                    connection.mark_writable();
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

    /// After an error, the next tick tries again.
    fn accept(&mut self) {
        while let Some(listener) = &self.listener {
            match listener.accept() {
                Ok((stream, _)) => {
                    if let Err(error) = self.register(stream) {
                        log::debug!("lost a new client: {error}");
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => return self.cannot_accept(&error),
            }
        }
    }

    /// The cause is nearly always a lack of file descriptors.
    fn cannot_accept(&mut self, error: &io::Error) {
        if self.accept_warning.is_none_or(|when| when.elapsed() > WARN_EVERY) {
            self.accept_warning = Some(Instant::now());
            let open = self.connections.iter().flatten().count();
            log::warn!(
                "cannot accept a client beside the {open} that are connected: {error}. \
                 New clients wait; raise the limit on open files (ulimit -n) above {MAX_CONNECTIONS}"
            );
        }
        self.make_room();
    }

    fn register(&mut self, mut stream: TcpStream) -> io::Result<()> {
        let Some(id) = self.connections.iter().position(Option::is_none).or_else(|| self.make_room()) else {
            return stream.write_all(&error_line(&format!("all {MAX_CONNECTIONS} connections are in use")));
        };
        stream.set_nodelay(true)?;
        self.poll.registry().register(&mut stream, Token(id), Interest::READABLE)?;
        self.connections[id] = Some(ServedClient::new(stream, self.access.has_token()));
        self.enqueue(id);
        Ok(())
    }

    /// Ends a connection, so that clients without a token and vanished hosts lock nobody out.
    fn make_room(&mut self) -> Option<usize> {
        let rank = |id: usize| Some((self.connections[id].as_ref()?.eviction_rank()?, id));
        let (_, id) = (0..MAX_CONNECTIONS).filter_map(rank).max()?;
        self.connections[id] = None;
        Some(id)
    }

    fn answer_batch(&mut self) {
        let most = self.pool.batch_lines;
        let share = most.div_ceil(self.queue.len().max(1));
        self.batch.clear();
        while self.senders.len() < self.queue.len()
            && self.batch.lines() < most
            && self.batch.bytes() < BATCH_BYTES
        {
            let (id, before) = (self.queue[self.senders.len()], self.batch.lines());
            self.take_lines(id, share);
            self.senders.push((id, self.batch.lines() - before));
        }
        if self.batch.lines() > 0 {
            self.answered += self.batch.lines() as u64;
            let mut replies = self.pool.answer(&self.batch);
            for &(id, lines) in &self.senders {
                if let Some(connection) = &mut self.connections[id] {
                    connection.reply(replies.by_ref().take(lines));
                }
            }
        }
        for _ in 0..self.senders.len() {
            self.end_turn();
        }
        self.senders.clear();
    }

    /// Adds up to `most` of a client's lines to the batch.
    fn take_lines(&mut self, id: usize, most: usize) {
        let Some(connection) = &mut self.connections[id] else { return };
        let (mut lines, mut misses) = (0, 0);
        while lines < most
            && misses < MISSES_A_TURN
            && connection.has_work()
            && self.batch.bytes() < BATCH_BYTES
        {
            let awaits_token = connection.awaits_token();
            match connection.next_line() {
                None => misses += 1,
                Some(Ok(line)) if awaits_token && self.access.admits(line) => connection.admit(),
                Some(_) if awaits_token => connection.refuse(TOKEN_NEEDED),
                Some(line) => {
                    self.batch.push(line);
                    lines += 1;
                }
            }
        }
    }

    fn end_turn(&mut self) {
        let Some(id) = self.queue.pop_front() else { return };
        self.is_queued[id] = false;
        let Some(connection) = &mut self.connections[id] else { return };
        connection.flush(self.poll.registry(), Token(id));
        if connection.is_closed() {
            self.connections[id] = None;
        } else if connection.has_work() {
            self.enqueue(id);
        }
    }

    fn tick(&mut self) {
        self.accept();
        self.pool.warn();
        for id in 0..MAX_CONNECTIONS {
            if self.connections[id].as_mut().is_some_and(ServedClient::expire) {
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

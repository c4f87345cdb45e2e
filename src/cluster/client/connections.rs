//! A trainer's connections: dials until the timeout, sorts answers by server, and notices what is lost.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::task::Poll;
use std::time::Duration;

use wire::protocol::{CheckpointId, Incident, Message};

use super::committed::LastCommit;
use crate::cluster::errors::{STALL_TIMEOUTS, missing, printable, stalled, trainer_names};
use crate::cluster::transport::{Disconnect, NetEvent, Peer, Time, Transport};
use crate::error::Error;

const REDIAL_AFTER: Duration = Duration::from_millis(50);
/// How often a trainer tells server 0 that it works on other servers, and how soon it says that it waits for one.
const NOTICE_AFTER: Duration = Duration::from_secs(1);

/// Why a trainer cannot go on with its generation.
#[derive(Debug)]
pub(crate) enum Interrupt {
    /// A connection broke, or the generation ended. The trainer must join again.
    Lost,
    /// A signal asked this process to stop.
    Stopped,
    /// The job does not admit this trainer, and goes on without it.
    Refused(Error),
    /// Another process has failed the job.
    Aborted(Error),
    /// This trainer fails the job.
    Failed(Error),
    /// As `Failed`, unless a rollback was the cause.
    CheckpointFailed(Error),
}

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) type Outcome<T> = Result<T, Interrupt>;

/// What to do when a connection breaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnDisconnect {
    Redial,
    /// The server holds state for the connection, so the generation is lost.
    Rejoin,
    Ignore,
}

struct ServerConnection {
    endpoint: String,
    on_disconnect: OnDisconnect,
    peer: Option<Peer>,
    /// Since when there has been no open connection.
    missing_since: Option<Time>,
    dial_at: Time,
    announced: bool,
    inbox: VecDeque<Message>,
    /// Its last `Written`, which comes between answers.
    written: Option<(CheckpointId, Option<String>)>,
}

struct StallTimer {
    since: Time,
    warnings: u32,
}

pub(super) struct Connections {
    net: Box<dyn Transport>,
    servers: Vec<ServerConnection>,
    pub timeout: Duration,
    /// Whether a stop signal should wait for a checkpoint, and since when one has waited.
    pub defers_stop: bool,
    stopping_since: Option<Time>,
    sent_to_coordinator_at: Time,
    /// Probes that server 0 has not answered yet.
    open_probes: usize,
    pub last_commit: LastCommit,
    /// The job waits for another trainer's replacement, and can make no checkpoint meanwhile.
    is_job_waiting: bool,
    /// How a server other than 0 ended the last generation.
    pub lost: String,
    /// When a server was last heard before the generation was lost.
    pub lost_at: Option<Time>,
    pub incidents: Vec<Incident>,
}

impl Connections {
    pub fn new(net: Box<dyn Transport>, endpoints: &[String], timeout: Duration) -> Self {
        let now = net.now();
        let connection = |endpoint: &String| ServerConnection {
            endpoint: endpoint.clone(),
            on_disconnect: OnDisconnect::Redial,
            peer: None,
            missing_since: Some(now),
            dial_at: now,
            announced: false,
            inbox: VecDeque::new(),
            written: None,
        };
        let servers = endpoints.iter().map(connection).collect();
        Self {
            net,
            servers,
            timeout,
            defers_stop: false,
            stopping_since: None,
            sent_to_coordinator_at: now,
            open_probes: 0,
            last_commit: LastCommit::default(),
            is_job_waiting: false,
            lost: String::new(),
            lost_at: None,
            incidents: Vec::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.servers.len()
    }

    pub fn now(&self) -> Time {
        self.net.now()
    }

    pub fn stop_requested(&self) -> bool {
        self.net.stop_requested()
    }

    pub fn name(&self, server: usize) -> String {
        match self.servers[server].endpoint.as_str() {
            "" => "this run".into(),
            endpoint => format!("server {server} ({endpoint})"),
        }
    }

    pub fn refusal(&self, server: usize, reason: &str) -> Error {
        let reason = printable(reason);
        Error::input(match self.servers[server].endpoint.as_str() {
            "" => format!("this run cannot start: {reason}"),
            _ => format!("{} refused this trainer: {reason}", self.name(server)),
        })
    }

    pub fn on_disconnect(&mut self, servers: Range<usize>, action: OnDisconnect) {
        self.servers[servers].iter_mut().for_each(|connection| connection.on_disconnect = action);
    }

    /// Drops every connection, so that nothing of an old generation is heard again.
    pub fn close_all(&mut self) {
        let now = self.now();
        (self.open_probes, self.is_job_waiting) = (0, false);
        for connection in &mut self.servers {
            connection.peer.take().into_iter().for_each(|peer| self.net.close(peer));
            connection.missing_since.get_or_insert(now);
            connection.on_disconnect = OnDisconnect::Redial;
            connection.inbox.clear();
            connection.written = None;
        }
    }

    pub fn unexpected(&self, server: usize) -> Interrupt {
        Error::failure(format!("{} gave an answer that does not fit the request", self.name(server))).into()
    }

    pub fn broadcast(&mut self, message: &Message) {
        (0..self.count()).for_each(|server| self.send(server, message.clone()));
    }

    pub fn is_open(&self, server: usize) -> bool {
        self.servers[server].missing_since.is_none()
    }

    pub fn send(&mut self, server: usize, message: Message) {
        if server == 0 {
            self.sent_to_coordinator_at = self.now();
        }
        if let Some(peer) = self.servers[server].peer.filter(|_| self.is_open(server)) {
            self.net.send(peer, message);
        }
    }

    /// Waits until a server is connected. From then on a disconnect ends the generation.
    pub async fn connect(&mut self, server: usize) -> Outcome<()> {
        while !self.is_open(server) {
            self.poll(server).await?;
        }
        self.servers[server].on_disconnect = OnDisconnect::Rejoin;
        Ok(())
    }

    pub fn take(&mut self, server: usize) -> Option<Message> {
        self.servers[server].inbox.pop_front()
    }

    /// Makes these the server's next messages.
    pub fn put_back(&mut self, server: usize, messages: Vec<Message>) {
        messages.into_iter().rev().for_each(|message| self.servers[server].inbox.push_front(message));
    }

    /// A server's next message. With `on_others`, the wait is for other trainers, whom server 0 watches.
    pub async fn receive(&mut self, server: usize, on_others: bool) -> Outcome<Message> {
        let mut wait = StallTimer { since: self.now(), warnings: 0 };
        loop {
            if let Some(message) = self.take(server) {
                return Ok(message);
            }
            // Such a wait has no bound, for as long as server 0 shows that it still watches.
            if on_others && self.open_probes == 0 && self.now() >= wait.since + self.timeout / 2 {
                self.send_probe();
                wait = StallTimer { since: self.now(), warnings: 0 };
            }
            if !on_others || self.open_probes > 0 {
                self.check_stall(server, &mut wait)?;
            }
            self.poll(server).await?;
        }
    }

    /// Once the server has written what it was asked to for this checkpoint: why it failed, if it did.
    pub fn take_written(&mut self, server: usize, checkpoint: CheckpointId) -> Option<Option<String>> {
        self.servers[server].written.take_if(|(id, _)| *id == checkpoint).map(|(_, failure)| failure)
    }

    pub async fn await_written(&mut self, server: usize, checkpoint: CheckpointId) -> Outcome<()> {
        let mut wait = StallTimer { since: self.now(), warnings: 0 };
        while self.servers[server].written.as_ref().is_none_or(|(id, _)| *id != checkpoint) {
            self.check_stall(server, &mut wait)?;
            self.poll(server).await?;
        }
        Ok(())
    }

    /// Waits until server 0 has dealt with all that this trainer has sent.
    pub async fn probe(&mut self) -> Outcome<()> {
        self.send_probe();
        let mut wait = StallTimer { since: self.now(), warnings: 0 };
        while self.open_probes > 0 {
            self.check_stall(0, &mut wait)?;
            self.poll(0).await?;
        }
        Ok(())
    }

    fn send_probe(&mut self) {
        self.open_probes += 1;
        self.send(0, Message::Probe);
    }

    /// Names a server that owes an answer at each timeout, and gives up on it in the end.
    fn check_stall(&self, server: usize, wait: &mut StallTimer) -> Outcome<()> {
        if self.now() >= wait.since + self.timeout * (wait.warnings + 1) {
            wait.warnings += 1;
            let error = stalled(&self.name(server), self.timeout * wait.warnings);
            if wait.warnings >= STALL_TIMEOUTS {
                return Err(error.into());
            }
            log::warn!("{error}");
        }
        Ok(())
    }

    /// Waits a short while for one event, on behalf of a wait for this server.
    pub async fn poll(&mut self, awaited: usize) -> Outcome<()> {
        let now = self.now();
        let may_defer = self.defers_stop && !self.is_job_waiting;
        if self.stop_requested()
            && (!may_defer || now >= *self.stopping_since.get_or_insert(now) + self.timeout)
        {
            return Err(Interrupt::Stopped);
        }
        if awaited != 0
            && self.servers[0].on_disconnect == OnDisconnect::Rejoin
            && now >= self.sent_to_coordinator_at + NOTICE_AFTER
        {
            self.send(0, Message::Working);
        }
        let mut deadline = now + NOTICE_AFTER;
        let closed = self.servers.iter_mut().filter(|connection| connection.peer.is_none());
        for connection in closed.filter(|connection| connection.on_disconnect == OnDisconnect::Redial) {
            if now >= connection.dial_at {
                connection.peer = Some(self.net.dial(&connection.endpoint));
            } else {
                deadline = deadline.min(connection.dial_at);
            }
        }
        let stops_now = |it: &Self| !it.defers_stop && it.stop_requested();
        let polled = poll_fn(|_| if stops_now(self) { Poll::Ready(None) } else { self.net.poll(deadline) });
        let Some(event) = polled.await else { return Ok(()) };
        let (NetEvent::Opened(peer) | NetEvent::Message(peer, _) | NetEvent::Closed(peer, _)) = event;
        let Some(server) = self.servers.iter().position(|it| it.peer == Some(peer)) else { return Ok(()) };
        let has_sent_attach = self.servers[server].on_disconnect == OnDisconnect::Rejoin && self.defers_stop;
        match event {
            NetEvent::Opened(_) => {
                (self.servers[server].missing_since, self.servers[server].announced) = (None, false);
                let servers = self.count() as u32;
                self.send(server, Message::ExpectServer { server: server as u32, servers });
            }
            NetEvent::Closed(_, why) => return self.disconnected(server, &why),
            NetEvent::Message(_, message) => match *message {
                Message::Abort { reason, .. } => {
                    return Err(Interrupt::Aborted(Error::failure(printable(&reason))));
                }
                Message::Refused { reason } if !has_sent_attach => {
                    return Err(Interrupt::Refused(self.refusal(server, &reason)));
                }
                Message::Committed { job, checkpoint } => self.last_commit.remember(job, checkpoint),
                Message::Incidents { incidents } => self.incidents = incidents,
                Message::Awaiting { trainers } => {
                    self.is_job_waiting = !trainers.is_empty();
                    if self.is_job_waiting && !self.stop_requested() {
                        log::info!(
                            "waiting for {}",
                            trainer_names(trainers.into_iter().map(|id| id as usize))
                        );
                    }
                }
                Message::Written { checkpoint, failure } => {
                    self.servers[server].written = Some((checkpoint, failure))
                }
                Message::Alive => self.open_probes = self.open_probes.saturating_sub(1),
                message => self.servers[server].inbox.push_back(message),
            },
        }
        Ok(())
    }

    fn disconnected(&mut self, server: usize, why: &Disconnect) -> Outcome<()> {
        let (now, name, timeout) = (self.now(), self.name(server), self.timeout);
        let connection = &mut self.servers[server];
        (connection.peer, connection.dial_at) = (None, now + REDIAL_AFTER);
        let since = *connection.missing_since.get_or_insert(why.since(now));
        match (connection.on_disconnect, why) {
            (OnDisconnect::Ignore, _) => Ok(()),
            (_, Disconnect::Refused(error)) => {
                Err(Interrupt::Refused(error.clone().at(format_args!("cannot use {name}"))))
            }
            (OnDisconnect::Rejoin, _) => {
                if !self.net.stop_requested() {
                    log::warn!("lost {name}: {}. Joining again", why.reason());
                }
                self.lost_at.get_or_insert(since);
                if server > 0 {
                    self.lost = format!("lost {name}: {}", why.reason());
                }
                Err(Interrupt::Lost)
            }
            // Judged only on a failed attempt, in case it was this process that stood still.
            (OnDisconnect::Redial, _) if now >= since + timeout => {
                Err(missing(&name, timeout, &why.reason()).into())
            }
            (OnDisconnect::Redial, _) => {
                if now >= since + NOTICE_AFTER && !std::mem::replace(&mut connection.announced, true) {
                    log::info!("waiting for {name}: {}", why.reason());
                }
                Ok(())
            }
        }
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        self.close_all();
    }
}

//! A trainer's connections: dials until the timeout, sorts answers by server, and notices what is lost.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use wire::protocol::Message;

use crate::cluster::link::printable;
use crate::cluster::transport::{Disconnect, NetEvent, Peer, Time, Transport};
use crate::cluster::{STALL_TIMEOUTS, missing, stalled};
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
}

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) type Outcome<T> = Result<T, Interrupt>;

/// What the loss of a connection means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// It is dialed again.
    Wanted,
    /// The server holds state for it, so the generation is lost.
    Vital,
    Unneeded,
}

struct Line {
    endpoint: String,
    need: Need,
    peer: Option<Peer>,
    /// Since when there has been no open connection.
    missing_since: Option<Time>,
    dial_at: Time,
    announced: bool,
    inbox: VecDeque<Message>,
}

struct Wait {
    since: Time,
    warnings: u32,
}

impl Wait {
    fn new(since: Time) -> Self {
        Self { since, warnings: 0 }
    }
}

pub(super) struct Lines {
    net: Box<dyn Transport>,
    lines: Vec<Line>,
    pub timeout: Duration,
    /// Whether a stop signal should wait for a checkpoint, and since when one has waited.
    pub defers_stop: bool,
    stopping_since: Option<Time>,
    spoke_to_coordinator_at: Time,
    /// Probes that server 0 has not answered yet.
    open_probes: usize,
}

impl Lines {
    pub fn new(net: Box<dyn Transport>, endpoints: &[String], timeout: Duration) -> Self {
        let now = net.now();
        let line = |endpoint: &String| Line {
            endpoint: endpoint.clone(),
            need: Need::Wanted,
            peer: None,
            missing_since: Some(now),
            dial_at: now,
            announced: false,
            inbox: VecDeque::new(),
        };
        let lines = endpoints.iter().map(line).collect();
        Self {
            net,
            lines,
            timeout,
            defers_stop: false,
            stopping_since: None,
            spoke_to_coordinator_at: now,
            open_probes: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    pub fn now(&self) -> Time {
        self.net.now()
    }

    pub fn stop_requested(&self) -> bool {
        self.net.stop_requested()
    }

    pub fn name(&self, server: usize) -> String {
        match self.lines[server].endpoint.as_str() {
            "" => "this run".into(),
            endpoint => format!("server {server} ({endpoint})"),
        }
    }

    pub fn refusal(&self, server: usize, reason: &str) -> Error {
        let reason = printable(reason);
        Error::input(match self.lines[server].endpoint.as_str() {
            "" => format!("this run cannot start: {reason}"),
            _ => format!("{} refused this trainer: {reason}", self.name(server)),
        })
    }

    pub fn set_need(&mut self, server: usize, need: Need) {
        self.lines[server].need = need;
    }

    /// Drops every connection, so that nothing of an old generation is heard again.
    pub fn hang_up(&mut self) {
        let now = self.now();
        self.open_probes = 0;
        for line in &mut self.lines {
            line.peer.take().into_iter().for_each(|peer| self.net.close(peer));
            line.missing_since.get_or_insert(now);
            line.need = Need::Wanted;
            line.inbox.clear();
        }
    }

    pub fn is_open(&self, server: usize) -> bool {
        self.lines[server].missing_since.is_none()
    }

    pub fn send(&mut self, server: usize, message: Message) {
        if server == 0 {
            self.spoke_to_coordinator_at = self.now();
        }
        if let Some(peer) = self.lines[server].peer.filter(|_| self.is_open(server)) {
            self.net.send(peer, message);
        }
    }

    /// Waits until a server is connected. From then on its loss ends the generation.
    pub async fn connect(&mut self, server: usize) -> Outcome<()> {
        while !self.is_open(server) {
            self.turn(server).await?;
        }
        self.set_need(server, Need::Vital);
        Ok(())
    }

    pub fn take(&mut self, server: usize) -> Option<Message> {
        self.lines[server].inbox.pop_front()
    }

    /// A server's next message. With `on_others`, the wait is for other trainers, whom server 0 watches.
    pub async fn receive(&mut self, server: usize, on_others: bool) -> Outcome<Message> {
        let mut wait = Wait::new(self.now());
        loop {
            if let Some(message) = self.take(server) {
                return Ok(message);
            }
            // Such a wait has no bound, for as long as server 0 shows that it still watches.
            if on_others && self.open_probes == 0 && self.now() >= wait.since + self.timeout / 2 {
                self.send_probe();
                wait = Wait::new(self.now());
            }
            if !on_others || self.open_probes > 0 {
                self.judge(server, &mut wait)?;
            }
            self.turn(server).await?;
        }
    }

    /// Waits until server 0 has dealt with all that this trainer has sent.
    pub async fn probe(&mut self) -> Outcome<()> {
        self.send_probe();
        let mut wait = Wait::new(self.now());
        while self.open_probes > 0 {
            self.judge(0, &mut wait)?;
            self.turn(0).await?;
        }
        Ok(())
    }

    fn send_probe(&mut self) {
        self.open_probes += 1;
        self.send(0, Message::Probe);
    }

    /// Names a server that owes an answer at each timeout, and gives up on it in the end.
    fn judge(&self, server: usize, wait: &mut Wait) -> Outcome<()> {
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
    pub async fn turn(&mut self, awaited: usize) -> Outcome<()> {
        let now = self.now();
        if self.stop_requested()
            && (!self.defers_stop || now >= *self.stopping_since.get_or_insert(now) + self.timeout)
        {
            return Err(Interrupt::Stopped);
        }
        if awaited != 0
            && self.lines[0].need == Need::Vital
            && now >= self.spoke_to_coordinator_at + NOTICE_AFTER
        {
            self.send(0, Message::Working);
        }
        let mut deadline = now + NOTICE_AFTER;
        for line in self.lines.iter_mut().filter(|line| line.peer.is_none() && line.need == Need::Wanted) {
            if now >= line.dial_at {
                line.peer = Some(self.net.dial(&line.endpoint));
            } else {
                deadline = deadline.min(line.dial_at);
            }
        }
        let stops_now = |lines: &Self| !lines.defers_stop && lines.stop_requested();
        let polled = poll_fn(|_| if stops_now(self) { Poll::Ready(None) } else { self.net.poll(deadline) });
        let Some(event) = polled.await else { return Ok(()) };
        let (NetEvent::Opened(peer) | NetEvent::Message(peer, _) | NetEvent::Closed(peer, _)) = event;
        let Some(server) = self.lines.iter().position(|line| line.peer == Some(peer)) else { return Ok(()) };
        match event {
            NetEvent::Opened(_) => {
                (self.lines[server].missing_since, self.lines[server].announced) = (None, false);
                self.send(
                    server,
                    Message::ExpectServer { server: server as u32, servers: self.count() as u32 },
                );
                Ok(())
            }
            NetEvent::Message(_, message) => self.sort(server, *message),
            NetEvent::Closed(_, loss) => self.lose(server, &loss),
        }
    }

    fn sort(&mut self, server: usize, message: Message) -> Outcome<()> {
        match message {
            Message::Abort { reason, .. } => Err(Interrupt::Aborted(Error::failure(printable(&reason)))),
            Message::Refused { reason } if self.lines[server].need != Need::Vital || !self.defers_stop => {
                Err(Interrupt::Refused(self.refusal(server, &reason)))
            }
            Message::Alive => {
                self.open_probes = self.open_probes.saturating_sub(1);
                Ok(())
            }
            message => {
                self.lines[server].inbox.push_back(message);
                Ok(())
            }
        }
    }

    fn lose(&mut self, server: usize, loss: &Disconnect) -> Outcome<()> {
        let (now, name, timeout) = (self.now(), self.name(server), self.timeout);
        let line = &mut self.lines[server];
        (line.peer, line.dial_at) = (None, now + REDIAL_AFTER);
        let since = *line.missing_since.get_or_insert(loss.since(now));
        match (line.need, loss) {
            (Need::Unneeded, _) => Ok(()),
            (_, Disconnect::Refused(error)) => {
                Err(Interrupt::Refused(error.clone().at(format_args!("cannot use {name}"))))
            }
            (Need::Vital, _) => {
                if !self.net.stop_requested() {
                    log::warn!("lost {name}: {}. Joining again", loss.reason());
                }
                Err(Interrupt::Lost)
            }
            // Judged only on a failed attempt, in case it was this process that stood still.
            (Need::Wanted, _) if now >= since + timeout => {
                Err(missing(&name, timeout, &loss.reason()).into())
            }
            (Need::Wanted, _) => {
                if now >= since + NOTICE_AFTER && !std::mem::replace(&mut line.announced, true) {
                    log::info!("waiting for {name}: {}", loss.reason());
                }
                Ok(())
            }
        }
    }
}

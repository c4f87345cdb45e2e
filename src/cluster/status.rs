//! Asks a running job's servers how it goes. This client never joins, so its coming and going changes nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use wire::protocol::{Incident, JobStatus, Message, Status};

use super::access::Access;
use super::role::MAX_SERVERS;
use super::tcp::Tcp;
use super::transport::{Disconnect, NetEvent, Outbox, Transport};
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(crate) struct ServerStatus {
    pub status: Status,
    pub delay: Duration,
    /// From the host of a rendezvous: where the servers are now.
    moved_to: Option<Vec<String>>,
}

#[derive(Clone)]
pub(crate) struct ServerReply {
    pub endpoint: String,
    pub answer: Result<ServerStatus>,
}

/// A job at one moment: every server, in order if server 0 has told it.
pub(crate) struct JobSnapshot(pub Vec<ServerReply>);

impl JobSnapshot {
    fn answers(&self) -> impl Iterator<Item = &ServerStatus> {
        self.0.iter().filter_map(|reply| reply.answer.as_ref().ok())
    }

    /// Absent without server 0, and until a trainer has joined.
    pub fn job(&self) -> Option<&JobStatus> {
        self.answers().find_map(|answer| answer.status.job.as_ref())
    }

    pub fn incidents(&self) -> &[Incident] {
        self.answers().find(|answer| answer.status.server == 0).map_or(&[], |answer| &answer.status.incidents)
    }

    pub fn has_coordinator(&self) -> bool {
        self.answers().any(|answer| answer.status.server == 0)
    }

    /// A silent server is known only by its position in the list, if the list is in order.
    pub fn index(&self, position: usize) -> Option<usize> {
        let told =
            |reply: &ServerReply| reply.answer.as_ref().ok().map(|answer| answer.status.server as usize);
        let is_in_order =
            || self.0.iter().enumerate().all(|(position, it)| told(it).is_none_or(|it| it == position));
        told(&self.0[position]).or_else(|| is_in_order().then_some(position))
    }
}

pub(crate) struct StatusClient {
    network: Tcp,
    /// Those that were given, and later those of the whole job.
    endpoints: Vec<String>,
    timeout: Duration,
}

impl StatusClient {
    pub fn new(endpoints: Vec<String>, access: &Access, timeout: Duration) -> Result<Self> {
        // A connection gives up after half of its timeout.
        Ok(Self { network: Tcp::new(None, access, 4 * timeout)?, endpoints, timeout })
    }

    /// Fails only if no server answers.
    pub fn snapshot(&mut self) -> Result<JobSnapshot> {
        let first = JobSnapshot(self.ask(&self.endpoints.clone()));
        if first.answers().next().is_none() {
            return Err(no_answer(&first.0));
        }
        let Some(endpoints) = whole_job(&first) else { return Ok(first) };
        let mut replies = first.0;
        let mut others = endpoints.clone();
        others.retain(|endpoint| replies.iter().all(|it| it.endpoint != *endpoint));
        replies.extend(self.ask(&others));
        self.endpoints = endpoints;
        let find = |endpoint: &String| replies.iter().find(|it| it.endpoint == *endpoint).cloned();
        Ok(JobSnapshot(self.endpoints.iter().filter_map(find).collect()))
    }

    /// Asks all at once, so that the dead cost one timeout together.
    fn ask(&mut self, endpoints: &[String]) -> Vec<ServerReply> {
        let network = &mut self.network;
        let late = Err(Error::failure(format!("no answer within {:?}", self.timeout)));
        let mut replies: Vec<_> = endpoints
            .iter()
            .map(|endpoint| ServerReply { endpoint: endpoint.clone(), answer: late.clone() })
            .collect();
        let mut open: BTreeMap<_, _> =
            endpoints.iter().enumerate().map(|(position, at)| (network.dial(at), (position, None))).collect();
        let began = network.now();
        while !open.is_empty() && network.now() < began + self.timeout {
            let (peer, answer) = match network.next(began + self.timeout) {
                Some(NetEvent::Opened(peer)) => {
                    network.send(peer, Message::GetStatus);
                    continue;
                }
                Some(NetEvent::Message(peer, message)) => match (*message, open.get_mut(&peer)) {
                    (Message::Assignment(assignment), Some((_, moved_to))) => {
                        *moved_to = Some(assignment.endpoints);
                        continue;
                    }
                    (Message::Status(status), Some((_, moved_to))) => (
                        peer,
                        Ok(ServerStatus { status, delay: network.now() - began, moved_to: moved_to.take() }),
                    ),
                    (Message::Abort { reason, .. }, _) => {
                        (peer, Err(Error::failure(format!("its job has failed: {reason}"))))
                    }
                    _ => continue,
                },
                Some(NetEvent::Closed(peer, Disconnect::Refused(error))) => (peer, Err(error)),
                Some(NetEvent::Closed(peer, loss)) => (peer, Err(Error::failure(loss.reason()))),
                None => continue,
            };
            if let Some((position, _)) = open.remove(&peer) {
                replies[position].answer = answer;
                network.close(peer);
            }
        }
        open.into_keys().for_each(|peer| network.close(peer));
        replies
    }
}

/// Every server's endpoint. This client may reach them by other names than the trainers do, so its own come first.
fn whole_job(first: &JobSnapshot) -> Option<Vec<String>> {
    let moved_to = first.answers().find_map(|answer| answer.moved_to.as_ref());
    let mut endpoints = moved_to.or(first.job().map(|job| &job.endpoints))?.clone();
    if !(1..=MAX_SERVERS).contains(&endpoints.len()) {
        return None;
    }
    let is_whole = moved_to.is_none() && first.0.len() == endpoints.len();
    for (position, reply) in first.0.iter().enumerate().filter(|(_, it)| is_whole || it.answer.is_ok()) {
        if let Some(endpoint) = first.index(position).and_then(|index| endpoints.get_mut(index)) {
            endpoint.clone_from(&reply.endpoint);
        }
    }
    Some(endpoints)
}

/// A refusal says more than a dead port does.
fn no_answer(replies: &[ServerReply]) -> Error {
    let errors = || replies.iter().filter_map(|it| Some(it.answer.clone().err()?.at(&it.endpoint)));
    errors().find(|error| error.kind() == ErrorKind::Input).unwrap_or_else(|| {
        let reasons: String = errors().map(|error| format!("\n  {error}")).collect();
        Error::failure(format!("no server answers; check --endpoints, and that the job is running{reasons}"))
    })
}

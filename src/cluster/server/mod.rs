//! A server as a state machine: events and time go in, messages come out.
//! It gets the weights' shapes from its trainers' `Attach`. Server 0 also holds the coordinator.

mod attach;
mod fetcher;
mod partition;
mod peers;
mod saving;
mod sending;
mod slot;
mod takeover;
mod transfers;

use std::io::{Cursor, Read};
use std::iter::repeat_n;
use std::time::Duration;

use wire::protocol::{CheckpointFile, JobId, Message, Records, Status, Step};

use super::checkpoint_store;
use super::coordinator::Coordinator;
use super::disk::Disk;
use super::errors::{missing, printable, trainer_names};
use super::transport::{NetEvent, Outbox, Peer, Time};
use crate::error::{Error, Result};
use crate::store::Partition;
use crate::team::Team;
pub(crate) use fetcher::Servers;
use partition::PartitionState;
pub(crate) use partition::StorageOptions;
use peers::{Peers, TrackedOutbox};
use takeover::Takeover;
use transfers::Transfers;

const TICK: Duration = Duration::from_millis(100);
/// After a failure, how long to stay and tell those who are just reconnecting.
const LINGER_AFTER_FAILURE: Duration = Duration::from_millis(500);

pub(crate) struct ServerOptions {
    pub servers: Servers,
    pub fresh: bool,
    pub storage: StorageOptions,
}

pub(crate) struct Server {
    peers: Peers,
    state: ServerState,
}

struct ServerState {
    options: ServerOptions,
    team: Team,
    weights: Option<PartitionState>,
    coordinator: Option<Coordinator>,
    transfers: Transfers,
    /// Declared after those that work on it in the background, so that it stays locked until they have ended.
    disk: Box<dyn Disk>,
    takeovers: Vec<Takeover>,
    ticked_at: Time,
    /// When a signal asked this process to stop.
    stopping_since: Option<Time>,
    /// How the server's run ends, and when.
    outcome: Option<(Result<()>, Time)>,
}

impl Server {
    pub fn new(options: ServerOptions, disk: Box<dyn Disk>, team: Team, now: Time) -> Result<Self> {
        let coordinate = || {
            Coordinator::new(
                options.servers.own.count,
                options.servers.timeout,
                options.fresh,
                disk.as_ref(),
                now,
            )
        };
        let coordinator = (options.servers.own.index == 0).then(coordinate).transpose()?;
        let (weights, stopping_since, outcome) = (None, None, None);
        let state = ServerState {
            options,
            disk,
            team,
            weights,
            coordinator,
            transfers: Transfers::default(),
            takeovers: Vec::new(),
            ticked_at: now,
            stopping_since,
            outcome,
        };
        Ok(Self { peers: Peers { trainer_seen_at: now, ..Peers::default() }, state })
    }

    pub fn handle(&mut self, event: NetEvent, outbox: &mut dyn Outbox) {
        let net = &mut TrackedOutbox { peers: &mut self.peers, outbox };
        let Some(event) = self.state.transfers.filter(event, self.state.disk.as_mut(), net) else {
            return self.state.advance_transfers(net);
        };
        let handled = match event {
            NetEvent::Opened(peer) => {
                net.peers.open.insert(peer);
                Ok(())
            }
            NetEvent::Message(peer, _) | NetEvent::Closed(peer, _) if !net.peers.is_open(peer) => return,
            NetEvent::Message(peer, message) => self.state.message(peer, *message, net),
            NetEvent::Closed(peer, ref why) => {
                net.peers.remove(peer, why.since(net.now()));
                self.state.coordinate(net, |it, disk, net| it.handle(event, disk, net))
            }
        };
        self.state.decide_takeovers(net);
        self.state.fail_on_error(handled, net);
        self.state.report_writes(false, net);
        self.state.advance_transfers(net);
    }

    /// Lets time pass. Call it often, and at least twice a second while idle.
    pub fn tick(&mut self, stop_requested: bool, net: &mut dyn Outbox) {
        let state = &mut self.state;
        let elapsed = net.now().saturating_sub(state.ticked_at);
        if elapsed < TICK {
            return;
        }
        state.ticked_at = net.now();
        // After this process stood still, what its peers sent meanwhile comes before any verdict on them.
        if elapsed < 10 * TICK && state.outcome.is_none() {
            let net = &mut TrackedOutbox { peers: &mut self.peers, outbox: net };
            let ticked = state.tick(stop_requested, elapsed, net);
            state.decide_takeovers(net);
            state.fail_on_error(ticked, net);
            state.report_writes(false, net);
            state.advance_transfers(net);
        }
    }

    /// How the server's run ended, once it has.
    pub fn outcome(&self, now: Time) -> Option<Result<()>> {
        self.state.outcome.as_ref().filter(|(_, at)| now >= *at).map(|(outcome, _)| outcome.clone())
    }
}

impl ServerState {
    fn message(&mut self, peer: Peer, message: Message, net: &mut TrackedOutbox<'_>) -> Result<()> {
        if let Some((outcome, _)) = &self.outcome {
            outcome.as_ref().err().into_iter().for_each(|error| net.send(peer, self.abort(error)));
            net.close(peer);
            return Ok(());
        }
        if let Some(coordinator) = self.coordinator.as_mut().filter(|_| message != Message::Probe) {
            coordinator.heard_from(peer, net.now());
        }
        let trainer = self.weights.as_ref().and_then(|it| it.trainer(peer));
        if matches!(message, Message::Finish { .. })
            && self.coordinator.as_ref().is_some_and(|it| it.is_lead(peer))
        {
            self.stop_saving(net);
        }
        if let Message::Discard { checkpoint, .. } | Message::EndSave { checkpoint, .. } = message
            && trainer.is_some()
        {
            self.transfers.stop_copying(Some(checkpoint), net);
        }
        match (message, trainer) {
            (Message::GetStatus, _) => net.send_and_close(peer, Message::Status(self.status(net.now()))),
            (Message::ExpectServer { server, servers }, _) => {
                self.check_index(peer, server as usize, servers as usize, net)
            }
            (Message::Fetch { job, file, skip }, None) => {
                let found = self.open(job, file, skip as usize);
                self.transfers.sending.begin(peer, found, net);
            }
            (Message::FetchMore, None) => self.transfers.sending.send_more(peer, net),
            _ if !net.peers.trainers.contains(&peer) => net.close(peer),
            (Message::GetRecords, None) => net.send(peer, Message::Records(self.records())),
            (Message::Copy { checkpoint } | Message::MarkCommitted { checkpoint }, Some(_))
                if self.weights.as_ref().is_some_and(|it| it.saving.is_superseded(checkpoint)) => {}
            (Message::Copy { checkpoint }, Some(_)) => {
                if let Some(weights) = &self.weights {
                    self.transfers.copy(checkpoint, peer, &weights.terms, &self.options.servers, net);
                }
            }
            (Message::MarkCommitted { checkpoint }, Some(_)) => {
                if let Some(weights) = &mut self.weights {
                    weights.saving.mark(weights.terms.job, checkpoint, peer, self.disk.as_ref());
                }
            }
            (Message::Probe, _) => net.send(peer, Message::Alive),
            (Message::Step(step), Some(trainer)) => return self.step(trainer, step, net),
            (Message::Attach(attach), None) => self.request_attach(peer, attach, net),
            (Message::Alive, Some(_)) if self.coordinator.is_none() => {
                self.takeovers.iter_mut().for_each(|it| it.holder_answered |= it.holder == peer);
            }
            (Message::Abort { job, generation, reason }, _)
                if self.may_abort(peer, job, generation, net.peers) =>
            {
                return Err(Error::failure(printable(&reason)));
            }
            (Message::Leave { job, .. }, _) if self.coordinator.is_none() => self.leave(peer, &job, net),
            (Message::AwaitWritten, Some(_)) => self.report_writes(true, net),
            (Message::EndSave { checkpoint, is_committed, best }, Some(_)) => {
                self.weights
                    .iter_mut()
                    .for_each(|it| it.end_save(checkpoint, is_committed, best, self.disk.as_ref()));
            }
            (message, _) if Coordinator::handles(&message) && self.coordinator.is_some() => {
                let event = NetEvent::Message(peer, Box::new(message));
                return self.coordinate(net, |it, disk, net| it.handle(event, disk, net));
            }
            (request, Some(_)) => return self.serve(peer, request, net),
            (_, None) => net.close(peer),
        }
        Ok(())
    }

    /// One of the copies of a file that this host has.
    fn open(&self, job: JobId, file: CheckpointFile, skip: usize) -> Option<Box<dyn Read>> {
        let (disk, coordinator) =
            (self.disk.as_ref(), self.coordinator.as_ref().filter(|_| file.server.is_none()));
        let record = coordinator.and_then(|it| it.record_file(&job, file.checkpoint));
        let own = checkpoint_store::open_own(disk, &job, file, self.options.servers.own.index);
        let beside = std::iter::once_with(|| checkpoint_store::open_beside(disk, job, file)).flatten();
        record
            .map(|bytes| Box::new(Cursor::new(bytes)) as Box<dyn Read>)
            .into_iter()
            .chain(own)
            .chain(beside)
            .nth(skip)
    }

    fn records(&self) -> Records {
        let terms = self.weights.iter().map(|weights| &weights.terms).chain(self.transfers.awaited_terms());
        let generation = terms.map(|terms| terms.generation).max().unwrap_or(0);
        Records { generation, ..checkpoint_store::records(self.disk.as_ref()) }
    }

    fn advance_transfers(&mut self, net: &mut TrackedOutbox<'_>) {
        if self.outcome.is_some() {
            return;
        }
        self.transfers.sending.retain(|peer| net.peers.is_open(peer));
        for (peer, attach) in self.transfers.advance(self.disk.as_mut(), net) {
            if net.peers.is_open(peer) {
                self.attach(peer, &attach, net);
            }
        }
    }

    fn check_index(&self, peer: Peer, index: usize, count: usize, net: &mut TrackedOutbox<'_>) {
        let part = self.options.servers.own;
        if (Partition { index, count }) == part {
            net.peers.trainers.insert(peer);
            return;
        }
        let reason = format!(
            "it is server {} of {}, not server {index} of {count}. It serves another job, or the endpoint lists differ",
            part.index, part.count
        );
        net.send_and_close(peer, Message::Refused { reason });
    }

    fn step(&mut self, trainer: usize, mut step: Step, net: &mut TrackedOutbox<'_>) -> Result<()> {
        if let Some(generation) = self.coordinator.as_mut().and_then(Coordinator::generation) {
            generation.keep_for_replacement(trainer, &mut step);
        }
        let mut next =
            self.weights.as_mut().and_then(|it| it.queue_if_early(trainer, step)).map(|step| (trainer, step));
        while let (Some((trainer, mut step)), Some(weights)) = (next, &mut self.weights) {
            if let Some(generation) = self.coordinator.as_mut().and_then(Coordinator::generation) {
                generation.count_step(trainer, &mut step)?;
            }
            if weights.open_step(trainer, step)? {
                self.answer(net)?;
            }
            next = self.weights.as_mut().and_then(PartitionState::dequeue);
        }
        Ok(())
    }

    /// Updates the weights, and answers the steps that may go on.
    /// Server 0 alone holds any back, which is enough to hold a trainer.
    fn answer(&mut self, net: &mut TrackedOutbox<'_>) -> Result<()> {
        let Some(weights) = &mut self.weights else { return Ok(()) };
        let stopping = self.stopping_since.is_some();
        let mut generation = self.coordinator.as_mut().and_then(Coordinator::generation);
        generation.iter_mut().for_each(|generation| generation.schedule(stopping, net.now()));
        let released = match generation {
            Some(generation) => {
                generation.release_steps(net.now()).into_iter().map(|(id, it)| (id, Some(it))).collect()
            }
            None => {
                (0..weights.trainers()).flat_map(|id| repeat_n((id, None), weights.open_steps(id))).collect()
            }
        };
        weights.update_and_answer(released, stopping, net)
    }

    fn serve(&mut self, peer: Peer, request: Message, net: &mut TrackedOutbox<'_>) -> Result<()> {
        let Some(weights) = &mut self.weights else { return Ok(()) };
        let may_stop = matches!(
            request,
            Message::Prune { job_continues: false, .. } | Message::Discard { job_continues: false, .. }
        );
        match weights.serve(peer, request, self.disk.as_mut()).map_err(|error| error.at(self.name()))? {
            Some(answer) => net.send(peer, answer),
            None => net.close(peer),
        }
        if may_stop && self.stopping_since.is_some() && self.coordinator.is_none() {
            self.stop(net.now());
        }
        Ok(())
    }

    /// Tells the lead of background writes that have ended. With `waits`, all have by then.
    fn report_writes(&mut self, waits: bool, net: &mut TrackedOutbox<'_>) {
        self.weights.iter_mut().for_each(|weights| weights.saving.report(waits, net));
        self.coordinator.iter_mut().for_each(|coordinator| coordinator.end_commit(waits, net));
    }

    /// Comes before the job's files are cleared, or sorted for a new generation.
    fn stop_saving(&mut self, net: &mut TrackedOutbox<'_>) {
        self.transfers.stop_copying(None, net);
        self.transfers.stop_restoring(net);
        self.weights.iter_mut().for_each(|weights| weights.saving = Default::default());
    }

    fn coordinate(
        &mut self,
        net: &mut TrackedOutbox<'_>,
        work: impl FnOnce(&mut Coordinator, &mut dyn Disk, &mut dyn Outbox) -> Result<()>,
    ) -> Result<()> {
        let Some(coordinator) = &mut self.coordinator else { return Ok(()) };
        work(coordinator, self.disk.as_mut(), net)?;
        let may_stop = coordinator.generation().is_some_and(|it| std::mem::take(&mut it.may_stop));
        if let Some(others_left) = coordinator.exited() {
            // A server that missed the end keeps its files, which only the record can explain to the next run.
            if others_left || self.options.servers.own.count == 1 {
                checkpoint_store::clear_all(self.disk.as_mut());
            }
            self.outcome = Some((Ok(()), net.now()));
        } else if may_stop && self.stopping_since.is_some() {
            self.stop(net.now());
        } else if coordinator.is_stepping_async() {
            // A trainer that left no longer holds the others back.
            return self.answer(net);
        }
        Ok(())
    }

    /// Only a member of the running job may end it.
    fn may_abort(&self, peer: Peer, job: Option<JobId>, generation: u64, peers: &Peers) -> bool {
        match (&self.coordinator, &self.weights) {
            (Some(coordinator), _) => coordinator.trainer(peer).is_some(),
            (None, Some(weights)) if weights.is_in_use(peers) => weights.trainer(peer).is_some(),
            (None, Some(weights)) => Some(weights.terms.job) == job && generation >= weights.terms.generation,
            (None, None) => true,
        }
    }

    fn leave(&mut self, peer: Peer, job: &JobId, net: &mut TrackedOutbox<'_>) {
        if self.weights.as_ref().is_none_or(|it| it.terms.job == *job) {
            self.stop_saving(net);
            checkpoint_store::release(self.disk.as_mut(), job);
            self.outcome = Some((Ok(()), net.now()));
        }
        net.send_and_close(peer, Message::Ack);
    }

    fn tick(&mut self, stop_requested: bool, elapsed: Duration, net: &mut TrackedOutbox<'_>) -> Result<()> {
        let (now, timeout) = (net.now(), self.options.servers.timeout);
        if stop_requested {
            let since = *self.stopping_since.get_or_insert(now);
            let may_checkpoint = self.weights.as_ref().is_some_and(|it| it.may_checkpoint(net.peers));
            if !may_checkpoint || now >= since + timeout {
                self.stop(now);
                return Ok(());
            }
        }
        let is_alone = net.peers.trainers.is_empty() && now >= net.peers.trainer_seen_at + timeout;
        if is_alone && self.coordinator.is_none() {
            let who =
                self.weights.as_ref().map_or("every trainer".into(), |it| trainer_names(0..it.trainers()));
            return Err(missing(&who, timeout, "none is connected"));
        }
        self.coordinate(net, |it, disk, net| it.tick(elapsed, disk, net))
    }

    fn stop(&mut self, now: Time) {
        log::info!("{} stops; the same command resumes the job", self.name());
        self.outcome = Some((Ok(()), now));
    }

    /// A failure ends the job, and everyone in reach hears why.
    fn fail_on_error(&mut self, result: Result<()>, net: &mut TrackedOutbox<'_>) {
        if let (Err(error), None) = (result, &self.outcome) {
            let trainers = net.peers.trainers.clone();
            trainers.into_iter().for_each(|peer| net.send_and_close(peer, self.abort(&error)));
            self.coordinator = None;
            self.outcome = Some((Err(error), net.now() + LINGER_AFTER_FAILURE));
        }
    }

    fn abort(&self, error: &Error) -> Message {
        let (job, generation) =
            self.weights.as_ref().map_or((None, 0), |it| (Some(it.terms.job), it.terms.generation));
        Message::Abort { job, generation, reason: error.to_string() }
    }

    fn name(&self) -> String {
        format!("server {}", self.options.servers.own.index)
    }

    fn status(&self, now: Time) -> Status {
        let (table_rows, store_bytes) = self.weights.as_ref().map(PartitionState::sizes).unwrap_or_default();
        let job = self.coordinator.as_ref().and_then(|coordinator| coordinator.status(now));
        let incidents = self.coordinator.iter().flat_map(Coordinator::incidents).cloned().collect();
        Status { server: self.options.servers.own.index as u32, table_rows, store_bytes, job, incidents }
    }
}

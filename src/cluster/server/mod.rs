//! A server as a state machine: events and time go in, messages come out.
//! It learns the weights from its trainers. Server 0 also holds the coordinator.

mod guests;
mod shard;

use std::time::Duration;

use wire::protocol::{Attach, JobId, Message, Status, Step};

use super::coordinator::Coordinator;
use super::disk::Disk;
use super::link::printable;
use super::role::MAX_TRAINERS;
use super::transport::{NetEvent, Outbox, Peer, Time};
use super::{trainer_names, vault};
use crate::error::{Error, Result};
use crate::store::Partition;
use crate::team::Team;
use guests::{Doors, Guests};
use shard::Shard;

const TICK: Duration = Duration::from_millis(100);
/// After a failure, how long to stay and tell those who are just reconnecting.
const LAST_WORDS: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) struct ServerOptions {
    pub part: Partition,
    pub timeout: Duration,
    pub fresh: bool,
}

pub(crate) struct Server {
    guests: Guests,
    state: State,
}

struct State {
    options: ServerOptions,
    disk: Box<dyn Disk>,
    team: Team,
    shard: Option<Shard>,
    coordinator: Option<Coordinator>,
    ticked_at: Time,
    /// When a signal asked this process to stop.
    stopping_since: Option<Time>,
    /// How the server's run ends, and when.
    outcome: Option<(Result<()>, Time)>,
}

impl Server {
    pub fn new(options: ServerOptions, disk: Box<dyn Disk>, team: Team, now: Time) -> Result<Self> {
        let coordinator = (options.part.index == 0).then(|| Coordinator::new(options, disk.as_ref(), now));
        let coordinator = coordinator.transpose()?;
        let state = State {
            options,
            disk,
            team,
            shard: None,
            coordinator,
            ticked_at: now,
            stopping_since: None,
            outcome: None,
        };
        Ok(Self { guests: Guests::new(now), state })
    }

    pub fn handle(&mut self, event: NetEvent, net: &mut dyn Outbox) {
        let mut doors = self.guests.doors(net);
        let handled = match event {
            NetEvent::Opened(peer) => return doors.open(peer),
            NetEvent::Message(peer, message) if doors.is_open(peer) => {
                self.state.message(peer, *message, &mut doors)
            }
            NetEvent::Closed(peer, loss) if doors.is_open(peer) => {
                doors.lose(peer, &loss);
                self.state.coordinate(&mut doors, |it, disk, net| it.closed(peer, &loss, disk, net))
            }
            NetEvent::Message(..) | NetEvent::Closed(..) => return,
        };
        self.state.settle(handled, &mut doors);
    }

    /// Lets time pass. BarrierRequest it often, and at least twice a second while idle.
    pub fn tick(&mut self, stop_requested: bool, net: &mut dyn Outbox) {
        let state = &mut self.state;
        let elapsed = net.now().saturating_sub(state.ticked_at);
        if elapsed < TICK {
            return;
        }
        state.ticked_at = net.now();
        // After this process stood still, what its peers sent meanwhile comes before any verdict on them.
        if elapsed < 10 * TICK && state.outcome.is_none() {
            let mut doors = self.guests.doors(net);
            let ticked = state.tick(stop_requested, elapsed, &mut doors);
            state.settle(ticked, &mut doors);
        }
    }

    /// How the server's run ended, once it has.
    pub fn outcome(&self, now: Time) -> Option<Result<()>> {
        self.state.outcome.as_ref().filter(|(_, at)| now >= *at).map(|(outcome, _)| outcome.clone())
    }
}

impl State {
    fn message(&mut self, peer: Peer, message: Message, doors: &mut Doors<'_>) -> Result<()> {
        match &self.outcome {
            Some((Err(error), _)) => {
                doors.dismiss(peer, self.abort(error));
                return Ok(());
            }
            Some((Ok(()), _)) => {
                doors.close(peer);
                return Ok(());
            }
            None => {}
        }
        if let Some(coordinator) = self.coordinator.as_mut().filter(|_| message != Message::Probe) {
            coordinator.hear(peer, doors.now());
        }
        let trainer = self.shard.as_ref().and_then(|shard| shard.trainer(peer));
        match (message, trainer) {
            (Message::GetStatus, _) => doors.dismiss(peer, Message::Status(self.status(doors.now()))),
            (Message::ExpectServer { server, servers }, _) => {
                self.greet(peer, server as usize, servers as usize, doors)
            }
            _ if !doors.is_greeted(peer) => doors.close(peer),
            (Message::Probe, _) => doors.send(peer, Message::Alive),
            (Message::Step(step), Some(trainer)) => return self.step(trainer, step, doors),
            (Message::Attach(attach), None) => self.attach(peer, &attach, doors),
            (Message::Abort { job, generation, reason }, _) if self.obeys(peer, job, generation) => {
                return Err(Error::failure(printable(&reason)));
            }
            (Message::Leave { job, .. }, _) if self.coordinator.is_none() => self.leave(peer, &job, doors),
            (message, _) if Coordinator::handles(&message) && self.coordinator.is_some() => {
                return self.coordinate(doors, |it, disk, net| it.message(peer, message, disk, net));
            }
            (request, Some(_)) => return self.serve(peer, request, doors),
            (_, None) => doors.close(peer),
        }
        Ok(())
    }

    fn greet(&self, peer: Peer, index: usize, count: usize, doors: &mut Doors<'_>) {
        let part = self.options.part;
        if (Partition { index, count }) == part {
            return doors.greet(peer);
        }
        let reason = format!(
            "it is server {} of {}, not server {index} of {count}. It serves another job, or the endpoint lists differ",
            part.index, part.count
        );
        doors.dismiss(peer, Message::Refused { reason });
    }

    fn attach(&mut self, peer: Peer, attach: &Attach, doors: &mut Doors<'_>) {
        if self.coordinator.as_ref().is_some_and(|coordinator| !coordinator.has_started(peer)) {
            return doors.close(peer);
        }
        let seat = |shard: &mut Shard| shard.seat(attach.trainer as usize, peer);
        match self.enter_generation(attach, doors).map(|shard| shard.is_some_and(seat)) {
            Ok(true) => doors.send(peer, Message::Ack),
            // Its generation is over, so it must join again.
            Ok(false) => doors.close(peer),
            Err(error) => doors.send(peer, Message::Refused { reason: error.to_string() }),
        }
    }

    /// The shard of the attachment's generation, unless a later one has begun.
    fn enter_generation(&mut self, attach: &Attach, doors: &mut Doors<'_>) -> Result<Option<&mut Shard>> {
        if self.shard.as_ref().is_some_and(|shard| shard.job != attach.job)
            || attach.trainers as usize > MAX_TRAINERS
        {
            return Err(Error::input("it serves another job; give this job servers of its own"));
        }
        let generation = self.shard.as_ref().map(|shard| shard.generation);
        if generation != Some(attach.generation) {
            vault::claim(self.disk.as_mut(), attach, self.options.fresh)?;
        }
        if generation < Some(attach.generation) {
            let old = self.shard.take();
            old.iter().flat_map(Shard::peers).for_each(|peer| doors.close(peer));
            self.shard = Some(Shard::open(attach, self.options.part, old, self.disk.as_ref(), &self.team)?);
            log::debug!("generation {} begins", attach.generation);
        }
        Ok(self.shard.as_mut().filter(|shard| shard.generation == attach.generation))
    }

    fn step(&mut self, trainer: usize, mut step: Step, doors: &mut Doors<'_>) -> Result<()> {
        let Some(shard) = &mut self.shard else { return Ok(()) };
        if let Some(pace) = self.coordinator.as_mut().and_then(Coordinator::pace) {
            let rows = step.push.as_ref().map(|push| push.rows);
            pace.count_step(trainer, rows, step.keys.is_some(), step.progress.take().unwrap_or_default())?;
        }
        if shard.step(trainer, step, doors)? { self.answer(doors) } else { Ok(()) }
    }

    /// Answers the steps that may go on. Server 0 alone holds any back, which is enough to hold a trainer.
    fn answer(&mut self, doors: &mut Doors<'_>) -> Result<()> {
        let Some(shard) = &mut self.shard else { return Ok(()) };
        let stopping = self.stopping_since.is_some();
        let mut pace = self.coordinator.as_mut().and_then(Coordinator::pace);
        if let Some(pace) = &mut pace {
            pace.decide(stopping, doors.now());
        }
        loop {
            let mut has_called = false;
            for trainer in 0..shard.trainers() {
                while shard.is_asked(trainer) {
                    let job_progress = pace.as_mut().map(|pace| pace.job_progress(trainer, doors.now()));
                    if job_progress == Some(None) {
                        break;
                    }
                    has_called |=
                        job_progress.iter().flatten().any(|job_progress| job_progress.barrier.is_some());
                    shard.answer(trainer, job_progress.flatten(), stopping, doors)?;
                }
            }
            // A trainer that is called to a barrier no longer holds back those before it.
            if !has_called {
                return Ok(());
            }
        }
    }

    fn serve(&mut self, peer: Peer, request: Message, doors: &mut Doors<'_>) -> Result<()> {
        let Some(shard) = &mut self.shard else { return Ok(()) };
        let ends_checkpoint = matches!(request, Message::Prune { .. } | Message::Discard { .. });
        match shard.serve(request, self.disk.as_mut()).map_err(|error| error.at(self.name()))? {
            Some(answer) => doors.send(peer, answer),
            None => doors.close(peer),
        }
        if ends_checkpoint && self.stopping_since.is_some() && self.coordinator.is_none() {
            self.stop(doors.now());
        }
        Ok(())
    }

    fn coordinate(
        &mut self,
        doors: &mut Doors<'_>,
        work: impl FnOnce(&mut Coordinator, &mut dyn Disk, &mut dyn Outbox) -> Result<()>,
    ) -> Result<()> {
        let Some(coordinator) = &mut self.coordinator else { return Ok(()) };
        work(coordinator, self.disk.as_mut(), doors)?;
        if coordinator.is_over() {
            // A server that missed the end keeps its files, which only the record can explain to the next run.
            if coordinator.others_have_left() {
                vault::clear_all(self.disk.as_mut());
            }
            self.outcome = Some((Ok(()), doors.now()));
        } else if coordinator.may_stop() && self.stopping_since.is_some() {
            self.stop(doors.now());
        } else if coordinator.runs_async() {
            // A trainer that left no longer holds the others back.
            return self.answer(doors);
        }
        Ok(())
    }

    /// Only a member of the running job may end it.
    fn obeys(&self, peer: Peer, job: Option<JobId>, generation: u64) -> bool {
        match &self.coordinator {
            Some(coordinator) => coordinator.trainer(peer).is_some(),
            None => self
                .shard
                .as_ref()
                .is_none_or(|shard| Some(shard.job) == job && generation >= shard.generation),
        }
    }

    fn leave(&mut self, peer: Peer, job: &JobId, doors: &mut Doors<'_>) {
        if self.shard.as_ref().is_none_or(|shard| shard.job == *job) {
            vault::release(self.disk.as_mut(), job);
            self.outcome = Some((Ok(()), doors.now()));
        }
        doors.dismiss(peer, Message::Ack);
    }

    fn tick(&mut self, stop_requested: bool, elapsed: Duration, doors: &mut Doors<'_>) -> Result<()> {
        let (now, timeout) = (doors.now(), self.options.timeout);
        if stop_requested {
            let since = *self.stopping_since.get_or_insert(now);
            let in_use = self.shard.iter().flat_map(Shard::peers).any(|peer| doors.is_open(peer));
            if !in_use || now >= since + timeout {
                self.stop(now);
                return Ok(());
            }
        }
        if self.coordinator.is_none() && doors.alone_since().is_some_and(|since| now >= since + timeout) {
            let who = self
                .shard
                .as_ref()
                .map_or("every trainer".into(), |shard| trainer_names(0..shard.trainers()));
            return Err(super::missing(&who, timeout, "none is connected"));
        }
        self.coordinate(doors, |it, disk, net| it.tick(elapsed, disk, net))
    }

    fn stop(&mut self, now: Time) {
        log::info!("{} stops; the same command resumes the job", self.name());
        self.outcome = Some((Ok(()), now));
    }

    /// A failure ends the job, and everyone in reach hears why.
    fn settle(&mut self, result: Result<()>, doors: &mut Doors<'_>) {
        if let (Err(error), None) = (result, &self.outcome) {
            doors.dismiss_greeted(&self.abort(&error));
            self.coordinator = None;
            self.outcome = Some((Err(error), doors.now() + LAST_WORDS));
        }
    }

    fn abort(&self, error: &Error) -> Message {
        let (job, generation) =
            self.shard.as_ref().map_or((None, 0), |shard| (Some(shard.job), shard.generation));
        Message::Abort { job, generation, reason: error.to_string() }
    }

    fn name(&self) -> String {
        format!("server {}", self.options.part.index)
    }

    fn status(&self, now: Time) -> Status {
        let (table_rows, store_bytes) = self.shard.as_ref().map(Shard::sizes).unwrap_or_default();
        let job = self.coordinator.as_ref().and_then(|coordinator| coordinator.status(now));
        Status { server: self.options.part.index as u32, table_rows, store_bytes, job }
    }
}

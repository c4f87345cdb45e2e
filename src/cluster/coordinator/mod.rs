//! Server 0's second job: who takes part, when a generation starts or rolls back, what is committed, and the end.

mod generation;
mod handover;
mod incidents;
mod metrics;
mod monitor;
mod record;
mod schedule;
mod start;
mod status;
mod steps;
mod survey;
mod trainers;

use std::time::Duration;

use wire::Codec;
use wire::protocol::{BarrierRequest, Blob, CheckpointId, Incident, JobId, Join, Message};

use super::checkpoint_store;
use super::disk::{BackgroundWork, Disk};
use super::errors::{STALL_TIMEOUTS, missing, stalled};
use super::membership::PROBE_TIMEOUT;
use super::role::MAX_TRAINERS;
use super::transport::{NetEvent, Outbox, Peer, Time};
use crate::error::{Error, Result};
use generation::{Collective, Generation, PreparedCommit};
use incidents::Outage;
use record::JobRecord;
pub(crate) use record::SERVERS_SETTING;
use survey::Survey;
use trainers::Trainers;

/// Where the job stands, and the methods that move it on:
///
/// | from | transition | to |
/// |---|---|---|
/// | `Starting`, `RollingBack` | `start_generation` | `Running` |
/// | `Running` | `roll_back` | `RollingBack` |
/// | `Running`, or `Starting` when another host has the record of the end | `finish` | `Finishing` |
/// | `Starting` | `admit`, of a trainer whose job is recorded as done | `Finishing` |
/// | `Finishing`, or `Starting` with such a record | `exit_if_unneeded` | `Exited` |
enum Phase {
    /// No generation has run in this process, so another job may still take the recorded one's place.
    Starting,
    Running(Box<Generation>),
    /// The trainers join again.
    RollingBack(Outage),
    /// The job is done, and the trainers acknowledge that. The flag says that the other servers have exited.
    Finishing {
        others_left: bool,
    },
    Exited {
        others_left: bool,
    },
}

pub(super) struct Coordinator {
    phase: Phase,
    record: JobRecord,
    /// Why the record on this disk cannot be used, until a copy has taken its place.
    damage: Option<Error>,
    survey: Option<Survey>,
    servers: usize,
    /// Absent until one has joined.
    trainers: Option<Trainers>,
    timeout: Duration,
    fresh: bool,
    began: Time,
    /// When the last checkpoint's cut was made.
    committed_at: Option<Time>,
    /// A record that is being written, and the lead that asked for it. No other may be meanwhile.
    committing: Option<(PreparedCommit, Peer, Box<dyn BackgroundWork>)>,
}

impl Coordinator {
    pub fn new(servers: usize, timeout: Duration, fresh: bool, disk: &dyn Disk, began: Time) -> Result<Self> {
        let (record, damage) = match JobRecord::load(disk) {
            Err(error) if servers > 1 || !disk.neighbours().is_empty() => (JobRecord::default(), Some(error)),
            loaded => (loaded?, None),
        };
        Ok(Self {
            phase: Phase::Starting,
            record,
            damage,
            survey: None,
            servers,
            trainers: None,
            timeout,
            fresh,
            began,
            committed_at: None,
            committing: None,
        })
    }

    pub fn handles(message: &Message) -> bool {
        use Message::{Alive, Commit, EnterBarrier, Finish, Join, Leave, LeaveBarrier, TestCounts, Working};
        matches!(message, Join(_) | Alive | Working | Leave { .. } | Commit { .. })
            || matches!(message, EnterBarrier { .. } | TestCounts { .. } | LeaveBarrier | Finish { .. })
            || matches!(message, Message::PrepareCommit { .. } | Message::BeginCommit { .. })
            || matches!(
                message,
                Message::Records(_) | Message::KeepState { .. } | Message::MergeCounts { .. }
            )
    }

    pub fn incidents(&self) -> &[Incident] {
        &self.record.incidents
    }

    /// The record as it is, or will be, with this checkpoint committed.
    pub fn record_file(&self, job: &JobId, checkpoint: CheckpointId) -> Option<Vec<u8>> {
        let prepared =
            if let Phase::Running(generation) = &self.phase { generation.prepared.as_ref() } else { None };
        let mut records = prepared.iter().map(|it| &it.record).chain([&self.record]);
        let record = records.find(|it| it.checkpoint() == Some(checkpoint) && it.identity.id() == *job)?;
        let mut file = Vec::new();
        crate::file::write_record(&mut file, &record.to_bytes()).ok().map(|()| file)
    }

    pub fn trainer(&self, peer: Peer) -> Option<usize> {
        self.trainers.as_ref()?.members.id_of(peer)
    }

    pub fn is_running(&self, peer: Peer) -> bool {
        self.trainers.iter().flat_map(Trainers::running).any(|(_, running)| running == peer)
    }

    pub fn is_lead(&self, peer: Peer) -> bool {
        matches!(&self.phase, Phase::Running(generation) if self.trainer(peer) == Some(generation.lead))
    }

    pub fn generation(&mut self) -> Option<&mut Generation> {
        if let Phase::Running(generation) = &mut self.phase { Some(generation) } else { None }
    }

    pub fn is_stepping_async(&self) -> bool {
        matches!(&self.phase, Phase::Running(it) if it.steps.staleness.is_some() && !it.in_barrier)
    }

    /// Once this process may exit: whether the other servers are known to have dropped the job's files.
    pub fn exited(&self) -> Option<bool> {
        if let Phase::Exited { others_left } = self.phase { Some(others_left) } else { None }
    }

    /// Any message shows that its sender makes progress.
    pub fn heard_from(&mut self, peer: Peer, now: Time) {
        if let (Some(trainer), Some(trainers)) = (self.trainer(peer), &mut self.trainers) {
            trainers.members.slots[trainer].state.heard_at = now;
            self.generation().into_iter().for_each(|generation| generation.monitor.heard_from(trainer));
        }
    }

    pub fn handle(&mut self, event: NetEvent, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        match event {
            NetEvent::Opened(_) => {}
            NetEvent::Message(peer, body) => self.receive(peer, *body, disk, net)?,
            NetEvent::Closed(peer, why) => self.lose(peer, why.since(net.now()), &why.reason(), net),
        }
        self.advance(disk, net)
    }

    fn receive(
        &mut self,
        peer: Peer,
        body: Message,
        disk: &mut dyn Disk,
        net: &mut dyn Outbox,
    ) -> Result<()> {
        if let Message::Commit { .. } | Message::PrepareCommit { .. } | Message::BeginCommit { .. } = body {
            self.end_commit(true, net);
        }
        let (is_running, now) = (self.is_running(peer), net.now());
        match (body, self.trainer(peer).zip(self.trainers.as_mut()), &mut self.phase) {
            (Message::Join(join), None, _) => self.join(peer, join, net),
            (_, None, _) => net.close(peer),
            (Message::Alive, Some((id, trainers)), _) => trainers.confirm(id, peer, net),
            (Message::Working, ..) => {}
            (Message::Records(records), ..) => self
                .survey
                .iter_mut()
                .filter(|it| it.lead == peer)
                .for_each(|it| it.answers.push(records.clone())),
            (Message::Leave { is_last, .. }, Some((id, trainers)), Phase::Finishing { others_left }) => {
                *others_left |= is_last;
                trainers.members.slots[id].state.has_left = true;
                net.send(peer, Message::Ack);
            }
            (
                Message::Commit { checkpoint, best, shared },
                Some((_, trainers)),
                Phase::Running(generation),
            ) if is_running => {
                let commit =
                    generation.prepare_commit(&self.record, trainers, (checkpoint, best, shared), now);
                generation.prepared = None;
                let stored = commit.record.store(disk);
                let failure = self.take_commit(commit, stored, net);
                net.send(peer, Message::Saved { failure });
            }
            (
                Message::PrepareCommit { checkpoint, best, shared },
                Some((_, trainers)),
                Phase::Running(generation),
            ) if is_running => {
                generation.prepared =
                    Some(generation.prepare_commit(&self.record, trainers, (checkpoint, best, shared), now));
            }
            (Message::BeginCommit { checkpoint }, _, Phase::Running(generation))
                if is_running
                    && generation.prepared.as_ref().is_some_and(|it| it.checkpoint == checkpoint) =>
            {
                self.committing = generation.prepared.take().map(|commit| {
                    let record = commit.record.clone();
                    (commit, peer, disk.in_background(Box::new(move |disk| record.store(disk))))
                });
            }
            (body, Some((id, _)), Phase::Running(generation)) if is_running => {
                generation.receive(id, peer, body, net)?
            }
            _ => self.evict(peer, "it broke the protocol", net),
        }
        Ok(())
    }

    /// Takes in a commit whose record has been written in the background. With `waits`, it has by then.
    pub fn end_commit(&mut self, waits: bool, net: &mut dyn Outbox) {
        if let Some((commit, lead, work)) = self.committing.take_if(|(.., work)| waits || work.is_done()) {
            let (checkpoint, failure) = (commit.checkpoint, self.take_commit(commit, work.wait(), net));
            net.send(lead, Message::Written { checkpoint, failure });
        }
    }

    /// Gives the reason if it has failed.
    fn take_commit(
        &mut self,
        commit: PreparedCommit,
        stored: Result<()>,
        net: &mut dyn Outbox,
    ) -> Option<String> {
        if let Some(generation) = self.generation() {
            generation.checkpoint_ended(&commit, net.now());
            generation.has_failed_commit |= stored.is_err();
        }
        if stored.is_ok() {
            self.record =
                JobRecord { incidents: std::mem::take(&mut self.record.incidents), ..commit.record };
            self.committed_at = Some(commit.prepared_at);
            let committed =
                Message::Committed { job: self.record.identity.id(), checkpoint: commit.checkpoint };
            self.trainers.iter().for_each(|trainers| trainers.tell_running(&committed, net));
        }
        stored.err().map(|error| error.to_string())
    }

    pub fn tick(&mut self, elapsed: Duration, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        self.advance(disk, net)?;
        let (now, timeout, may_lack) = (net.now(), self.timeout, self.may_lack_trainers());
        let surveying = self.survey.as_ref().filter(|it| now >= it.since + timeout * STALL_TIMEOUTS);
        if let Some(trainer) = surveying.and_then(|survey| self.trainer(survey.lead)) {
            return Err(stalled(&format!("trainer {trainer}"), timeout * STALL_TIMEOUTS));
        }
        let overdue = match (&mut self.phase, &self.trainers) {
            (Phase::Running(generation), Some(trainers)) => {
                return generation.tick(trainers, elapsed, timeout, now);
            }
            (Phase::Finishing { .. } | Phase::Exited { .. }, _) => None,
            (_, Some(trainers)) if may_lack && !trainers.are_settled(timeout, now) => None,
            (_, Some(trainers)) => trainers.overdue(timeout, now),
            (_, None) if now < self.began + timeout => None,
            (_, None) => Some(missing("every trainer", timeout, "none has joined")),
        };
        overdue.map_or(Ok(()), Err)
    }

    /// An async job needs all of its trainers only to begin.
    fn may_lack_trainers(&self) -> bool {
        self.trainers.as_ref().is_some_and(|trainers| trainers.job.schedule.staleness.is_some())
            && (!matches!(self.phase, Phase::Starting) || self.record.commit.is_some())
    }

    fn join(&mut self, peer: Peer, join: Join, net: &mut dyn Outbox) {
        if let Some(reason) = self.refusal(&join) {
            // The advice is for the trainer to pass on, which may yet find a way in by itself.
            let cause = reason.split(". ").next().unwrap_or_default();
            log::warn!("refused trainer {}, telling it that {cause}", join.trainer);
            return net.send_and_close(peer, Message::Refused { reason });
        }
        let trainers = self.trainers.get_or_insert_with(|| Trainers::new(join.clone(), net.now()));
        trainers.enqueue(peer, join, net.now() + PROBE_TIMEOUT.min(self.timeout / 2), net);
    }

    fn refusal(&mut self, join: &Join) -> Option<String> {
        if join.trainer >= join.trainers || join.trainers as usize > MAX_TRAINERS {
            return Some(format!("there is no trainer {} of {}", join.trainer, join.trainers));
        }
        let is_starting = matches!(self.phase, Phase::Starting);
        // A job that never began, and that nobody waits for, makes way.
        let is_empty = |trainers: &Trainers| trainers.members.connected().count() == 0;
        self.trainers.take_if(|it| is_starting && is_empty(it) && it.job.settings != join.settings);
        if let Some(reason) = self.trainers.as_ref().and_then(|trainers| trainers.refusal(join)) {
            return Some(reason);
        }
        let difference = self.record.identity.difference(join)?;
        if !is_starting {
            return Some(format!("it runs another job: {difference}"));
        }
        let is_unfinished = self.record.commit.is_some() && self.record.done.is_none();
        (is_unfinished && !join.fresh && !self.fresh).then(|| {
            format!(
                "its output folder holds an unfinished run of another job: {difference}. \
                 Run that job again to resume it, give another --out, or discard it with --fresh"
            )
        })
    }

    fn admit(&mut self, peer: Peer, join: Join, net: &mut dyn Outbox) {
        let holder = self.trainers.as_ref().and_then(|it| it.members.slots[join.trainer as usize].peer);
        if let Some(holder) = holder {
            self.evict(holder, "it started again", net);
        }
        if let (Some(done), None) = (self.record.done_message(), self.record.identity.difference(&join)) {
            if let Phase::Starting = self.phase {
                self.phase = Phase::Finishing { others_left: false };
            }
            net.send(peer, done);
        }
        self.trainers.iter_mut().for_each(|trainers| trainers.admit(peer, join.clone(), net.now()));
    }

    fn evict(&mut self, peer: Peer, why: &str, net: &mut dyn Outbox) {
        net.close(peer);
        self.lose(peer, net.now(), why, net);
    }

    fn lose(&mut self, peer: Peer, heard_at: Time, why: &str, net: &mut dyn Outbox) {
        let removed = self.trainers.as_mut().and_then(|trainers| trainers.remove(peer, heard_at, why));
        let Some(trainer) = removed else { return };
        if self.is_stepping_async() && self.trainers.iter().flat_map(Trainers::running).next().is_some() {
            log::warn!("lost trainer {trainer}: {why}. The job goes on, and it may join again");
            if let Some(generation) = self.generation() {
                generation.remove(trainer);
            }
            return;
        }
        self.end_commit(true, net);
        match (&mut self.phase, &self.trainers) {
            (Phase::Running(generation), Some(trainers)) if generation.may_replace(trainer) => {
                log::warn!("lost trainer {trainer}: {why}. The job waits for it");
                generation.await_replacement(trainer);
                trainers.tell_running(&Message::Awaiting { trainers: trainers.away().collect() }, net);
            }
            _ => self.roll_back(format!("lost trainer {trainer}: {why}"), net),
        }
    }

    /// Gives the places of lost trainers to the processes that have come for them.
    fn replace_trainers(&mut self, net: &mut dyn Outbox) {
        while let (Phase::Running(generation), Some(trainers)) = (&mut self.phase, &mut self.trainers) {
            let mut slots =
                trainers.members.slots.iter_mut().enumerate().filter(|(_, it)| !it.state.is_running);
            let Some((trainer, peer, state)) = slots.find_map(|(id, it)| Some((id, it.peer?, &mut it.state)))
            else {
                return;
            };
            let Some(start) =
                state.may_take_over.then(|| generation.hand_over(trainer, &self.record)).flatten()
            else {
                return self.roll_back(format!("trainer {trainer} has joined again"), net);
            };
            let (step, away) = (generation.metrics.step(), net.now().saturating_sub(state.lost_at));
            log::info!("trainer {trainer} is replaced at step {step}, after {:.2} s", away.as_secs_f64());
            let what = format!("trainer {trainer} was replaced");
            let incident =
                Incident { step, what, seconds: Some(away.as_secs_f64()), repeated_steps: Some(0) };
            incidents::add(&mut self.record.incidents, incident);
            state.is_running = true;
            trainers.tell_running(&Message::Incidents { incidents: self.record.incidents.clone() }, net);
            trainers.tell_running(&Message::Awaiting { trainers: trainers.away().collect() }, net);
            net.send(peer, Message::Start(start));
        }
    }

    /// Does whatever the last event has made possible.
    fn advance(&mut self, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        while let Some((peer, join)) = self.trainers.as_mut().and_then(|it| it.dequeue(net.now())) {
            self.admit(peer, join, net);
        }
        self.exit_if_unneeded(net.now());
        if self.generation().is_some_and(|generation| generation.terms.replaceable) {
            self.replace_trainers(net);
        }
        let (generation, trainers) = match (&mut self.phase, &self.trainers) {
            (Phase::Starting | Phase::RollingBack(_), _) => return self.start_generation(disk, net),
            (Phase::Running(generation), Some(trainers)) => (generation, trainers),
            _ => return Ok(()),
        };
        if generation.in_barrier && !generation.steps.trainers[generation.lead].is_present {
            self.roll_back("the lead trainer was lost".into(), net);
            return Ok(());
        }
        if generation.test_lacks_rows() {
            self.roll_back("a trainer was lost before the last test".into(), net);
            return Ok(());
        }
        // A trainer gets back into an async job by a new generation, from a checkpoint made for the purpose.
        let one_is_back = trainers.members.connected().any(|(_, state)| !state.is_running);
        let has_checkpoint = self.committed_at >= Some(generation.last_collective_at);
        let opening_since = generation.opening_since.filter(|_| generation.follows_incident);
        match generation.complete(trainers, net) {
            Some(Collective::Finish) => {
                let done = (generation.lead as u32, std::mem::take(&mut generation.summary));
                return self.finish(done, disk, net);
            }
            Some(Collective::LeaveBarrier) if generation.may_stop => {}
            Some(Collective::LeaveBarrier) if one_is_back && has_checkpoint => {
                self.roll_back("a trainer has come back".into(), net)
            }
            _ if one_is_back && !generation.in_barrier && generation.steps.barrier.is_none() => {
                generation.steps.request(BarrierRequest { checkpoint: true, ..BarrierRequest::default() });
            }
            _ => {}
        }
        if let Some(since) = opening_since
            && self.generation().is_some_and(|generation| generation.opening_since.is_none())
        {
            self.end_incident(net.now().saturating_sub(since), net);
        }
        Ok(())
    }

    /// Closing the connections tells the trainers to join again, and leaves no frame of this generation alive.
    fn roll_back(&mut self, cause: String, net: &mut dyn Outbox) {
        log::warn!("{cause}. The job will go on from its last checkpoint");
        let step = self.generation().map_or(0, |generation| generation.metrics.step());
        let states = self.trainers.iter().flat_map(|trainers| trainers.members.states());
        let since = states.filter(|it| !it.is_running).map(|it| it.lost_at).min().unwrap_or(net.now());
        self.phase = Phase::RollingBack(Outage { since, step, cause });
        let Some(trainers) = &mut self.trainers else { return };
        for (_, peer) in trainers.running().collect::<Vec<_>>() {
            net.close(peer);
            trainers.remove(peer, net.now(), "it did not come back after a rollback");
        }
    }

    /// Takes the lead and its summary.
    fn finish(&mut self, done: (u32, Blob), disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        self.end_commit(true, net);
        (self.phase, self.survey) = (Phase::Finishing { others_left: false }, None);
        self.record.update(disk, |record| {
            let (generation, identity) = (record.generation, std::mem::take(&mut record.identity));
            *record = JobRecord { generation, identity, done: Some(done), ..JobRecord::default() };
        })?;
        checkpoint_store::release(disk, &self.record.identity.id());
        let done = self.record.done_message();
        for slot in self.trainers.iter_mut().flat_map(|trainers| &mut trainers.members.slots) {
            // Nobody waits for a trainer that an async job has gone on without.
            (slot.state.is_running, slot.state.has_left) = (false, slot.peer.is_none());
            slot.peer.zip(done.clone()).into_iter().for_each(|(peer, done)| net.send(peer, done));
        }
        Ok(())
    }

    fn exit_if_unneeded(&mut self, now: Time) {
        let (timeout, is_done) = (self.timeout, self.record.done.is_some());
        match (&self.phase, &self.trainers) {
            // A job that was done before this process began needs nobody.
            (Phase::Starting, None) if is_done && now >= self.began + timeout => {
                self.phase = Phase::Exited { others_left: false };
            }
            (&Phase::Finishing { others_left }, Some(trainers)) if trainers.have_left(timeout, now) => {
                self.phase = Phase::Exited { others_left };
            }
            _ => {}
        }
    }
}

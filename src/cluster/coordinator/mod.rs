//! Server 0's second job: who takes part, when a generation starts or rolls back, what is committed, and the end.

mod generation;
mod pace;
mod record;
mod roster;
mod watch;

use std::time::Duration;

use wire::protocol::{Blob, CheckpointId, JobStatus, Join, Message, Start, TrainerStatus};

use super::disk::Disk;
use super::role::MAX_TRAINERS;
use super::transport::{Disconnect, Outbox, Peer, Time};
use super::{ServerOptions, missing, vault};
use crate::error::Result;
use generation::{Generation, Met};
use pace::Pace;
use record::{Commit, Record};
use roster::{PROBE_PATIENCE, Roster};

pub(super) struct Coordinator {
    options: ServerOptions,
    record: Record,
    roster: Option<Roster>,
    generation: Option<Generation>,
    /// Whether this process has run the recorded job, which makes it that job's alone.
    is_bound: bool,
    began: Time,
    committed_at: Option<Time>,
    /// A barrier that was called for a stop has just ended.
    may_stop: bool,
    is_over: bool,
    others_have_left: bool,
}

impl Coordinator {
    pub fn new(options: ServerOptions, disk: &dyn Disk, now: Time) -> Result<Self> {
        let (record, roster, generation, committed_at) = (Record::load(disk)?, None, None, None);
        Ok(Self {
            options,
            record,
            roster,
            generation,
            is_bound: false,
            began: now,
            committed_at,
            may_stop: false,
            is_over: false,
            others_have_left: false,
        })
    }

    pub fn handles(message: &Message) -> bool {
        use Message::{Alive, Commit, EnterBarrier, Finish, Join, Leave, LeaveBarrier, TestCounts, Working};
        matches!(message, Join(_) | Alive | Working | Leave { .. } | Commit { .. })
            || matches!(message, EnterBarrier { .. } | TestCounts { .. } | LeaveBarrier | Finish { .. })
    }

    pub fn trainer(&self, peer: Peer) -> Option<usize> {
        self.roster.as_ref()?.trainer(peer)
    }

    pub fn has_started(&self, peer: Peer) -> bool {
        self.roster.iter().flat_map(Roster::running).any(|(_, running)| running == peer)
    }

    pub fn pace(&mut self) -> Option<&mut Pace> {
        self.generation.as_mut().map(|generation| &mut generation.pace)
    }

    fn is_async(&self) -> bool {
        self.roster.as_ref().is_some_and(|roster| roster.terms.schedule.staleness.is_some())
    }

    pub fn runs_async(&self) -> bool {
        self.is_async() && self.generation.as_ref().is_some_and(|generation| !generation.in_barrier)
    }

    pub fn may_stop(&mut self) -> bool {
        std::mem::take(&mut self.may_stop)
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// Whether the other servers are known to have dropped the finished job's files.
    pub fn others_have_left(&self) -> bool {
        self.others_have_left || self.options.part.count == 1
    }

    /// Any message shows that its sender makes progress.
    pub fn hear(&mut self, peer: Peer, now: Time) {
        if let (Some(trainer), Some(roster)) = (self.trainer(peer), &mut self.roster) {
            roster.seats[trainer].heard_at = now;
            self.generation.iter_mut().for_each(|generation| generation.watch.hear(trainer));
        }
    }

    pub fn message(
        &mut self,
        peer: Peer,
        message: Message,
        disk: &mut dyn Disk,
        net: &mut dyn Outbox,
    ) -> Result<()> {
        let started = self.has_started(peer);
        match (message, self.trainer(peer), &mut self.roster, &mut self.generation) {
            (Message::Join(join), None, ..) => self.join(peer, join, net),
            (Message::Alive, Some(trainer), Some(roster), _) => roster.defend(trainer, net),
            (Message::Working, Some(_), ..) => {}
            (Message::Leave { is_last, .. }, Some(trainer), Some(roster), None)
                if self.record.done.is_some() =>
            {
                self.others_have_left |= is_last;
                roster.seats[trainer].left = true;
                net.send(peer, Message::Ack);
            }
            (Message::Commit { checkpoint, best, shared }, ..) if started => {
                let failure = self.commit(checkpoint, best, shared, disk, net.now()).err();
                net.send(peer, Message::Saved { failure: failure.map(|error| error.to_string()) });
            }
            (message, Some(trainer), _, Some(generation)) if started => {
                generation.arrive(trainer, message)?
            }
            (_, Some(trainer), ..) => self.evict(trainer, "it broke the protocol", net),
            (_, None, ..) => net.close(peer),
        }
        self.advance(disk, net)
    }

    pub fn closed(
        &mut self,
        peer: Peer,
        loss: &Disconnect,
        disk: &mut dyn Disk,
        net: &mut dyn Outbox,
    ) -> Result<()> {
        self.roster.iter_mut().for_each(|roster| roster.drop_challenger(peer));
        if let Some(trainer) = self.trainer(peer) {
            self.lose(trainer, loss.since(net.now()), loss.reason(), net);
        }
        self.advance(disk, net)
    }

    pub fn tick(&mut self, elapsed: Duration, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        self.advance(disk, net)?;
        let (now, timeout) = (net.now(), self.options.timeout);
        let Some(roster) = &self.roster else {
            // A job that was done before this process began needs nobody.
            let is_late = now >= self.began + timeout;
            self.is_over = is_late && self.record.done.is_some();
            return if is_late && !self.is_over {
                Err(missing("every trainer", timeout, "none has joined"))
            } else {
                Ok(())
            };
        };
        if let Some(generation) = &mut self.generation {
            return generation.tick(roster, elapsed, timeout, now);
        }
        let goes_on_without =
            self.is_done() || (self.may_lack_trainers() && !roster.is_settled(timeout, now));
        roster.overdue(timeout, now).filter(|_| !goes_on_without).map_or(Ok(()), Err)
    }

    /// An async job needs all of its trainers only to begin.
    fn may_lack_trainers(&self) -> bool {
        self.is_async() && (self.is_bound || self.record.commit.is_some())
    }

    fn is_done(&self) -> bool {
        self.is_bound && self.record.done.is_some()
    }

    fn join(&mut self, peer: Peer, join: Join, net: &mut dyn Outbox) {
        if let Some(reason) = self.objection(&join) {
            log::warn!("refused trainer {}, telling it that {reason}", join.trainer);
            return net.dismiss(peer, Message::Refused { reason });
        }
        let roster = self.roster.get_or_insert_with(|| Roster::new(join.clone(), net.now()));
        if let Some(join) = roster.challenge(peer, join, PROBE_PATIENCE.min(self.options.timeout / 2), net) {
            self.seat(peer, join, net);
        }
    }

    fn objection(&mut self, join: &Join) -> Option<String> {
        if join.trainer >= join.trainers || join.trainers as usize > MAX_TRAINERS {
            return Some(format!("there is no trainer {} of {}", join.trainer, join.trainers));
        }
        // A job that never began, and that nobody waits for, makes way.
        self.roster
            .take_if(|roster| !self.is_bound && roster.is_empty() && roster.terms.settings != join.settings);
        if let Some(objection) = self.roster.as_ref().and_then(|roster| roster.objection(join)) {
            return Some(objection);
        }
        let difference = self.record.identity.difference(join)?;
        if self.is_bound {
            return Some(format!("it runs another job: {difference}"));
        }
        let is_unfinished = self.record.commit.is_some() && self.record.done.is_none();
        (is_unfinished && !join.fresh && !self.options.fresh).then(|| {
            format!(
                "its output folder holds an unfinished run of another job: {difference}. \
                 Run that job again to resume it, give another --out, or discard it with --fresh"
            )
        })
    }

    fn seat(&mut self, peer: Peer, join: Join, net: &mut dyn Outbox) {
        let trainer = join.trainer as usize;
        self.evict(trainer, "it started again", net);
        if self.record.done.is_some() && self.record.identity.difference(&join).is_none() {
            self.is_bound = true;
            self.tell_done(peer, net);
        }
        self.roster.iter_mut().for_each(|roster| roster.seat(peer, join.clone(), net.now()));
    }

    fn evict(&mut self, trainer: usize, why: &str, net: &mut dyn Outbox) {
        if let Some(peer) = self.roster.as_ref().and_then(|roster| roster.seats[trainer].peer) {
            net.close(peer);
            self.lose(trainer, net.now(), why.into(), net);
        }
    }

    fn lose(&mut self, trainer: usize, since: Time, why: String, net: &mut dyn Outbox) {
        let goes_on = self.runs_async();
        let Some(roster) = &mut self.roster else { return };
        let was_running = roster.vacate(trainer, since, why.clone());
        let Some(generation) = self.generation.as_mut().filter(|_| was_running) else { return };
        if goes_on && roster.running().next().is_some() {
            log::warn!("lost trainer {trainer}: {why}. The job goes on, and it may join again");
            generation.pace.leave(trainer);
        } else {
            log::warn!("lost trainer {trainer}: {why}. The job will go on from its last checkpoint");
            self.end_generation(net);
        }
    }

    /// Closing the connections tells the trainers to join again, and leaves no frame of this generation alive.
    fn end_generation(&mut self, net: &mut dyn Outbox) {
        self.generation = None;
        let Some(roster) = &mut self.roster else { return };
        for (trainer, peer) in roster.running().collect::<Vec<_>>() {
            net.close(peer);
            roster.vacate(trainer, net.now(), "it did not come back after a rollback".into());
        }
    }

    /// Does whatever the last event has made possible.
    fn advance(&mut self, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        while let Some((peer, join)) =
            self.roster.as_mut().and_then(|roster| roster.take_challenger(net.now()))
        {
            self.seat(peer, join, net);
        }
        let Some(roster) = &self.roster else { return Ok(()) };
        let Some(generation) = &mut self.generation else {
            if !self.is_done() {
                return self.start_generation(disk, net);
            }
            let deadline = |seat: &roster::Seat| seat.heard_at + self.options.timeout;
            self.is_over =
                roster.seats.iter().all(|it| it.left || (it.peer.is_none() && net.now() >= deadline(it)));
            return Ok(());
        };
        if generation.in_barrier && !roster.seats[generation.lead].started {
            self.end_generation(net);
            return Ok(());
        }
        let had_checkpoint = self.committed_at >= Some(generation.last_met_at);
        match generation.meet(roster, net) {
            Some(Met::Finished { summary }) => return self.finish(summary, disk, net),
            Some(Met::Resumed { stopping: true }) => self.may_stop = true,
            // A trainer gets back into an async job by a new generation, from a checkpoint made for the purpose.
            Some(Met::Resumed { .. }) if roster.has_waiting() && had_checkpoint => self.end_generation(net),
            _ if roster.has_waiting() && !generation.in_barrier => generation.pace.want_checkpoint(),
            _ => {}
        }
        Ok(())
    }

    fn start_generation(&mut self, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        let (now, may_lack) = (net.now(), self.may_lack_trainers());
        let Some(roster) = &mut self.roster else { return Ok(()) };
        let present: Vec<_> = roster.seats.iter().map(|seat| seat.peer.is_some()).collect();
        let is_whole = !present.contains(&false);
        let lead = present.iter().position(|present| *present);
        let Some(lead) =
            lead.filter(|_| is_whole || (may_lack && roster.is_settled(self.options.timeout, now)))
        else {
            return Ok(());
        };
        let identity = roster.identity(Some(&self.record.identity));
        let Some(identity) = identity.filter(|it| is_whole || *it == self.record.identity) else {
            return Ok(());
        };
        let fresh = roster.terms.fresh || self.options.fresh || self.record.done.is_some();
        self.record.amend(disk, |record| {
            record.generation += 1;
            if record.identity != identity {
                *record = Record { generation: record.generation, identity, commit: None, done: None };
            }
        })?;
        self.is_bound = true;

        let Record { generation, identity, commit, .. } = &self.record;
        let mut manifests: Vec<Blob> =
            identity.members.iter().map(|(_, manifest)| manifest.clone()).collect();
        manifests.sort();
        manifests.dedup();
        let holder = |(_, own): &(_, Blob)| manifests.partition_point(|other| other < own) as u32;
        let start = Start {
            job: identity.id(),
            generation: *generation,
            lead: lead as u32,
            manifest_indices: identity.members.iter().map(holder).collect(),
            manifests,
            checkpoint: commit.as_ref().map(|commit| commit.checkpoint),
            best: commit.as_ref().and_then(|commit| commit.best),
            shared: commit.as_ref().map(|commit| commit.shared.clone()).unwrap_or_default(),
            position: Blob::new(),
            fresh,
        };
        for (trainer, seat) in roster.seats.iter_mut().enumerate() {
            let Some(peer) = seat.peer else { continue };
            let position = commit.as_ref().and_then(|commit| commit.positions.get(trainer)).cloned();
            net.send(peer, Message::Start(Start { position: position.unwrap_or_default(), ..start.clone() }));
            seat.started = true;
        }
        let pace = Pace::new(roster.terms.schedule.clone(), &present, commit.as_ref(), now);
        self.generation = Some(Generation::new(*generation, pace, lead, present.len(), now));
        Ok(())
    }

    fn commit(
        &mut self,
        checkpoint: CheckpointId,
        best: Option<CheckpointId>,
        shared: Blob,
        disk: &mut dyn Disk,
        now: Time,
    ) -> Result<()> {
        let Some(generation) = &mut self.generation else { return Ok(()) };
        let (positions, totals) = generation.pace.cut(now - generation.last_met_at, now);
        self.record.amend(disk, |record| {
            record.commit = Some(Commit { checkpoint, best, shared, positions, totals })
        })?;
        self.committed_at = Some(now);
        Ok(())
    }

    fn finish(&mut self, summary: Blob, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        let lead = self.generation.take().map_or(0, |generation| generation.lead as u32);
        self.record.amend(disk, |record| (record.commit, record.done) = (None, Some((lead, summary))))?;
        vault::release(disk, &self.record.identity.id());
        let mut peers = Vec::new();
        for seat in self.roster.iter_mut().flat_map(|roster| &mut roster.seats) {
            // Nobody waits for a trainer that an async job has gone on without.
            (seat.started, seat.left) = (false, seat.peer.is_none());
            peers.extend(seat.peer);
        }
        peers.into_iter().for_each(|peer| self.tell_done(peer, net));
        Ok(())
    }

    fn tell_done(&self, peer: Peer, net: &mut dyn Outbox) {
        if let Some((lead, summary)) = self.record.done.clone() {
            net.send(peer, Message::Done { job: self.record.identity.id(), lead, summary });
        }
    }

    pub fn status(&self, now: Time) -> Option<JobStatus> {
        let (roster, generation) = (self.roster.as_ref()?, self.generation.as_ref());
        let phase = match generation {
            None if self.is_done() => "done",
            None => "waiting for trainers",
            Some(generation) if generation.in_barrier => "testing or saving",
            Some(_) => "training",
        };
        let trainer = |(trainer, seat): (usize, &roster::Seat)| {
            let lag = generation
                .filter(|_| seat.started)
                .map(|generation| generation.watch.lag(trainer))
                .unwrap_or_default();
            TrainerStatus {
                present: seat.peer.is_some(),
                batches: generation.map_or(0, |generation| generation.pace.batches(trainer)),
                quiet_seconds: now.saturating_sub(seat.heard_at).as_secs_f64(),
                awaited: lag.awaited,
                awaited_share: lag.awaited_share,
            }
        };
        let (steps_per_s, examples_per_s) =
            generation.map(|generation| generation.watch.rates()).unwrap_or_default();
        let commit = self.record.commit.as_ref();
        let at_rest = Pace::new(roster.terms.schedule.clone(), &vec![true; roster.seats.len()], commit, now);
        let age = self.committed_at.map(|at| (now - at).as_secs_f64());
        Some(JobStatus {
            phase: phase.into(),
            endpoints: roster.terms.endpoints.clone(),
            report: generation.map_or(&at_rest, |generation| &generation.pace).latest_report(now),
            steps_per_s,
            examples_per_s,
            checkpoint: commit.map(|_| (at_rest.step(), age)),
            trainers: roster.seats.iter().enumerate().map(trainer).collect(),
        })
    }
}

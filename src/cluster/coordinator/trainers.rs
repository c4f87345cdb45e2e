//! Which process holds each trainer id, and who is missing.

use std::mem::take;
use std::time::Duration;

use wire::protocol::{Blob, CheckpointId, JobId, Join, Message, Settings};

use super::record::{JobIdentity, difference, lasting};
use crate::cluster::errors::{missing, trainer_names};
use crate::cluster::membership::{Members, Slot};
use crate::cluster::transport::{Outbox, Peer, Time};
use crate::error::Error;

#[derive(Clone, Default)]
pub(super) struct TrainerState {
    /// Whether it takes part in the current generation, or waits for the next.
    pub is_running: bool,
    /// It has acknowledged the end of the job.
    pub has_left: bool,
    /// Its own settings and manifest.
    identity: Option<(Settings, Blob)>,
    data_version: Blob,
    incarnation: u64,
    /// The newest incarnation that a later one has replaced.
    fenced: Option<u64>,
    /// When it last sent a message or, if it is missing, was last heard at all.
    pub heard_at: Time,
    why_missing: Option<String>,
    /// Its last `Join`, without what is kept above.
    pub join: Join,
    pub joined_at: Time,
    /// It is another process than the last to hold its id, with the same data.
    pub may_take_over: bool,
    /// When the last holder of its id was last heard.
    pub lost_at: Time,
}

pub(super) struct Trainers {
    /// The first trainer's `Join`, which says what the job is.
    pub job: Join,
    /// A newcomer waits, until a deadline, for the holder of its id to fail a probe.
    pub members: Members<TrainerState, (Join, Time)>,
}

impl Trainers {
    pub fn new(job: Join, now: Time) -> Self {
        let state = TrainerState { heard_at: now, ..TrainerState::default() };
        Self { members: Members::new(vec![state; job.trainers as usize]), job }
    }

    /// The trainers of the current generation.
    pub fn running(&self) -> impl Iterator<Item = (usize, Peer)> {
        let slots = self.members.slots.iter().enumerate();
        slots.filter_map(|(trainer, slot)| Some((trainer, slot.peer.filter(|_| slot.state.is_running)?)))
    }

    /// Why this process may not have its id.
    pub fn refusal(&self, join: &Join) -> Option<String> {
        if let Some(difference) = difference(&self.job.settings, &join.settings) {
            return Some(format!("it runs another job: {difference}"));
        }
        // A server goes by the first `Attach`, and the first release's asks for no copies.
        if self.joins().any(|it| it.copies.min(join.copies) == 0 && it.copies.max(join.copies) > 1) {
            return Some("one trainer has --copies, and another's sculler lacks it; run the same release on every host".into());
        }
        let Some(slot) = self.members.slots.get(join.trainer as usize) else {
            return Some(format!("its job has no trainer {}", join.trainer));
        };
        (slot.state.fenced == Some(join.incarnation))
            .then(|| format!("a newer process has replaced this one as trainer {}", join.trainer))
    }

    /// Queues a newcomer. If another process holds its id, it waits until the deadline while that one is probed.
    pub fn enqueue(&mut self, peer: Peer, join: Join, deadline: Time, net: &mut dyn Outbox) {
        let (trainer, slot) = (join.trainer as usize, &self.members.slots[join.trainer as usize]);
        let is_contested = slot.peer.is_some() && slot.state.incarnation != join.incarnation;
        if is_contested {
            self.members.probe(trainer, net);
            self.take_newcomer(trainer).into_iter().for_each(|earlier| net.close(earlier));
        }
        self.members.newcomers.push((peer, (join, if is_contested { deadline } else { Time::ZERO })));
    }

    fn take_newcomer(&mut self, trainer: usize) -> Option<Peer> {
        let mut taken =
            self.members.newcomers.extract_if(.., |(_, (join, _))| join.trainer as usize == trainer);
        taken.next().map(|(peer, _)| peer)
    }

    /// A holder has answered a probe, so it keeps its id.
    pub fn confirm(&mut self, trainer: usize, holder: Peer, net: &mut dyn Outbox) {
        self.members.probed.remove(&holder);
        if let Some(peer) = self.take_newcomer(trainer) {
            let reason =
                format!("trainer {trainer} is already running; give each trainer its own --trainer-id");
            net.send_and_close(peer, Message::Refused { reason });
        }
    }

    /// A newcomer whose wait is over, because the holder is gone or has not answered.
    pub fn dequeue(&mut self, now: Time) -> Option<(Peer, Join)> {
        let Members { slots, newcomers, .. } = &mut self.members;
        let is_due = |join: &Join, deadline| now >= deadline || slots[join.trainer as usize].peer.is_none();
        let (peer, (join, _)) = newcomers.extract_if(.., |(_, (join, at))| is_due(join, *at)).next()?;
        Some((peer, join))
    }

    pub fn admit(&mut self, peer: Peer, mut join: Join, now: Time) {
        let Slot { peer: holder, state } = &mut self.members.slots[join.trainer as usize];
        // A dead process's `Join` may come late, and must not fence its successor.
        if state.identity.is_some() && join.incarnation > state.incarnation {
            state.fenced = Some(state.incarnation);
        }
        let identity = Some((take(&mut join.own_settings), take(&mut join.manifest)));
        state.may_take_over = join.replaceable
            && join.incarnation != state.incarnation
            && (&identity, &join.data_version) == (&state.identity, &state.data_version);
        (*holder, state.incarnation, state.heard_at) = (Some(peer), join.incarnation, now);
        (state.identity, state.data_version) = (identity, take(&mut join.data_version));
        let (schedule, endpoints) = (take(&mut join.schedule), take(&mut join.endpoints));
        self.job.fresh |= join.fresh;
        if join.trainer == 0 {
            (self.job.schedule, self.job.endpoints, self.job.copies) = (schedule, endpoints, join.copies);
        }
        (state.join, state.joined_at) = (Join { settings: Settings::new(), ..join }, now);
    }

    /// The `Join`s of those that are connected.
    pub fn joins(&self) -> impl Iterator<Item = &Join> {
        self.members.connected().map(|(_, state)| &state.join)
    }

    pub fn known_commits(&self) -> impl Iterator<Item = (JobId, CheckpointId)> {
        self.joins().filter_map(|join| join.committed)
    }

    /// The trainers that are not part of the current generation.
    pub fn away(&self) -> impl Iterator<Item = u32> {
        (0..).zip(self.members.states()).filter(|(_, state)| !state.is_running).map(|(trainer, _)| trainer)
    }

    pub fn tell_running(&self, message: &Message, net: &mut dyn Outbox) {
        self.running().for_each(|(_, peer)| net.send(peer, message.clone()));
    }

    /// Forgets a connection. Gives its trainer, if that was part of the current generation.
    pub fn remove(&mut self, peer: Peer, heard_at: Time, why: &str) -> Option<usize> {
        let trainer = self.members.disconnect(peer)?;
        let state = &mut self.members.slots[trainer].state;
        (state.heard_at, state.lost_at, state.why_missing) = (heard_at, heard_at, Some(why.into()));
        take(&mut state.is_running).then_some(trainer)
    }

    /// The job's identity, when every trainer has joined or is known from an earlier generation.
    pub fn identity(&self, earlier: &JobIdentity) -> Option<JobIdentity> {
        let known = self.members.states().enumerate();
        let trainers = known.map(|(id, state)| state.identity.as_ref().or(earlier.trainers.get(id)).cloned());
        let is_alike = difference(&earlier.settings, &self.job.settings).is_none();
        let settings = if is_alike { earlier.settings.clone() } else { lasting(&self.job.settings) };
        Some(JobIdentity { settings, trainers: trainers.collect::<Option<_>>()? })
    }

    /// Each trainer's data version. One that takes no part in this generation keeps its earlier one.
    pub fn data_versions(&self, earlier: &[Blob]) -> Vec<Blob> {
        let version = |(id, state): (usize, &TrainerState)| match state.is_running {
            true => state.data_version.clone(),
            false => earlier.get(id).cloned().unwrap_or_default(),
        };
        let versions: Vec<_> = self.members.states().enumerate().map(version).collect();
        if versions.iter().all(Blob::is_empty) { Vec::new() } else { versions }
    }

    /// Whether each trainer is here, or has been away for so long that nobody waits for it.
    pub fn are_settled(&self, timeout: Duration, now: Time) -> bool {
        self.members.slots.iter().all(|slot| slot.peer.is_some() || is_overdue(slot, timeout, now))
    }

    /// Whether each trainer has acknowledged the end, or has been away for the whole timeout.
    pub fn have_left(&self, timeout: Duration, now: Time) -> bool {
        self.members.slots.iter().all(|slot| slot.state.has_left || is_overdue(slot, timeout, now))
    }

    /// The error for the trainers that have been away for the whole timeout.
    pub fn overdue(&self, timeout: Duration, now: Time) -> Option<Error> {
        let slots = self.members.slots.iter().enumerate();
        let overdue = slots.filter(|(_, slot)| is_overdue(slot, timeout, now));
        let why = overdue.clone().next()?.1.state.why_missing.as_deref().unwrap_or("it never joined");
        Some(missing(&trainer_names(overdue.map(|(trainer, _)| trainer)), timeout, why))
    }
}

fn is_overdue(slot: &Slot<TrainerState>, timeout: Duration, now: Time) -> bool {
    slot.peer.is_none() && now >= slot.state.heard_at + timeout
}

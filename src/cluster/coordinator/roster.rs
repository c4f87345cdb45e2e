//! Which process holds each trainer id, and who is missing.

use std::time::Duration;

use wire::protocol::{Blob, Join, Message, Settings};

use super::record::{Identity, difference};
use crate::cluster::transport::{Outbox, Peer, Time};
use crate::cluster::{missing, trainer_names};
use crate::error::Error;

pub(super) const PROBE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Seat {
    pub peer: Option<Peer>,
    /// Whether the holder takes part in the generation in hand, or waits for the next.
    pub started: bool,
    /// It has acknowledged the end of the job.
    pub left: bool,
    /// The holder's own settings and manifest.
    pub member: Option<(Settings, Blob)>,
    incarnation: u64,
    /// The newest incarnation that a later one has replaced.
    fenced: Option<u64>,
    /// A newcomer that waits, until a deadline, for the holder to fail a probe.
    challenger: Option<(Peer, Box<Join>, Time)>,
    /// When the holder last sent a message or, if it is missing, was last heard at all.
    pub heard_at: Time,
    pub why_missing: Option<String>,
}

pub(super) struct Roster {
    /// The first trainer's greeting, which says what the job is.
    pub terms: Join,
    pub seats: Vec<Seat>,
}

impl Roster {
    pub fn new(terms: Join, now: Time) -> Self {
        Self {
            seats: (0..terms.trainers).map(|_| Seat { heard_at: now, ..Seat::default() }).collect(),
            terms,
        }
    }

    pub fn trainer(&self, peer: Peer) -> Option<usize> {
        self.seats.iter().position(|seat| seat.peer == Some(peer))
    }

    /// The trainers of the generation in hand.
    pub fn running(&self) -> impl Iterator<Item = (usize, Peer)> {
        self.seats
            .iter()
            .enumerate()
            .filter_map(|(trainer, seat)| Some((trainer, seat.peer.filter(|_| seat.started)?)))
    }

    pub fn is_empty(&self) -> bool {
        self.seats.iter().all(|seat| seat.peer.is_none())
    }

    pub fn has_waiting(&self) -> bool {
        self.seats.iter().any(|seat| seat.peer.is_some() && !seat.started)
    }

    /// Why this process may not have its id.
    pub fn objection(&self, join: &Join) -> Option<String> {
        if let Some(difference) = difference(&self.terms.settings, &join.settings) {
            return Some(format!("it runs another job: {difference}"));
        }
        match self.seats.get(join.trainer as usize) {
            None => Some(format!("its job has no trainer {}", join.trainer)),
            Some(seat) if seat.fenced == Some(join.incarnation) => {
                Some(format!("a newer process has replaced this one as trainer {}", join.trainer))
            }
            Some(_) => None,
        }
    }

    /// Probes the id's holder if that is another process, and keeps the newcomer waiting. Or else gives it back.
    pub fn challenge(
        &mut self,
        peer: Peer,
        join: Join,
        patience: Duration,
        net: &mut dyn Outbox,
    ) -> Option<Join> {
        let seat = &mut self.seats[join.trainer as usize];
        let Some(holder) = seat.peer.filter(|_| seat.incarnation != join.incarnation) else {
            return Some(join);
        };
        net.send(holder, Message::Probe);
        if let Some((earlier, ..)) = seat.challenger.replace((peer, Box::new(join), net.now() + patience)) {
            net.close(earlier);
        }
        None
    }

    /// The holder has answered a probe.
    pub fn defend(&mut self, trainer: usize, net: &mut dyn Outbox) {
        if let Some((peer, ..)) = self.seats[trainer].challenger.take() {
            let reason =
                format!("trainer {trainer} is already running; give each trainer its own --trainer-id");
            net.dismiss(peer, Message::Refused { reason });
        }
    }

    /// A newcomer whose wait is over, because the holder is gone or has not answered.
    pub fn take_challenger(&mut self, now: Time) -> Option<(Peer, Join)> {
        let (peer, join, _) = self.seats.iter_mut().find_map(|seat| {
            let is_vacant = seat.peer.is_none();
            seat.challenger.take_if(|(_, _, deadline)| is_vacant || now >= *deadline)
        })?;
        Some((peer, *join))
    }

    pub fn drop_challenger(&mut self, peer: Peer) {
        self.seats
            .iter_mut()
            .for_each(|seat| drop(seat.challenger.take_if(|(waiting, ..)| *waiting == peer)));
    }

    pub fn seat(&mut self, peer: Peer, join: Join, now: Time) {
        let seat = &mut self.seats[join.trainer as usize];
        // A dead process's greeting may come late, and must not fence its successor.
        if seat.member.is_some() && join.incarnation > seat.incarnation {
            seat.fenced = Some(seat.incarnation);
        }
        (seat.peer, seat.incarnation, seat.heard_at) = (Some(peer), join.incarnation, now);
        seat.member = Some((join.own_settings, join.manifest));
        self.terms.fresh |= join.fresh;
        if join.trainer == 0 {
            (self.terms.schedule, self.terms.endpoints) = (join.schedule, join.endpoints);
        }
    }

    /// Tells whether the trainer was part of the generation in hand.
    pub fn vacate(&mut self, trainer: usize, since: Time, why: String) -> bool {
        let seat = &mut self.seats[trainer];
        (seat.peer, seat.heard_at, seat.why_missing) = (None, since, Some(why));
        std::mem::take(&mut seat.started)
    }

    /// The job's identity, when every trainer has joined or is known from an earlier generation.
    pub fn identity(&self, earlier: Option<&Identity>) -> Option<Identity> {
        let member =
            |(trainer, seat): (usize, &Seat)| seat.member.as_ref().or(earlier?.members.get(trainer)).cloned();
        let members = self.seats.iter().enumerate().map(member).collect::<Option<_>>()?;
        Some(Identity { settings: self.terms.settings.clone(), members })
    }

    /// Whether each trainer is here, or has been away for so long that nobody waits for it.
    pub fn is_settled(&self, patience: Duration, now: Time) -> bool {
        self.seats.iter().all(|seat| seat.peer.is_some() || now >= seat.heard_at + patience)
    }

    /// The error for the trainers that have been away for the whole timeout.
    pub fn overdue(&self, timeout: Duration, now: Time) -> Option<Error> {
        let is_overdue = |seat: &Seat| seat.peer.is_none() && now >= seat.heard_at + timeout;
        let why = self.seats.iter().find(|seat| is_overdue(seat))?.why_missing.as_deref();
        let trainers = (0..self.seats.len()).filter(|&trainer| is_overdue(&self.seats[trainer]));
        Some(missing(&trainer_names(trainers), timeout, why.unwrap_or("it never joined")))
    }
}

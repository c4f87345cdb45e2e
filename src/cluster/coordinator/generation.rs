//! One stretch of the job, from a start or a rollback on, and the barriers in it.

use std::time::Duration;

use wire::Codec;
use wire::protocol::{Blob, CheckpointId, Message};

use super::pace::Pace;
use super::roster::Roster;
use super::watch::Watch;
use crate::cluster::malformed;
use crate::cluster::transport::{Outbox, Time};
use crate::error::{Error, Result};
use crate::metrics::MetricCounts;

/// What the trainers that wait for the others have come for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Pause,
    Score,
    Resume,
    Finish,
}

/// What follows for the job when every trainer has come.
pub(super) enum Met {
    /// The barrier is over. With `stopping`, some process leaves now.
    Resumed {
        stopping: bool,
    },
    Finished {
        summary: Blob,
    },
}

pub(super) struct Generation {
    number: u64,
    pub pace: Pace,
    pub watch: Watch,
    pub lead: usize,
    /// Losing a trainer in a barrier loses work that others rely on, even in async mode.
    pub in_barrier: bool,
    barriers: u64,
    purpose: Option<Purpose>,
    arrived: Vec<bool>,
    pub last_met_at: Time,
    counts: MetricCounts,
    summary: Blob,
}

impl Generation {
    /// A generation opens with a barrier, in which the trainers attach to the servers.
    pub fn new(number: u64, pace: Pace, lead: usize, trainers: usize, now: Time) -> Self {
        Self {
            number,
            pace,
            watch: Watch::new(trainers),
            lead,
            in_barrier: true,
            barriers: 0,
            purpose: None,
            arrived: vec![false; trainers],
            last_met_at: now,
            counts: MetricCounts::default(),
            summary: Blob::new(),
        }
    }

    pub fn arrive(&mut self, trainer: usize, message: Message) -> Result<()> {
        let purpose = match message {
            Message::EnterBarrier { metrics, position } => {
                self.pace.pause(trainer, &metrics, position).map(|()| Purpose::Pause)?
            }
            Message::TestCounts { counts } => self
                .counts
                .merge(&MetricCounts::from_bytes(&counts).map_err(malformed)?)
                .map(|()| Purpose::Score)?,
            Message::Finish { summary } if trainer == self.lead => {
                self.summary = summary;
                Purpose::Finish
            }
            Message::Finish { .. } => Purpose::Finish,
            _ => Purpose::Resume,
        };
        if *self.purpose.get_or_insert(purpose) != purpose
            || std::mem::replace(&mut self.arrived[trainer], true)
        {
            return Err(Error::failure(format!("trainer {trainer} is out of step with the others")));
        }
        self.in_barrier |= purpose != Purpose::Pause;
        Ok(())
    }

    /// Answers the trainers, if all that still run have come.
    pub fn meet(&mut self, roster: &Roster, net: &mut dyn Outbox) -> Option<Met> {
        let purpose = self.purpose.take_if(|_| roster.running().all(|(trainer, _)| self.arrived[trainer]))?;
        let now = net.now();
        self.arrived.fill(false);
        self.last_met_at = now;
        let answer = match purpose {
            Purpose::Pause => {
                (self.lead, self.in_barrier) = (roster.running().next()?.0, true);
                self.barriers += 1;
                let checkpoint = CheckpointId { generation: self.number, barrier: self.barriers };
                let absent =
                    (0..).zip(&roster.seats).filter(|(_, seat)| !seat.started).map(|it| it.0).collect();
                Message::BarrierEntered {
                    lead: self.lead as u32,
                    checkpoint,
                    report: self.pace.begin_barrier(now),
                    absent,
                }
            }
            Purpose::Score => {
                let counts = std::mem::take(&mut self.counts);
                Message::TestFigures {
                    figures: counts.figures().to_bytes(),
                    curves: counts.curves().to_bytes(),
                }
            }
            Purpose::Resume => Message::Ack,
            Purpose::Finish => return Some(Met::Finished { summary: std::mem::take(&mut self.summary) }),
        };
        roster.running().for_each(|(_, peer)| net.send(peer, answer.clone()));
        self.in_barrier = purpose != Purpose::Resume;
        (!self.in_barrier).then(|| Met::Resumed { stopping: self.pace.end_barrier(now) })
    }

    pub fn tick(&mut self, roster: &Roster, elapsed: Duration, timeout: Duration, now: Time) -> Result<()> {
        self.watch.count(self.pace.step(), self.pace.examples(), now);
        let waits = |(trainer, _)| (trainer, self.pace.is_held(trainer) || self.arrived[trainer]);
        let waits: Vec<_> = roster.running().map(waits).collect();
        self.watch.sample(&waits, elapsed, timeout)
    }
}

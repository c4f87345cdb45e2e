//! What trainers do together between steps, and what their lead asks of the servers meanwhile.

use wire::Codec;
use wire::protocol::{Blob, CheckpointId, Message, MetricUpdate, Report};

use super::connections::Outcome;
use super::pulled::PulledWeights;
use super::session::Client;
use crate::cluster::errors::{malformed, printable};
use crate::error::Result;
use crate::metrics::{Curves, Figures, MetricCounts};
use crate::store::Piece;

/// A barrier has begun: no weight changes until it ends.
pub(crate) struct BarrierInfo {
    pub is_lead: bool,
    /// The name for a checkpoint that is made in this barrier.
    pub checkpoint: CheckpointId,
    pub report: Report,
    pub absent: Vec<u32>,
}

impl Client {
    pub async fn enter_barrier(&mut self, metrics: MetricUpdate, position: Blob) -> Outcome<BarrierInfo> {
        self.drain().await?;
        let PulledWeights { dense: pulled_dense, rows: pulled_rows } = std::mem::take(&mut self.to_keep);
        match self.collective(Message::EnterBarrier { metrics, position, pulled_dense, pulled_rows }).await? {
            Message::BarrierEntered { lead, checkpoint, report, absent } => {
                Ok(BarrierInfo { is_lead: lead == self.join.trainer, checkpoint, report, absent })
            }
            _ => Err(self.servers.unexpected(0)),
        }
    }

    /// The figures of all trainers' counts together.
    pub async fn merge_test_counts(&mut self, counts: &MetricCounts) -> Outcome<(Figures, Option<Curves>)> {
        let answer = self.collective(Message::TestCounts { counts: counts.to_bytes() }).await?;
        let Message::TestFigures { figures, curves } = answer else { return Err(self.servers.unexpected(0)) };
        Ok((Codec::from_bytes(&figures).map_err(malformed)?, Codec::from_bytes(&curves).map_err(malformed)?))
    }

    /// Waits for all trainers, which ends a barrier.
    pub async fn wait_for_all(&mut self) -> Outcome<()> {
        let answer = self.collective(Message::LeaveBarrier).await?;
        if answer == Message::Ack { Ok(()) } else { Err(self.servers.unexpected(0)) }
    }

    async fn acknowledged(&mut self, server: usize) -> Outcome<()> {
        let answer = self.servers.receive(server, false).await?;
        if answer == Message::Ack { Ok(()) } else { Err(self.servers.unexpected(server)) }
    }

    async fn request_all(&mut self, request: &Message) -> Outcome<()> {
        self.servers.broadcast(request);
        for server in 0..self.servers.count() {
            self.acknowledged(server).await?;
        }
        Ok(())
    }

    /// Why a server could not write what it was asked to, if it could not.
    async fn saved(&mut self, server: usize) -> Outcome<Option<String>> {
        let Message::Saved { failure } = self.servers.receive(server, false).await? else {
            return Err(self.servers.unexpected(server));
        };
        Ok(failure.map(|why| format!("{} {}", self.servers.name(server), printable(&why))))
    }

    /// Every server saves its partition, server 0 commits them, and only then older ones go. Tells why that failed, if it did.
    pub async fn checkpoint(
        &mut self,
        checkpoint: CheckpointId,
        best: Option<CheckpointId>,
        shared: Blob,
    ) -> Outcome<Option<String>> {
        let job_continues = !self.barrier_is_for_stop;
        self.servers.broadcast(&Message::Save { checkpoint });
        let mut failure = None;
        for server in 0..self.servers.count() {
            failure = failure.or(self.saved(server).await?);
        }
        if failure.is_some() {
            return self.request_all(&Message::Discard { checkpoint, job_continues }).await.map(|()| failure);
        }
        self.servers.send(0, Message::Commit { checkpoint, best, shared });
        // A commit that failed may have reached the disk all the same, so both checkpoints' files stay.
        let failure = self.saved(0).await?;
        if failure.is_none() {
            self.servers.last_commit.save();
            self.request_all(&Message::Prune { committed: checkpoint, best, job_continues }).await?;
        }
        Ok(failure)
    }

    /// Puts an earlier checkpoint's weights back.
    pub async fn restore(&mut self, checkpoint: CheckpointId) -> Outcome<()> {
        self.request_all(&Message::Restore { checkpoint }).await
    }

    /// Hands over every weight, in the order of a model file, a piece at a time.
    pub async fn download(
        &mut self,
        with_state: bool,
        mut take: impl FnMut(&Piece) -> Result<()>,
    ) -> Outcome<()> {
        for parameter in 0..self.spec.parameter_count() as u32 {
            for server in 0..self.servers.count() {
                self.servers.send(server, Message::Read { parameter, from: 0, with_state });
                loop {
                    let Message::Piece { piece, next } = self.servers.receive(server, false).await? else {
                        return Err(self.servers.unexpected(server));
                    };
                    // The server gathers the next piece while this one is written.
                    next.into_iter().for_each(|from| {
                        self.servers.send(server, Message::Read { parameter, from, with_state })
                    });
                    take(&Piece::from_bytes(&piece).map_err(malformed)?)?;
                    if next.is_none() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives each server its share of a piece of another run's state.
    pub async fn upload(&mut self, piece: &Piece) -> Outcome<()> {
        let mut given = Vec::new();
        for part in self.partitions() {
            if let Some(share) = piece.for_partition(&self.spec, part) {
                self.servers.send(part.index, Message::Write { piece: share.to_bytes() });
                given.push(part.index);
            }
        }
        for server in given {
            self.acknowledged(server).await?;
        }
        Ok(())
    }
}

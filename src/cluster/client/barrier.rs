//! What trainers do together between steps, and what their lead asks of the servers meanwhile.

use wire::Codec;
use wire::protocol::{Blob, CheckpointId, Message, MetricUpdate, Report};

use super::connections::Outcome;
use super::pulled::PulledWeights;
use super::replay::KeptState;
use super::session::Client;
use crate::cluster::errors::malformed;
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

    /// Ends a barrier. A replacement would begin with `shared`, and never go through this barrier again.
    /// `next_pass` is where the next batch is read, if that begins a pass or a generation.
    pub async fn leave_barrier(&mut self, shared: Blob, next_pass: Option<Blob>) -> Outcome<()> {
        let replay = &mut self.replay;
        if let Some(position) = next_pass {
            // These answer steps that had no rows, or that will not be trained.
            self.drained.clear();
            replay.next_answer = replay.next_step;
            (replay.state.first_step, replay.state.first_position) = (replay.next_step, position);
        }
        if self.kept_steps > 0 {
            let (first_step, first_position) = (replay.state.first_step, replay.state.first_position.clone());
            let state = KeptState { settled_steps: replay.next_answer, first_step, first_position, shared };
            self.servers.send(0, Message::KeepState { state: state.to_bytes() });
        }
        self.wait_for_all().await
    }

    pub async fn wait_for_all(&mut self) -> Outcome<()> {
        let answer = self.collective(Message::LeaveBarrier).await?;
        if answer == Message::Ack { Ok(()) } else { Err(self.servers.unexpected(0)) }
    }

    pub(super) async fn acknowledged(&mut self, server: usize) -> Outcome<()> {
        let answer = self.servers.receive(server, false).await?;
        if answer == Message::Ack { Ok(()) } else { Err(self.servers.unexpected(server)) }
    }

    pub(super) async fn request_all(&mut self, request: &Message) -> Outcome<()> {
        self.servers.broadcast(request);
        for server in 0..self.servers.count() {
            self.acknowledged(server).await?;
        }
        Ok(())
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
        self.read_pieces(&|parameter, from| Message::Read { parameter, from, with_state }, &mut take).await
    }

    /// `request` asks for a parameter's piece from some place on.
    pub(super) async fn read_pieces(
        &mut self,
        request: &dyn Fn(u32, u64) -> Message,
        take: &mut dyn FnMut(&Piece) -> Result<()>,
    ) -> Outcome<()> {
        for parameter in 0..self.spec.parameter_count() as u32 {
            for server in 0..self.servers.count() {
                self.servers.send(server, request(parameter, 0));
                loop {
                    let Message::Piece { piece, next } = self.servers.receive(server, false).await? else {
                        return Err(self.servers.unexpected(server));
                    };
                    // The server gathers the next piece while this one is written.
                    next.into_iter().for_each(|from| self.servers.send(server, request(parameter, from)));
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

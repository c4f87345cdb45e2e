//! A trainer's forward and backward pass, and how the trainers of one process run theirs side by side.

use std::future::poll_fn;
use std::mem::{replace, take};
use std::task::Poll;

use super::exchange::Exchange;
use crate::batch::Batch;
use crate::engine::{Engine, Mode};
use crate::error::Result;
use crate::metrics::Meter;
use crate::team::{Team, name_task};

pub(super) struct Compute {
    pub engine: Engine,
    team: Team,
    is_side_by_side: bool,
}

impl Compute {
    /// For one of `trainers` that take turns on this thread.
    pub fn new(engine: Engine, team: &Team, trainers: usize) -> Self {
        Self { engine, team: team.shared_by(trainers), is_side_by_side: trainers > 1 && team.threads() > 1 }
    }

    /// Fills `exchange.gradients`. Among several trainers this is a job of the pool, and the trainer waits for it
    /// only after the others have had their turn to start theirs.
    pub async fn forward_backward(
        &mut self,
        batch: &mut Batch,
        exchange: &mut Exchange,
        mode: Mode,
        meter: &mut Meter,
    ) -> Result<()> {
        let (Self { engine, team, is_side_by_side }, Exchange { weights, gradients, .. }) = (self, exchange);
        if !*is_side_by_side {
            return engine.train(team, batch, weights, mode, meter, gradients);
        }
        let mut lent =
            (take(engine), take(batch), take(weights), take(gradients), replace(meter, Meter::new(&[])));
        let own_team = team.clone();
        let job = team.spawn_first(move || {
            name_task("trainer");
            let (engine, batch, weights, gradients, meter) = &mut lent;
            (engine.train(&own_team, batch, weights, mode, meter, gradients), lent)
        });
        let mut has_yielded = false;
        poll_fn(|_| if replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }).await;
        let outcome;
        (outcome, (*engine, *batch, *weights, *gradients, *meter)) = job.wait();
        outcome
    }
}

//! Early stopping. Every trainer sees the same figures, so all decide alike.

use wire::protocol::CheckpointId;

use crate::data::SourceKind;
use crate::error::{Error, Result};
use crate::metrics::{Figures, MetricKind};
use crate::net::Graph;
use crate::options::Options;

pub(super) struct EarlyStop {
    pub metric: String,
    /// Absent for the loss.
    kind: Option<MetricKind>,
    patience: u64,
}

wire::record! {
    /// The best model so far, which the servers keep as a checkpoint.
    #[derive(Clone)]
    pub(super) struct Best {
        pub checkpoint: CheckpointId,
        pub step: u64,
        pub figures: Figures,
        /// Validations since, none of which was better.
        pub misses: u64,
    }
}

impl EarlyStop {
    /// `given` are the options before the net's defaults filled them in.
    pub fn new(
        given: &Options,
        options: &Options,
        graph: &Graph,
        source: SourceKind,
    ) -> Result<Option<Self>> {
        let metric = options.early_stop.clone().unwrap_or("loss".into());
        if metric == "none" {
            return Ok(None);
        }
        let is_asked = given.early_stop.is_some() || given.patience.is_some();
        if source.is_endless() {
            let error = Error::input(
                "--follow has no end, so it cannot stop early; drop --early-stop and --patience",
            );
            return if is_asked { Err(error) } else { Ok(None) };
        }
        if options.holdout.is_none() && options.valid_data.is_empty() {
            let error = Error::input("--early-stop and --patience need --valid-data or --holdout");
            return if is_asked { Err(error) } else { Ok(None) };
        }
        let metrics = graph.metrics();
        let kind = metrics.iter().find(|known| known.name == metric).map(|known| known.kind);
        if kind.is_none() && metric != "loss" {
            let names: String = metrics.iter().map(|known| format!(", {}", known.name)).collect();
            return Err(Error::input(format!(
                "--early-stop {metric}: the net has no such metric; choose from none, loss{names}"
            )));
        }
        Ok(Some(Self { metric, kind, patience: options.patience() }))
    }

    /// Takes a validation into account, and tells whether to stop.
    pub fn should_stop(&self, best: &mut Option<Best>, candidate: Best) -> bool {
        let is_better = match (
            candidate.figures.get(&self.metric),
            best.as_ref().and_then(|best| best.figures.get(&self.metric)),
        ) {
            (Some(new), Some(old)) => self.kind.map_or(new < old, |kind| kind.better(new, old)),
            (new, _) => new.is_some(),
        };
        match best {
            _ if is_better => *best = Some(candidate),
            Some(best) => best.misses += 1,
            None => {
                log::warn!("the validation data gives no {}, so there is no best model to keep", self.metric)
            }
        }
        best.as_ref().is_some_and(|best| best.misses >= self.patience.max(1))
    }
}

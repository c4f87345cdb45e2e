//! Counts that can be sent, stored and merged.

use std::mem::{Discriminant, discriminant};

use super::auc::Curves;
use super::figures::{Figure, Figures};
use super::kinds::Counts;
use super::sum::Sum;
use crate::error::{Error, Result};

wire::record! {
    /// The counts behind the loss and every metric, for some set of rows.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct MetricCounts {
        pub(super) examples: u64,
        pub(super) loss: Sum,
        pub(super) metrics: Vec<(String, Counts)>,
    }
}

impl MetricCounts {
    /// Adds the rows of `other`. Any order or grouping of merges gives the same counts.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.metrics.is_empty() {
            self.metrics.clone_from(&other.metrics);
        } else if !other.metrics.is_empty() {
            if !self.kinds().eq(other.kinds()) {
                return Err(Error::failure(
                    "metrics of two different nets met; give every trainer the same net",
                ));
            }
            for ((_, mine), (_, theirs)) in self.metrics.iter_mut().zip(&other.metrics) {
                mine.merge(theirs);
            }
        }
        self.examples = self.examples.saturating_add(other.examples);
        self.loss.merge(&other.loss);
        Ok(())
    }

    pub fn figures(&self) -> Figures {
        let loss = (self.examples > 0).then(|| self.loss.value() / self.examples as f64);
        let figure = |(name, counts): &(String, Counts)| {
            let sampled = if let Counts::Gauc(gauc) = counts { gauc.note() } else { None };
            let value = counts.value();
            Figure { name: name.clone(), value: value.clone().ok(), note: value.err().or(sampled) }
        };
        Figures { examples: self.examples, loss, metrics: self.metrics.iter().map(figure).collect() }
    }

    /// The curves of the first AUC, if it is defined.
    pub fn curves(&self) -> Option<Curves> {
        let mut all = self.metrics.iter().map(|(_, counts)| counts);
        all.find_map(|counts| if let Counts::Auc(auc) = counts { Some(auc) } else { None })?.curves()
    }

    fn kinds(&self) -> impl Iterator<Item = (&str, Discriminant<Counts>)> {
        self.metrics.iter().map(|(name, counts)| (name.as_str(), discriminant(counts)))
    }
}

//! Counts that can be sent, stored and merged.

use std::mem::{Discriminant, discriminant};

use wire::{Codec, Malformed, Reader};

use super::auc::Curves;
use super::figures::{Figure, Figures};
use super::kinds::Counts;
use super::sum::Sum;
use crate::error::{Error, Result};

/// The counts behind the loss and every metric, for some set of rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MetricCounts {
    pub(super) examples: u64,
    /// How many more rows those stand for, since `sample` kept only some.
    pub(super) left_out: Sum,
    pub(super) loss: Sum,
    pub(super) metrics: Vec<(String, Counts)>,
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
        self.left_out.merge(&other.left_out);
        self.loss.merge(&other.loss);
        Ok(())
    }

    pub fn figures(&self) -> Figures {
        let rows = self.examples as f64 + self.left_out.value();
        let loss = (self.examples > 0).then(|| self.loss.value() / rows);
        let figure = |(name, counts): &(String, Counts)| {
            let sampled = match counts {
                Counts::Gauc(gauc) => gauc.note(),
                Counts::Ndcg(ndcg) => ndcg.note(),
                Counts::Recall(recall) if recall.is_unmeasured() && self.examples > 0 => {
                    return Figure { name: name.clone(), value: None, note: None };
                }
                Counts::Recall(recall) => recall.note(),
                _ => None,
            };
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

/// These counts lie inside other records, so they cannot grow at their end. `left_out` therefore travels
/// in the list of metrics, unless it is zero, under a key that no metric may have and a tag that none has.
impl Codec for MetricCounts {
    fn put(&self, out: &mut Vec<u8>) {
        let is_sampled = self.left_out != Sum::default();
        self.examples.put(out);
        self.loss.put(out);
        (self.metrics.len() as u32 + u32::from(is_sampled)).put(out);
        self.metrics.iter().for_each(|metric| metric.put(out));
        if is_sampled {
            (LEFT_OUT_KEY.to_owned(), (LEFT_OUT_TAG, self.left_out.clone())).put(out);
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let mut counts = Self { examples: reader.take()?, loss: reader.take()?, ..Self::default() };
        for _ in 0..reader.take::<u32>()? {
            match reader.take::<String>()? {
                key if key == LEFT_OUT_KEY => counts.left_out = reader.take::<(u8, Sum)>()?.1,
                key => counts.metrics.push((key, reader.take()?)),
            }
        }
        Ok(counts)
    }
}

const LEFT_OUT_KEY: &str = "examples";
const LEFT_OUT_TAG: u8 = u8::MAX;

//! What the dense and the sparse half of a step share.

use std::ops::Range;

use super::spec::size_text;
use crate::batch::{BatchWeights, Keys, shard_of};
use crate::error::{Error, Result};
use crate::math::with_avx2;
use crate::team::Team;

/// A task takes about this many weights: enough to be worth waking a thread for.
pub(super) const TASK_FLOATS: usize = 16 << 10;

/// Where a pull found each key, which spares the push a second search.
#[derive(Clone, Default)]
pub(crate) struct Handles {
    pub(super) rows: Vec<Vec<u32>>,
    /// While the store still has this version, every row is where the pull found it.
    pub(super) version: u64,
}

/// One trainer's gradients for this partition, with the keys and handles of the pull that they answer.
pub(crate) struct PushedGradients<'a> {
    pub keys: &'a Keys,
    pub handles: &'a Handles,
    pub dense: &'a [f32],
    /// For each table, as in `Gradients`.
    pub tables: Vec<&'a [f32]>,
    pub counts: &'a [Vec<u32>],
}

/// The weights that one trainer needs for its next step.
pub(crate) struct Pull<'a> {
    pub keys: &'a Keys,
    pub weights: &'a mut BatchWeights,
    pub handles: &'a mut Handles,
    /// Without it, `weights.dense` is left alone.
    pub with_dense: bool,
}

/// Some of a pull's keys in one table, with the room for their weights and handles.
#[derive(Default)]
pub(super) struct PulledRows<'a> {
    pub keys: &'a [u64],
    pub weights: &'a mut [f32],
    pub handles: &'a mut [u32],
}

impl<'a> PulledRows<'a> {
    pub fn new(
        keys: &'a [u64],
        dim: usize,
        weights: &'a mut Vec<f32>,
        handles: &'a mut Vec<u32>,
    ) -> Result<Self> {
        let floats = keys.len().saturating_mul(dim);
        weights.try_reserve(floats.saturating_sub(weights.len())).map_err(|_| {
            let size = size_text((floats as u64).saturating_mul(4));
            Error::failure(format!("out of memory: one batch's rows take {size}. Use a smaller --batch-size"))
        })?;
        weights.resize(floats, 0.0);
        handles.resize(keys.len(), 0);
        Ok(Self { keys, weights, handles })
    }

    /// Gives away its first `count` keys.
    pub fn split_off(&mut self, count: usize, dim: usize) -> Self {
        Self {
            keys: self.keys.split_off(..count).unwrap_or_default(),
            weights: self.weights.split_off_mut(..count * dim).unwrap_or_default(),
            handles: self.handles.split_off_mut(..count).unwrap_or_default(),
        }
    }
}

/// Refuses keys that are not all of these shards, grouped by rising shard.
pub(super) fn check_order(keys: &[u64], shards: &Range<usize>) -> Result<()> {
    let pairs = keys.iter().zip(keys.get(1..).unwrap_or_default());
    // Without a branch or a 64-bit comparison, this vectorizes on every processor.
    let falls = with_avx2(
        #[inline(always)]
        || pairs.fold(0, |falls, (&a, &b)| falls | (b >> 56).wrapping_sub(a >> 56)) >> 63,
    );
    let are_own = keys.first().into_iter().chain(keys.last()).all(|&key| shards.contains(&shard_of(key)));
    if falls == 0 && are_own { Ok(()) } else { Err(foreign_keys()) }
}

pub(super) fn foreign_keys() -> Error {
    Error::failure("a trainer's keys are not this server's, or not in the order of their shards")
}

/// Finding a row costs about as much as updating 15 of its weights.
pub(super) fn keys_per_task(dim: usize) -> usize {
    (TASK_FLOATS / (dim + 15)).max(1)
}

/// Runs the tasks on the team, or here if they are too small to wake it for.
#[track_caller]
pub(super) fn run_tasks<T: Send>(team: &Team, are_small: bool, tasks: &mut [T], run: impl Fn(&mut T) + Sync) {
    if are_small { tasks.iter_mut().for_each(run) } else { team.each(tasks, |_, task| run(task)) }
}

pub(super) fn not_finite(what: &str, name: &str, step: u64) -> Error {
    Error::failure(format!(
        "at step {step}, the gradient or update of {what} {name:?} is not finite, so it was not stored. \
         Lower lr=, set clip=, or scale the inputs down"
    ))
}

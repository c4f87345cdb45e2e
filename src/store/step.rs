//! What the dense and the sparse half of a step share.

use crate::batch::{Gradients, Keys};
use crate::error::Error;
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

impl Handles {
    /// Whether a table had no row for the key at this index.
    pub fn is_absent(&self, table: usize, key: usize) -> bool {
        self.rows[table][key] == super::index::ABSENT
    }
}

/// One trainer's gradients for this partition, with the keys and handles of the pull that they answer.
#[derive(Clone, Copy)]
pub(crate) struct PushedGradients<'a> {
    pub keys: &'a Keys,
    pub handles: &'a Handles,
    pub gradients: &'a Gradients,
}

/// Finding a row costs about as much as updating 15 of its weights.
pub(super) fn keys_per_task(dim: usize) -> usize {
    (TASK_FLOATS / (dim + 15)).max(1)
}

/// Runs the tasks on the team, or here if they are too small to wake it for.
pub(super) fn run_tasks<T: Send>(team: &Team, are_small: bool, tasks: &mut [T], run: impl Fn(&mut T) + Sync) {
    if are_small { tasks.iter_mut().for_each(run) } else { team.each(tasks, |_, task| run(task)) }
}

pub(super) fn not_finite(what: &str, name: &str, step: u64) -> Error {
    Error::failure(format!(
        "at step {step}, the gradient or update of {what} {name:?} is not finite, so it was not stored. \
         Lower lr=, set clip=, or scale the inputs down"
    ))
}

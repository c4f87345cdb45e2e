//! The loss of the latest rows. That of a whole pass hardly moves once the pass is long.

use crate::train::progress::Progress;

/// The rows of this pass and the sum of their losses, as of the last call.
#[derive(Default)]
pub(super) struct RecentLoss {
    rows: u64,
    sum: f64,
}

impl RecentLoss {
    pub fn starting_at(progress: &Progress) -> Self {
        let is_between_passes = progress.fraction == Some(0.0);
        if is_between_passes { Self::default() } else { Self::of(progress) }
    }

    fn of(progress: &Progress) -> Self {
        let rows = progress.train.examples();
        Self { rows, sum: rows as f64 * progress.train.get("loss").unwrap_or(0.0) }
    }

    /// The mean loss of the rows since the last call, if there were any.
    pub fn take(&mut self, progress: &Progress) -> Option<f64> {
        let before = std::mem::replace(self, Self::of(progress));
        (self.rows > before.rows).then(|| (self.sum - before.sum) / (self.rows - before.rows) as f64)
    }
}

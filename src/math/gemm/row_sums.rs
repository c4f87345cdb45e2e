//! The sum of a matrix's rows, such as the gradient of a bias.

use super::grid::blocks;
use super::matrix::Matrix;
use crate::math::kernel;
use crate::math::lanes::{LANES, LaneJob, Lanes};

/// Adds the rows to `sums`, in order.
pub(crate) fn add_rows(rows: Matrix<'_>, sums: &mut [f32]) {
    assert_eq!(rows.shape()[1], sums.len());
    kernel().run(AddRows(rows, sums));
}

struct AddRows<'a>(Matrix<'a>, &'a mut [f32]);

impl LaneJob for AddRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (rows, sums) = (self.0, self.1);
        // Wide rows are read a few at a time, so that the reads come in runs.
        for run in blocks(rows.shape()[0], 1, if sums.len() <= LANES { usize::MAX } else { 4 }) {
            for (column, sums) in (0..).step_by(LANES).zip(sums.chunks_mut(LANES)) {
                let mut sum = L::load(sums);
                for row in run.clone() {
                    sum = sum.add(L::load(&rows.row(row)[column..]));
                }
                sum.store(sums);
            }
        }
    }
}

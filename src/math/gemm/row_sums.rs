//! The sum of a matrix's rows, such as the gradient of a bias.

use super::grid::blocks;
use super::matrix::Matrix;
use crate::math::kernel;
use crate::math::lanes::{LANES, LaneJob, Lanes};
use crate::math::memory::prefetch_address;

/// Adds the rows to `sums`, in order.
pub(crate) fn add_rows(rows: Matrix<'_>, sums: &mut [f32]) {
    kernel().run(AddRows(rows, sums));
}

pub(super) struct AddRows<'a>(pub Matrix<'a>, pub &'a mut [f32]);

impl LaneJob for AddRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let (rows, sums) = (self.0, self.1);
        assert_eq!(rows.shape()[1], sums.len());
        // Wide rows are read a few at a time, so that the reads come in runs.
        for run in blocks(rows.shape()[0], 1, if sums.len() <= LANES { usize::MAX } else { 8 }) {
            for (column, sums) in (0..).step_by(LANES).zip(sums.chunks_mut(LANES)) {
                let mut sum = L::load(sums);
                for row in run.clone() {
                    prefetch_address(rows.at(row + 8, column).cast());
                    sum = sum.add(L::load(&rows.row(row)[column..]));
                }
                sum.store(sums);
            }
        }
    }
}

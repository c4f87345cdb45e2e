//! Products of one vector with a few rows, as in attention. They are too small to pay for packing.

use super::gemm::Matrix;
use super::kernel;
use super::lanes::{LANES, LaneJob, Lanes};
use super::vector::DotProduct;

/// `out[i] = rows[i] · vector`.
pub(crate) fn dot_each(rows: Matrix, vector: &[f32], out: &mut [f32]) {
    assert_eq!(rows.shape(), [out.len(), vector.len()]);
    kernel().run(DotEach { rows, vector, out });
}

/// `out = Σ weights[i] × rows[i]`, summed in order.
pub(crate) fn weigh(rows: Matrix, weights: &[f32], out: &mut [f32]) {
    assert_eq!(rows.shape(), [weights.len(), out.len()]);
    kernel().run(Weigh { rows, weights, out });
}

/// `rows[i] += weights[i] × vector`, for rows that start `stride` floats apart.
pub(crate) fn add_outer(weights: &[f32], vector: &[f32], rows: &mut [f32], stride: usize) {
    kernel().run(AddOuter { weights, vector, rows, stride });
}

struct DotEach<'a> {
    rows: Matrix<'a>,
    vector: &'a [f32],
    out: &'a mut [f32],
}

impl LaneJob for DotEach<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for (row, out) in self.out.iter_mut().enumerate() {
            *out = DotProduct(self.rows.row(row), self.vector).run::<L>();
        }
    }
}

struct Weigh<'a> {
    rows: Matrix<'a>,
    weights: &'a [f32],
    out: &'a mut [f32],
}

impl LaneJob for Weigh<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for (vector, out) in self.out.chunks_mut(LANES).enumerate() {
            let rows = self.rows.columns(vector * LANES..vector * LANES + out.len());
            let mut sum = L::zero();
            for (row, &weight) in self.weights.iter().enumerate() {
                sum = L::splat(weight).fma(L::load(rows.row(row)), sum);
            }
            sum.store(out);
        }
    }
}

struct AddOuter<'a> {
    weights: &'a [f32],
    vector: &'a [f32],
    rows: &'a mut [f32],
    stride: usize,
}

impl LaneJob for AddOuter<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for (vector, part) in self.vector.chunks(LANES).enumerate() {
            let factor = L::load(part);
            for (row, &weight) in self.weights.iter().enumerate() {
                let to = &mut self.rows[row * self.stride + vector * LANES..][..part.len()];
                L::splat(weight).fma(factor, L::load(to)).store(to);
            }
        }
    }
}

//! Small loops over one row, written so that they vectorise without changing the order of a sum.

use std::ops::Range;

use crate::math::gemm::{self, Matrix};

/// Row `index` of a row-major matrix.
#[inline(always)]
pub(super) fn row(matrix: &[f32], index: usize, width: usize) -> &[f32] {
    &matrix[index * width..][..width]
}

/// A run of rows of a row-major matrix.
#[inline(always)]
pub(super) fn run<'a>(matrix: &'a [f32], rows: &Range<usize>, width: usize) -> &'a [f32] {
    &matrix[rows.start * width..rows.end * width]
}

#[inline(always)]
pub(super) fn run_mut<'a>(matrix: &'a mut [f32], rows: &Range<usize>, width: usize) -> &'a mut [f32] {
    &mut matrix[rows.start * width..rows.end * width]
}

/// Sets `sum` to the sum of the rows of `matrix`, which are as wide.
pub(super) fn sum_of_rows(matrix: &[f32], sum: &mut [f32]) {
    sum.fill(0.0);
    gemm::add_rows(Matrix::new(matrix, matrix.len() / sum.len(), sum.len()), sum);
}

/// The rows of a row-major matrix, each with its index.
#[inline(always)]
pub(super) fn rows_mut(matrix: &mut [f32], width: usize) -> impl Iterator<Item = (usize, &mut [f32])> {
    matrix.chunks_exact_mut(width).enumerate()
}

/// `target += factor × source`.
#[inline(always)]
pub(crate) fn add_scaled(target: &mut [f32], factor: f32, source: &[f32]) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target += factor * source);
}

/// `target = factor × source`.
#[inline(always)]
pub(super) fn set_scaled(target: &mut [f32], factor: f32, source: &[f32]) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target = factor * source);
}

#[inline(always)]
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_pairs(a, b, |a, b| a * b)
}

#[inline(always)]
pub(crate) fn sum(values: &[f32]) -> f32 {
    sum_pairs(values, values, |value, _| value)
}

/// Sets each of `sums` to the sum of one row of `matrix`.
pub(super) fn sum_each_row(sums: &mut [f32], matrix: &[f32]) {
    let rows = matrix.chunks_exact(matrix.len() / sums.len());
    sums.iter_mut().zip(rows).for_each(|(to, row)| *to = sum(row));
}

/// The sum of `term` over pairs of items, in eight interleaved partial sums.
#[inline(always)]
pub(super) fn sum_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..8 {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let blocks = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    a_rest.iter().zip(b_rest).fold(blocks, |sum, (&a, &b)| sum + term(a, b))
}

/// Folds `source` into `target`, item by item. A source of one number a row goes into the whole row.
#[inline(always)]
pub(super) fn combine(target: &mut [f32], source: &[f32], fold: impl Fn(f32, f32) -> f32) {
    if source.len() == target.len() {
        return target.iter_mut().zip(source).for_each(|(target, &source)| *target = fold(*target, source));
    }
    let width = target.len() / source.len();
    for (row, &source) in target.chunks_exact_mut(width).zip(source) {
        row.iter_mut().for_each(|target| *target = fold(*target, source));
    }
}

/// 1 / ‖`vector`‖, or 0 for a vector too short to have a direction, such as an empty bag's.
#[inline(always)]
pub(super) fn inverse_length(vector: &[f32]) -> f32 {
    let square = dot(vector, vector);
    if square < 1e-24 { 0.0 } else { 1.0 / square.sqrt() }
}

/// The index of the first largest item.
#[inline(always)]
pub(crate) fn index_of_largest(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, place| if values[place] > values[best] { place } else { best })
}

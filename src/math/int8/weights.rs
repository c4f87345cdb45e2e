//! The right factor of an integer product.

use std::ops::Range;

use super::dots::{PANEL, QUAD, WeightQuads};

/// Sums of this many terms fit in 32 bits with room to spare.
pub(crate) const MAX_DEPTH: usize = 4096;
const LARGEST: f32 = 127.0;

/// Some rows of a weight matrix, in panels of 16 columns.
pub(crate) struct Int8Weights {
    pub(super) depth: usize,
    pub(super) columns: usize,
    /// Panel after panel, and in each the rows in fours.
    pub(super) quads: Vec<WeightQuads>,
    pub(super) scales: Vec<[f32; PANEL]>,
    /// Each column's integers, summed. An input row's offset is multiplied by them.
    pub(super) sums: Vec<[f32; PANEL]>,
}

impl Int8Weights {
    /// Takes each range of rows of `matrix`, which has `columns` columns. A column's scale is that of the whole
    /// matrix, so weights that a file held as integers become those integers again.
    pub fn of_rows(matrix: &[f32], columns: usize, ranges: &[Range<usize>]) -> Vec<Self> {
        let mut scales = vec![[0.0f32; PANEL]; columns.div_ceil(PANEL)];
        for row in matrix.chunks_exact(columns) {
            for (scale, weight) in scales.as_flattened_mut().iter_mut().zip(row) {
                *scale = scale.max(weight.abs() / LARGEST);
            }
        }
        let rows = |range: &Range<usize>| &matrix[range.start * columns..range.end * columns];
        ranges.iter().map(|range| Self::new(rows(range), columns, scales.clone())).collect()
    }

    fn new(matrix: &[f32], columns: usize, scales: Vec<[f32; PANEL]>) -> Self {
        let depth = matrix.len() / columns;
        assert!((1..=MAX_DEPTH).contains(&depth));
        let mut quads = vec![WeightQuads::default(); scales.len() * depth.div_ceil(QUAD)];
        let mut sums = vec![[0.0; PANEL]; scales.len()];
        for (row, weights) in matrix.chunks_exact(columns).enumerate() {
            for (column, weight) in weights.iter().enumerate() {
                let (panel, lane) = (column / PANEL, column % PANEL);
                // A column of zeros gives NaN, which the cast turns into 0.
                let integer = (weight / scales[panel][lane]).round().clamp(-LARGEST, LARGEST) as i8;
                quads[panel * depth.div_ceil(QUAD) + row / QUAD].0[lane][row % QUAD] = integer;
                sums[panel][lane] += f32::from(integer);
            }
        }
        Self { depth, columns, quads, scales, sums }
    }
}

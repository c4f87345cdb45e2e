//! How a model file holds its weights: whole, or quantized.

use std::str::FromStr;

use super::block::{Array, ArrayRole};
use crate::math::f16;

const LARGEST_CODE: f32 = 127.0;
/// Up to this length a row takes no more bytes in halves than in bytes with a scale.
const SHORT_ROW: usize = 4;
/// A narrower matrix saves little, and is often the one that gives the score.
const MIN_MATRIX_SIDE: usize = 32;
/// A quantized matrix is one section, with its scales.
const MAX_MATRIX_WEIGHTS: usize = 56 << 20;

wire::choice! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) enum Encoding {
        #[default]
        0 => F32,
        1 => F16,
        /// Multiples of a scale, which each row of a table has, and each column of a matrix.
        2 => Int8,
    }
}

impl FromStr for Encoding {
    type Err = &'static str;

    /// Reads a value of `--quantize`.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::F16, Self::Int8].into_iter().find(|known| known.name() == name).ok_or("expected f16 or int8")
    }
}

impl Encoding {
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Int8 => "int8",
        }
    }

    /// What an array gets in a model that is quantized to this.
    pub fn of_array(self, array: &Array) -> Self {
        match (self, array.role, &array.shape[..]) {
            (Self::Int8, ArrayRole::Table, &[..=SHORT_ROW]) => Self::F16,
            (_, ArrayRole::Table, _) => self,
            (Self::Int8, ArrayRole::Tensor, &[inputs, outputs])
                if inputs.min(outputs) >= MIN_MATRIX_SIDE && array.tensor_len() <= MAX_MATRIX_WEIGHTS =>
            {
                self
            }
            _ => Self::F32,
        }
    }

    /// Whether the format lets this array have it.
    pub(super) fn suits(self, array: &Array) -> bool {
        let is_matrix = array.role == ArrayRole::Tensor && array.shape.len() == 2;
        self == Self::F32 || array.role == ArrayRole::Table || (self == Self::Int8 && is_matrix)
    }

    pub(super) fn row_bytes(self, dim: usize) -> usize {
        match self {
            Self::F32 => 4 * dim,
            Self::F16 => 2 * dim,
            Self::Int8 => 4 + dim,
        }
    }

    /// Appends rows of `dim` weights each.
    pub(super) fn encode(self, rows: &[f32], dim: usize, out: &mut Vec<u8>) {
        match self {
            Self::F32 => wire::Codec::put_all(rows, out),
            Self::F16 => out.extend(rows.iter().flat_map(|&weight| f16::from_f32(weight).to_le_bytes())),
            Self::Int8 => {
                for row in rows.chunks(dim) {
                    let scale = scale_of(row.iter().copied());
                    out.extend(scale.to_le_bytes());
                    out.extend(row.iter().map(|&weight| code_of(weight, scale)));
                }
            }
        }
    }

    /// `bytes` are those of one row.
    #[inline(always)]
    pub(super) fn decode(self, bytes: &[u8], row: &mut [f32]) {
        match self {
            Self::F32 => {
                row.iter_mut().zip(bytes.as_chunks().0).for_each(|(to, from)| *to = f32::from_le_bytes(*from))
            }
            Self::F16 => {
                let halves = bytes.as_chunks().0.iter().map(|half| u16::from_le_bytes(*half));
                row.iter_mut().zip(halves).for_each(|(to, half)| *to = f16::to_f32(half));
            }
            Self::Int8 => {
                let Some((scale, codes)) = bytes.split_first_chunk() else { return };
                let scale = f32::from_le_bytes(*scale);
                row.iter_mut().zip(codes).for_each(|(to, &code)| *to = weight_of(code, scale));
            }
        }
    }

    /// Whether these rows hold only finite numbers.
    pub(super) fn are_finite(self, rows: &[u8], dim: usize) -> bool {
        const HALF_EXPONENT: u16 = 0x7C00;
        match self {
            Self::F32 => {
                rows.as_chunks().0.iter().fold(true, |all, it| all & f32::from_le_bytes(*it).is_finite())
            }
            Self::F16 => {
                let exponents = rows.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it) & HALF_EXPONENT);
                exponents.fold(true, |all, exponent| all & (exponent != HALF_EXPONENT))
            }
            Self::Int8 => {
                let mut scales = rows.chunks(self.row_bytes(dim)).filter_map(|row| row.first_chunk());
                scales.all(|scale| weight_of(i8::MIN as u8, f32::from_le_bytes(*scale)).is_finite())
            }
        }
    }
}

wire::record! {
    /// A whole tensor of two dimensions, in int8.
    pub(super) struct QuantizedMatrix {
        /// One for each column.
        scales: Vec<f32>,
        codes: Vec<u8>,
    }
}

impl QuantizedMatrix {
    pub fn new(weights: &[f32], columns: usize) -> Self {
        let column = |column| weights.iter().skip(column).step_by(columns).copied();
        let scales: Vec<_> = (0..columns).map(column).map(scale_of).collect();
        let codes = weights.iter().zip(scales.iter().cycle()).map(|(&weight, &scale)| code_of(weight, scale));
        Self { codes: codes.collect(), scales }
    }

    /// None unless it has the shape of `array`.
    pub fn weights(&self, array: &Array) -> Option<Vec<f32>> {
        let fits = self.codes.len() == array.tensor_len() && array.shape.last() == Some(&self.scales.len());
        let pairs = self.codes.iter().zip(self.scales.iter().cycle());
        fits.then(|| pairs.map(|(&code, &scale)| weight_of(code, scale)).collect())
    }
}

fn scale_of(weights: impl Iterator<Item = f32>) -> f32 {
    weights.fold(0.0, |largest, weight| weight.abs().max(largest)) / LARGEST_CODE
}

/// Under a scale of 0, every code stands for 0.
fn code_of(weight: f32, scale: f32) -> u8 {
    (weight / scale).round().clamp(-LARGEST_CODE, LARGEST_CODE) as i8 as u8
}

#[inline(always)]
fn weight_of(code: u8, scale: f32) -> f32 {
    f32::from(code as i8) * scale
}

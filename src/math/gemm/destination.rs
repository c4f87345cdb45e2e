//! The output of a product, with what its sums start from and what becomes of them.

use std::ops::Range;

use super::matrix::{Addresses, Cells, Matrix, MatrixMut};
use crate::math::Activation;
use crate::math::lanes::Lanes;
use crate::math::vector::{Activate, Derive};

/// What the sums start from.
#[derive(Clone, Copy)]
pub(crate) enum SumStart<'a> {
    Zero,
    /// One value for each column.
    Bias(&'a [f32]),
}

/// What becomes of the finished sums.
#[derive(Clone, Copy)]
pub(crate) enum Finish<'a> {
    Apply(Activation),
    /// Multiplies them by the slope that the activation had where it gave these outputs.
    Derive(Activation, Matrix<'a>),
}

impl Finish<'_> {
    pub(crate) const NONE: Self = Self::Apply(Activation::None);
}

/// One task's part of an output. The views are private, so that all three keep the same shape.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    output: Cells<'a>,
    start: Option<Addresses<'a>>,
    activated: Option<Matrix<'a>>,
    pub activation: Activation,
    /// Whether no later block of the depth goes on with the sums.
    pub is_last: bool,
    /// Whether the sums start from the output.
    pub is_resumed: bool,
}

impl<'a> Destination<'a> {
    /// `output` is the part of the whole that begins at this row and column.
    pub fn new(
        output: MatrixMut<'a>,
        [top, left]: [usize; 2],
        start: SumStart<'a>,
        finish: Finish<'a>,
    ) -> Self {
        let ([rows, columns], output) = (output.shape(), output.into_cells());
        let start = match start {
            SumStart::Zero => None,
            SumStart::Bias(bias) => Some(Matrix::repeated(&bias[left..][..columns], rows).addresses()),
        };
        let (activation, activated) = match finish {
            Finish::Apply(activation) => (activation, None),
            Finish::Derive(it, outputs) => {
                (it, Some(outputs.part(&(top..top + rows), &(left..left + columns))))
            }
        };
        Self { output, start, activation, activated, is_last: true, is_resumed: false }
    }

    /// The output; the start, unless that is zero; and the outputs of an activation that is to be derived.
    #[inline(always)]
    pub fn views(&self) -> (Cells<'a>, Option<Addresses<'a>>, Option<Matrix<'a>>) {
        (self.output, self.start, self.activated)
    }

    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        self.output.shape()
    }

    #[inline(always)]
    pub fn part(self, rows: &Range<usize>, columns: &Range<usize>) -> Self {
        Self {
            output: self.output.part(rows, columns),
            start: self.start.map(|start| start.part(rows, columns)),
            activated: self.activated.map(|activated| activated.part(rows, columns)),
            ..self
        }
    }

    /// The same output, with sums that start from what it holds.
    pub fn added_to(self) -> Self {
        Self { start: Some(self.output.addresses()), is_resumed: true, ..self }
    }

    /// What one block of the depth does: only the first starts the sums, and only the last finishes them.
    #[inline(always)]
    pub fn during(self, block: &Range<usize>, depth: usize) -> Self {
        Self {
            start: if block.start == 0 { self.start } else { Some(self.output.addresses()) },
            activation: if block.end == depth { self.activation } else { Activation::None },
            is_resumed: self.is_resumed || block.start > 0,
            is_last: self.is_last && block.end == depth,
            ..self
        }
    }

    /// Applies or derives the activation in a loop of its own.
    #[inline(always)]
    pub fn finish<L: Lanes>(self) {
        let (output, activated) = match (self.output.joined(), self.activated.map(Matrix::joined)) {
            (Some(output), activated @ (None | Some(Some(_)))) => (output, activated.flatten()),
            _ => (self.output, self.activated),
        };
        let [rows, columns] = output.shape();
        for row in 0..rows {
            // SAFETY: only this thread reaches the cells, and it uses no other view of them meanwhile.
            let values = unsafe { std::slice::from_raw_parts_mut(output.at(row, 0), columns) };
            match activated {
                None => L::enter(Activate(self.activation, values)),
                Some(activated) => L::enter(Derive(self.activation, activated.row(row), values)),
            }
        }
    }
}

//! The matrix products of a dense layer, whose weights are `inputs × outputs`, row by row.
//!
//! | to get | pack | call |
//! |---|---|---|
//! | `y = act(x w + bias)` | `pack(w)` | `multiply(x, Start::Bias(bias), Finish::Apply(act))` |
//! | `dx = dy wᵀ ⊙ act'(x)` | `pack_transposed(w)` | `multiply(dy, Start::Zero, Finish::Derive(act, x))` |
//! | `dw = xᵀ dy`, `dbias` | nothing | `weight_gradients(x, dy)` |
//!
//! Each element is one running sum, taken in order. So its bits depend on no tile, block or thread, and
//! not on whether zeros are skipped.

mod blocked;
mod grid;
mod matrix;
mod packed;
mod skinny;
mod sparse;
#[cfg(test)]
mod tests;
mod tile;
mod transposed;

use std::ops::Range;

use super::lanes::{Job, LANES};
use super::{Activation, Kernel, Precision, Spread};
use grid::{Grid, Margin};
use matrix::Raw;
pub(crate) use matrix::{Matrix, MatrixMut};
use packed::Layout;
pub(crate) use packed::Packed;

/// Products with at most this many columns would leave most lanes idle, and take paths of their own.
const SKINNY: usize = 4;

/// What the sums start from.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    Zero,
    /// One value for each column.
    Bias(&'a [f32]),
    /// What the output holds, so that the product is added to it.
    Output,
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

/// One task's share of a product's output. All three views have the same shape.
#[derive(Clone, Copy)]
struct Target {
    output: Raw,
    /// `None` stands for zeros. A bias has a stride of zero.
    start: Option<Raw>,
    activation: Activation,
    /// When given, the activation is derived and not applied.
    activated: Option<Raw>,
    /// Whether no later block of the depth goes on with the sums.
    is_last: bool,
}

impl Target {
    fn new(output: MatrixMut<'_>, start: Start<'_>, finish: Finish<'_>) -> Self {
        let output = output.raw();
        let start = match start {
            Start::Zero => None,
            Start::Bias(bias) => Some(Matrix::new(bias, 1, output.columns).raw().repeated(output.rows)),
            Start::Output => Some(output),
        };
        let (activation, activated) = match finish {
            Finish::Apply(activation) => (activation, None),
            Finish::Derive(activation, outputs) => (activation, Some(outputs.raw())),
        };
        assert!(activated.is_none_or(|other| (other.rows, other.columns) == (output.rows, output.columns)));
        Self { output, start, activation, activated, is_last: true }
    }

    #[inline(always)]
    fn part(self, rows: &Range<usize>, columns: &Range<usize>) -> Self {
        let part = |whole: Raw| whole.part(rows.clone(), columns.clone());
        Self {
            output: part(self.output),
            start: self.start.map(part),
            activated: self.activated.map(part),
            ..self
        }
    }
}

/// `output = finish(start + left × right)`.
pub(crate) fn multiply(
    team: &impl Spread,
    left: Matrix<'_>,
    right: &Packed,
    start: Start<'_>,
    finish: Finish<'_>,
    output: MatrixMut<'_>,
) {
    let (left, target) = (left.raw(), Target::new(output, start, finish));
    let (rows, depth, columns) = (left.rows, left.columns, target.output.columns);
    assert_eq!((rows, depth, columns), (target.output.rows, right.depth, right.columns));
    let skips_zeros = sparse::pays(right.kernel, left, columns, depth);
    Grid::new(right.kernel, team.threads(), [rows, columns, depth], Margin::FETCHING).spread(
        team,
        |rows, columns| {
            let (left, target) = (left.rows(rows.clone()), target.part(&rows, &columns));
            match right.layout {
                Layout::Columns => right.kernel.run(skinny::Multiply { left, right, target }),
                Layout::Panels(precision) => {
                    let panels = right.panels(precision).skip(columns.start / LANES);
                    run_at(right.kernel, precision, blocked::Multiply { left, panels, target, skips_zeros });
                }
            }
        },
    );
}

/// `weights = inputsᵀ × gradients`, and `bias` = the sum of the rows of `gradients`.
/// With `accumulate`, both are added to what they hold, as for a layer that is used twice.
pub(crate) fn weight_gradients(
    team: &impl Spread,
    precision: Precision,
    inputs: Matrix<'_>,
    gradients: Matrix<'_>,
    accumulate: bool,
    weights: MatrixMut<'_>,
    bias: Option<&mut [f32]>,
) {
    let start = if accumulate { Start::Output } else { Start::Zero };
    weight_gradients_on(super::kernel(), team, precision, [inputs, gradients], start, weights, bias);
}

fn weight_gradients_on(
    kernel: Kernel,
    team: &impl Spread,
    precision: Precision,
    factors: [Matrix<'_>; 2],
    start: Start<'_>,
    weights: MatrixMut<'_>,
    bias: Option<&mut [f32]>,
) {
    let ([inputs, gradients], target) = (factors.map(Matrix::raw), Target::new(weights, start, Finish::NONE));
    let (rows, depth, columns) = (inputs.columns, inputs.rows, gradients.columns);
    assert_eq!((rows, depth, columns), (target.output.rows, gradients.rows, target.output.columns));
    let bias = bias.map(|bias| Target::new(MatrixMut::new(bias, 1, columns), start, Finish::NONE));
    let precision = usable(kernel, precision, rows, columns);
    let skips_zeros =
        columns >= LANES && target.start.is_none() && sparse::pays(kernel, gradients, rows, depth);
    let whole = Transposed { inputs, gradients, weights: target, bias };
    // Skipping zeros works out the transpose, whose tiles lie the other way.
    let shape = if skips_zeros { [columns, rows, depth] } else { [rows, columns, depth] };
    Grid::new(kernel, team.threads(), shape, Margin::PACKING).spread(team, |down, across| {
        let share = if skips_zeros { whole.part(&across, &down) } else { whole.part(&down, &across) };
        if columns <= SKINNY {
            kernel.run(skinny::WeightGradients(share));
        } else {
            transposed::weight_gradients(kernel, precision, skips_zeros, share);
        }
    });
}

/// One task's share of `weight_gradients`.
#[derive(Clone, Copy)]
struct Transposed {
    inputs: Raw,
    gradients: Raw,
    weights: Target,
    bias: Option<Target>,
}

impl Transposed {
    /// The part that gives these rows and columns of the weights. The bias goes with their first row.
    fn part(self, rows: &Range<usize>, columns: &Range<usize>) -> Self {
        Self {
            inputs: self.inputs.part(0..self.inputs.rows, rows.clone()),
            gradients: self.gradients.part(0..self.gradients.rows, columns.clone()),
            weights: self.weights.part(rows, columns),
            bias: self.bias.filter(|_| rows.start == 0).map(|bias| bias.part(&(0..1), columns)),
        }
    }
}

/// A layer with a skinny side gains nothing from bf16, and is often the one that gives the score.
fn usable(kernel: Kernel, wanted: Precision, inputs: usize, outputs: usize) -> Precision {
    if wanted == Precision::Bf16 && inputs.min(outputs) > SKINNY && kernel.has_bf16() {
        wanted
    } else {
        Precision::F32
    }
}

fn run_at<J: Job>(kernel: Kernel, precision: Precision, job: J) -> J::Output {
    match precision {
        Precision::F32 => kernel.run(job),
        Precision::Bf16 => kernel.run_paired(job),
    }
}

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

use super::lanes::{Job, LANES};
use super::{Activation, Kernel, Precision, Spread};
use grid::{Grid, Margin};
use matrix::Raw;
pub(crate) use matrix::{Matrix, MatrixMut};
pub(crate) use packed::Packed;
use packed::{Layout, Panels};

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
    fn part(self, rows: &std::ops::Range<usize>, columns: &std::ops::Range<usize>) -> Self {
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
    let is_sparse = matches!(right.layout, Layout::Panels(Precision::F32))
        && sparse::pays(right.kernel, left, columns, depth);
    let margin = if is_sparse { Margin::MASKING } else { Margin::FETCHING };
    Grid::new(right.kernel, team.threads(), [rows, columns, depth], margin).spread(team, |rows, columns| {
        let (left, target) = (left.part(rows.clone(), 0..depth), target.part(&rows, &columns));
        match right.layout {
            Layout::Columns => right.kernel.run(skinny::Multiply { left, right, target }),
            Layout::Panels(_) if is_sparse => {
                let panels = Panels { first: right.lines.as_ptr().cast_mut(), steps: depth };
                right.kernel.run(sparse::Multiply {
                    left,
                    panels: panels.skip(columns.start / LANES),
                    target,
                });
            }
            Layout::Panels(precision) => {
                let job = blocked::Multiply { left, right, first_column: columns.start, target };
                run_at(right.kernel, precision, job);
            }
        }
    });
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
    let is_sparse = precision == Precision::F32
        && columns >= LANES
        && target.start.is_none()
        && sparse::pays(kernel, gradients, rows, depth);
    let margin = if is_sparse { Margin::TURNING } else { Margin::PACKING };
    Grid::new(kernel, team.threads(), [rows, columns, depth], margin).spread(
        team,
        |row_range, column_range| {
            let share = Transposed {
                inputs: inputs.part(0..depth, row_range.clone()),
                gradients: gradients.part(0..depth, column_range.clone()),
                weights: target.part(&row_range, &column_range),
                bias: bias.filter(|_| row_range.start == 0).map(|bias| bias.part(&(0..1), &column_range)),
            };
            if columns <= SKINNY {
                kernel.run(skinny::WeightGradients(share));
            } else if is_sparse {
                sparse::weight_gradients(kernel, share);
            } else {
                blocked::weight_gradients(kernel, precision, share);
            }
        },
    );
}

/// One task's share of `weight_gradients`.
#[derive(Clone, Copy)]
struct Transposed {
    inputs: Raw,
    gradients: Raw,
    weights: Target,
    bias: Option<Target>,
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

//! What an op implements.
//!
//! The engine cuts a batch into chunks of rows, and one thread takes a chunk through every `forward` and then
//! every `backward`. So an op is plain code for a few rows, with no threads and no state. What sums over all
//! rows, the gradient of a tensor or a table, it only describes, and the engine computes that afterwards.
//!
//! A sequence is a matrix too: the positions of the chunk's rows, one row's after another's, with no padding.

use super::input_gradients::InputGradients;
use super::layer_rows::LayerRows;
use super::lookup::{KeyGradients, Occurrences};
use crate::math::Activation;
use crate::math::gemm::Matrix;

/// A layer at run time. Every slice is a row-major matrix with a vector for each row of the chunk or, in a
/// sequence, for each position. There may be no positions.
pub(crate) trait Op: Send + Sync {
    /// Overwrites all of `out`. `saved` is the op's own, and keeps its values for the rest of the step.
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]);

    /// Given the `gradient` of the output, which it may change, gives those of its inputs.
    fn backward(
        &self,
        _layer: &LayerRows,
        _gradient: &mut [f32],
        _saved: &mut [f32],
        _: &mut InputGradients,
    ) {
    }

    /// The gradient of the layer's tensor number `tensor`. None if it has none.
    fn tensor_gradient<'a>(&self, _result: &LayerResult<'a>, _tensor: usize) -> Option<TensorGradient<'a>> {
        None
    }

    /// For a tensor with a rule of its own: what that rule gets in place of a gradient, from `saved` of all rows.
    /// Unlike a gradient, it does not need a loss to reach the layer.
    fn statistic<'a>(&self, _saved: &'a [f32], _tensor: usize) -> Option<TensorGradient<'a>> {
        None
    }

    /// For an op that reads a table: adds each id's gradient to its key's row, in order.
    fn scatter(&self, _result: &LayerResult, _ids: Occurrences, _keys: KeyGradients) {}

    /// How many floats of `saved` each row has in a batch of this size, or each position if the op meets a sequence.
    fn saved_width(&self, _batch_rows: usize) -> usize {
        0
    }

    /// Whether a row's values depend on other rows. Such an op gets the whole batch as one chunk, and the
    /// threads to spread it over. It costs a step up to four more barriers.
    fn crosses_rows(&self) -> bool {
        false
    }

    /// How many multiplications a position takes with rows of the table, in each of `forward` and `scatter`.
    fn table_work(&self) -> usize {
        0
    }

    /// Whether the op gives one vector for all the positions of a row.
    fn pools(&self) -> bool {
        false
    }

    /// Whether the op reads its own earlier output, and so needs its matrices' transposes whatever its input.
    fn is_recurrent(&self) -> bool {
        false
    }

    /// The activation that ends the op. A sole reader may apply its derivative on the op's behalf.
    fn activation(&self) -> Activation {
        Activation::None
    }

    /// Whether the op is `activation(input × first tensor + second tensor)`, which scoring may compute in parts.
    fn is_product(&self) -> bool {
        false
    }

    /// Whether `backward` gives the inputs anything.
    fn passes_gradients(&self) -> bool {
        true
    }

    /// Whether the op only sets its inputs side by side. It leaves alone those that are already in place.
    fn joins(&self) -> bool {
        false
    }

    /// Whether the op can fill a part of each row of a wider `out`, as its plan's `layout` says.
    fn can_fill_columns(&self) -> bool {
        false
    }
}

/// All rows of a layer, as `backward` left them.
pub(crate) struct LayerResult<'a> {
    pub layer: LayerRows<'a>,
    pub gradient: &'a [f32],
    pub saved: &'a [f32],
}

impl<'a> LayerResult<'a> {
    pub fn gradient_matrix(&self) -> Matrix<'a> {
        Matrix::new(self.gradient, self.layer.len(), self.layer.width())
    }
}

/// A sum over the batch's rows. The order of its terms depends on nothing but the shapes.
#[derive(Clone, Copy)]
pub(crate) enum TensorGradient<'a> {
    /// `inputsᵀ × gradients`, for the weights of a matrix product.
    Product { inputs: Matrix<'a>, gradients: Matrix<'a> },
    /// The rows, added one by one, as a product adds its terms.
    RowSum(Matrix<'a>),
    /// The rows, added in blocks of 64 and then block by block, which rounds less.
    BlockedRowSum(Matrix<'a>),
    /// Each of the rows, added one by one to the tensor's row that its index names.
    IndexedRowSum { rows: Matrix<'a>, indices: &'a [f32] },
}

//! The calls of the net language. An op is one file, with its signature, shape rule, forward and
//! backward pass, and one line in `calls!`.

mod frequencies;
mod input_gradients;
mod layer_rows;
mod lookup;
mod negatives;
mod node;
mod op;
mod parameter;
mod pooling;
mod prelude;
mod site;
mod table;
mod vector;

pub(crate) use frequencies::count_positions;
pub(crate) use input_gradients::{BackwardRows, GradientState, InputGradients};
pub(crate) use layer_rows::{
    BatchInputs, LayerPlan, LayerRows, Mode, PackedTensor, TableInputs, ValueLayout, ValueSource,
};
pub(crate) use lookup::{KeyGradients, Occurrences};
pub(crate) use node::{DeclaredTable, Layer, MetricNode, Node, NodeKind, Positions, TableUse};
pub(crate) use op::{LayerResult, Op, TensorGradient};
pub(crate) use parameter::{ArgumentKind, Arguments, Bounds, Count, Fallback, NodeClass, Parameter, Value};
pub(crate) use repeat::match_sequences;
pub(crate) use site::{Nodes, Problem, Signature};
pub(crate) use vector::{add_scaled, index_of_largest, sum};

/// Declares each file as a module, and lists its calls. `cargo fmt` does not look in here, but `make format` does.
macro_rules! calls {
    ($($file:ident: $($call:ident),+;)*) => {
        $(mod $file;)*
        pub(crate) static CALLS: &[&Signature] = &[$($(&$file::$call,)+)*];
    };
}

calls! {
    inputs: LABEL, NUMBERS, IDS, WORDS, TIME, BUCKETIZE, CROSS_IDS;
    embedding: CALL;
    linear: CALL;
    log_count: CALL;
    fm: CALL;
    piecewise_linear: CALL;
    fc: CALL;
    mlp: CALL;
    cross_net: CALL;
    concat: CALL;
    add: CALL;
    mul: CALL;
    sub: CALL;
    mix: CALL;
    interact: CALL;
    slice: CALL;
    stop_gradient: CALL;
    smooth: GELU, SILU;
    prelu: CALL;
    sigmoid: CALL;
    softmax: CALL;
    dot: CALL;
    normalize: CALL;
    cos_sim: CALL;
    slope_intercept: CALL;
    layer_norm: CALL;
    batch_norm: CALL;
    dropout: CALL;
    sequence: CALL;
    repeat: CALL;
    pool: CALL;
    weighted_sum: CALL;
    attention: CALL;
    gru: CALL;
    add_positions: CALL;
    self_attention: CALL;
    transformer: CALL;
    cross_entropy: CALL;
    log_loss: CALL;
    square_error: CALL;
    bpr: CALL;
    rank_loss: CALL;
    in_batch_softmax: CALL;
    next_item: CALL;
    optimizers: SGD, ADAGRAD, ADAM, FTRL;
    metrics: AUC, GAUC, ACCURACY, RMSE, CALIBRATION, NDCG, MEAN;
    recall: CALL;
}

//! The calls of the net language. An op is one file, with its signature, shape rule, forward and
//! backward pass, and one line in `CALLS`.

mod add;
mod buffer;
mod concat;
mod cos_sim;
mod cross_entropy;
mod cross_net;
mod dot;
mod dropout;
mod embedding;
mod fc;
mod fm;
mod in_batch_softmax;
mod inputs;
mod layer_norm;
mod linear;
mod log_loss;
mod lookup;
mod metrics;
mod mlp;
mod mul;
mod node;
mod normalize;
mod op;
mod optimizers;
mod sigmoid;
mod signature;
mod site;
mod slope_intercept;
mod softmax;
mod square_error;
mod table;
mod vector;

pub(crate) use buffer::Buffer;
pub(crate) use lookup::{Ids, KeyRun, Visit, Visits};
pub(crate) use node::{DeclaredTable, Layer, MetricNode, Node, NodeKind, TableUse};
pub(crate) use op::{Gradient, Mode, Op, Place, Sinks, Source, Step, TableWire, Wiring, task_len};
pub(crate) use signature::{
    ArgumentKind, Arguments, Bounds, Count, Fallback, NodeClass, Parameter, Signature, Value,
};
pub(crate) use site::{Nodes, Problem};
pub(crate) use vector::place_of_largest;

pub(crate) static CALLS: &[&Signature] = &[
    &inputs::LABEL,
    &inputs::NUMBERS,
    &inputs::IDS,
    &inputs::BUCKETIZE,
    &inputs::CROSS_IDS,
    &embedding::CALL,
    &linear::CALL,
    &fm::CALL,
    &fc::CALL,
    &mlp::CALL,
    &cross_net::CALL,
    &concat::CALL,
    &add::CALL,
    &mul::CALL,
    &sigmoid::CALL,
    &softmax::CALL,
    &dot::CALL,
    &normalize::CALL,
    &cos_sim::CALL,
    &slope_intercept::CALL,
    &layer_norm::CALL,
    &dropout::CALL,
    &cross_entropy::CALL,
    &log_loss::CALL,
    &square_error::CALL,
    &in_batch_softmax::CALL,
    &optimizers::SGD,
    &optimizers::ADAGRAD,
    &optimizers::ADAM,
    &optimizers::FTRL,
    &metrics::AUC,
    &metrics::GAUC,
    &metrics::ACCURACY,
    &metrics::RMSE,
    &metrics::CALIBRATION,
];

//! `fc(x, size=, act=)`: `act(x × weight + bias)`. Several inputs are read side by side, so each has its
//! own rows of the weight matrix.

use super::prelude::*;
use super::table::INIT;
use super::{concat, sigmoid, softmax};
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, Packed, SumStart};
use crate::math::{Activation, Precision};
use crate::team::Team;

pub(super) static CALL: Signature = Signature {
    name: "fc",
    parameters: &[
        Parameter::dense("x").count(Count::List),
        Parameter::width("size"),
        Parameter::choice("act", &["none", "relu", "tanh", "sigmoid", "softmax"]),
        SHARE,
        INIT,
    ],
    build,
};

const WEIGHT: usize = 0;
const BIAS: usize = 1;

fn build(mut site: CallSite) -> Built {
    let (owner, x) = (site.owner("share"), concat::joined(&mut site)?);
    site.arguments.set("x", Value::of_nodes(&[x]));
    // These two become calls of their own, so that a loss can reach the logits before them.
    if let Some(&squash) = [&sigmoid::CALL, &softmax::CALL].iter().find(|call| site.is("act", call.name)) {
        let given = ["x", "size", "share", "init"].map(|parameter| (parameter, site.get(parameter).clone()));
        let logits = site.part("logits", &CALL, given.into())?;
        return site.rewrite(squash, vec![("x", Value::Node(logits))]);
    }
    let activation = match site.get("act").text() {
        Some("relu") => Activation::Relu,
        Some("tanh") => Activation::Tanh,
        _ => Activation::None,
    };
    let (inputs, size) = (site.nodes[x].width(), site.size("size"));
    let first = match site.get("init").number() {
        Some(0.0) => Init::Constant(0.0),
        Some(limit) => Init::Uniform(limit as f32),
        None => Init::Uniform((6.0 / (inputs + size) as f32).sqrt()),
    };
    let weight = site.tensor(&owner, "weight", &[inputs, size], first)?;
    let bias = site.tensor(&owner, "bias", &[size], Init::Constant(0.0))?;
    let make = move || Fc {
        activation,
        weights: inputs * size,
        precision: Precision::F32,
        packed: Packed::default(),
        transposed: Packed::default(),
        is_transposed_fresh: false,
    };
    site.layer(Layer::made_by(size, vec![x], make).with_tensors(vec![weight, bias]))
}

struct Fc {
    activation: Activation,
    weights: usize,
    precision: Precision,
    packed: Packed,
    /// Packed on first use after each `load`, since scoring and a net's first layer never need it.
    transposed: Packed,
    is_transposed_fresh: bool,
}

impl Op for Fc {
    fn load(&mut self, team: &Team, precision: Precision, plan: &LayerPlan, dense: &[f32]) {
        self.packed.pack(team, precision, weights(plan, dense));
        (self.precision, self.is_transposed_fresh) = (precision, false);
    }

    fn forward(&mut self, layer: &LayerContext, out: &mut [f32]) {
        let (start, finish) = (SumStart::Bias(layer.tensor(BIAS)), Finish::Apply(self.activation));
        let out = MatrixMut::new(out, layer.rows(), layer.width());
        gemm::multiply(layer.team, layer.input_matrix(0), &self.packed, start, finish, out);
    }

    fn backward(
        &mut self,
        layer: &LayerContext,
        out: &[f32],
        gradient: &mut [f32],
        writer: &mut GradientWriter,
    ) {
        let (team, rows, inputs, size) = (layer.team, layer.rows(), layer.input_width(0), layer.width());
        if self.activation != Activation::None && !writer.is_before_activation {
            layer.blocks(gradient, size, |rows, gradient| {
                self.activation.derive(&out[rows.start * size..rows.end * size], gradient);
            });
        }
        let (x, gradient) = (layer.input_matrix(0), Matrix::new(gradient, rows, size));
        let ([weight, bias], accumulate) = writer.tensors([WEIGHT, BIAS]);
        let weight = MatrixMut::new(weight, inputs, size);
        gemm::weight_gradients(team, self.precision, x, gradient, accumulate, weight, Some(bias));
        writer.input_before_activation(0, |activation, to| {
            if !std::mem::replace(&mut self.is_transposed_fresh, true) {
                self.transposed.pack_transposed(
                    team,
                    self.precision,
                    weights(layer.plan, &layer.values.dense),
                );
            }
            let finish =
                if activation == Activation::None { Finish::NONE } else { Finish::Derive(activation, x) };
            gemm::multiply(
                team,
                gradient,
                &self.transposed,
                SumStart::Zero,
                finish,
                MatrixMut::new(to, rows, inputs),
            );
        });
    }

    fn activation(&self) -> Activation {
        self.activation
    }

    fn scratch_floats(&self, _rows: u64) -> u64 {
        2 * self.weights as u64
    }
}

fn weights<'a>(plan: &LayerPlan, dense: &'a [f32]) -> Matrix<'a> {
    Matrix::new(&dense[plan.tensors[WEIGHT].1.clone()], plan.inputs[0].1, plan.width)
}

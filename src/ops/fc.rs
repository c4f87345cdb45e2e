//! `fc(x, size=, act=)`: `act(x × weight + bias)`. Several inputs are read side by side, so each has its
//! own rows of the weight matrix.

use super::node::Layer;
use super::op::{Op, Sinks, Step, Wiring};
use super::signature::{Count, Parameter, SHARE, Signature, Value};
use super::site::{Built, CallSite};
use super::table::INIT;
use super::{concat, sigmoid, softmax};
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, Packed, Start};
use crate::math::{Activation, Precision};
use crate::store::Init;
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
    fn load(&mut self, team: &Team, precision: Precision, wiring: &Wiring, dense: &[f32]) {
        self.packed.pack(team, precision, weights(wiring, dense));
        (self.precision, self.is_transposed_fresh) = (precision, false);
    }

    fn forward(&mut self, step: &Step, out: &mut [f32]) {
        let (start, finish) = (Start::Bias(step.tensor(BIAS)), Finish::Apply(self.activation));
        let out = MatrixMut::new(out, step.rows(), step.width());
        gemm::multiply(step.team, step.input_matrix(0), &self.packed, start, finish, out);
    }

    fn backward(&mut self, step: &Step, out: &[f32], gradient: &mut [f32], sinks: &mut Sinks) {
        let (team, rows, inputs, size) = (step.team, step.rows(), step.input_width(0), step.width());
        if self.activation != Activation::None && !sinks.is_before_activation {
            step.blocks(gradient, size, |rows, gradient| {
                self.activation.derive(&out[rows.start * size..rows.end * size], gradient);
            });
        }
        let (x, gradient) = (step.input_matrix(0), Matrix::new(gradient, rows, size));
        let ([weight, bias], accumulate) = sinks.tensors([WEIGHT, BIAS]);
        let weight = MatrixMut::new(weight, inputs, size);
        gemm::weight_gradients(team, self.precision, x, gradient, accumulate, weight, Some(bias));
        sinks.input_before_activation(0, |activation, to| {
            if !std::mem::replace(&mut self.is_transposed_fresh, true) {
                self.transposed.pack_transposed(
                    team,
                    self.precision,
                    weights(step.wiring, &step.values.dense),
                );
            }
            let finish =
                if activation == Activation::None { Finish::NONE } else { Finish::Derive(activation, x) };
            gemm::multiply(
                team,
                gradient,
                &self.transposed,
                Start::Zero,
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

fn weights<'a>(wiring: &Wiring, dense: &'a [f32]) -> Matrix<'a> {
    Matrix::new(&dense[wiring.tensors[WEIGHT].1.clone()], wiring.inputs[0].1, wiring.width)
}

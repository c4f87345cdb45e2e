//! `fc(x, size=, act=)`: `act(x × weight + bias)`. Several inputs are read side by side, so each has its
//! own rows of the weight matrix.

use super::prelude::*;
use super::table::INIT;
use super::{concat, prelu, sigmoid, smooth, softmax};
use crate::math::Activation;
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, SumStart};

pub(super) static CALL: Signature = Signature {
    name: "fc",
    parameters: &[
        Parameter::vectors("x").count(Count::List),
        Parameter::width("size"),
        Parameter::choice("act", &["none", "relu", "tanh", "sigmoid", "softmax", "gelu", "silu", "prelu"]),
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
    // These become calls of their own: two so that a loss can reach the logits before them, and the others
    // because their derivatives need what stands before them.
    let own_calls = [
        (&sigmoid::CALL, "logits"),
        (&softmax::CALL, "logits"),
        (&smooth::GELU, "affine"),
        (&smooth::SILU, "affine"),
        (&prelu::CALL, "affine"),
    ];
    if let Some((call, suffix)) = own_calls.into_iter().find(|(call, _)| site.is("act", call.name)) {
        let given = ["x", "size", "share", "init"].map(|parameter| (parameter, site.get(parameter).clone()));
        let mut given = vec![("x", Value::Node(site.part(suffix, &CALL, given.into())?))];
        given.extend(site.is("act", prelu::CALL.name).then_some(("share", Value::Text(owner))));
        return site.rewrite(call, given);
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
    site.layer(Layer::new(size, vec![x], Fc { activation }).with_tensors(vec![weight, bias]))
}

struct Fc {
    activation: Activation,
}

impl Op for Fc {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let (start, finish) = (SumStart::Bias(layer.tensor(BIAS)), Finish::Apply(self.activation));
        let out = MatrixMut::new(out, layer.len(), layer.width());
        gemm::multiply(layer.team, layer.input_matrix(0), &layer.packed(WEIGHT).plain, start, finish, out);
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        if !inputs.is_before_activation {
            self.activation.derive(layer.output(), gradient);
        }
        let (x, gradient) = (layer.input_matrix(0), Matrix::new(gradient, layer.len(), layer.width()));
        inputs.write_before_activation(0, |activation, to| {
            let finish =
                if activation == Activation::None { Finish::NONE } else { Finish::Derive(activation, x) };
            let to = MatrixMut::new(to, layer.len(), layer.input_width(0));
            gemm::multiply(
                layer.team,
                gradient,
                &layer.packed(WEIGHT).transposed,
                SumStart::Zero,
                finish,
                to,
            );
        });
    }

    fn tensor_gradient<'a>(&self, result: &LayerResult<'a>, tensor: usize) -> Option<TensorGradient<'a>> {
        let (inputs, gradients) = (result.layer.input_matrix(0), result.gradient_matrix());
        Some(match tensor {
            WEIGHT => TensorGradient::Product { inputs, gradients },
            _ => TensorGradient::RowSum(gradients),
        })
    }

    fn activation(&self) -> Activation {
        self.activation
    }

    fn is_product(&self) -> bool {
        true
    }
}

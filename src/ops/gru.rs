//! `gru(seq, size=)`: the states of a gated recurrent unit, as PyTorch defines it, from a first state of zeros.
//!
//! All rows of a chunk take each step together, so that the state's weights meet a matrix and not a vector.

use std::ops::Range;

use super::prelude::*;
use super::site::checked_width;
use crate::math::Activation;
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, SumStart};

pub(super) static CALL: Signature = Signature {
    name: "gru",
    parameters: &[Parameter::sequence("seq"), Parameter::width("size"), SHARE],
    build,
};

const INPUT_WEIGHT: usize = 0;
const INPUT_BIAS: usize = 1;
const STATE_WEIGHT: usize = 2;
const STATE_BIAS: usize = 3;
/// The reset gate, the update gate and the new state.
const GATES: usize = 3;

fn build(mut site: CallSite) -> Built {
    let (size, owner) = (site.size("size"), site.owner("share"));
    let (gates, init) = (checked_width(GATES, size)?, Init::Uniform(1.0 / (size as f32).sqrt()));
    let mut tensors = Vec::new();
    for (side, width) in [("input", site.width("seq")), ("state", size)] {
        tensors.push(site.tensor(&owner, &format!("{side}.weight"), &[width, gates], init)?);
        tensors.push(site.tensor(&owner, &format!("{side}.bias"), &[gates], Init::Constant(0.0))?);
    }
    let layer = Layer::new(size, vec![site.node("seq")], Gru { size });
    site.layer(layer.with_tensors(tensors))
}

struct Gru {
    size: usize,
}

impl Op for Gru {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let (size, gates, stride) = (self.size, GATES * self.size, self.stride());
        let affine = |x: Matrix<'_>, weight, bias, to: MatrixMut<'_>| {
            let start = SumStart::Bias(layer.tensor(bias));
            gemm::multiply(layer.team, x, &layer.packed(weight).plain, start, Finish::NONE, to);
        };
        let to = MatrixMut::new(saved, layer.len(), stride).columns(0..gates);
        affine(layer.input_matrix(0), INPUT_WEIGHT, INPUT_BIAS, to);
        let steps = Steps::new(layer);
        let (mut states, mut sums) = (vec![0.0; steps.rows(0) * size], vec![0.0; steps.rows(0) * gates]);
        for step in 0..steps.len() {
            let rows = steps.rows(step);
            let (states, sums) = (&mut states[..rows * size], &mut sums[..rows * gates]);
            affine(
                Matrix::new(states, rows, size),
                STATE_WEIGHT,
                STATE_BIAS,
                MatrixMut::new(sums, rows, gates),
            );
            for ((at, state), position) in rows_mut(states, size).zip(steps.positions(step)) {
                self.advance(row(sums, at, gates), &mut saved[position * stride..][..stride], state);
                out[position * size..][..size].copy_from_slice(state);
            }
        }
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        let (size, gates, stride) = (self.size, GATES * self.size, self.stride());
        let back = |sums: Matrix<'_>, weight, to: MatrixMut<'_>| {
            gemm::multiply(
                layer.team,
                sums,
                &layer.packed(weight).transposed,
                SumStart::Zero,
                Finish::NONE,
                to,
            );
        };
        let steps = Steps::new(layer);
        let (mut states, mut sums) = (vec![0.0; steps.rows(0) * size], vec![0.0; steps.rows(0) * gates]);
        for step in (0..steps.len()).rev() {
            let rows = steps.rows(step);
            let (states, sums) = (&mut states[..rows * size], &mut sums[..rows * gates]);
            for (sums, position) in sums.chunks_exact_mut(gates).zip(steps.positions(step)) {
                let saved = &mut saved[position * stride..][..stride];
                self.derive(&mut gradient[position * size..][..size], saved);
                sums.copy_from_slice(&saved[gates..2 * gates]);
            }
            if step > 0 {
                back(Matrix::new(sums, rows, gates), STATE_WEIGHT, MatrixMut::new(states, rows, size));
                for (through_gates, position) in states.chunks_exact(size).zip(steps.positions(step)) {
                    let (before, kept) = gradient[(position - 1) * size..][..2 * size].split_at_mut(size);
                    add_scaled(before, 1.0, kept);
                    add_scaled(before, 1.0, through_gates);
                }
            }
        }
        let sums = Matrix::new(saved, layer.len(), stride).columns(0..gates);
        inputs.write(0, |to| back(sums, INPUT_WEIGHT, MatrixMut::new(to, layer.len(), layer.input_width(0))));
    }

    fn tensor_gradient<'a>(&self, result: &LayerResult<'a>, tensor: usize) -> Option<TensorGradient<'a>> {
        let (saved, gates) =
            (Matrix::new(result.saved, result.layer.len(), self.stride()), GATES * self.size);
        let (of_input, of_state) = (saved.columns(0..gates), saved.columns(gates..2 * gates));
        let states = saved.columns(2 * gates..self.stride());
        Some(match tensor {
            INPUT_WEIGHT => {
                TensorGradient::Product { inputs: result.layer.input_matrix(0), gradients: of_input }
            }
            INPUT_BIAS => TensorGradient::RowSum(of_input),
            STATE_WEIGHT => TensorGradient::Product { inputs: states, gradients: of_state },
            _ => TensorGradient::RowSum(of_state),
        })
    }

    fn saved_width(&self, _: usize) -> usize {
        self.stride()
    }

    fn is_recurrent(&self) -> bool {
        true
    }
}

impl Gru {
    /// A position saves its gates, the state's sums for them, and the state before it.
    /// `backward` puts the gradients of the input's and the state's sums in the place of the first two.
    fn stride(&self) -> usize {
        (2 * GATES + 1) * self.size
    }

    fn parts<'a>(&self, saved: &'a mut [f32]) -> [&'a mut [f32]; 2 * GATES + 1] {
        let mut parts = saved.chunks_exact_mut(self.size);
        std::array::from_fn(|_| parts.next().unwrap_or_default())
    }

    /// One step of one row. `saved` starts with the input's sums for the gates, and `sums` are the state's.
    fn advance(&self, sums: &[f32], saved: &mut [f32], state: &mut [f32]) {
        let (gate_sums, new_sums) = sums.split_at(2 * self.size);
        add_scaled(saved, 1.0, gate_sums);
        Activation::Sigmoid.apply(&mut saved[..2 * self.size]);
        let [reset, update, new, _, _, state_new, before] = self.parts(saved);
        state_new.copy_from_slice(new_sums);
        before.copy_from_slice(state);
        new.iter_mut().zip(reset.iter().zip(new_sums)).for_each(|(new, (reset, sum))| *new += reset * sum);
        Activation::Tanh.apply(new);
        for (state, (update, new)) in state.iter_mut().zip(update.iter().zip(&*new)) {
            *state = new + update * (*state - new);
        }
    }

    /// The way back. It leaves in `gradient` the part that goes straight to the state before.
    fn derive(&self, gradient: &mut [f32], saved: &mut [f32]) {
        let [resets, updates, news, state_resets, state_updates, state_news, before] = self.parts(saved);
        for (at, gradient) in gradient.iter_mut().enumerate() {
            let (reset, update, new) = (resets[at], updates[at], news[at]);
            news[at] = *gradient * (1.0 - update) * (1.0 - new * new);
            updates[at] = *gradient * (before[at] - new) * update * (1.0 - update);
            resets[at] = news[at] * state_news[at] * reset * (1.0 - reset);
            state_news[at] = news[at] * reset;
            *gradient *= update;
        }
        state_resets.copy_from_slice(resets);
        state_updates.copy_from_slice(updates);
    }
}

/// A chunk's sequences, longest first, so that those which reach a step are always the first few.
struct Steps(Vec<Range<usize>>);

impl Steps {
    fn new(layer: &LayerRows) -> Self {
        let mut sequences: Vec<_> = layer.sequences().collect();
        sequences.sort_unstable_by_key(|positions| std::cmp::Reverse(positions.len()));
        Self(sequences)
    }

    fn len(&self) -> usize {
        self.0.first().map_or(0, Range::len)
    }

    fn rows(&self, step: usize) -> usize {
        self.0.partition_point(|positions| positions.len() > step)
    }

    fn positions(&self, step: usize) -> impl Iterator<Item = usize> {
        self.0[..self.rows(step)].iter().map(move |positions| positions.start + step)
    }
}

//! Where an op puts the gradients of its inputs.

use std::cell::Cell;
use std::mem;

use super::layer_rows::{LayerPlan, ValueSource};
use super::vector::add_scaled;
use crate::math::Activation;

/// How far the backward pass has come with one layer's gradient. It is the same in every chunk.
#[derive(Clone, Copy, Default)]
pub(crate) struct GradientState {
    /// False for a layer with no weights at or before it, and for one that lies within another.
    pub is_needed: bool,
    /// Set if the layer has one reader, and ends in an activation.
    pub activation: Option<Activation>,
    /// Whether a reader has written it.
    pub is_written: bool,
    /// Whether the reader has applied that activation's derivative.
    pub is_before_activation: bool,
}

/// What a layer keeps for a chunk of rows, besides its values.
pub(crate) struct BackwardRows<'a> {
    pub gradient: &'a mut [f32],
    pub saved: &'a mut [f32],
    pub state: GradientState,
}

/// An op always overwrites a gradient. What several readers write is added up here.
pub(crate) struct InputGradients<'a, 'b> {
    pub plan: &'a LayerPlan,
    pub earlier: &'a mut [BackwardRows<'b>],
    /// Whether the op's own gradient has passed back through its activation already.
    pub is_before_activation: bool,
}

impl InputGradients<'_, '_> {
    /// Calls `write` only if the input needs a gradient.
    pub fn write(&mut self, input: usize, write: impl FnOnce(&mut [f32])) {
        thread_local! {
            static ADDEND: Cell<Vec<f32>> = Cell::default();
        }
        let (ValueSource::Layer(layer), _) = self.plan.inputs[input] else { return };
        let BackwardRows { gradient, state, .. } = &mut self.earlier[layer];
        if !state.is_needed {
            return;
        }
        if !mem::replace(&mut state.is_written, true) {
            return write(gradient);
        }
        let mut addend = ADDEND.take();
        addend.resize(addend.len().max(gradient.len()), 0.0);
        write(&mut addend[..gradient.len()]);
        add_scaled(gradient, 1.0, &addend);
        ADDEND.set(addend);
    }

    /// Like `write`, for an op that also applies the derivative of the activation that it is told.
    pub fn write_before_activation(&mut self, input: usize, write: impl FnOnce(Activation, &mut [f32])) {
        let (ValueSource::Layer(layer), _) = self.plan.inputs[input] else { return };
        let state = &mut self.earlier[layer].state;
        state.is_before_activation = state.activation.is_some();
        let activation = state.activation.unwrap_or(Activation::None);
        self.write(input, |gradient| write(activation, gradient));
    }
}

//! `add_positions(seq, causal=)`: each position plus a learned vector for its place in the sequence.

use super::prelude::*;

pub(super) static CALL: Signature = Signature {
    name: "add_positions",
    parameters: &[Parameter::sequence("seq"), Parameter::flag("causal"), SHARE],
    build,
};

/// As large as a new row of a table.
const INIT: f32 = 0.01;

fn build(mut site: CallSite) -> Built {
    let (width, owner, is_causal) = (site.width("seq"), site.owner("share"), site.flag("causal"));
    // The end of a full sequence has no next id to learn from, so it shares the place before it.
    let places = (site.positions("seq").last - usize::from(is_causal)).max(1);
    let vectors = site.tensor(&owner, "places", &[places, width], Init::Uniform(INIT))?;
    let layer = Layer::new(width, vec![site.node("seq")], AddPositions { is_causal, places });
    site.layer(layer.with_tensors(vec![vectors]))
}

struct AddPositions {
    /// Places are counted back from the newest position, unless a position must not tell how many follow it.
    is_causal: bool,
    places: usize,
}

impl Op for AddPositions {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let width = layer.width();
        out.copy_from_slice(layer.input(0));
        for positions in layer.sequences() {
            for position in positions.clone() {
                let place = match self.is_causal {
                    true => (position - positions.start).min(self.places - 1),
                    false => positions.end - 1 - position,
                };
                saved[position] = place as f32;
                add_scaled(&mut out[position * width..], 1.0, row(layer.tensor(0), place, width));
            }
        }
    }

    fn backward(&self, _: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        inputs.write(0, |to| to.copy_from_slice(gradient));
    }

    fn tensor_gradient<'a>(&self, result: &LayerResult<'a>, _: usize) -> Option<TensorGradient<'a>> {
        Some(TensorGradient::IndexedRowSum { rows: result.gradient_matrix(), indices: result.saved })
    }

    /// A position's place.
    fn saved_width(&self, _: usize) -> usize {
        1
    }
}

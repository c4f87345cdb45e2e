//! `pool(seq, how=)`: one vector for all of a row's positions, or zeros if it has none.

use super::prelude::*;

pub(super) static CALL: Signature = Signature {
    name: "pool",
    parameters: &[Parameter::sequence("seq"), Parameter::choice("how", &["mean", "sum", "max", "last"])],
    build,
};

fn build(site: CallSite) -> Built {
    let op = match site.get("how").text() {
        Some("sum") => Pool::Sum,
        Some("max") => Pool::Max,
        Some("last") => Pool::Last,
        _ => Pool::Mean,
    };
    let seq = site.node("seq");
    let are_probabilities = op != Pool::Sum && site.may_be_probabilities(&[seq]);
    let layer = Layer::new(site.width("seq"), vec![seq], op);
    site.layer(layer.probability_if(are_probabilities))
}

#[derive(PartialEq)]
enum Pool {
    Mean,
    Sum,
    Max,
    Last,
}

impl Op for Pool {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], _: &mut [f32]) {
        let width = layer.width();
        for (out, positions) in out.chunks_exact_mut(width).zip(layer.sequences()) {
            let x = run(layer.input(0), &positions, width);
            match self {
                _ if positions.is_empty() => out.fill(0.0),
                Self::Mean => {
                    sum_of_rows(x, out);
                    out.iter_mut().for_each(|sum| *sum /= positions.len() as f32);
                }
                Self::Sum => sum_of_rows(x, out),
                Self::Max => {
                    out.fill(f32::NEG_INFINITY);
                    // A NaN stays, so that a net that has diverged is noticed.
                    let larger = |most: f32, x: f32| if x > most || x.is_nan() { x } else { most };
                    x.chunks_exact(width).for_each(|x| combine(out, x, larger));
                }
                Self::Last => out.copy_from_slice(&x[x.len() - width..]),
            }
        }
    }

    fn backward(&self, layer: &LayerRows, gradient: &mut [f32], _: &mut [f32], inputs: &mut InputGradients) {
        let width = layer.width();
        inputs.write(0, |to| {
            for ((at, gradient), positions) in rows_mut(gradient, width).zip(layer.sequences()) {
                let to = run_mut(to, &positions, width).chunks_exact_mut(width);
                for (position, to) in positions.clone().zip(to) {
                    match self {
                        Self::Mean => set_scaled(to, 1.0 / positions.len() as f32, gradient),
                        Self::Last if position + 1 < positions.end => to.fill(0.0),
                        Self::Sum | Self::Last => to.copy_from_slice(gradient),
                        Self::Max => {
                            let (x, most) =
                                (row(layer.input(0), position, width), row(layer.output(), at, width));
                            give_to_largest(x, most, gradient, to);
                        }
                    }
                }
            }
        });
    }

    fn pools(&self) -> bool {
        true
    }
}

/// Moves the gradient of each item in which `x` is the largest, so that of equal positions only the first gets it.
fn give_to_largest(x: &[f32], most: &[f32], gradient: &mut [f32], to: &mut [f32]) {
    for ((x, most), (gradient, to)) in x.iter().zip(most).zip(gradient.iter_mut().zip(to)) {
        (*to, *gradient) = if x == most { (*gradient, 0.0) } else { (0.0, *gradient) };
    }
}

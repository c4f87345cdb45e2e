use super::product::Variant;
use super::weights::{Int8Weights, MAX_DEPTH};
use crate::math::Kernel;
use crate::math::testing::{bits, noise};

/// The product of all but the first column of the inputs with all but the first row of the weights.
fn product(variant: Variant, inputs: &[f32], weights: &[f32], columns: usize) -> Vec<f32> {
    let depth = weights.len() / columns;
    let (taken, mut output) = (1..depth, vec![0.0; inputs.len() / depth * columns]);
    let packed = Int8Weights::of_rows(weights, columns, std::slice::from_ref(&taken));
    variant.add_product(inputs, taken, &packed[0], &mut output);
    output
}

fn variants() -> impl Iterator<Item = Variant> {
    Kernel::available().into_iter().flat_map(Variant::of).chain([Variant::PORTABLE])
}

#[test]
fn every_instruction_set_gives_the_same_bits_close_to_the_exact_product() {
    for (rows, depth, columns) in [(1, 2, 1), (7, 34, 16), (53, 274, 70), (6, 65, 129)] {
        let (inputs, weights) = (noise(1, rows * depth, 2.0), noise(2, depth * columns, 0.5));
        let found = product(Variant::PORTABLE, &inputs, &weights, columns);
        // A term's error has a deviation of about 0.003, and independent errors add in squares.
        let tolerance = 0.015 * (depth as f64).sqrt();
        for (at, &found) in found.iter().enumerate() {
            let term = |k| f64::from(inputs[at / columns * depth + k] * weights[k * columns + at % columns]);
            let exact: f64 = (1..depth).map(term).sum();
            assert!((f64::from(found) - exact).abs() < tolerance, "{found}, not {exact}");
        }
        for variant in variants() {
            assert_eq!(bits(&product(variant, &inputs, &weights, columns)), bits(&found));
            let alone = product(variant, &inputs[(rows - 1) * depth..], &weights, columns);
            assert_eq!(bits(&alone), bits(&found[(rows - 1) * columns..]));
        }
    }
}

#[test]
fn the_largest_integers_do_not_overflow() {
    let mut inputs = vec![127.0; MAX_DEPTH + 1];
    inputs[1] = 0.0;
    let sum = (127 * 127 * (MAX_DEPTH - 1)) as f32;
    for variant in variants() {
        assert_eq!(
            product(variant, &inputs, &[127.0, -127.0, 0.0].repeat(inputs.len()), 3),
            [sum, -sum, 0.0]
        );
    }
}

#[test]
fn equal_inputs_are_exact_and_one_that_is_not_finite_spoils_only_its_row() {
    for (variant, bad) in variants().flat_map(|it| [f32::NAN, f32::INFINITY].map(|bad| (it, bad))) {
        let output = product(variant, &[0.0, 1.0, bad, 0.0, 3.0, 3.0], &[127.0; 3], 1);
        assert!(output[0].is_nan() && output[1] == 762.0, "{output:?}");
    }
}

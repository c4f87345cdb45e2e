use serde_json::Value;

use super::*;
use crate::math::Kernel;
use crate::math::testing::{assert_frozen, bits, noise};

/// With the settings of tools/optimizer_reference.py.
const RULES: [(&str, Rule); 4] = [
    ("sgd", Rule::Sgd),
    ("adagrad", Rule::AdaGrad { epsilon: 1e-3 }),
    ("adam", Rule::Adam { beta1: 0.9, beta2: 0.999, epsilon: 1e-3 }),
    ("ftrl", Rule::Ftrl { beta: 0.5, l1: 0.05 }),
];

fn optimizers() -> [Optimizer; 4] {
    RULES.map(|(_, rule)| Optimizer { rule, lr: 0.05, l2: 0.1, clip: Some(0.2), schedule: Schedule::NONE })
}

/// Weights, and both slots of state.
type Parts = [Vec<f32>; 3];

fn fresh(weights: Vec<f32>) -> Parts {
    let zeros = vec![0.0; weights.len()];
    [weights, zeros.clone(), zeros]
}

fn apply(kernel: Kernel, update: &Update, [weights, first, second]: &mut Parts, gradients: &[f32]) -> bool {
    kernel.run(rules::UpdateWeights { update, weights, state: [first, second], gradients })
}

fn trained(kernel: Kernel, optimizer: Optimizer, len: usize) -> Parts {
    let mut parts = fresh(noise(0, len, 1.0));
    for step in 1..=3 {
        assert!(apply(kernel, &optimizer.prepare(step, 0.3), &mut parts, &noise(step, len, 1.0)));
    }
    parts
}

#[test]
fn weights_match_the_outside_references() {
    let reference: Value = serde_json::from_str(include_str!("reference.json")).unwrap();
    let number = |value: &Value| value.as_f64().map(|value| value as f32);
    let list = |value: &Value| value.as_array().unwrap().iter().flat_map(number).collect::<Vec<_>>();
    let cases = reference["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 2 * RULES.len());
    for kernel in Kernel::tested() {
        for case in cases {
            let optimizer = Optimizer {
                rule: RULES.iter().find(|(name, _)| case["rule"] == *name).unwrap().1,
                lr: number(&case["lr"]).unwrap(),
                l2: number(&case["l2"]).unwrap(),
                clip: number(&case["clip"]),
                schedule: Schedule::NONE,
            };
            let mut parts = fresh(list(&reference["start"]));
            for (step, gradients) in (1..).zip(reference["gradients"].as_array().unwrap()) {
                let update = optimizer.prepare(step, 1.0 / number(&reference["rows"]).unwrap());
                assert!(apply(kernel, &update, &mut parts, &list(gradients)));
            }
            for (found, expected) in parts[0].iter().zip(list(&case["weights"])) {
                assert!(
                    (found - expected).abs() < 1e-6,
                    "{kernel:?} {optimizer:?}: {found} is not {expected}"
                );
            }
        }
    }
}

/// Rows in reverse order.
struct ReversedRows(Vec<Vec<f32>>);

// SAFETY: each row is an allocation of its own.
unsafe impl TouchedRows for ReversedRows {
    fn row(&mut self, index: usize) -> NonNull<[f32]> {
        self.0.iter_mut().nth_back(index).unwrap().as_mut_slice().into()
    }
}

#[test]
fn sparse_rows_of_any_dim_get_the_bits_of_a_dense_update_on_any_kernel() {
    for optimizer in optimizers() {
        for dim in [1, 2, 3, 4, 7, 8, 10, 16, 31, 33, 63, 64, 75] {
            let len = 701usize.next_multiple_of(dim);
            let rows_of = |parts: &Parts| -> Vec<Vec<f32>> {
                let used = &parts[..=optimizer.slots()];
                let row = |start| used.iter().flat_map(|part| &part[start..start + dim]).copied().collect();
                (0..len).step_by(dim).rev().map(row).collect()
            };
            let mut table = ReversedRows(rows_of(&fresh(noise(0, len, 1.0))));
            for step in 1..=3 {
                assert!(optimizer.prepare(step, 0.3).sparse(dim, &mut table, &noise(step, len, 1.0)));
            }
            for kernel in Kernel::tested() {
                let dense = rows_of(&trained(kernel, optimizer, len));
                assert!(
                    bits(&table.0.concat()) == bits(&dense.concat()),
                    "{kernel:?} {optimizer:?} dim {dim}"
                );
            }
        }
    }
}

#[test]
fn a_non_finite_gradient_is_reported_and_spoils_nothing() {
    for kernel in Kernel::tested() {
        for optimizer in optimizers() {
            for (place, bad) in [(0, f32::NAN), (13, f32::INFINITY), (20, f32::NEG_INFINITY)] {
                let (before, mut gradients) = (trained(kernel, optimizer, 21), noise(9, 21, 1.0));
                let (update, mut expected, mut found) =
                    (optimizer.prepare(4, 0.3), before.clone(), before.clone());
                assert!(apply(kernel, &update, &mut expected, &gradients));
                (0..3).for_each(|part| expected[part][place] = before[part][place]);
                gradients[place] = bad;
                assert!(!apply(kernel, &update, &mut found, &gradients));
                assert_eq!(found, expected);
            }
        }
    }
}

#[test]
fn an_overflow_is_reported_and_not_stored() {
    for optimizer in optimizers() {
        let mut row = [1.0, 0.0, 0.0];
        assert!(!Optimizer { lr: 1e10, clip: None, ..optimizer }.prepare(1, 1.0).row(&mut row, &[1e30]));
        assert_eq!(row, [1.0, 0.0, 0.0]);
    }
}

#[test]
fn idle_moments_reach_zero_without_passing_through_subnormals() {
    let optimizer = Optimizer {
        rule: Rule::Adam { beta1: 0.5, beta2: 0.5, epsilon: 0.0 },
        lr: 0.1,
        l2: 0.0,
        clip: None,
        schedule: Schedule::NONE,
    };
    let mut row = [1.0; 3];
    for step in 1..=110 {
        assert!(optimizer.prepare(step, 1.0).row(&mut row, &[0.0]));
    }
    assert_eq!(row[1..], [0.0, 0.0]);
}

#[test]
fn results_are_frozen() {
    assert_frozen(0x00A3_2977_7639_725E, |kernel, digest| {
        optimizers().into_iter().for_each(|optimizer| digest.add(&trained(kernel, optimizer, 99).concat()));
    });
}

const SCHEDULE: Schedule =
    Schedule { warmup_steps: 2, decay: Decay::Cosine, decay_steps: 3, weight_decay: 0.5 };

#[test]
fn the_rate_rises_and_then_falls_to_zero() {
    for (decay, expected) in [
        (Decay::None, [0.5, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]),
        (Decay::Linear, [0.5, 1.0, 1.0, 2.0 / 3.0, 1.0 / 3.0, 0.0, 0.0]),
        (Decay::Cosine, [0.5, 1.0, 1.0, 0.75, 0.25, 0.0, 0.0]),
    ] {
        for (step, expected) in (1..).zip(expected) {
            assert!(
                (Schedule { decay, ..SCHEDULE }.share(step) - expected).abs() < 1e-15,
                "{decay:?} {step}"
            );
        }
    }
}

/// Without its penalties, FTRL is AdaGrad in another form, which PyTorch is held against.
#[test]
fn a_schedule_moves_ftrl_as_it_moves_adagrad() {
    let [adagrad, ftrl] = [Rule::AdaGrad { epsilon: 0.5 }, Rule::Ftrl { beta: 0.5, l1: 0.0 }].map(|rule| {
        let optimizer = Optimizer { rule, lr: 0.3, l2: 0.0, clip: None, schedule: SCHEDULE };
        let mut parts = fresh(vec![0.0; 20]);
        for step in 1..=7 {
            assert!(apply(
                crate::math::kernel(),
                &optimizer.prepare(step, 1.0),
                &mut parts,
                &noise(step, 20, 1.0)
            ));
        }
        parts[0].clone()
    });
    assert!(
        adagrad.iter().zip(&ftrl).all(|(a, b)| *a != 0.0 && (a - b).abs() < 1e-6),
        "{adagrad:?} {ftrl:?}"
    );
}

#[test]
fn only_a_schedule_changes_the_released_bytes() {
    use wire::Codec;
    let plain = Optimizer { rule: Rule::Sgd, lr: 2.0, l2: 0.0, clip: None, schedule: Schedule::NONE };
    assert_eq!(plain.to_bytes(), [0, 0, 0, 0, 0x40, 0, 0, 0, 0, 0]);
    let both = (Optimizer { schedule: SCHEDULE, ..plain }, plain);
    assert_eq!(Codec::from_bytes(&both.to_bytes()), Ok(both));
}

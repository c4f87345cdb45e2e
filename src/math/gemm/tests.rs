use super::*;
use crate::math::Kernel;
use crate::math::testing::{assert_frozen, bits, noise};
use crate::math::{Activation, bf16};
use crate::team::Team;

/// Claims many threads, to get the cuts that they would, and runs the tasks backwards.
struct ManyThreads(usize);

impl Parallel for ManyThreads {
    fn threads(&self) -> usize {
        self.0
    }

    fn for_each<T: Send>(&self, items: Vec<T>, task: impl Fn(T) + Sync) {
        items.into_iter().rev().for_each(task);
    }
}

/// Rows, inputs and outputs: empty, skinny, around the tile sizes, and past each block size.
const SHAPES: [[usize; 3]; 17] = [
    [0, 5, 7],
    [3, 0, 7],
    [3, 5, 0],
    [1, 1, 1],
    [24, 13, 1],
    [24, 1, 2],
    [50, 531, 4],
    [7, 3, 33],
    [1, 17, 97],
    [5, 16, 16],
    [6, 5, 5],
    [15, 31, 47],
    [23, 33, 64],
    [9, 49, 80],
    [3, 1031, 19],
    [517, 7, 21],
    [2, 500, 250],
];

/// A layer's forward and backward pass. Inputs and outputs lie inside wider rows, whose margins must survive.
struct TestLayer {
    shape: [usize; 3],
    precision: Precision,
    activation: Activation,
    is_used_twice: bool,
    x: Vec<f32>,
    w: Vec<f32>,
    bias: Vec<f32>,
    dy: Vec<f32>,
}

const MARGIN: usize = 3;
const OLD: f32 = 0.25;

impl TestLayer {
    fn new(shape: [usize; 3], precision: Precision, variant: usize) -> Self {
        let [rows, inputs, outputs] = shape;
        Self {
            shape,
            precision,
            activation: [Activation::Relu, Activation::None, Activation::Tanh, Activation::Sigmoid]
                [variant % 4],
            is_used_twice: variant % 3 == 1,
            x: noise(1, rows * (inputs + MARGIN), 1.0),
            w: noise(2, inputs * outputs, 0.3),
            bias: noise(3, outputs, 1.0),
            dy: noise(4, rows * outputs, 0.3),
        }
    }

    /// Returns y, dx, dw and dbias.
    fn run(&self, kernel: Kernel, team: &impl Parallel) -> [Vec<f32>; 4] {
        let [rows, inputs, outputs] = self.shape;
        let sizes = [rows * (outputs + MARGIN), rows * inputs, inputs * outputs, outputs];
        let mut results = sizes.map(|len| vec![OLD; len]);
        let [y, dx, dw, dbias] = &mut results;
        let x = Matrix::new(&self.x, rows, inputs + MARGIN).columns(MARGIN..inputs + MARGIN);
        let (w, dy) = (Matrix::new(&self.w, inputs, outputs), Matrix::new(&self.dy, rows, outputs));

        let mut packed = Packed::on(kernel);
        packed.pack(team, self.precision, w);
        let y = MatrixMut::new(y, rows, outputs + MARGIN).columns(0..outputs);
        multiply(team, x, &packed, SumStart::Bias(&self.bias), Finish::Apply(self.activation), y);
        packed.pack_transposed(team, self.precision, w);
        multiply(
            team,
            dy,
            &packed,
            SumStart::Zero,
            Finish::Derive(self.activation, x),
            MatrixMut::new(dx, rows, inputs),
        );
        let dw = MatrixMut::new(dw, inputs, outputs);
        let pairs = vec![[x, dy]; 1 + usize::from(self.is_used_twice)];
        team.for_each(
            TransposedTask::cut(kernel, self.precision, team.threads(), &pairs, dw, Some(dbias)),
            TransposedTask::run,
        );
        results
    }

    fn naive(&self, kernel: Kernel) -> [Vec<f64>; 4] {
        let [rows, inputs, outputs] = self.shape;
        let rounds = self.precision == Precision::Bf16 && kernel.has_bf16() && inputs > 4 && outputs > 4;
        let factor = |value: f32| f64::from(if rounds { bf16::widen(bf16::round(value)) } else { value });
        let x = |row: usize, input: usize| self.x[row * (inputs + MARGIN) + MARGIN + input];
        let w = |input: usize, output: usize| factor(self.w[input * outputs + output]);
        let dy = |row: usize, output: usize| factor(self.dy[row * outputs + output]);
        let uses = if self.is_used_twice { 2.0 } else { 1.0 };
        let sum = |len: usize, term: &dyn Fn(usize) -> f64| (0..len).map(term).sum::<f64>();
        let table = |rows: usize, columns: usize, cell: &dyn Fn(usize, usize) -> f64| {
            (0..rows * columns).map(|index| cell(index / columns, index % columns)).collect()
        };
        let activate = |sum: f64| match self.activation {
            Activation::None => sum,
            Activation::Relu => sum.max(0.0),
            Activation::Tanh => sum.tanh(),
            Activation::Sigmoid => 1.0 / (1.0 + (-sum).exp()),
        };
        let slope = |output: f64| match self.activation {
            Activation::None => 1.0,
            Activation::Relu => f64::from(output > 0.0),
            Activation::Tanh => 1.0 - output * output,
            Activation::Sigmoid => output * (1.0 - output),
        };
        [
            table(rows, outputs + MARGIN, &|r, o| match self.bias.get(o) {
                Some(&bias) => activate(f64::from(bias) + sum(inputs, &|i| factor(x(r, i)) * w(i, o))),
                None => OLD.into(),
            }),
            table(rows, inputs, &|r, i| sum(outputs, &|o| dy(r, o) * w(i, o)) * slope(x(r, i).into())),
            table(inputs, outputs, &|i, o| uses * sum(rows, &|r| factor(x(r, i)) * dy(r, o))),
            table(1, outputs, &|_, o| uses * sum(rows, &|r| self.dy[r * outputs + o].into())),
        ]
    }

    fn assert_right(&self, kernel: Kernel) {
        for (part, (found, expected)) in
            self.run(kernel, &Team::new(1)).iter().zip(self.naive(kernel)).enumerate()
        {
            for (index, (&found, expected)) in found.iter().zip(expected).enumerate() {
                assert!(
                    (f64::from(found) - expected).abs() < 2e-5,
                    "{kernel:?} {:?} {:?}, result {part} at {index}: {found} is not {expected}",
                    self.precision,
                    self.shape,
                );
            }
        }
    }
}

#[test]
fn products_match_a_naive_reference() {
    for kernel in Kernel::tested() {
        for (index, shape) in SHAPES.into_iter().enumerate() {
            (index..index + 4)
                .for_each(|variant| TestLayer::new(shape, Precision::F32, variant).assert_right(kernel));
        }
    }
}

#[test]
fn bf16_products_are_exact_products_of_rounded_factors() {
    for kernel in Kernel::tested() {
        for (index, shape) in SHAPES.into_iter().enumerate() {
            TestLayer::new(shape, Precision::Bf16, index).assert_right(kernel);
        }
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    for kernel in Kernel::tested() {
        for (shape, precision) in [
            ([131, 99, 113], Precision::F32),
            ([301, 200, 2], Precision::F32),
            ([67, 150, 171], Precision::Bf16),
        ] {
            let layer = TestLayer::new(shape, precision, 4);
            let alone = bits(&layer.run(kernel, &Team::new(1)).concat());
            for threads in [2, 64] {
                assert!(
                    bits(&layer.run(kernel, &ManyThreads(threads)).concat()) == alone,
                    "{kernel:?} {shape:?}"
                );
            }
        }
    }
}

/// Puts zeros of either sign in the inputs and the gradients. Of every 16 units one is always on, one for
/// half of the rows, two for a few, and the rest never.
fn thinned(mut layer: TestLayer) -> TestLayer {
    let [_, inputs, outputs] = layer.shape;
    for (seed, values, width) in [(5, &mut layer.x, inputs + MARGIN), (6, &mut layer.dy, outputs)] {
        let draws = noise(seed, values.len(), 50.0);
        for (index, (value, draw)) in values.iter_mut().zip(draws).enumerate() {
            let percent = [100.0, 5.0, 50.0, 5.0].get(index % width * 5 % 16).unwrap_or(&0.0);
            *value *= f32::from(draw + 50.0 < *percent);
        }
    }
    layer
}

#[test]
fn skipping_zeros_changes_no_bit() {
    let shapes = [
        [1, 64, 64],
        [33, 65, 79],
        [70, 130, 97],
        [300, 81, 112],
        [40, 531, 529],
        [64, 273, 400],
        [400, 49, 52],
    ];
    for kernel in Kernel::tested() {
        for (variant, shape) in shapes.into_iter().enumerate() {
            for precision in
                [Precision::F32, Precision::Bf16].into_iter().take(1 + usize::from(kernel.has_bf16()))
            {
                let mut layer = thinned(TestLayer::new(shape, precision, variant));
                // A product that underflows leaves -0.
                layer.dy.iter_mut().step_by(shape[2]).for_each(|value| *value *= 1e-44);
                let dy = Matrix::new(&layer.dy, shape[0], shape[2]);
                assert!(shape[1..].iter().all(|&len| zeros::skipping_pays(kernel, dy, len, len)));
                layer.assert_right(kernel);
                let skipped = [1, 64].map(|threads| bits(&layer.run(kernel, &ManyThreads(threads)).concat()));
                zeros::IS_OFF.set(true);
                let dense = bits(&layer.run(kernel, &ManyThreads(1)).concat());
                zeros::IS_OFF.set(false);
                assert!(skipped[0] == dense && skipped[1] == dense, "{kernel:?} {precision:?} {shape:?}");
            }
        }
    }
}

#[test]
fn a_row_scores_the_same_wherever_it_stands() {
    for kernel in Kernel::tested() {
        for (outputs, precision) in [(2, Precision::F32), (50, Precision::F32), (50, Precision::Bf16)] {
            let mut layer = TestLayer::new([15, 37, outputs], precision, 2);
            let [whole, ..] = layer.run(kernel, &Team::new(1));
            for rows in (1..15).rev() {
                layer.shape[0] = rows;
                layer.x.drain(..37 + MARGIN);
                layer.dy.truncate(rows * outputs);
                assert!(bits(&whole).ends_with(&bits(&layer.run(kernel, &Team::new(1))[0])));
            }
        }
    }
}

#[test]
fn results_are_frozen() {
    assert_frozen(0x2431_B1F1_1675_1D65, |kernel, digest| {
        for (index, shape) in SHAPES.into_iter().enumerate() {
            digest.add(&TestLayer::new(shape, Precision::F32, index).run(kernel, &Team::new(1)).concat());
        }
    });
}

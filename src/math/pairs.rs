//! The inner products of all pairs among a row's vectors, in the order (1, 0), (2, 0), (2, 1), (3, 0) and so on.
//!
//! Each result is one running sum, whose terms come in the order of their indices.

use super::lanes::{LANES, LaneJob, Lanes};

/// Each row has `count` vectors of `dim` floats, side by side.
#[derive(Clone, Copy)]
pub(crate) struct Pairs {
    pub count: usize,
    pub dim: usize,
}

/// How many vectors are taken together, so that their sums need not wait for each other.
const TOGETHER: usize = 4;

impl Pairs {
    pub(crate) fn products(self) -> usize {
        first_pair(self.count)
    }

    pub(crate) fn multiply(self, vectors: &[f32], products: &mut [f32]) {
        super::kernel().run(Multiply(self, vectors, products));
    }

    /// Given the `gradients` of the products, replaces the vectors by their own.
    pub(crate) fn derive(self, gradients: &[f32], vectors: &mut [f32]) {
        super::kernel().run(Derive(self, gradients, vectors));
    }
}

/// Where the products of a vector with those before it start.
#[inline(always)]
fn first_pair(vector: usize) -> usize {
    vector * vector.saturating_sub(1) / 2
}

/// For each of `TOGETHER` rows of `factors`, the sum of its items times the rows of `terms`.
#[inline(always)]
fn combinations<L: Lanes>(factors: [&[f32]; TOGETHER], terms: &[[f32; LANES]]) -> [L; TOGETHER] {
    let mut sums = [L::zero(); TOGETHER];
    let [a, b, c, d] = factors;
    for ((((term, a), b), c), d) in terms.iter().zip(a).zip(b).zip(c).zip(d) {
        let term = L::load(term);
        for (sum, factor) in sums.iter_mut().zip([a, b, c, d]) {
            *sum = L::splat(*factor).fma(term, *sum);
        }
    }
    sums
}

/// The rows from `first` on. The last row stands in for those past it.
#[inline(always)]
fn some_rows(matrix: &[f32], width: usize, first: usize) -> [&[f32]; TOGETHER] {
    std::array::from_fn(|at| &matrix[((first + at) * width).min(matrix.len() - width)..][..width])
}

struct Multiply<'a>(Pairs, &'a [f32], &'a mut [f32]);

impl LaneJob for Multiply<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self(pairs @ Pairs { count, dim }, vectors, products) = self;
        // A lane for each of 16 vectors.
        let mut transposed = vec![[0.0; LANES]; dim];
        for (vectors, products) in
            vectors.chunks_exact(count * dim).zip(products.chunks_exact_mut(pairs.products()))
        {
            for earliest in (0..count - 1).step_by(LANES) {
                for (lane, vector) in (0..LANES).zip(vectors[earliest * dim..].chunks_exact(dim)) {
                    for (to, item) in transposed.iter_mut().zip(vector) {
                        to[lane] = *item;
                    }
                }
                for first in (earliest + 1..count).step_by(TOGETHER) {
                    let sums = combinations::<L>(some_rows(vectors, dim, first), &transposed);
                    for (later, sum) in (first..count).zip(sums) {
                        sum.store(&mut products[first_pair(later)..][earliest..later]);
                    }
                }
            }
        }
    }
}

struct Derive<'a>(Pairs, &'a [f32], &'a mut [f32]);

impl LaneJob for Derive<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self(pairs @ Pairs { count, dim }, gradients, vectors) = self;
        // The gradients as a symmetric matrix, and 16 items of each vector.
        let (mut square, mut items) = (vec![0.0; count * count], vec![[0.0; LANES]; count]);
        for (vectors, gradients) in
            vectors.chunks_exact_mut(count * dim).zip(gradients.chunks_exact(pairs.products()))
        {
            for later in 1..count {
                for (earlier, &gradient) in gradients[first_pair(later)..][..later].iter().enumerate() {
                    (square[later * count + earlier], square[earlier * count + later]) = (gradient, gradient);
                }
            }
            for start in (0..dim).step_by(LANES) {
                for (items, vector) in items.iter_mut().zip(vectors.chunks_exact(dim)) {
                    L::load(&vector[start..]).store(items);
                }
                for first in (0..count).step_by(TOGETHER) {
                    let sums = combinations::<L>(some_rows(&square, count, first), &items);
                    for (vector, sum) in vectors[first * dim..].chunks_exact_mut(dim).zip(sums) {
                        sum.store(&mut vector[start..]);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Kernel;
    use crate::math::testing::noise;

    #[test]
    fn every_shape_gives_the_plain_sums() {
        for (kernel, [count, dim]) in Kernel::tested()
            .into_iter()
            .flat_map(|it| [[2, 1], [5, 16], [17, 3], [18, 35], [40, 8]].map(|shape| (it, shape)))
        {
            let pairs = Pairs { count, dim };
            let (vectors, gradients) = (noise(1, 2 * count * dim, 1.0), noise(2, 2 * pairs.products(), 1.0));
            let (mut products, mut derived) = (vec![f32::NAN; gradients.len()], vectors.clone());
            kernel.run(Multiply(pairs, &vectors, &mut products));
            kernel.run(Derive(pairs, &gradients, &mut derived));
            let in_row =
                |first: usize| (first..first + count).flat_map(move |a| (first..a).map(move |b| (a, b)));
            for (pair, (a, b)) in in_row(0).chain(in_row(count)).enumerate() {
                for (a, b) in (a * dim..).zip(b * dim..).take(dim) {
                    products[pair] -= vectors[a] * vectors[b];
                    derived[a] -= gradients[pair] * vectors[b];
                    derived[b] -= gradients[pair] * vectors[a];
                }
            }
            assert!(products.iter().chain(&derived).all(|rest| rest.abs() < 1e-5), "{count} of {dim}");
        }
    }
}

//! What the rows that share an id, or a pair of ids, say of each other's labels. Each row is held out in turn.

use super::fit::{Derivatives, Fit};
use crate::math::scalar;

/// In standard errors.
pub(super) const LEAST_EVIDENCE: f64 = 3.0;
/// An id with no more rows than this is rare.
const RARE_ROWS: u32 = 3;

/// Each row's group, and how many rows each group has.
pub(super) struct Groups {
    of_row: Vec<u32>,
    sizes: Vec<u32>,
}

/// A number for each row that may help to predict its label.
pub(super) struct Predictor {
    values: Vec<f64>,
    slope: f64,
    /// By how many standard errors the slope is above 0.
    pub evidence: f64,
}

impl Groups {
    pub fn new(of_row: Vec<u32>) -> Self {
        let mut sizes = vec![0; of_row.iter().max().map_or(0, |&last| last as usize + 1)];
        of_row.iter().for_each(|&group| sizes[group as usize] += 1);
        Self { of_row, sizes }
    }

    /// The rows that share a group in both.
    pub fn cross(&self, other: &Self) -> Self {
        let mut next: Vec<u32> =
            self.sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
        let mut order = vec![0; self.of_row.len()];
        for (row, &group) in self.of_row.iter().enumerate() {
            order[next[group as usize] as usize] = row;
            next[group as usize] += 1;
        }
        // For each of the other's groups: the own one that it last met, and the pair that they made.
        let (mut met, mut pairs) = (vec![(u32::MAX, 0); other.sizes.len()], 0);
        let mut of_row = vec![0; order.len()];
        for row in order {
            let last = &mut met[other.of_row[row] as usize];
            if last.0 != self.of_row[row] {
                (*last, pairs) = ((self.of_row[row], pairs), pairs + 1);
            }
            of_row[row] = last.1;
        }
        Self::new(of_row)
    }

    pub fn count(&self) -> usize {
        self.sizes.iter().filter(|&&size| size > 0).count()
    }

    /// The share of the rows whose group is rare.
    pub fn rare_share(&self) -> f64 {
        f64::from(self.sizes.iter().filter(|&&size| size <= RARE_ROWS).sum::<u32>())
            / self.of_row.len() as f64
    }

    /// What `log_count` would give on average, if each row stood for so many.
    pub fn mean_log_count(&self, scale: f64) -> f64 {
        let of_group =
            |&size: &u32| f64::from(size) * scalar::log1p(f64::from(size.saturating_sub(1)) * scale);
        self.sizes.iter().map(of_group).sum::<f64>() / self.of_row.len() as f64
    }

    /// The step that the other rows of each row's group ask for.
    pub fn by_labels(&self, fit: &Fit) -> Predictor {
        let mut sums = vec![Derivatives::default(); self.sizes.len()];
        let rows = || self.of_row.iter().map(|&group| group as usize).zip(&fit.derivatives);
        rows().for_each(|(group, &own)| sums[group] = sums[group].plus(own));
        let mut predictor =
            Predictor::new(fit, rows().map(|(group, &own)| sums[group].minus(own).step()).collect());
        // Each two rows of a group count twice.
        predictor.evidence /= std::f64::consts::SQRT_2;
        predictor
    }

    /// How rare each row's group is, with whichever sign fits.
    pub fn by_sizes(&self, fit: &Fit) -> Predictor {
        let rarity = || self.of_row.iter().map(|&group| f64::from(self.sizes[group as usize]).sqrt().recip());
        let weights = || fit.derivatives.iter().map(|it| it.weight);
        let mean = rarity().zip(weights()).map(|(a, b)| a * b).sum::<f64>() / weights().sum::<f64>();
        let predictor = Predictor::new(fit, rarity().map(|rarity| rarity - mean).collect());
        Predictor { evidence: predictor.evidence.abs(), ..predictor }
    }
}

impl Predictor {
    fn new(fit: &Fit, values: Vec<f64>) -> Self {
        let (mut products, mut squared_products, mut weights) = (0.0, 1e-9, 1e-9);
        for (value, Derivatives { residual, weight }) in values.iter().zip(&fit.derivatives) {
            products += value * residual;
            squared_products += value * residual * value * residual;
            weights += value * value * weight;
        }
        Self { values, slope: products / weights, evidence: products / f64::sqrt(squared_products) }
    }

    /// Adds it to the fit if the evidence is enough, and tells whether it was.
    pub fn add_if_telling(self, fit: &mut Fit) -> bool {
        let is_enough = self.evidence >= LEAST_EVIDENCE;
        if is_enough {
            self.values.iter().enumerate().for_each(|(row, value)| fit.add(row, self.slope * value));
        }
        is_enough
    }
}

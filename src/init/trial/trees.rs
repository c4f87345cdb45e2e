//! Boosts a few shallow trees, only to see where they cut each column.

use super::fit::{Derivatives, Fit};

/// A code is one byte, and the last stands for an empty cell.
pub(super) const BINS: usize = 255;
pub(super) const EMPTY: u8 = u8::MAX;
const TREES: usize = 60;
/// More columns get fewer trees, since each is searched at each cut.
const COLUMNS_FOR_ALL_TREES: usize = 200;
/// So many trees in a row without a telling cut end the search.
const PATIENCE: usize = 2;
const DEPTH: usize = 3;
const RATE: f64 = 0.2;
/// The best of many cuts gains several units by chance.
const LEAST_GAIN: f64 = 4.0;
const LEAST_TELLING_GAIN: f64 = 10.0;

type Histogram = [Derivatives; 256];

/// The rows whose bin is below `bin` go left.
#[derive(Clone, Copy)]
struct Cut {
    column: usize,
    bin: u8,
    empty_goes_left: bool,
    gain: f64,
}

/// Takes each column's bin for every row. Gives, for each column and bin, the gain of the cuts just below it.
pub(super) fn gains_of_cuts(fit: &mut Fit, columns: &[Vec<u8>]) -> Vec<[f64; BINS]> {
    let mut gains = vec![[0.0; BINS]; columns.len()];
    let all: Vec<u32> = (0..fit.rows() as u32).collect();
    let mut idle_trees = 0;
    for _ in 0..(TREES * COLUMNS_FOR_ALL_TREES / columns.len()).clamp(2, TREES) {
        let mut cuts = Vec::new();
        grow(fit, columns, &all, histograms(fit, columns, &all), DEPTH, &mut cuts);
        cuts.retain(|cut| cut.gain >= LEAST_TELLING_GAIN);
        cuts.iter().for_each(|cut| gains[cut.column][usize::from(cut.bin)] += cut.gain);
        idle_trees = if cuts.is_empty() { idle_trees + 1 } else { 0 };
        if idle_trees == PATIENCE {
            break;
        }
    }
    gains
}

fn grow(
    fit: &mut Fit,
    columns: &[Vec<u8>],
    rows: &[u32],
    mut sums: Vec<Histogram>,
    depth: usize,
    cuts: &mut Vec<Cut>,
) {
    let best = sums.iter().enumerate().flat_map(|(column, sums)| best_cut(column, sums));
    let Some(cut) = best.max_by(|one, other| one.gain.total_cmp(&other.gain)) else {
        let sum =
            rows.iter().fold(Derivatives::default(), |sum, &row| sum.plus(fit.derivatives[row as usize]));
        return rows.iter().for_each(|&row| fit.add(row as usize, RATE * sum.step()));
    };
    cuts.push(cut);
    let goes_left = |&row: &u32| match columns[cut.column][row as usize] {
        EMPTY => cut.empty_goes_left,
        bin => bin < cut.bin,
    };
    let (left, right): (Vec<u32>, Vec<u32>) = rows.iter().copied().partition(goes_left);
    let (fewer, more) = if left.len() < right.len() { (left, right) } else { (right, left) };
    let of_fewer = if depth > 1 { histograms(fit, columns, &fewer) } else { Vec::new() };
    sums.truncate(of_fewer.len());
    for (sum, part) in sums.as_flattened_mut().iter_mut().zip(of_fewer.as_flattened()) {
        *sum = sum.minus(*part);
    }
    grow(fit, columns, &fewer, of_fewer, depth - 1, cuts);
    grow(fit, columns, &more, sums, depth - 1, cuts);
}

fn histograms(fit: &Fit, columns: &[Vec<u8>], rows: &[u32]) -> Vec<Histogram> {
    let mut all = vec![[Derivatives::default(); 256]; columns.len()];
    for (sums, bins) in all.iter_mut().zip(columns) {
        for &row in rows {
            let sum = &mut sums[usize::from(bins[row as usize])];
            *sum = sum.plus(fit.derivatives[row as usize]);
        }
    }
    all
}

fn best_cut(column: usize, sums: &Histogram) -> Option<Cut> {
    let all = sums.iter().fold(Derivatives::default(), |all, &sum| all.plus(sum));
    let (mut below, mut best) = (Derivatives::default(), None::<Cut>);
    for bin in 1..EMPTY {
        below = below.plus(sums[usize::from(bin) - 1]);
        for (left, empty_goes_left) in [(below, false), (below.plus(sums[usize::from(EMPTY)]), true)] {
            let gain = left.gain() + all.minus(left).gain() - all.gain();
            if gain > best.map_or(LEAST_GAIN, |best| best.gain) {
                best = Some(Cut { column, bin, empty_goes_left, gain });
            }
        }
    }
    best
}

//! The trial's part for numbers: which get ranges, and where their pieces end.

use super::fit::Fit;
use super::groups::Groups;
use super::trees::{self, BINS, EMPTY};
use crate::data::{Column, Number, NumberStyle};
use crate::init::column_type::ColumnType;
use crate::init::features::Feature;
use crate::init::statistics::{self, ValueGroup};

const MOST_CUTS: usize = 24;
/// With no more values than this, trees may cut ids, and whole numbers may pair up as ids.
pub(super) const FEW_VALUES: usize = 32;

pub(super) fn are_whole(numbers: &[Number]) -> bool {
    numbers.iter().filter_map(Number::value).all(|value| value.fract() == 0.0)
}

pub(super) fn recur(column: &Column, rows_each: usize) -> bool {
    column.entries.len() >= rows_each * column.texts.len()
}

/// Codes and small counts gain from a weight for each range, and fractions only overfit by them.
/// Other whole numbers keep their ranges if those add to all before them.
pub(super) fn choose_ranges(features: &mut [Feature<'_>], mut fit: Fit, style: NumberStyle) {
    let mut numbers = Vec::new();
    for Feature { column, kind } in features {
        let ColumnType::Number { edges, .. } = kind else { continue };
        let values = column.numbers(style);
        if recur(column, 1) && are_whole(&values) {
            numbers.push((recur(column, 10), *column, values, edges));
        } else {
            edges.clear();
        }
    }
    numbers.sort_by_key(|&(recurs, ..)| !recurs);
    for (recurs, column, values, edges) in numbers {
        let range = |value: f64| 1 + edges.partition_point(|&edge| edge <= value) as u32;
        let ranges: Vec<u32> = values.iter().map(|it| it.value().map_or(0, range)).collect();
        let ranges = Groups::new(fit.codes(column, 0, |text| ranges[text]));
        if !ranges.by_labels(&fit).add_if_telling(&mut fit) && !recurs {
            edges.clear();
        }
    }
}

/// Also gives what the trees gained for each row by cutting ids, whose own effects the fit has already.
pub(super) fn place_edges(features: &mut [Feature<'_>], fit: &mut Fit, style: NumberStyle) -> f64 {
    let (mut columns, mut numbers) = (Vec::new(), Vec::new());
    for Feature { column, kind } in features {
        match kind {
            ColumnType::Number { piece_edges, .. } => {
                let (bins, values) = number_bins(column, fit, style);
                numbers.push((columns.len(), values, piece_edges));
                columns.push(bins);
            }
            // A number may matter only beside some id.
            ColumnType::Id if column.texts.len() <= FEW_VALUES => columns.push(id_bins(column, fit)),
            _ => {}
        }
    }
    if numbers.is_empty() {
        return 0.0;
    }
    let mut gains = trees::gains_of_cuts(fit, &columns);
    for (column, values, edges) in numbers {
        *edges = edges_of(&values, &std::mem::replace(&mut gains[column], [0.0; BINS]));
    }
    gains.as_flattened().iter().sum::<f64>() / fit.rows() as f64
}

/// Each row's bin, and the column's distinct values, rising.
fn number_bins(column: &Column, fit: &Fit, style: NumberStyle) -> (Vec<u8>, Vec<ValueGroup>) {
    let numbers = column.numbers(style);
    let groups = numbers.iter().zip(&column.texts).filter_map(|(number, &(_, rows))| {
        Some(ValueGroup { value: number.value()?, rows: rows as f64, residual: 0.0 })
    });
    let values = statistics::distinct_values(groups.collect());
    let starts: Vec<f64> = statistics::bins(&values, BINS).iter().skip(1).map(|bin| bin[0].value).collect();
    let bin = |value: f64| starts.partition_point(|&start| start <= value) as u8;
    let bins: Vec<u8> = numbers.iter().map(|number| number.value().map_or(EMPTY, bin)).collect();
    (fit.codes(column, EMPTY, |text| bins[text]), values)
}

/// A cut can part ids only by their order, so they stand in that of their mean labels.
fn id_bins(column: &Column, fit: &Fit) -> Vec<u8> {
    let texts = fit.codes(column, 0, |text| text);
    let mut sums = vec![(0.0, 1.0); column.texts.len()];
    for (row, &text) in texts.iter().enumerate() {
        sums[text] = (sums[text].0 + fit.label(row), sums[text].1 + 1.0);
    }
    let mean = |text: usize| (sums[text].0 / sums[text].1, &column.texts[text].0);
    let ranks: Vec<u8> = (0..sums.len())
        .map(|text| (0..sums.len()).filter(|&it| mean(it) < mean(text)).count() as u8)
        .collect();
    texts.into_iter().map(|text| ranks[text]).collect()
}

/// The ends, the median, and the best cuts. Where the values are few, a cut is a step from one to the next.
fn edges_of(values: &[ValueGroup], gains: &[f64; BINS]) -> Vec<f64> {
    let bins = statistics::bins(values, BINS);
    let mut cuts: Vec<usize> = (1..bins.len()).filter(|&bin| gains[bin] > 0.0).collect();
    cuts.sort_by(|&one, &other| gains[other].total_cmp(&gains[one]));
    cuts.truncate(MOST_CUTS);
    let mut edges: Vec<f64> = cuts.iter().map(|&bin| bins[bin][0].value).collect();
    if values.len() <= BINS {
        edges.extend(cuts.iter().map(|&bin| bins[bin - 1][0].value));
    }
    // A column with many cuts matters much, and is likely to have more shape than the trees had time for.
    edges.extend(statistics::bins(values, 2 + cuts.len()).iter().map(|bin| bin[0].value));
    edges.extend(values.last().map(|last| if values.len() > 1 { last.value } else { last.value.next_up() }));
    edges.sort_by(f64::total_cmp);
    edges.dedup();
    edges
}

//! A short trial on the sample, which finds what is worth an input: where a number's ranges should end, which
//! whole numbers are ids too, which ids' counts matter, and which pairs of ids do.

mod fit;
mod groups;
mod numbers;
mod trees;

use super::column_type::ColumnType;
use super::features::Feature;
use super::heuristics::is_period;
use super::label::LabelColumn;
use crate::data::{NumberStyle, Profile};
use fit::Fit;
use groups::{Groups, LEAST_EVIDENCE};
use numbers::{FEW_VALUES, are_whole, choose_ranges, place_edges, recur};

const MOST_ROWS: usize = 50_000;
/// Rows times columns.
const MOST_CELLS: usize = 2_000_000;
/// A count says nothing that an id's own weights do not, unless some ids are rare.
const LEAST_RARE_SHARE: f64 = 0.02;
const MOST_PAIRED_COLUMNS: usize = 24;
/// A gain for each row.
const LEAST_INTERACTION: f64 = 0.05;
const MOST_PAIRS: usize = 12;

#[derive(Default)]
pub(super) struct Findings<'a> {
    /// Whether what some number means depends much on an id.
    pub has_interactions: bool,
    pub counted: Counted<&'a str>,
    pub pairs: Vec<[&'a str; 2]>,
    pub counted_pairs: Counted<[&'a str; 2]>,
}

/// Columns, or pairs of them, whose counts are to be inputs.
#[derive(Default)]
pub(super) struct Counted<T> {
    pub ids: Vec<T>,
    log_counts: f64,
}

impl<T> Counted<T> {
    fn push(&mut self, id: T, groups: &Groups, fit: &Fit) {
        self.ids.push(id);
        self.log_counts += groups.mean_log_count(fit.rows_stood_for());
    }

    /// An estimate, for all the data.
    pub fn mean_log_count(&self) -> f64 {
        self.log_counts / self.ids.len() as f64
    }
}

/// A column whose texts may be ids.
struct IdColumn<'a> {
    /// Among the features.
    place: usize,
    name: &'a str,
    groups: Groups,
    /// Later rows have other ids, so counts of these would mislead.
    is_period: bool,
}

/// Also sets how each number is read: its edges, and whether it is an id too.
pub(super) fn run<'a>(features: &mut [Feature<'a>], target: &LabelColumn, profile: &Profile) -> Findings<'a> {
    let (style, most_rows) = (profile.style, (MOST_CELLS / features.len()).clamp(1, MOST_ROWS));
    let mut fit = Fit::new(target, most_rows, profile.total_rows.unwrap_or(profile.rows as u64));
    for feature in features.iter_mut().filter(|it| may_be_id(it, style) && is_period(it.column)) {
        feature.kind = ColumnType::Period;
    }
    let mut findings = Findings::default();
    let ids = features.iter().enumerate().filter(|(_, feature)| may_be_id(feature, style));
    let ids = ids.map(|(place, &Feature { column, ref kind })| IdColumn {
        place,
        name: &column.name,
        groups: Groups::new(fit.codes(column, 0, |text| text as u32 + 1)),
        is_period: matches!(kind, ColumnType::Period),
    });
    let mut ids: Vec<_> = ids.collect();
    // The trees would chase what these explain.
    for id in &ids {
        if matches!(features[id.place].kind, ColumnType::Id | ColumnType::Period) {
            id.groups.by_labels(&fit).add_if_telling(&mut fit);
        }
    }
    choose_ranges(features, fit.clone(), style);
    findings.has_interactions = place_edges(features, &mut fit, style) >= LEAST_INTERACTION;
    ids.retain(|id| {
        let has_rare_ids = id.groups.rare_share() >= LEAST_RARE_SHARE && !id.is_period;
        let is_counted = has_rare_ids && id.groups.by_sizes(&fit).add_if_telling(&mut fit);
        let has_effect = id.groups.by_labels(&fit).add_if_telling(&mut fit);
        let Feature { column, kind } = &mut features[id.place];
        let is_id = match kind {
            ColumnType::Number { .. } if column.texts.len() <= FEW_VALUES => return true,
            ColumnType::Number { is_id, .. } => {
                *is_id |= has_effect;
                *is_id
            }
            _ => true,
        };
        if is_counted || (is_id && has_rare_ids) {
            findings.counted.push(id.name, &id.groups, &fit);
        }
        is_id
    });
    // Numbers with few values are the first to go: the network can pair those by itself.
    ids.sort_by_key(|id| matches!(features[id.place].kind, ColumnType::Number { is_id: false, .. }));
    ids.truncate(MOST_PAIRED_COLUMNS);
    find_pairs(&ids, &mut fit, &mut findings);
    findings
}

fn may_be_id(Feature { column, kind }: &Feature<'_>, style: NumberStyle) -> bool {
    match kind {
        ColumnType::Id | ColumnType::Period => true,
        ColumnType::Number { is_rising: false, .. } => recur(column, 2) && are_whole(&column.numbers(style)),
        _ => false,
    }
}

/// Takes the strongest first, and tests each again beside those before it.
fn find_pairs<'a>(ids: &[IdColumn<'a>], fit: &mut Fit, findings: &mut Findings<'a>) {
    let mut candidates = Vec::new();
    for (index, a) in ids.iter().enumerate() {
        for b in &ids[index + 1..] {
            let pair = a.groups.cross(&b.groups);
            // If one id all but settles the other, their pair is nothing new.
            if 10 * pair.count() < 11 * a.groups.count().max(b.groups.count()) {
                continue;
            }
            candidates.push((pair.by_labels(fit).evidence, [a, b], false));
            if pair.rare_share() >= LEAST_RARE_SHARE && !a.is_period && !b.is_period {
                candidates.push((pair.by_sizes(fit).evidence, [a, b], true));
            }
        }
    }
    candidates.retain(|candidate| candidate.0 >= LEAST_EVIDENCE);
    candidates.sort_by(|one, other| other.0.total_cmp(&one.0));
    for (_, [a, b], is_count) in candidates {
        let pair = a.groups.cross(&b.groups);
        if is_count {
            if findings.counted_pairs.ids.len() < MOST_PAIRS && pair.by_sizes(fit).add_if_telling(fit) {
                findings.counted_pairs.push([a.name, b.name], &pair, fit);
            }
        } else if findings.pairs.len() < MOST_PAIRS && pair.by_labels(fit).add_if_telling(fit) {
            findings.pairs.push([a.name, b.name]);
        }
    }
}

//! Finds the lists that hold earlier values of another column, as a user's history holds items.

use std::collections::HashMap;

use super::column_type::ColumnType;
use super::features::Feature;
use super::heuristics::words;
use super::towers::{ITEM_WORDS, QUERY_WORDS};
use crate::data::{Column, ListSyntax, Reading};

/// Shares are counted in whole numbers, whose sum does not depend on a map's order.
const WHOLE: u64 = 1 << 30;
/// A list and a column with less in common share their ids by chance, as small numbers do.
const LEAST_OVERLAP: u64 = WHOLE / 10;

pub(super) struct History<'a, 'b> {
    pub list: &'a Feature<'b>,
    /// What stands between its ids. None for a format's own lists.
    pub split: Option<&'static str>,
    /// The column of single ids that its own are drawn from.
    pub candidate: &'a Feature<'b>,
    pub distinct_ids: usize,
}

/// Each list goes with the column whose ids are most alike in how often they occur. Ids that count up from 1 are
/// alike in every column, so names have a say too.
pub(super) fn find<'a, 'b>(features: &'a [Feature<'b>]) -> Vec<History<'a, 'b>> {
    let is_single = |it: &&Feature<'_>| matches!(it.kind, ColumnType::Id | ColumnType::Number { .. });
    let history = |list: &'a Feature<'b>| {
        let split = split_of(list)?;
        let (shares, list_words) = (shares(list.column, split), words(&list.column.name));
        let score = |candidate: &'a Feature<'b>| {
            let (overlap, own_words) = (overlap(&shares, candidate.column), words(&candidate.column.name));
            let has = |known: &[&str]| own_words.iter().any(|word| known.contains(&word.as_str()));
            let is_in_list =
                |word: &String| word.len() > 2 && list_words.iter().any(|it| it.starts_with(word));
            let is_user = has(&QUERY_WORDS);
            let signs = [!is_user, has(&ITEM_WORDS), !is_user && own_words.iter().any(is_in_list)];
            let signs = signs.iter().filter(|&&sign| sign).count() as u64;
            // A sample shows few of the ids of a large catalogue twice.
            let is_as_varied = 4 * shares.len() >= candidate.column.texts.len();
            let least = if signs > 1 && is_as_varied { LEAST_OVERLAP / 10 } else { LEAST_OVERLAP };
            (overlap >= least).then_some((overlap + signs * WHOLE / 4, candidate))
        };
        let (_, candidate) =
            features.iter().filter(is_single).filter_map(score).max_by_key(|&(score, _)| score)?;
        Some(History { list, split, candidate, distinct_ids: shares.len() })
    };
    features.iter().filter_map(history).collect()
}

/// The other lists that are as long as a history in every row, and so tell more of each of its ids.
/// Each comes with what stands between its ids.
pub(super) fn beside<'a, 'b>(
    history: &History<'_, '_>,
    features: &'a [Feature<'b>],
) -> Vec<(&'a Feature<'b>, Option<&'static str>)> {
    let own = lengths(history.list.column, history.split);
    let others = features.iter().filter(|it| it.column.name != history.list.column.name);
    let lists = others.filter_map(|list| Some((list, split_of(list)?)));
    lists.filter(|&(list, split)| lengths(list.column, split) == own).collect()
}

/// None for a column that is no list of plain ids.
fn split_of(feature: &Feature<'_>) -> Option<Option<&'static str>> {
    match feature.kind {
        ColumnType::Bag { split, value_after: None, values: None, .. } => Some(split),
        ColumnType::Text { .. } => Some(Some(" ")),
        _ => None,
    }
}

fn syntax(split: Option<&str>) -> ListSyntax<'_> {
    ListSyntax { split, value_after: None, reading: Reading::Second }
}

/// Each row that has ids, with their number.
fn lengths(column: &Column, split: Option<&str>) -> Vec<(u32, usize)> {
    let count = |(text, _): &(String, usize)| {
        let mut count = 0;
        syntax(split).each_item(text.as_bytes(), |_, _| count += 1);
        count
    };
    let counts: Vec<usize> = column.texts.iter().map(count).collect();
    let rows =
        column.rows().map(|row| (row[0].row, row.iter().map(|entry| counts[entry.text as usize]).sum()));
    rows.filter(|&(_, length)| length > 0).collect()
}

/// Each id's share of all items of a column of lists.
fn shares<'a>(column: &'a Column, split: Option<&str>) -> HashMap<&'a [u8], u64> {
    let mut counts = HashMap::new();
    for (text, rows) in column.filled() {
        syntax(split).each_item(text.as_bytes(), |id, _| *counts.entry(id).or_default() += *rows as u64);
    }
    let total: u64 = counts.values().sum();
    counts.values_mut().for_each(|count| *count = *count * WHOLE / total);
    counts
}

/// The sum over the ids of the lesser of their two shares.
fn overlap(shares: &HashMap<&[u8], u64>, column: &Column) -> u64 {
    let total = column.entries.len() as u64;
    let lesser = |(text, rows): &(String, usize)| {
        Some((*rows as u64 * WHOLE / total).min(*shares.get(text.as_bytes())?))
    };
    column.filled().filter_map(lesser).sum()
}

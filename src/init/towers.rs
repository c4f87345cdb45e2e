//! Divides the columns between a query's tower and an item's.

use super::column_type::ColumnType;
use super::features::Feature;
use super::heuristics::words;
use crate::data::Column;

pub(super) const QUERY_WORDS: [&str; 13] = [
    "user", "userid", "uid", "u", "query", "q", "source", "customer", "member", "visitor", "device",
    "session", "context",
];
pub(super) const ITEM_WORDS: [&str; 18] = [
    "item", "itemid", "i", "movie", "movieid", "product", "sku", "ad", "adid", "adgroup", "doc", "document",
    "target", "song", "video", "book", "article", "title",
];

const HISTORY_WORDS: [&str; 2] = ["history", "hist"];

pub(super) struct Towers<'a, 'b> {
    /// Empty if there is only one feature.
    pub query: Vec<&'a Feature<'b>>,
    pub item: Vec<&'a Feature<'b>>,
    pub query_key: Option<&'b Column>,
    pub item_key: &'b Column,
}

/// `listed` is a column whose ids another lists, as a history does the items'.
///
/// Each tower has a key: the column of most values that its name, or else its being independent of the other
/// key, assigns to it. Any other column goes by its name, then with the item if the item's key determines its value.
pub(super) fn divide<'a, 'b>(
    features: &[&'a Feature<'b>],
    listed: Option<&'b Column>,
) -> Option<Towers<'a, 'b>> {
    if let [only] = features {
        return Some(Towers {
            query: Vec::new(),
            item: features.into(),
            query_key: None,
            item_key: only.column,
        });
    }
    let mut ranked = features.to_vec();
    let is_number = |feature: &Feature<'_>| {
        matches!(
            feature.kind,
            ColumnType::Number { is_id: false, .. } | ColumnType::Vector { .. } | ColumnType::Time(_)
        )
    };
    ranked.sort_by_key(|feature| (is_number(feature), std::cmp::Reverse(feature.column.texts.len())));
    let columns = || ranked.iter().map(|feature| feature.column);
    let is_named = |column: &Column, known: &[&str]| {
        words(&column.name).iter().any(|word| known.contains(&word.as_str()))
    };
    let is = |one: &Column, other: &Column| std::ptr::eq(one, other);
    let named_query = columns().find(|column| is_named(column, &QUERY_WORDS));
    let is_of_query = |column: &Column| is_named(column, &QUERY_WORDS) || is_named(column, &HISTORY_WORDS);
    let named_item = columns().find(|column| is_named(column, &ITEM_WORDS) && !is_of_query(column));
    let named_item = named_item.or(listed.filter(|column| !is_of_query(column)));
    let besides = |key: &Column| {
        let others = || columns().filter(|column| !is(column, key));
        others().find(|column| !determines(key, column)).or(others().next())
    };
    let query = named_query.or_else(|| named_item.map_or(columns().next(), besides))?;
    let item = named_item.or_else(|| besides(query))?;
    let is_of_item = |column: &Column| {
        let by_data = || determines(item, column) && !determines(query, column);
        is(column, item)
            || (!is(column, query) && !is_of_query(column) && (is_named(column, &ITEM_WORDS) || by_data()))
    };
    let (items, queries) = features.iter().partition(|feature| is_of_item(feature.column));
    Some(Towers { query: queries, item: items, query_key: Some(query), item_key: item })
}

/// Whether rows that agree in `key` nearly always agree in `other`.
pub(super) fn determines(key: &Column, other: &Column) -> bool {
    let mut first = vec![None; key.texts.len()];
    let (mut others, mut repeats, mut clashes) = (other.rows().peekable(), 0, 0);
    for entry in key.rows().map(|row| row[0]) {
        while others.next_if(|row| row[0].row < entry.row).is_some() {}
        let text = others.peek().filter(|row| row[0].row == entry.row).map(|row| row[0].text);
        match first[entry.text as usize] {
            None => first[entry.text as usize] = Some(text),
            Some(known) => (repeats, clashes) = (repeats + 1, clashes + usize::from(known != text)),
        }
    }
    repeats > 0 && 100 * clashes <= repeats
}

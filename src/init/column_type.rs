//! What one column holds: ids, lists of them, numbers, or nothing of use.

use std::collections::HashSet;

use super::heuristics::{
    is_code, is_date, is_named_id, is_named_time, is_rising, is_row_number, is_set_of_codes, unit, words,
};
use super::label::{LabelColumn, LabelType};
use super::lists::{self, CellContent, ListGuess};
use super::statistics::{self, Moments, ValueGroup, VarianceTest, signed_log1p};
use super::times::{self, TimeGuess};
use crate::data::{
    Amount, Column, DataLayout, Entry, Format, Number, Profile, are_lists_of_ids, quoted, read_number,
    vector_items,
};
use crate::error::{Error, Result};

const MAX_BUCKETS: usize = 32;
/// Over all columns, so that the net stays within the limits of its text.
const MAX_EDGES: usize = 100_000;
/// An id's value multiplies its row, so a large one would drown the others.
const LARGEST_PLAIN_VALUE: f64 = 20.0;

pub(super) enum ColumnType {
    /// One id in a row.
    Id,
    /// Any number of ids in a row, `each` on average. `values` is the column of their values.
    Bag {
        split: Option<&'static str>,
        value_after: Option<&'static str>,
        values: Option<String>,
        log1p: bool,
        each: f64,
    },
    /// Free text of `each` words on average. With `is_id`, whole cells recur, so it is read in both ways.
    Text {
        ngrams: usize,
        each: f64,
        is_id: bool,
    },
    Time(TimeGuess),
    /// An id such as a month's number, by which the rows are in order. Later rows are likely to have new ones.
    Period,
    /// With `is_id`, its values also differ as ids do, so it is read in both ways. One that rises through the data
    /// may be a clock, so only its ranges are read, which later rows cannot go beyond.
    Number {
        scale: Scale,
        /// For `bucketize` and for `piecewise_linear`. Either may be empty.
        edges: Vec<f64>,
        piece_edges: Vec<f64>,
        is_id: bool,
        is_rising: bool,
        has_gaps: bool,
    },
    /// Several numbers in a row.
    Vector {
        scales: Vec<Scale>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub log1p: bool,
    pub moments: Moments,
}

/// A column's type, or the reason to leave it out.
type TypeOrReason = Result<ColumnType, &'static str>;

pub(super) struct ColumnAnalyzer<'a> {
    pub layout: &'a DataLayout,
    pub profile: &'a Profile,
    pub target: &'a LabelColumn,
}

impl ColumnAnalyzer<'_> {
    pub fn classify(&self, column: &Column, is_id: bool) -> Result<TypeOrReason> {
        let is_single = column.rows().all(|row| row.len() == 1);
        let is_table = self.layout.format.is_table();
        Ok(if column.name.is_empty() {
            Err("no name")
        } else if !self.layout.format.has_lists() && !is_single {
            let name = quoted(column.name.as_bytes());
            return Err(Error::input(format!(
                "two columns are named {name}; rename one, or leave both out with --ignore"
            )));
        } else if is_table && column.rows().count() < self.profile.rows {
            Err("not in every file")
        } else if self.layout.format.has_values() {
            Ok(self.bag(column, None))
        } else if !is_single {
            Ok(self.repeated_numbers(column).filter(|_| !is_id).unwrap_or_else(|| self.bag(column, None)))
        } else if is_id {
            Ok(self.list(column).unwrap_or(ColumnType::Id))
        } else if column.texts.len() == 1
            && column.entries.len() == self.profile.rows
            && self.profile.is_whole()
        {
            Err("the same in every row")
        } else {
            self.single(column)?
        })
    }

    /// A column with one text in a row.
    fn single(&self, column: &Column) -> Result<TypeOrReason> {
        let numbers = column.numbers(self.profile.style);
        let those = |wanted: fn(&Number) -> bool| -> Vec<&(String, usize)> {
            column.texts.iter().zip(&numbers).filter(|(_, number)| wanted(number)).map(|it| it.0).collect()
        };
        let rows = |texts: &[&(String, usize)]| texts.iter().map(|(_, rows)| rows).sum::<usize>();
        let (values, doubtful) = (those(|it| it.value().is_some()), those(|it| *it == Number::Ambiguous));
        let others = those(|it| !matches!(it, Number::Value(_) | Number::Missing));
        let name = quoted(column.name.as_bytes());
        if self.layout.format.has_cells() {
            let groups = || (self.groups(column, &numbers), self.label_variance());
            if let Some(found) = times::find(column, &numbers, groups) {
                return Ok(found.map(ColumnType::Time));
            }
            if are_lists_of_ids(column.filled().map(|(text, _)| text.as_str()))
                && let Some(list) = self.list(column)
            {
                return Ok(Ok(list));
            }
        }
        if !others.is_empty()
            && doubtful.len() == others.len()
            && doubtful.iter().all(|(text, _)| Amount::parse(text).is_some())
        {
            return Err(Error::input(format!(
                "column {name}: {} may have a decimal or a thousands separator; write numbers with a decimal point \
                 and no thousands separator, or name the column in --ids or --ignore",
                quoted(doubtful[0].0.as_bytes())
            )));
        }
        let is_whole = numbers.iter().filter_map(Number::value).all(|value| value.fract() == 0.0);
        // Paddle's slots hold whole numbers only as ids.
        let is_slot = !self.layout.format.has_cells();
        // A log of matches has no label by which to tell a quantity from an id, and needs two columns of ids.
        let is_matched =
            self.is_log_of_matches() && (values.len() > MAX_BUCKETS || self.profile.columns.len() <= 3);
        let looks_like_ids = is_whole
            && (is_slot
                || is_matched
                || is_named_id(&column.name)
                || values.iter().any(|(text, _)| is_code(text)));
        let is_mostly_numbers = (rows(&values) > rows(&others) || values.len() > MAX_BUCKETS)
            && others.len() <= 3 + values.len() / 100;
        if let (Some((text, _)), true) = (others.first(), is_mostly_numbers && !looks_like_ids) {
            let text = quoted(text.as_bytes());
            if is_whole && values.len() <= 8 * MAX_BUCKETS {
                log::warn!("column {name} holds {text} among its numbers, so they are all read as ids");
                return Ok(Ok(ColumnType::Id));
            }
            log::warn!(
                "column {name} holds {text} among its numbers: mend or empty such cells, or name it in --ids"
            );
        }
        if values.is_empty() || looks_like_ids || (!others.is_empty() && !is_mostly_numbers) {
            return Ok(self.text(column));
        }
        let total_rows = self.profile.total_rows.unwrap_or(0).max(self.profile.rows as u64);
        if is_whole && is_row_number(column, &numbers, total_rows) {
            return Ok(Err("it rises with every row"));
        }
        let is_rising = values.len() > MAX_BUCKETS && is_rising(column, |text| numbers[text].value());
        if is_rising && is_named_time(&column.name) {
            return Ok(Err("a clock, which later rows go beyond"));
        }
        let mut currencies = values.iter().filter_map(|(text, _)| Amount::parse(text)?.currency);
        if let Some((one, other)) =
            currencies.next().and_then(|one| Some((one, currencies.find(|&it| it != one)?)))
        {
            log::warn!(
                "column {name} holds amounts in {one} and in {other}, which are read alike; convert them to one currency"
            );
        }
        Ok(Ok(self.number(column, &numbers, is_whole, is_rising)))
    }

    fn text(&self, column: &Column) -> TypeOrReason {
        let texts: Vec<_> = column.filled().collect();
        let filled = || texts.iter().copied();
        let (distinct, rows) = (filled().count(), filled().map(|(_, rows)| rows).sum::<usize>());
        if distinct > MAX_BUCKETS && filled().all(|(text, _)| is_date(text)) {
            times::warn_of_format(column, "its format is not a usual one");
            return Err(times::UNCLEAR_FORMAT);
        }
        let first_unit = texts.first().and_then(|(text, _)| unit(text));
        if distinct > MAX_BUCKETS
            && first_unit.is_some()
            && filled().all(|(text, _)| unit(text) == first_unit)
        {
            let (name, example) = (quoted(column.name.as_bytes()), quoted(texts[0].0.as_bytes()));
            log::warn!(
                "column {name} holds numbers with a unit, such as {example}, which are read as ids; drop the unit"
            );
        }
        match self.vector(column).or_else(|| self.list(column)) {
            Some(kind) => Ok(kind),
            None if distinct == rows && 2 * rows > self.profile.rows && rows > MAX_BUCKETS => {
                Err("no value recurs")
            }
            // A user's one history, which each of their rows repeats.
            None if self.is_log_of_matches() && lists::mean_codes(column) >= 3.0 => {
                let (each, split) = (lists::mean_codes(column), Some(" "));
                Ok(ColumnType::Bag { split, value_after: None, values: None, log1p: false, each })
            }
            None => Ok(ColumnType::Id),
        }
    }

    fn is_log_of_matches(&self) -> bool {
        matches!(self.target.kind, LabelType::Matches)
    }

    fn groups(&self, column: &Column, numbers: &[Number]) -> Vec<ValueGroup> {
        statistics::groups(column, numbers, &self.target.labels, self.target.moments.mean)
    }

    /// The rows of each id that the net will make of a column.
    pub fn groups_as_read(&self, column: &Column, kind: &ColumnType) -> Vec<ValueGroup> {
        let groups = self.groups(column, &column.numbers(self.profile.style));
        match kind {
            ColumnType::Id | ColumnType::Period | ColumnType::Bag { .. } | ColumnType::Text { .. } => groups,
            ColumnType::Vector { .. } | ColumnType::Time(_) => Vec::new(),
            ColumnType::Number { edges, .. } => {
                let mut ranges = vec![ValueGroup::default(); edges.len() + 1];
                for group in groups.iter().filter(|group| !group.value.is_nan()) {
                    let range = &mut ranges[edges.partition_point(|&edge| edge <= group.value)];
                    *range = ValueGroup::join(&[*range, *group]);
                }
                ranges
            }
        }
    }

    pub fn label_variance(&self) -> f64 {
        self.target.moments.std * self.target.moments.std
    }

    fn number(&self, column: &Column, numbers: &[Number], is_whole: bool, is_rising: bool) -> ColumnType {
        let groups = statistics::distinct_values(self.groups(column, numbers));
        let mut is_id = false;
        if is_whole && groups.len() > MAX_BUCKETS {
            let VarianceTest { neighbours_differ, has_trend } =
                statistics::variance_test(&groups, self.label_variance());
            if !has_trend && (neighbours_differ || statistics::is_jagged(&groups)) {
                return ColumnType::Id;
            }
            is_id = neighbours_differ && column.entries.len() >= 10 * groups.len();
        } else if is_whole && is_set_of_codes(&groups) {
            return ColumnType::Id;
        }
        let values: Vec<f64> =
            column.entries.iter().filter_map(|entry| numbers[entry.text as usize].value()).collect();
        let (scale, room) = (Scale::of(&values), MAX_EDGES / self.profile.columns.len());
        let widening = (is_whole && scale.log1p && groups.len() > MAX_BUCKETS)
            .then(|| statistics::widening_bins(&groups));
        let bins =
            widening.filter(|bins| (MAX_BUCKETS / 4..=room).contains(&bins.len())).unwrap_or_else(|| {
                // A few whole numbers may be codes, so each has its own range, however few the rows.
                let wanted = if is_whole && groups.len() <= MAX_BUCKETS {
                    MAX_BUCKETS
                } else {
                    self.profile.rows.isqrt() / 3
                };
                statistics::bins(&groups, wanted.min(room).clamp(2, MAX_BUCKETS))
            });
        let edges = bins.iter().skip(usize::from(bins.len() > 1)).map(|bin| bin[0].value).collect();
        ColumnType::Number {
            scale,
            edges,
            piece_edges: Vec::new(),
            is_id,
            is_rising,
            has_gaps: values.len() < self.profile.rows,
        }
    }

    /// Cells such as `a|b|c`, or free text.
    fn list(&self, column: &Column) -> Option<ColumnType> {
        Some(match self.layout.format.has_cells().then(|| lists::find(column))?? {
            CellContent::Text { ngrams, each, recurs } => ColumnType::Text { ngrams, each, is_id: recurs },
            CellContent::List(ListGuess { split, value_after, largest_value, each }) => ColumnType::Bag {
                split,
                value_after,
                values: None,
                log1p: largest_value > LARGEST_PLAIN_VALUE,
                each,
            },
        })
    }

    /// Cells such as `[0.1, 0.7]`.
    fn vector(&self, column: &Column) -> Option<ColumnType> {
        let style = self.profile.style;
        let read = |text: &str| -> Option<Vec<f64>> {
            vector_items(text.as_bytes(), style.reading)
                .map(|item| read_number(item, style.of_item(item)).value())
                .collect()
        };
        vector_of(&column.filled().map(|(text, _)| read(text)).collect::<Option<Vec<_>>>()?)
    }

    /// A slot that is written several times in a row, each time with a number.
    fn repeated_numbers(&self, column: &Column) -> Option<ColumnType> {
        let numbers = column.numbers(self.profile.style);
        let is_filled =
            |row: &&[Entry]| !matches!(row, [only] if numbers[only.text as usize] == Number::Missing);
        let rows = column
            .rows()
            .filter(is_filled)
            .map(|row| row.iter().map(|entry| numbers[entry.text as usize].value()).collect());
        vector_of(&rows.collect::<Option<Vec<_>>>()?)
    }

    pub fn bag(&self, column: &Column, values: Option<&Column>) -> ColumnType {
        let listed =
            values.iter().flat_map(|values| values.numbers(self.profile.style)).filter_map(|it| it.value());
        let log1p = listed
            .chain(column.values.iter().copied().map(f64::from))
            .any(|value| value.abs() > LARGEST_PLAIN_VALUE);
        let each = column.entries.len() as f64 / self.profile.rows as f64;
        ColumnType::Bag {
            // A list ignores the mark, which lets the model read the same column in text.
            split: (self.layout.format == Format::Parquet).then_some("|"),
            value_after: None,
            values: values.map(|values| values.name.clone()),
            log1p,
            each,
        }
    }

    /// A slot of ids and one of their values, such as `feat_idx` and `feat_value`.
    pub fn paired<'c>(
        &self,
        columns: &[&'c Column],
        ignored: &HashSet<&str>,
    ) -> Option<(&'c Column, &'c Column)> {
        let named = |ends: &[&str]| {
            let has_end = |column: &&&Column| {
                words(&column.name).last().is_some_and(|end| ends.contains(&end.as_str()))
            };
            columns.iter().filter(|column| !ignored.contains(column.name.as_str())).find(has_end).copied()
        };
        let (ids, values) = (named(&["idx", "index", "ids", "id"])?, named(&["value", "values", "val"])?);
        let are_even = ids.entries.iter().map(|it| it.row).eq(values.entries.iter().map(|it| it.row));
        let are_lists = !self.layout.format.has_values() && ids.rows().any(|row| row.len() > 1);
        (are_even && are_lists).then_some((ids, values))
    }
}

impl Scale {
    /// A logarithm tames a long tail.
    fn of(values: &[f64]) -> Self {
        let plain = Moments::of(values.iter().copied());
        let logged = Moments::of(values.iter().map(|&value| signed_log1p(value)));
        let reach = |moments: Moments, of: fn(f64) -> f64| {
            values.iter().map(|&value| (of(value) - moments.mean).abs() / moments.std).fold(0.0, f64::max)
        };
        let (plain_reach, logged_reach) = (reach(plain, |value| value), reach(logged, signed_log1p));
        let log1p = plain_reach > 5.0 && logged_reach < plain_reach;
        let Moments { mean, std } = if log1p { logged } else { plain };
        // Numbers are read as f32, whose rounding must not be magnified.
        let is_flat = std <= 1e-6 * mean.abs() || std < 1e-30;
        Self { log1p, moments: Moments { mean, std: if is_flat { mean.abs().max(1.0) } else { std } } }
    }
}

/// Rows of equally many numbers, not all of them whole.
fn vector_of(rows: &[Vec<f64>]) -> Option<ColumnType> {
    let size = rows.first()?.len();
    if size < 2
        || rows.iter().any(|row| row.len() != size)
        || rows.iter().flatten().all(|it| it.fract() == 0.0)
    {
        return None;
    }
    let place = |place: usize, of: fn(f64) -> f64| rows.iter().map(|row| of(row[place])).collect::<Vec<_>>();
    let log1p = (0..size).any(|at| Scale::of(&place(at, |value| value)).log1p);
    let scale = |at| {
        let Moments { mean, std } =
            Moments::of(place(at, if log1p { signed_log1p } else { |value| value }).into_iter());
        Scale {
            log1p,
            moments: Moments { mean, std: if std > 1e-6 * mean.abs().max(1e-24) { std } else { 1.0 } },
        }
    };
    Some(ColumnType::Vector { scales: (0..size).map(scale).collect() })
}

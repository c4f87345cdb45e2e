//! A sample of some data, held by column, for `init` and `check` to analyse.

use std::collections::{HashMap, HashSet};

use super::cell::{Number, NumberStyle, guess_number_style, read_number};
use super::files::DataSource;
use super::parse::{MAX_COLUMNS, folded};
use super::raw::{self, Cell, Limit};
use super::schema::DataLayout;
use crate::error::{Error, Result};

const LIMIT: Limit = Limit { rows: 200_000, bytes: 32 << 20 };

pub(crate) struct Profile {
    pub rows: usize,
    /// Of all the data: exact if it ends with these rows, estimated if not, and unknown for a stream.
    pub total_rows: Option<u64>,
    /// In the order of their first cells.
    pub columns: Vec<Column>,
    /// The marks of numbers that the layout names, or else those that the rows show.
    pub style: NumberStyle,
}

#[derive(Default)]
pub(crate) struct Column {
    pub name: String,
    /// Each distinct text, in the order of first use, and how often it occurs.
    pub texts: Vec<(String, usize)>,
    /// By rising row. A table has one for each row.
    pub entries: Vec<Entry>,
    /// The values, such as the 0.5 of `3:0.5`, that are neither absent nor 1.
    pub values: Vec<f32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub row: u32,
    /// Its place in `texts`.
    pub text: u32,
    /// 1 if it has none.
    pub value: f32,
}

impl Profile {
    pub fn read(source: &DataSource, layout: &DataLayout) -> Result<Self> {
        let mut columns: Vec<(Column, HashMap<Vec<u8>, u32>)> = Vec::new();
        let mut places: HashMap<Vec<u8>, usize> = HashMap::new();
        let mut place = 0;
        // Each file's header may spell a name in its own way.
        let listed: HashSet<&[u8]> = layout.columns.iter().map(String::as_bytes).collect();
        let by_fold: HashMap<String, &String> =
            layout.columns.iter().map(|name| (folded(name.as_bytes()), name)).collect();
        let own_name = |name: &[u8]| match by_fold.get(&folded(name)) {
            Some(&own) if !listed.contains(name) => own.clone(),
            _ => String::from_utf8_lossy(name).into_owned(),
        };
        let scanned = raw::sample(source, layout, LIMIT, |row, Cell { column, text, value, .. }| {
            let is_at = |place: usize| columns.get(place).is_some_and(|(it, _)| it.name.as_bytes() == column);
            let near = [place, place + 1].into_iter().find(|&place| is_at(place));
            place = match near.or_else(|| places.get(column).copied()) {
                Some(place) => place,
                None if columns.len() > MAX_COLUMNS => return,
                None => {
                    let name = own_name(column);
                    let place = *places.entry(name.clone().into_bytes()).or_insert(columns.len());
                    places.insert(column.to_vec(), place);
                    if place == columns.len() {
                        columns.push((Column { name, ..Column::default() }, HashMap::new()));
                    }
                    place
                }
            };
            let (column, known) = &mut columns[place];
            let text = known.get(text).copied().unwrap_or_else(|| {
                known.insert(text.to_vec(), column.texts.len() as u32);
                column.texts.push((String::from_utf8_lossy(text).into_owned(), 0));
                column.texts.len() as u32 - 1
            });
            column.texts[text as usize].1 += 1;
            column.entries.push(Entry { row: row as u32, text, value: value.unwrap_or(1.0) as f32 });
            column.values.extend(value.filter(|&value| value != 1.0).map(|value| value as f32));
        })?;
        let names = source.patterns.join(", ");
        if scanned.rows == 0 {
            return Err(Error::input(format!("{names} holds no rows")));
        }
        if columns.len() > MAX_COLUMNS {
            return Err(Error::input(format!("{names} has more than the limit of {MAX_COLUMNS} columns")));
        }
        let columns: Vec<Column> = columns.into_iter().map(|(column, _)| column).collect();
        let mut style = layout.number_style();
        if style == NumberStyle::default() && layout.format.has_cells() {
            style = guess_number_style(
                columns.iter().map(|column| column.texts.iter().map(|(text, _)| text.as_str())),
            );
        }
        Ok(Self { rows: scanned.rows as usize, total_rows: scanned.total_rows, columns, style })
    }

    pub fn is_whole(&self) -> bool {
        self.total_rows == Some(self.rows as u64)
    }
}

impl Column {
    /// What each of `texts` is as a number.
    pub fn numbers(&self, style: NumberStyle) -> Vec<Number> {
        self.texts.iter().map(|(text, _)| read_number(text.as_bytes(), style)).collect()
    }

    /// Its texts that do not say "missing", with their counts.
    pub fn filled(&self) -> impl Iterator<Item = &(String, usize)> {
        self.texts
            .iter()
            .filter(|(text, _)| read_number(text.as_bytes(), NumberStyle::default()) != Number::Missing)
    }

    /// The entries of each row that has any.
    pub fn rows(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|one, next| one.row == next.row)
    }

    /// Its texts with their counts, the most frequent first.
    pub fn commonest(&self) -> Vec<(&str, usize)> {
        let mut texts: Vec<_> = self.texts.iter().map(|(text, count)| (text.as_str(), *count)).collect();
        texts.sort_by_key(|&(text, count)| (std::cmp::Reverse(count), text));
        texts
    }
}

//! How one table file is written: its separator, its header, and where each wanted column stands.

use std::collections::HashMap;

use super::cells::{CellSplitter, MAX_COLUMNS, SplitRow};
use super::quoting::{Quoting, Separator};
use crate::data::message::{RowError, quoted};
use crate::data::reading::Reading;
use crate::data::schema::DataLayout;
use crate::error::{Error, Result};

/// How many lines may stand above a header, and how many rows are looked at below it.
const HEAD_RECORDS: usize = 32;
const USUAL_SEPARATORS: [&str; 5] = ["\t", ",", ";", "|", "::"];

#[derive(Clone)]
pub(crate) struct TableLayout {
    pub quoting: Quoting,
    pub names: Vec<String>,
    /// Another number of cells that rows may have, when they and the header differ in empty cells at the end.
    other_width: Option<usize>,
    /// For each wanted column, its place among a row's cells.
    pub(super) places: Vec<usize>,
    /// The header's text, if there is one, and where the rows start.
    pub header: Vec<u8>,
    pub start: usize,
}

/// The records that start the text and are not blank, each with the offset after it.
pub(super) fn first_records(text: &[u8], quoting: Quoting) -> impl Iterator<Item = (&[u8], usize)> {
    let mut start = 0;
    let next = move || {
        let (length, with_end) = quoting.measure(text.get(start..).filter(|rest| !rest.is_empty())?);
        start += with_end;
        Some((&text[start - with_end..][..length], start))
    };
    std::iter::from_fn(next).filter(move |(record, _)| !quoting.is_blank(record))
}

/// The cells of the first records that are not blank.
pub(crate) fn first_rows(head: &[u8], separator: Separator) -> Vec<Vec<String>> {
    let (quoting, mut cells) = (Quoting::new(separator, Reading::default()), CellSplitter::default());
    let split = |(record, _): (&[u8], _)| cells.split_all(record, quoting).texts();
    first_records(head, quoting).take(2 * HEAD_RECORDS).map(split).collect()
}

fn is_comment(record: &[u8]) -> bool {
    record.starts_with(b"#")
}

fn own_quoting(layout: &DataLayout) -> Result<Quoting> {
    let text = layout.table_separator();
    let refusal = || Error::input(format!("{text:?} cannot be a separator; use {}", Separator::RULE));
    Ok(Quoting::new(Separator::new(text).ok_or_else(refusal)?, layout.reading))
}

/// A name without what retyping changes: letter case, the joints between words, and a leading `#`.
pub(crate) fn folded(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    let letters = name.trim_start_matches(['#', '\u{feff}']).chars();
    let kept = letters.filter(|&letter| !letter.is_whitespace() && !"_-".contains(letter));
    kept.flat_map(char::to_lowercase).collect()
}

pub(in crate::data) fn has_column(names: &[String], name: &str) -> bool {
    let name = folded(name.as_bytes());
    names.iter().any(|own| folded(own.as_bytes()) == name)
}

/// The columns that a file may lack, all together: the labels that are not wanted.
pub(super) fn unwanted_labels(labels: &[String], wanted: &[String]) -> Vec<String> {
    labels.iter().filter(|label| !wanted.contains(label)).cloned().collect()
}

impl TableLayout {
    /// A table whose columns are known to be these.
    pub(super) fn of(layout: &DataLayout, names: &[String], wanted: &[String]) -> Result<Self> {
        Self::named(own_quoting(layout)?, names.to_vec(), wanted, "the columns")
    }

    /// Works a file's form out from its first lines. `optional` columns may be absent from a file without a header.
    pub fn find(head: &[u8], layout: &DataLayout, wanted: &[String], optional: &[String]) -> Result<Self> {
        let own = own_quoting(layout)?;
        let others = USUAL_SEPARATORS.into_iter().filter_map(Separator::new);
        let others = others.filter(|&separator| separator != own.separator && separator.find(head).is_some());
        let quotings: Vec<Quoting> =
            [own].into_iter().chain(others.map(|separator| Quoting { separator, ..own })).collect();
        let needs_header = layout.header == Some(true) || layout.columns.is_empty();
        let by_shape = || needs_header.then(|| widest_record(head, own)).flatten();
        let mut table = match named_record(head, &quotings, layout, wanted).or_else(by_shape) {
            Some((quoting, header, start)) => {
                let names = CellSplitter::default().split_all(header, quoting).texts();
                check_width(names.len())?;
                Self { header: header.to_vec(), start, ..Self::named(quoting, names, wanted, "the header")? }
            }
            None => Self::below_comments(head, &quotings, layout, wanted, optional)?,
        };
        table.other_width = table.shared_width(&head[table.start..]);
        Ok(table)
    }

    /// A table with no header, whose first lines are passed over if they start with `#` and are not rows.
    fn below_comments(
        head: &[u8],
        quotings: &[Quoting],
        layout: &DataLayout,
        wanted: &[String],
        optional: &[String],
    ) -> Result<Self> {
        let comments = first_records(head, quotings[0]).take_while(|(record, _)| is_comment(record));
        // Rows may all start so.
        let end = comments.last().map_or(0, |(_, end)| end);
        let start = if head[end..].trim_ascii().is_empty() { 0 } else { end };
        let table = Self::without_header(&head[start..], quotings, layout, wanted, optional)?;
        let mut cells = CellSplitter::default();
        let is_row =
            |(record, _): (&[u8], _)| cells.split_all(record, table.quoting).len() == table.names.len();
        let holds_rows = first_records(&head[..start], table.quoting).any(is_row);
        Ok(Self { start: if holds_rows { 0 } else { start }, ..table })
    }

    fn without_header(
        head: &[u8],
        quotings: &[Quoting],
        layout: &DataLayout,
        wanted: &[String],
        optional: &[String],
    ) -> Result<Self> {
        let all = &layout.columns;
        let unlabelled: Vec<String> = all.iter().filter(|name| !optional.contains(name)).cloned().collect();
        let mut cells = CellSplitter::default();
        for &quoting in quotings {
            let rows = first_records(head, quoting).take(HEAD_RECORDS);
            let mut widths: Vec<usize> = rows.map(|(row, _)| cells.split_all(row, quoting).len()).collect();
            if widths.is_empty() {
                widths.extend(
                    head.split(|byte| b"\r\n".contains(byte))
                        .filter_map(|line| quoting.empty_cells(line))
                        .max(),
                );
            }
            check_width(widths.first().copied().unwrap_or(0))?;
            // One full row shows that the labels are there, and that shorter rows are damaged.
            for names in [all, &unlabelled] {
                if widths.contains(&names.len()) && (quoting == quotings[0] || names.len() > 1) {
                    return Self::named(quoting, names.clone(), wanted, "data(columns=...)");
                }
            }
            if widths.iter().all(|&width| width > 1) && quoting == quotings[0] {
                break;
            }
        }
        Self::named(quotings[0], all.clone(), wanted, "data(columns=...)")
    }

    fn named(quoting: Quoting, names: Vec<String>, wanted: &[String], source: &str) -> Result<Self> {
        let places = places_of(&names, wanted, source)?;
        Ok(Self { quoting, names, other_width: None, places, header: Vec::new(), start: 0 })
    }

    /// The number of cells in all first rows, if only empty cells set it apart from the number of names.
    fn shared_width(&self, rows: &[u8]) -> Option<usize> {
        let named = self.names.iter().rposition(|name| !name.is_empty())? + 1;
        let (mut cells, mut shared) = (CellSplitter::default(), None);
        for (record, _) in first_records(rows, self.quoting).take(HEAD_RECORDS) {
            let row = cells.split_all(record, self.quoting);
            let fits = (named..=MAX_COLUMNS).contains(&row.len())
                && row.len() != self.names.len()
                && self.ends_empty(row);
            if !fits || *shared.get_or_insert(row.len()) != row.len() {
                return None;
            }
        }
        shared
    }

    #[inline]
    pub(super) fn fits(&self, row: SplitRow<'_>) -> bool {
        row.unclosed.is_none()
            && (row.len() == self.names.len()
                || (Some(row.len()) == self.other_width && self.ends_empty(row)))
    }

    /// Makes a record of empty cells a row, if it has as many as the others.
    pub(super) fn keep_empty_rows(&mut self) {
        self.quoting.empty_row_widths = [self.names.len(), self.other_width.unwrap_or(0)];
    }

    /// Whether it has a header, or one of the first rows has a cell for each name.
    pub(super) fn fits_head(&self, head: &[u8]) -> bool {
        let (mut cells, mut rows) =
            (CellSplitter::default(), first_records(&head[self.start..], self.quoting));
        !self.header.is_empty()
            || rows.by_ref().take(HEAD_RECORDS).any(|(row, _)| self.fits(cells.split_all(row, self.quoting)))
    }

    /// What named its columns, for a message.
    pub(super) fn source(&self) -> &'static str {
        if self.header.is_empty() { "data(columns=...)" } else { "the header" }
    }

    fn ends_empty(&self, row: SplitRow<'_>) -> bool {
        row.cells().skip(self.names.len()).all(<[u8]>::is_empty)
    }

    /// Calls `read` with the cells of the record that is the first `length` bytes of `text`.
    #[inline]
    pub fn split<T>(
        &self,
        cells: &mut CellSplitter,
        text: &[u8],
        length: usize,
        read: impl FnOnce(SplitRow<'_>) -> Result<T, RowError>,
    ) -> Result<T, RowError> {
        let most = self.names.len().max(self.other_width.unwrap_or(0));
        let mut row = cells.split(text, length, self.quoting, most);
        if row.has_doubtful_escapes || (!self.fits(row) && self.quoting.backslashes) {
            row = cells.split(text, length, Quoting { backslashes: false, ..self.quoting }, most);
        }
        if !self.fits(row) {
            row = cells.split_literally(&text[..length], self.quoting, most);
            if !self.fits(row) {
                return Err(self.misfit(row, &text[..length], most));
            }
        }
        read(row)
    }

    #[cold]
    fn misfit(&self, row: SplitRow<'_>, record: &[u8], most: usize) -> RowError {
        let name = |place: usize| {
            self.names.get(place).map_or((place + 1).to_string(), |name| quoted(name.as_bytes()))
        };
        if let Some(place) = row.unclosed {
            let cell = quoted(row.cell(place));
            return format!(
                "column {}: the quote in {cell} is never closed; close it, or double it inside a quoted cell",
                name(place)
            );
        }
        let (found, expected) = (row.len(), self.names.len());
        let source = self.source();
        let separator = quoted(self.quoting.separator.as_bytes());
        let detail = match found {
            1 => format!("{} has no {separator}; check the net's data(format=, separator=)", quoted(record)),
            _ if found < expected => {
                format!("it ends at {}, before column {}", quoted(row.cell(found - 1)), name(found))
            }
            _ => format!(
                "{} follows the last column, {}; quote any cell that holds {separator}",
                quoted(row.cell(expected)),
                name(expected.saturating_sub(1))
            ),
        };
        let count = if found > most + 63 { format!("over {}", most + 63) } else { found.to_string() };
        format!(
            "the row has {count} {} but {source} has {expected}: {detail}",
            if found == 1 { "cell" } else { "cells" }
        )
    }
}

/// Where each wanted column stands among the names, which `source` gave.
pub(super) fn places_of(names: &[String], wanted: &[String], source: &str) -> Result<Vec<usize>> {
    let mut by_fold: HashMap<String, Vec<usize>> = HashMap::new();
    if names != wanted {
        for (place, name) in names.iter().enumerate() {
            by_fold.entry(folded(name.as_bytes())).or_default().push(place);
        }
    }
    let place = |(index, column): (usize, &String)| {
        if by_fold.is_empty() && !names.is_empty() {
            return Ok(index);
        }
        let alike = by_fold.get(&folded(column.as_bytes())).map_or(&[][..], Vec::as_slice);
        let exact: Vec<usize> = alike.iter().copied().filter(|&place| names[place] == *column).collect();
        let column = quoted(column.as_bytes());
        match if exact.is_empty() { alike } else { &exact } {
            [place] => Ok(*place),
            [] => Err(Error::input(format!(
                "there is no column {column} in {source}: {}; rename the column, or check the net's data(...)",
                listed(names)
            ))),
            [first, second, ..] => Err(Error::input(format!(
                "columns {} and {} of {source} are both named {column}; rename one",
                first + 1,
                second + 1
            ))),
        }
    };
    wanted.iter().enumerate().map(place).collect()
}

pub(crate) fn check_width(cells: usize) -> Result<()> {
    if cells <= MAX_COLUMNS {
        return Ok(());
    }
    Err(Error::input(format!(
        "it has more than the limit of {MAX_COLUMNS} columns; a sparse format such as libsvm suits such data"
    )))
}

fn listed(names: &[String]) -> String {
    const SHOWN: usize = 50;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| quoted(name.as_bytes())).collect();
    shown.join(", ") + if names.len() > SHOWN { ", ..." } else { "" }
}

/// The first record with the most names of the net's columns, if it has enough to be a header.
fn named_record<'a>(
    head: &'a [u8],
    quotings: &[Quoting],
    layout: &DataLayout,
    wanted: &[String],
) -> Option<(Quoting, &'a [u8], usize)> {
    let needs_header = layout.header == Some(true) || layout.columns.is_empty();
    let mut known: Vec<String> =
        layout.columns.iter().chain(wanted).map(|name| folded(name.as_bytes())).collect();
    // Names such as 1 and 2 also turn up as data.
    known.retain(|name| needs_header || name.contains(char::is_alphabetic));
    known.sort();
    known.dedup();
    let (mut cells, mut best, mut best_count) = (CellSplitter::default(), None, 0);
    for &quoting in quotings {
        let mut fullest_above = 0;
        for (record, end) in first_records(head, quoting).take(HEAD_RECORDS) {
            let row = cells.split_all(record, quoting);
            let filled = row.filled();
            // What stands above a header is a title only if it is narrower. Rows are never passed over.
            if filled > fullest_above || (needs_header && filled == fullest_above && filled <= 2) {
                let words = row.cells().filter(|cell| needs_header || cell.iter().any(|&byte| byte > b'9'));
                let mut found: Vec<usize> =
                    words.filter_map(|cell| known.binary_search(&folded(cell)).ok()).collect();
                found.sort_unstable();
                found.dedup();
                let count = found.len();
                let enough = needs_header
                    || (count >= 2 && (2 * count > filled || count >= wanted.len()))
                    || (layout.header.is_none() && count == filled);
                if enough && count > best_count {
                    (best, best_count) = (Some((quoting, record, end)), count);
                }
            }
            if best_count == known.len()
                || (best.is_none()
                    && !needs_header
                    && !is_comment(record)
                    && row.len() == layout.columns.len()
                    && filled > 2)
            {
                return best;
            }
            if !is_comment(record) {
                fullest_above = fullest_above.max(filled);
            }
        }
    }
    best
}

/// The header of a file whose names are unknown: the first record that is about as full as its rows.
fn widest_record(head: &[u8], quoting: Quoting) -> Option<(Quoting, &[u8], usize)> {
    let mut cells = CellSplitter::default();
    let mut filled = |record: &[u8]| cells.split_all(record, quoting).filled();
    let records: Vec<_> = first_records(head, quoting)
        .take(2 * HEAD_RECORDS)
        .map(|(record, end)| (filled(record), record, end))
        .collect();
    let mut counts: Vec<usize> = records.iter().map(|record| record.0).collect();
    counts.sort_unstable();
    let usual = *counts.get(counts.len() * 3 / 4)?;
    let (_, record, end) = records.into_iter().find(|it| it.0 + 1 >= usual && 2 * it.0 > usual)?;
    Some((quoting, record, end))
}

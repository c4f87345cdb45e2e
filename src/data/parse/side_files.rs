//! Gives the rows of a libsvm file the queries and weights that the files beside it list.

use std::io::Write;
use std::path::Path;

use super::records::{Chunk, ReadStatus, Records};
use crate::data::files::{Input, Location, SidePaths};
use crate::data::message::{RowError, quoted};
use crate::error::{Error, Result};

/// The numbers in a text file, one a line.
struct NumberLines {
    records: Records,
    chunk: Chunk,
    used: usize,
    has_ended: bool,
}

impl NumberLines {
    fn open(path: &Path) -> Result<Self> {
        let records = Records::new(Input::open(&Location::File(path.into()), None)?);
        Ok(Self { records, chunk: Chunk::default(), used: 0, has_ended: false })
    }

    /// The next number, which must be `what` by `is_valid`.
    fn next(&mut self, what: &str, is_valid: impl Fn(f64) -> bool) -> Result<Option<f64>> {
        while self.used == self.chunk.records.len() {
            if self.has_ended {
                return Ok(None);
            }
            (self.has_ended, self.used) = (self.records.next(&mut self.chunk)? == ReadStatus::End, 0);
        }
        let record = self.chunk.records[self.used];
        self.used += 1;
        let text = self.chunk.text[record.start..record.end].trim_ascii();
        let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok()).filter(|&it| is_valid(it));
        let origin = &self.records.input.origin;
        let error =
            || Error::input(format!("{origin}, line {}: {} is not {what}", record.line, quoted(text)));
        number.map(Some).ok_or_else(error)
    }

    fn next_size(&mut self) -> Result<Option<u64>> {
        let is_count = |number: f64| (0.0..=f64::from(u32::MAX)).contains(&number) && number.fract() == 0.0;
        Ok(self.next("a query's number of rows", is_count)?.map(|size| size as u64))
    }

    fn next_weight(&mut self) -> Result<Option<f64>> {
        self.next("a weight of 0 or more", |number| (0.0..=f64::from(f32::MAX)).contains(&number))
    }
}

/// What the side files say of one row.
#[derive(Clone, Copy, Default)]
pub(crate) struct SideValues {
    /// From 1.
    query: Option<u64>,
    weight: Option<f64>,
}

impl SideValues {
    /// Writes a row as it would be with these values in it: `label qid:query weight:weight ...`.
    /// With a key, queries are named apart from those of other files.
    pub fn insert(self, row: &[u8], file_key: Option<u32>, out: &mut Vec<u8>) -> Result<(), RowError> {
        let row = row.trim_ascii_start();
        let (label, rest) = row.split_at(row.iter().position(u8::is_ascii_whitespace).unwrap_or(row.len()));
        let has = |name: &[u8]| {
            rest.trim_ascii_start().split(u8::is_ascii_whitespace).take(2).any(|word| word.starts_with(name))
        };
        if (self.query.is_some() && has(b"qid:")) || (self.weight.is_some() && has(b"weight:")) {
            return Err(
                "the row has its own qid or weight, and so has a file beside this one; remove that file"
                    .into(),
            );
        }
        out.clear();
        out.extend_from_slice(label);
        // Writing to memory cannot fail.
        let _ = self.query.map(|query| match file_key {
            Some(key) => write!(out, " qid:{key:08x}-{query}"),
            None => write!(out, " qid:{query}"),
        });
        let _ = self.weight.map(|weight| write!(out, " weight:{weight}"));
        out.extend_from_slice(rest);
        Ok(())
    }
}

/// Goes through the side files in step with their data file.
pub(crate) struct SideFiles {
    sizes: Option<NumberLines>,
    weights: Option<NumberLines>,
    /// XGBoost weighs queries where there are any, and LightGBM always weighs rows.
    weighs_queries: bool,
    /// How many rows the files describe, and a phrase that names them.
    rows: u64,
    names: String,
    next_row: u64,
    rows_left_in_query: u64,
    values: SideValues,
}

impl SideFiles {
    /// Checks all their lines. `None` if there are no side files.
    pub fn open(paths: &SidePaths) -> Result<Option<Self>> {
        let open = |path: &Option<std::path::PathBuf>| path.as_deref().map(NumberLines::open).transpose();
        let (mut queries, mut grouped_rows, mut weights) = (0, 0, 0);
        if let Some(mut lines) = open(&paths.groups)? {
            while let Some(size) = lines.next_size()? {
                (queries, grouped_rows) = (queries + 1, grouped_rows + size);
            }
        }
        if let Some(mut lines) = open(&paths.weights)? {
            while lines.next_weight()?.is_some() {
                weights += 1;
            }
        }
        let rows = match (&paths.groups, &paths.weights) {
            (None, None) => return Ok(None),
            (None, Some(_)) => weights,
            (Some(groups), Some(path)) if weights != queries && weights != grouped_rows => {
                return Err(Error::input(format!(
                    "{} has {weights} weights, but {} lists {queries} queries of {grouped_rows} rows; \
                     give one weight for each row or for each query",
                    path.display(),
                    groups.display()
                )));
            }
            (Some(_), _) => grouped_rows,
        };
        Ok(Some(Self {
            sizes: open(&paths.groups)?,
            weights: open(&paths.weights)?,
            weighs_queries: weights != rows,
            rows,
            names: paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" and "),
            next_row: 0,
            rows_left_in_query: 0,
            values: SideValues::default(),
        }))
    }

    /// The values of the row with this number, which is above any asked for before.
    pub fn values(&mut self, row: u64) -> Result<SideValues> {
        if row >= self.rows {
            return Err(self.mismatch("more"));
        }
        while self.next_row <= row {
            while let Some(sizes) = self.sizes.as_mut().filter(|_| self.rows_left_in_query == 0) {
                self.rows_left_in_query = sizes.next_size()?.ok_or_else(|| self.mismatch("more"))?;
                self.values.query = Some(self.values.query.unwrap_or(0) + 1);
                if self.weighs_queries {
                    self.next_weight()?;
                }
            }
            if !self.weighs_queries {
                self.next_weight()?;
            }
            self.rows_left_in_query = self.rows_left_in_query.saturating_sub(1);
            self.next_row += 1;
        }
        Ok(self.values)
    }

    fn next_weight(&mut self) -> Result<()> {
        self.values.weight = self.weights.as_mut().map(NumberLines::next_weight).transpose()?.flatten();
        Ok(())
    }

    /// Checks the number of rows that the data file turned out to have.
    pub fn finish(&self, rows: u64) -> Result<()> {
        if rows == self.rows { Ok(()) } else { Err(self.mismatch(rows)) }
    }

    fn mismatch(&self, found: impl std::fmt::Display) -> Error {
        Error::input(format!(
            "by {}, the data file has {} rows, but it has {found}; write them again together",
            self.names, self.rows
        ))
    }
}

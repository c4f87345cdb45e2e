//! Parses JSON objects that come one at a time, each of which stands for a row of the net's own format.

use super::encoder::Encoder;
use super::row::RowColumns;
use super::tokens::{SortedTokens, TokenSorter};
use crate::batch::Batch;
use crate::data::formats::DataToken;
use crate::data::message::{RowError, quoted};
use crate::data::schema::Schema;
use crate::error::{Error, Result};

pub(crate) struct ObjectParser {
    encoder: Encoder,
    sorter: TokenSorter,
    is_table: bool,
    row: RowInContext,
    context_error: Option<RowError>,
}

/// An object's tokens, and those that it shares with others.
#[derive(Default)]
struct RowInContext {
    own: SortedTokens,
    context: Option<SortedTokens>,
    is_first_of_batch: bool,
}

impl RowInContext {
    fn context_with(&self, column: usize) -> Option<&SortedTokens> {
        self.context.as_ref().filter(|context| !context.lacks(column))
    }

    fn source(&self, column: usize) -> &SortedTokens {
        self.context_with(column).unwrap_or(&self.own)
    }
}

impl RowColumns for RowInContext {
    fn tokens(&self, column: usize) -> impl ExactSizeIterator<Item = DataToken<'_>> {
        self.source(column).tokens(column)
    }

    fn lacks(&self, column: usize) -> bool {
        self.source(column).lacks(column)
    }

    fn repeats(&self, column: usize) -> bool {
        !self.is_first_of_batch && self.context_with(column).is_some()
    }
}

impl ObjectParser {
    pub fn new(schema: &Schema) -> Self {
        let encoder = Encoder::new(schema, &[]);
        Self {
            sorter: TokenSorter::new(schema.layout.clone(), Vec::new(), &encoder.columns, true),
            encoder,
            is_table: schema.layout.format.is_table(),
            row: RowInContext::default(),
            context_error: None,
        }
    }

    /// Those that the schema reads.
    pub fn columns(&self) -> &[String] {
        &self.encoder.columns
    }

    /// Gives the rows from here on the columns of this object, or none if the text is empty.
    /// All the rows of a batch must have the same context.
    pub fn set_context(&mut self, object: &[u8]) {
        self.row.context = (!object.is_empty()).then(SortedTokens::default);
        self.context_error = self.row.context.as_mut().and_then(|it| self.sorter.sort(object, it).err());
    }

    /// Adds one row. A bad one leaves the batch as it was.
    pub fn push(&mut self, object: &[u8], batch: &mut Batch) -> Result<()> {
        self.row.is_first_of_batch = batch.rows == 0;
        if batch.rows == 0 && self.row.context.is_some() && self.context_error.is_none() {
            batch.shared =
                Some(self.encoder.shared_columns(|column| self.row.context_with(column).is_some()));
        }
        self.sort(object).and_then(|()| self.encoder.push(&self.row, false, batch)).map_err(Error::input)
    }

    fn sort(&mut self, object: &[u8]) -> Result<(), RowError> {
        if let Some(error) = &self.context_error {
            return Err(format!("in the context, {error}"));
        }
        let (columns, own) = (&self.encoder.columns, &mut self.row.own);
        match (&columns[..], object.trim_ascii_start()) {
            // The value of the only column may stand alone.
            ([only], [first, ..]) if *first != b'{' => {
                let name = serde_json::Value::from(only.as_str()).to_string();
                self.sorter.sort(&[b"{", name.as_bytes(), b":", object, b"}"].concat(), own)?;
            }
            _ => self.sorter.sort(object, own)?,
        }
        let (row, mut all) = (&self.row, 0..columns.len());
        if let Some(context) = &row.context
            && let Some(column) = all.clone().find(|&column| !context.lacks(column) && !row.own.lacks(column))
        {
            return Err(self.encoder.at(column)("the context has it too; give it in one place".into()));
        }
        match columns.first() {
            Some(first) if self.is_table && all.all(|column| row.lacks(column)) => Err(format!(
                "it has none of the columns that the model reads, such as {}",
                quoted(first.as_bytes())
            )),
            _ => Ok(()),
        }
    }

    /// The columns that the row which was added last did not name.
    pub fn lacking(&self) -> impl Iterator<Item = &String> {
        self.columns().iter().enumerate().filter(|&(column, _)| self.row.lacks(column)).map(|(_, name)| name)
    }
}

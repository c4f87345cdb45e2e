//! Data from its start.

use super::file::{Cell, CellVisitor, RawFile};
use crate::data::files::{DataSource, Input};
use crate::data::parse::{Records, check_text};
use crate::data::schema::DataLayout;
use crate::error::{Error, Result};

const HEAD_BYTES: usize = 64 << 10;

/// The first whole lines of the first file that is not blank, as UTF-8.
pub(crate) fn head(source: &DataSource) -> Result<Vec<u8>> {
    for (location, _) in source.locations(0)? {
        let mut records = Records::new(Input::peek(&location, source.pipe_command.as_deref(), HEAD_BYTES)?);
        let (head, _) = records.head()?;
        check_text(head).map_err(|error| error.at(&location))?;
        if !head.trim_ascii().is_empty() {
            return Ok(head.to_vec());
        }
    }
    Err(Error::input(format!("{} holds no rows", source.patterns.join(", "))))
}

/// Gives `visit` each cell of every row, with its row's number from 0.
pub(crate) fn scan(source: &DataSource, layout: &DataLayout, visit: impl FnMut(u64, Cell<'_>)) -> Result<()> {
    let mut visitor = CellVisitor::new(source, layout, visit);
    for (number, (location, _)) in source.locations(0)?.iter().enumerate() {
        let mut file = RawFile::open(source, layout, location, number)?;
        let syntax = file.syntax.clone();
        while file.read_some(|record, line| visitor.visit(&syntax, record, Some(line)))? {}
    }
    Ok(())
}

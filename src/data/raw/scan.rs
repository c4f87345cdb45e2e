//! All of the data, from its start.

use super::added::hidden_folders;
use super::file::RawFile;
use super::joins::join_tables;
use super::visitor::{Cell, CellVisitor};
use crate::data::files::{DataSource, Location};
use crate::data::parse::AddedColumns;
use crate::data::schema::DataLayout;
use crate::error::Result;

/// Gives `visit` each cell of every row, with its row's number from 0.
pub(crate) fn scan(source: &DataSource, layout: &DataLayout, visit: impl FnMut(u64, Cell<'_>)) -> Result<()> {
    let locations: Vec<Location> = source.locations(0)?.into_iter().map(|(location, _)| location).collect();
    let mut visitor = CellVisitor::new(source.max_bad_rows, hidden_folders(&locations, layout), visit);
    let joins = join_tables(source)?;
    for (number, location) in locations.iter().enumerate() {
        let mut file =
            RawFile::open(source, layout, (location, number), AddedColumns::new(location, &joins))?;
        let syntax = file.syntax.clone();
        while file.read_some(|record, line| visitor.visit(&syntax, record, Some(line)))? {}
    }
    Ok(())
}

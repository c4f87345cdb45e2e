//! What folders and joins add to a source, for one who has no net to say which columns are wanted.

use super::head::{Head, first_head};
use super::joins::join_tables;
use crate::data::cell::NumberStyle;
use crate::data::files::{DataSource, Location, partition_cells};
use crate::data::parse::{AddedColumns, has_column, shown_number_style};
use crate::data::schema::{DataLayout, Schema};
use crate::error::Result;

/// The columns of the first file's folders: those whose cell differs in some other file, and the rest.
/// A folder such as `split=train`, which all files are in, says nothing about a row.
fn folder_columns(locations: &[Location]) -> [Vec<String>; 2] {
    let cells = |location: &Location| location.path().map(|path| partition_cells(path)).unwrap_or_default();
    let first = locations.first().map(cells).unwrap_or_default();
    let mut constant = first.clone();
    locations.iter().map(cells).for_each(|other| constant.retain(|cell| other.contains(cell)));
    let varying = first.into_iter().filter(|cell| !constant.contains(cell)).collect();
    [varying, constant].map(|cells| cells.into_iter().map(|(name, _)| name).collect())
}

/// The columns of folders that a look at the data leaves out: the constant ones that the layout does not list.
pub(super) fn hidden_folders(locations: &[Location], layout: &DataLayout) -> Vec<String> {
    let [_, mut constant] = folder_columns(locations);
    constant.retain(|name| !has_column(&layout.columns, name));
    constant
}

/// The columns that rows with these of their own get from folders and joins, as a sample names them.
pub(crate) fn added_columns(source: &DataSource, own: &[String]) -> Result<Vec<String>> {
    let locations: Vec<Location> = source.locations(0)?.into_iter().map(|(location, _)| location).collect();
    let [mut added, constant] = folder_columns(&locations);
    added.retain(|name| !has_column(own, name));
    for table in join_tables(source)? {
        for (column, name) in table.columns.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let is_taken = has_column(own, name) || has_column(&added, name) || has_column(&constant, name);
            let name = if is_taken { table.full_name(column) } else { name.clone() };
            added.extend((!has_column(own, &name) && !has_column(&added, &name)).then_some(name));
        }
    }
    Ok(added)
}

/// The marks of numbers that the first rows show, if the data is a table of text.
pub(crate) fn number_style(schema: &Schema, source: &DataSource) -> Option<NumberStyle> {
    let (Head::Text(head), location) = first_head(source).ok()? else { return None };
    shown_number_style(schema, &head, &AddedColumns::new(&location, &join_tables(source).ok()?))
}

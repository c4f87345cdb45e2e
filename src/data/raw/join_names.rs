//! The columns of a join's files, which may spell a name in several ways, repeat it, or lack it.

use std::collections::HashMap;

use crate::data::files::Location;
use crate::data::join::JoinTable;
use crate::data::message::quoted;
use crate::data::parse::folded;

/// Until all rows are read, each spelling is a column of the table.
#[derive(Default)]
pub(super) struct JoinNames {
    /// Each spelling's column, or `None` for the key.
    places: HashMap<Vec<u8>, Option<usize>>,
    /// For each column, the first whose name matches its own as in a header.
    firsts: Vec<usize>,
    by_folded_name: HashMap<String, usize>,
    /// For each column, the last row that had it.
    last_rows: Vec<Option<u64>>,
    /// For each first column, the last row that had any of its spellings, and whether some row had two.
    uses: Vec<(Option<u64>, bool)>,
    /// The file with the fewest names, and its first columns.
    narrowest: Option<(Location, Vec<usize>)>,
}

impl JoinNames {
    /// Notes a cell or a list's item in this row, and gives its column, or `None` for the key.
    pub fn place(&mut self, name: &[u8], row: u64, is_item: bool, table: &mut JoinTable) -> Option<usize> {
        let column = self.places.get(name).copied().unwrap_or_else(|| self.add(name, table))?;
        if self.last_rows[column].replace(row) != Some(row) {
            let (last_row, has_two) = &mut self.uses[self.firsts[column]];
            *has_two |= last_row.replace(row) == Some(row);
        } else if !is_item {
            table.repeated.insert(column);
        }
        Some(column)
    }

    fn add(&mut self, name: &[u8], table: &mut JoinTable) -> Option<usize> {
        let (folded_name, next) = (folded(name), table.columns.len());
        let place = (folded_name != folded(table.key.as_bytes())).then_some(next);
        if place.is_some() {
            table.columns.push(String::from_utf8_lossy(name).into_owned());
            self.firsts.push(*self.by_folded_name.entry(folded_name).or_insert(next));
            self.last_rows.push(None);
            self.uses.push((None, false));
        }
        *self.places.entry(name.into()).or_insert(place)
    }

    /// For a file that has rows, each with all of its columns.
    pub fn end_file(&mut self, location: &Location, first_row: u64) {
        let own: Vec<_> =
            (0..self.uses.len()).filter(|&first| self.uses[first].0 >= Some(first_row)).collect();
        if self.narrowest.as_ref().is_none_or(|(_, fewest)| own.len() < fewest.len()) {
            self.narrowest = Some((location.clone(), own));
        }
    }

    /// Makes one column of the spellings of a name, unless some row has two of them. The others lose their names.
    pub fn finish(self, table: &mut JoinTable) {
        if let Some((location, own)) = &self.narrowest
            && let Some(&lacking) = self
                .firsts
                .iter()
                .find(|&&it| own.binary_search(&it).is_err() && !table.columns[it].is_empty())
        {
            let (flag, name) = (&table.flag, quoted(table.columns[lacking].as_bytes()));
            log::warn!("{flag}: {location} lacks another file's column {name}, so its rows get empty cells");
        }
        let merged =
            |column: usize| Some(self.firsts[column]).filter(|&it| !self.uses[it].1).unwrap_or(column);
        let others: Vec<usize> = (0..self.firsts.len()).filter(|&column| merged(column) != column).collect();
        if others.is_empty() {
            return;
        }
        others.into_iter().for_each(|column| table.columns[column].clear());
        table.repeated = table.repeated.iter().map(|&column| merged(column)).collect();
        table.tokens.iter_mut().for_each(|token| token.column = merged(token.column.into()) as u16);
        for &[start, end] in table.rows.values() {
            table.tokens[start as usize..end as usize].sort_by_key(|token| token.column);
        }
    }
}

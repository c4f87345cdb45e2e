//! Reads the files of `--join` into memory.

use std::cell::RefCell;
use std::sync::Arc;

use super::file::{RawFile, RecordForm};
use super::head::{Head, head_of};
use super::join_names::JoinNames;
use super::visitor::{Cell, CellVisitor};
use crate::data::files::DataSource;
use crate::data::formats::starts_with_object;
use crate::data::join::{Join, JoinTable, JoinToken};
use crate::data::message::{RowError, quoted};
use crate::data::parquet::ColumnTypes;
use crate::data::parse::{AddedColumns, MAX_COLUMNS, no_key, value_key};
use crate::data::schema::{DataLayout, Format};
use crate::error::{Error, Result};

/// The tables of a source's joins, which are read when they are first asked for.
pub(in crate::data) fn join_tables(source: &DataSource) -> Result<Vec<Arc<JoinTable>>> {
    source.joins.iter().map(|join| join.table.get_or_init(|| read(join).map(Arc::new)).clone()).collect()
}

fn read(join: &Join) -> Result<JoinTable> {
    let source = DataSource { patterns: vec![join.path.clone()], ..DataSource::default() };
    let table = JoinTable { flag: format!("{join:?}"), key: join.column.clone(), ..JoinTable::default() };
    let builder = RefCell::new(TableBuilder { table, ..TableBuilder::default() });
    let mut visitor = CellVisitor::new(0, Vec::new(), |_, cell: Cell<'_>| builder.borrow_mut().add(cell));
    let (locations, mut types) = (source.locations(0)?, ColumnTypes::default());
    source.require_files(!locations.is_empty())?;
    for (number, (location, _)) in locations.iter().enumerate() {
        if !location.is_file() {
            return Err(Error::input(format!("{join:?}: {location} is no file; save it as one")));
        }
        let format = match head_of(location, None)? {
            None => continue,
            Some(Head::Text(head)) if starts_with_object(&head) => Format::Jsonl,
            Some(_) => Format::Csv,
        };
        let columns = vec![join.column.clone()];
        let layout = DataLayout { format, columns, header: Some(true), ..DataLayout::default() };
        let mut file = RawFile::open(&source, &layout, (location, number), AddedColumns::new(location, &[]))?;
        file.compare_types(&mut types);
        let (syntax, first_row) = (file.syntax.clone(), builder.borrow().row);
        while file.read_some(|record, line| {
            visitor.visit(&syntax, record, Some(line))?;
            let mut builder = builder.borrow_mut();
            if builder.keys == 0 && !matches!(syntax.form, RecordForm::Tokens(_)) {
                return Err(no_key(&builder.table).at(location));
            }
            builder.end_row().map_err(|fault| syntax.error(line, &fault))
        })? {}
        let builder = &mut *builder.borrow_mut();
        // A line of JSON may leave out any column.
        if builder.row > first_row && !matches!(syntax.form, RecordForm::Tokens(_)) {
            builder.names.end_file(location, first_row);
        }
    }
    let TableBuilder { mut table, names, checksum, .. } = builder.into_inner();
    if table.rows.is_empty() {
        let key = quoted(table.key.as_bytes());
        return Err(Error::input(format!("{join:?}: it has no row with a key in a column {key}")));
    }
    names.finish(&mut table);
    table.text.shrink_to_fit();
    table.tokens.shrink_to_fit();
    table.checksum = checksum.finalize();
    Ok(table)
}

#[derive(Default)]
struct TableBuilder {
    table: JoinTable,
    names: JoinNames,
    /// Of the row that is being read: its number, its first token, its key, and how many it has.
    row: u64,
    row_start: usize,
    key: Vec<u8>,
    keys: usize,
    checksum: crc32fast::Hasher,
}

impl TableBuilder {
    fn add(&mut self, Cell { column, text, is_item, is_typed, .. }: Cell<'_>) {
        let table = &mut self.table;
        let place = self.names.place(column, self.row, is_item, table);
        [column, b"\0", text, b"\0"].iter().for_each(|bytes| self.checksum.update(bytes));
        match place {
            None => {
                text.clone_into(&mut self.key);
                self.keys += 1;
            }
            Some(_) if text.is_empty() && !is_item => {}
            Some(place) => {
                let start = table.text.len() as u32;
                table.text.extend_from_slice(text);
                table.has_invalid_utf8 |= str::from_utf8(text).is_err();
                let text = [start, table.text.len() as u32];
                table.tokens.push(JoinToken { text, column: place as u16, is_item, is_typed });
            }
        }
    }

    fn end_row(&mut self) -> Result<(), RowError> {
        self.row += 1;
        let (table, keys) = (&mut self.table, std::mem::take(&mut self.keys));
        let at_key = |problem: &str| format!("column {}: {problem}", quoted(table.key.as_bytes()));
        if table.columns.len() > MAX_COLUMNS || table.text.len().max(table.tokens.len()) > u32::MAX as usize {
            return Err(format!(
                "{} passes the limit of {MAX_COLUMNS} columns or 4 GiB of text; join the files beforehand",
                table.flag
            ));
        }
        if keys > 1 {
            return Err(at_key(&format!("the row has {keys} keys, but {} needs one", table.flag)));
        }
        // As in SQL, an empty key matches nothing.
        if keys == 0 || self.key.is_empty() {
            table.tokens.truncate(self.row_start);
            return Ok(());
        }
        table.tokens[self.row_start..].sort_by_key(|token| token.column);
        let tokens = [std::mem::replace(&mut self.row_start, table.tokens.len()), table.tokens.len()];
        match table.rows.insert(value_key(&self.key), tokens.map(|at| at as u32)) {
            None => Ok(()),
            Some(_) => Err(at_key(&format!(
                "the key {} is repeated, but {} needs one row for each; drop the others",
                quoted(&self.key),
                table.flag
            ))),
        }
    }
}

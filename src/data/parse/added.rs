//! The columns that a file's rows get from outside it: from the folders above it, and from `--join`.

use std::sync::Arc;

use super::encode_ids::cell_key;
use super::header::{TableLayout, folded};
use super::row::ELSEWHERE;
use super::tokens::SortedTokens;
use crate::data::files::{Location, partition_cells};
use crate::data::formats::DataToken;
use crate::data::join::JoinTable;
use crate::data::message::{RowError, quoted};
use crate::data::schema::DataLayout;
use crate::error::{Error, Result};

/// What there is to add. A file's own column comes first, then a folder's, and then those of the joins in order.
#[derive(Clone, Default)]
pub(in crate::data) struct AddedColumns {
    pub folders: Vec<(String, String)>,
    pub joins: Vec<Arc<JoinTable>>,
}

#[derive(Clone, Copy)]
enum Supplier {
    Folder(usize),
    Join { join: usize, column: usize },
}

/// What is added to one file's rows for one net.
#[derive(Default)]
pub(super) struct Additions {
    /// The wanted columns, and then those keys of joins that are not among them.
    pub names: Vec<String>,
    /// For each name, whether the file itself must have it.
    is_own: Vec<bool>,
    folders: Vec<(usize, String)>,
    pub joins: Vec<UsedJoin>,
}

pub(super) struct UsedJoin {
    pub table: Arc<JoinTable>,
    pub key: usize,
    /// Each name that it supplies, and its column in the table.
    columns: Vec<(usize, usize)>,
}

/// Two keys of a join, or values of a slice, match if they would be one id. So `7.0` is `7`.
pub(crate) fn value_key(text: &[u8]) -> u64 {
    cell_key(0, text, true)
}

fn are_alike(one: &str, other: &str) -> bool {
    one == other || folded(one.as_bytes()) == folded(other.as_bytes())
}

impl AddedColumns {
    pub fn new(location: &Location, joins: &[Arc<JoinTable>]) -> Self {
        Self {
            folders: location.path().map(|path| partition_cells(path)).unwrap_or_default(),
            joins: joins.into(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.joins.is_empty()
    }

    /// All that have a column, the first to count first. A join's key comes from nothing after that join.
    fn suppliers(&self, name: &str) -> Vec<Supplier> {
        let folder = self.folders.iter().rposition(|(folder, _)| are_alike(folder, name));
        let joins = self.joins.iter().take_while(|table| !are_alike(&table.key, name)).enumerate();
        let joined = joins.filter_map(|(join, table)| {
            let is_alike = |&column: &usize| {
                are_alike(&table.columns[column], name) || are_alike(&table.full_name(column), name)
            };
            let own_name = name.strip_prefix(&table.key).and_then(|rest| rest.strip_prefix('.'));
            let exact = |name: &str| table.columns.iter().position(|column| column == name);
            let exact = exact(name).or_else(|| exact(own_name?));
            exact
                .or_else(|| (0..table.columns.len()).find(is_alike))
                .map(|column| Supplier::Join { join, column })
        });
        folder.map(Supplier::Folder).into_iter().chain(joined).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        !self.suppliers(name).is_empty()
    }

    /// The layout without those last of its columns that can be added.
    pub fn own_layout(&self, layout: &DataLayout) -> DataLayout {
        let own = layout.columns.iter().rposition(|name| !self.has(name)).map_or(0, |last| last + 1);
        DataLayout { columns: layout.columns[..own].into(), ..layout.clone() }
    }

    /// A file's table, which need not have the columns that can be added. Its `places` are of no use.
    /// Without a header, its rows may end before any of the layout's last columns that can be.
    pub fn find_table(
        &self,
        head: &[u8],
        layout: &DataLayout,
        wanted: &[String],
        optional: &[String],
    ) -> Result<TableLayout> {
        let wanted: Vec<String> = wanted.iter().filter(|name| !self.has(name)).cloned().collect();
        let mut own = self.own_layout(layout);
        let narrowest = TableLayout::find(head, &own, &wanted, optional);
        let mut table = narrowest.clone();
        while !table.as_ref().is_ok_and(|table| table.fits_head(head)) {
            let Some(next) = layout.columns.get(own.columns.len()) else { return narrowest };
            own.columns.push(next.clone());
            table = TableLayout::find(head, &own, &wanted, optional);
        }
        table
    }

    /// `own` names the file's columns, if they are known. If not, a row's own field outranks an added one.
    pub(super) fn plan(&self, wanted: &[String], own: Option<&[String]>) -> Result<Additions> {
        if self.is_empty() {
            return Ok(Additions {
                names: wanted.into(),
                is_own: vec![true; wanted.len()],
                ..Default::default()
            });
        }
        let mut plan = Additions { names: wanted.into(), ..Additions::default() };
        let mut joins: Vec<Option<UsedJoin>> = self.joins.iter().map(|_| None).collect();
        let own: Option<Vec<String>> =
            own.map(|own| own.iter().map(|name| folded(name.as_bytes())).collect());
        let has = |name: &str| own.as_ref().map(|own| own.contains(&folded(name.as_bytes())));
        while let Some(name) = plan.names.get(plan.is_own.len()).cloned() {
            let (at, suppliers, is_own) =
                (plan.is_own.len(), self.suppliers(&name), has(&name) == Some(true));
            plan.is_own.push(is_own || suppliers.is_empty());
            suppliers.iter().skip(usize::from(!is_own)).for_each(|&hidden| self.warn_of_hidden(hidden));
            match suppliers.first().filter(|_| !is_own) {
                None => {}
                Some(&Supplier::Folder(folder)) => plan.folders.push((at, self.folders[folder].1.clone())),
                Some(&Supplier::Join { join, column }) => {
                    let table = &self.joins[join];
                    if has(&table.key) == Some(false) && !self.has(&table.key) {
                        return Err(no_key(table));
                    }
                    if table.repeated.contains(&column) {
                        let name = quoted(table.columns[column].as_bytes());
                        return Err(Error::input(format!(
                            "{}: two of its columns are both named {name}; rename one",
                            table.flag
                        )));
                    }
                    let key = plan.names.iter().position(|name| are_alike(name, &table.key));
                    let key = key.unwrap_or_else(|| {
                        plan.names.push(table.key.clone());
                        plan.names.len() - 1
                    });
                    let new = || UsedJoin { table: table.clone(), key, columns: Vec::new() };
                    joins[join].get_or_insert_with(new).columns.push((at, column));
                }
            }
        }
        Ok(Additions { joins: joins.into_iter().flatten().collect(), ..plan })
    }

    fn warn_of_hidden(&self, hidden: Supplier) {
        let Supplier::Join { join, column } = hidden else { return };
        let table = &self.joins[join];
        let [name, full] = [&table.columns[column], &table.full_name(column)].map(|it| quoted(it.as_bytes()));
        let message = format!(
            "the rows have a column {name} already, which is the one that is read; this file's is {full}"
        );
        table.log_once(log::Level::Warn, message);
    }
}

pub(in crate::data) fn no_key(table: &JoinTable) -> Error {
    let key = quoted(table.key.as_bytes());
    Error::input(format!("there is no column {key} for {}; both files need it, under one name", table.flag))
}

impl Additions {
    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.joins.is_empty()
    }

    /// The wanted columns that joins supply, each with its flag.
    pub fn joined(&self) -> Vec<(usize, String)> {
        let of_join = |join: &UsedJoin| {
            join.columns.iter().map(|it| (it.0, join.table.flag.clone())).collect::<Vec<_>>()
        };
        self.joins.iter().flat_map(of_join).collect()
    }

    pub fn own_names(&self) -> Vec<String> {
        self.names.iter().zip(&self.is_own).filter(|it| *it.1).map(|it| it.0.clone()).collect()
    }

    /// From the places of the own names to those of all.
    pub fn places(&self, own_places: Vec<usize>) -> Vec<usize> {
        let mut own_places = own_places.into_iter();
        self.is_own
            .iter()
            .map(|is_own| is_own.then(|| own_places.next()).flatten().unwrap_or(ELSEWHERE))
            .collect()
    }

    pub fn has_invalid_utf8(&self) -> bool {
        self.joins.iter().any(|join| join.table.has_invalid_utf8)
    }

    /// Fills the added columns that the row lacks. `tokens` must hold the keys that are the file's own.
    /// With `has_cells`, an empty cell is a token. `unmatched` gets, for each join, whether the row has no match.
    pub fn add(
        &self,
        tokens: &mut SortedTokens,
        has_cells: bool,
        unmatched: &mut Vec<bool>,
    ) -> Result<(), RowError> {
        let empty = has_cells.then_some(DataToken::bare(b""));
        for (column, text) in &self.folders {
            tokens.supply(*column, (!text.is_empty()).then(|| DataToken::bare(text.as_bytes())), empty);
        }
        unmatched.clear();
        for UsedJoin { table, key, columns } in &self.joins {
            let text = tokens.only_text(*key).ok_or_else(|| {
                format!(
                    "column {}: it is a list, but {} needs one key",
                    quoted(table.key.as_bytes()),
                    table.flag
                )
            })?;
            let row = table.row(value_key(text));
            unmatched.push(row.is_none());
            for &(column, source) in columns {
                tokens.supply(column, table.cell(row.unwrap_or_default(), source), empty);
            }
        }
        Ok(())
    }
}

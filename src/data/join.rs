//! `--join COLUMN=FILE`, and that file's rows in memory.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock};

use super::formats::DataToken;
use super::lock::lock;
use crate::error::Result;

/// Its copies share the table, so that a process reads the file once.
#[derive(Clone)]
pub(crate) struct Join {
    pub column: String,
    pub path: String,
    pub(super) table: Arc<OnceLock<Result<Arc<JoinTable>>>>,
}

impl FromStr for Join {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map(|(column, path)| (column.trim(), path)) {
            Some((column, path)) if !column.is_empty() && !path.is_empty() => {
                Ok(Self { column: column.into(), path: path.into(), table: Arc::default() })
            }
            _ => Err("expected COLUMN=FILE, as in item=items.csv".into()),
        }
    }
}

impl fmt::Debug for Join {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--join {}={}", self.column, self.path)
    }
}

#[derive(Default)]
pub(super) struct JoinTable {
    /// The flag as it was given, for messages.
    pub flag: String,
    pub key: String,
    /// All but the key.
    pub columns: Vec<String>,
    /// Those whose name some row has twice, so that no net may read them.
    pub repeated: HashSet<usize>,
    /// The tokens of each row, by the hash that its key has as an id. They are in the order of their columns.
    pub rows: HashMap<u64, [u32; 2]>,
    pub tokens: Vec<JoinToken>,
    pub text: Vec<u8>,
    pub has_invalid_utf8: bool,
    /// Of the keys and the cells.
    pub checksum: u32,
    pub logged: Mutex<HashSet<String>>,
}

#[derive(Clone, Copy)]
pub(super) struct JoinToken {
    pub text: [u32; 2],
    pub column: u16,
    pub is_item: bool,
    pub is_typed: bool,
}

impl JoinTable {
    pub fn row(&self, key: u64) -> Option<&[JoinToken]> {
        self.rows.get(&key).map(|&[start, end]| &self.tokens[start as usize..end as usize])
    }

    /// A row's tokens in one column. An empty cell has none.
    pub fn cell<'a>(&'a self, row: &'a [JoinToken], column: usize) -> impl Iterator<Item = DataToken<'a>> {
        let rest = &row[row.partition_point(|token| usize::from(token.column) < column)..];
        rest.iter().take_while(move |token| usize::from(token.column) == column).map(|token| DataToken {
            text: &self.text[token.text[0] as usize..token.text[1] as usize],
            value: None,
            is_item: token.is_item,
            is_typed: token.is_typed,
        })
    }

    /// The name that a column has besides its own, for where that one is taken.
    pub fn full_name(&self, column: usize) -> String {
        format!("{}.{}", self.key, self.columns[column])
    }

    /// The same data is read in every pass and at every test, but what is said of it is said once.
    pub fn log_once(&self, level: log::Level, message: String) {
        let mut logged = lock(&self.logged);
        if !logged.contains(&message) {
            log::log!(level, "{}: {message}", self.flag);
            logged.insert(message);
        }
    }
}

//! An open Parquet file: its columns and its row groups.

use std::ops::Range;
use std::sync::Arc;

use super::column::ColumnReader;
use super::fault::Fault;
use super::footer::Footer;
use super::leaf::Leaf;
use crate::data::files::Input;
use crate::data::message::quoted;
use crate::error::Result;

/// Far more than any file has, and few enough for sums not to overflow.
const MAX_GROUP_ROWS: i64 = 1 << 40;

pub(crate) struct ParquetFile {
    pub(super) name: Arc<str>,
    pub leaves: Vec<Leaf>,
    footer: Footer,
    /// The first row of each row group, and then the number of rows.
    group_starts: Vec<u64>,
}

impl ParquetFile {
    /// Reads the footer. `None` if the input is no Parquet file.
    pub fn open(input: &Input) -> Result<Option<Arc<Self>>> {
        let Some(file) = input.parquet_file() else { return Ok(None) };
        let name: Arc<str> = input.origin.to_string().into();
        let (footer, leaves) = Footer::read(file, &name).map_err(|fault| fault.at(&name))?;
        let mut group_starts = vec![0u64];
        for (group, rows) in footer.group_rows().into_iter().enumerate() {
            if !(0..MAX_GROUP_ROWS).contains(&rows) {
                return Err(Fault::damaged("a row group's number of rows is wrong").at(&name));
            }
            group_starts.push(group_starts[group].saturating_add(rows as u64));
        }
        Ok(Some(Arc::new(Self { name, leaves, footer, group_starts })))
    }

    pub fn names(&self) -> Vec<String> {
        self.leaves.iter().map(|leaf| leaf.name.clone()).collect()
    }

    pub fn rows(&self) -> u64 {
        self.group_starts[self.group_starts.len() - 1]
    }

    /// About how many bytes some columns take while they are decoded, over all rows.
    pub fn decoded_bytes(&self, leaves: &[usize]) -> f64 {
        (0..self.group_starts.len() - 1).map(|group| self.group_bytes(group, leaves)).sum()
    }

    pub(super) fn group_bytes(&self, group: usize, leaves: &[usize]) -> f64 {
        let sizes = leaves.iter().map(|&leaf| self.footer.size(group, leaf));
        sizes.map(|size| size.uncompressed_bytes as f64 + size_of::<u32>() as f64 * size.values as f64).sum()
    }

    /// The row group that holds a row, and its rows.
    pub(super) fn group_of(&self, row: u64) -> (usize, Range<u64>) {
        let group = self.group_starts.partition_point(|&start| start <= row) - 1;
        (group, self.group_starts[group]..self.group_starts[group + 1])
    }

    /// The file and a column, for a message.
    pub(super) fn place_of(&self, leaf: usize) -> Arc<str> {
        format!("{}, column {}", self.name, quoted(self.leaves[leaf].name.as_bytes())).into()
    }

    pub(super) fn column(&self, group: usize, leaf: usize) -> Result<ColumnReader, Fault> {
        let Leaf { width, levels, .. } = self.leaves[leaf];
        let rows = self.group_starts[group + 1] - self.group_starts[group];
        if levels.list.is_none() && self.footer.size(group, leaf).values != rows {
            return Err(Fault::damaged("the column and its row group differ in their number of rows"));
        }
        Ok(ColumnReader::new(self.footer.pages(group, leaf, levels, &self.place_of(leaf))?, width, levels))
    }
}

//! `--exclude`: the items that each query must not be given.

use super::items::{ItemIds, text_key};
use super::tower::{kept_rows, open};
use crate::batch::Batch;
use crate::data::{DataLayout, DataSource, ReadOptions, Schema};
use crate::error::Result;
use crate::team::Team;

const BATCH_ROWS: usize = 8192;

/// The hash of a query's kept cells, and an item. Sorted.
#[derive(Default)]
pub(super) struct Exclusions(Vec<(u64, u32)>);

impl Exclusions {
    /// `columns` are those that name a query, and then that of the item's id.
    pub fn read(
        layout: DataLayout,
        source: &DataSource,
        columns: Vec<String>,
        items: &ItemIds,
        team: &Team,
    ) -> Result<Self> {
        let options = ReadOptions { batch_size: BATCH_ROWS, ..ReadOptions::default() };
        let mut reader = open(Schema { layout, keep: columns, ..Schema::default() }, source, options, team)?;
        let (mut batch, mut pairs, mut rows) = (Batch::default(), Vec::new(), 0u64);
        while reader.next_rows(&mut batch)? {
            rows += batch.rows as u64;
            for cells in kept_rows(&batch) {
                let cells = &cells[..cells.len() - 1];
                let id_start = cells.iter().rposition(|&byte| byte == b'\t').map_or(0, |tab| tab + 1);
                let (query, id) = cells.split_at(id_start);
                pairs.extend(items.find(id).map(|item| (text_key(query), item)));
            }
        }
        if rows > 0 && pairs.is_empty() {
            log::warn!(
                "none of the {rows} rows of --exclude names one of --items; check how both spell the ids"
            );
        }
        pairs.sort_unstable();
        pairs.dedup();
        Ok(Self(pairs))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those of the query with these kept cells, by rising item.
    pub fn of(&self, kept: &[u8]) -> &[(u64, u32)] {
        let key = text_key(kept);
        let rest = &self.0[self.0.partition_point(|pair| pair.0 < key)..];
        &rest[..rest.partition_point(|pair| pair.0 == key)]
    }
}

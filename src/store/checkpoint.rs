//! Saving a store while it goes on training, and loading it again.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use wire::Codec;

use super::layout::Storage;
use super::parameters::{Store, new_version};
use super::piece::Piece;
use super::spec::{Partition, Spec};
use super::tables::{CutState, SharedTables};
use crate::batch::shard_of;
use crate::error::{Error, Result};
use crate::file::{
    ArrayReader, ArrayRole, Block, CheckpointSection, CheckpointWriter, FileKind, Head, RowChange, damaged,
};

/// The writer holds the tables' lock while it takes this much: a few milliseconds.
const TURN_BYTES: usize = 8 << 20;
const RUN_BYTES: usize = 1 << 20;
/// Copies that wait for the writer may take this share of the store's memory, within these bounds.
const COPIES_SHARE: u64 = 32;
const LEAST_COPIES_BYTES: u64 = 16 << 20;
const MOST_COPIES_BYTES: u64 = 1 << 30;

/// A store as it was at one moment. Any thread may write it.
pub(crate) struct Snapshot {
    head: Head,
    /// What is ready to be written, the next last.
    ready: Vec<CheckpointSection>,
    cut: CutHandle,
    first_table_array: usize,
    /// The parameter among the tables, and the shard, that the writer has come to.
    next: (usize, usize),
}

/// Dropping any handle to a snapshot's cut frees what was kept for it, and fails a write that is not done.
pub(crate) struct CutHandle {
    tables: Arc<SharedTables>,
    number: u64,
}

impl Drop for CutHandle {
    fn drop(&mut self) {
        self.tables.end_cut(Some(self.number));
    }
}

impl Store {
    /// Costs a copy of the dense weights, and nothing for each row. An earlier snapshot fails from now on.
    pub fn snapshot(&self) -> Snapshot {
        self.tables.end_cut(None);
        let (arrays, number) = (self.spec.arrays(), new_version());
        let limit_bytes =
            (self.sizes().bytes / COPIES_SHARE).clamp(LEAST_COPIES_BYTES, MOST_COPIES_BYTES) as usize;
        let mut tables = self.tables.lock();
        tables.cut = Some(CutState { number, limit_bytes, is_being_written: false });
        tables.shards().for_each(|shard| shard.begin_cut());
        let shard_rows =
            tables.parameters().map(|table| table.shards.iter().map(|it| it.len() as u32).collect());
        let mut ready =
            vec![CheckpointSection::Contents { mark: self.mark.clone(), shard_rows: shard_rows.collect() }];
        for (tensor, array) in arrays[..self.spec.tensors.len()].iter().enumerate() {
            for from in (0..).step_by(array.items_per_block()) {
                let (block, has_more) = self.dense.read(tensor, from, array.items_per_block(), true);
                ready.extend((block.items() > 0).then_some(CheckpointSection::Block(block)));
                if !has_more {
                    break;
                }
            }
        }
        ready.reverse();
        Snapshot {
            head: Head {
                step: self.step,
                net: String::new(),
                arrays,
                extra: head_extra(&self.spec, self.part),
            },
            ready,
            cut: CutHandle { tables: self.tables.clone(), number },
            first_table_array: self.spec.tensors.len(),
            next: (0, 0),
        }
    }

    /// Fills a new store from the files that `count` servers saved at one checkpoint of the same spec.
    /// `open` gives a server's file, and `place` says where an error is.
    pub fn load<R: Read>(
        &mut self,
        count: usize,
        open: impl Fn(usize) -> Result<R>,
        place: impl Fn(usize, Error) -> Error,
    ) -> Result<()> {
        for (number, from) in self.part.overlapping(count).enumerate() {
            let loaded =
                open(from.index).and_then(|mut input| self.load_share(&mut input, from, number == 0));
            loaded.map_err(|error| place(from.index, error))?;
        }
        Ok(())
    }

    /// Takes what belongs here from the file of another partition, or of this one.
    fn load_share(&mut self, input: &mut dyn Read, from: Partition, is_first: bool) -> Result<()> {
        let mut reader = ArrayReader::new(input, &[FileKind::Checkpoint])?;
        if reader.head().extra != head_extra(&self.spec, from) || reader.head().arrays != self.spec.arrays() {
            return Err(Error::input(format!(
                "this checkpoint is not that of server {} of {} for this net and seed",
                from.index, from.count
            )));
        }
        // In an async job, a trainer that died may have pushed to only some of the servers.
        self.step = self.step.max(reader.head().step);
        let shards = common(self.part.shards(), from.shards());
        // A section's keys are all of one shard.
        let is_for_another = |keys: &[u64]| {
            keys.iter().all(|&key| !shards.contains(&shard_of(key)) && from.shards().contains(&shard_of(key)))
        };
        let (mut dense_len, mut expected_rows) = (0, Vec::new());
        while let Some(section) = reader.next_of_checkpoint()? {
            match section {
                CheckpointSection::Contents { mark, shard_rows } => {
                    self.take_mark(mark, is_first);
                    let shared = |rows: Vec<u32>| {
                        from.shards().zip(rows).filter(|(shard, _)| shards.contains(shard)).collect()
                    };
                    expected_rows = shard_rows.into_iter().map(shared).collect();
                    self.reserve(&expected_rows)?;
                }
                CheckpointSection::Block(block) => {
                    let whole = Piece { step: self.step, block };
                    let share = if from == self.part {
                        Some(whole)
                    } else {
                        whole.for_partition(&self.spec, self.part)
                    };
                    if let Some(Piece { step, block }) = share {
                        self.put(&block, step)?;
                        dense_len += if block.keys.is_empty() { block.items() } else { 0 };
                    }
                }
                CheckpointSection::Rows { array, is_half, run } => {
                    let block = run.block(&reader.head().arrays, array, is_half, self.step)?;
                    if !is_for_another(&block.keys) {
                        self.put_rows(&block, &run.changes)?;
                    }
                }
                CheckpointSection::Deletions { keys, .. } if is_for_another(&keys) => {}
                CheckpointSection::Deletions { array, keys } => self.put_deletions(array, &keys)?,
            }
        }
        let has_rows = self.tables.lock().parameters().zip(&expected_rows).all(|(table, rows)| {
            let len = |shard: usize| table.shards.get(shard - table.first_shard).map(|it| it.len() as u32);
            rows.iter().all(|&(shard, rows)| len(shard) == Some(rows))
        });
        let dense = [self.part, from].map(|part| part.dense(self.spec.dense_len()));
        let is_whole = has_rows && dense_len == common(dense[0].clone(), dense[1].clone()).len();
        if is_whole { Ok(()) } else { Err(damaged("it lacks some weights")) }
    }

    /// Changes count only if all files count them from the same publish.
    fn take_mark(&mut self, mark: Vec<u8>, is_first: bool) {
        if is_first && !mark.is_empty() {
            self.mark_published(mark);
        } else if self.mark != mark {
            self.drop_mark();
        }
    }

    /// Takes each table's shards with their numbers of rows. Indexes that have their sizes from the start leave no
    /// freed ones between them.
    fn reserve(&mut self, shard_rows: &[Vec<(usize, u32)>]) -> Result<()> {
        for (table, rows) in self.tables.lock().parameters().zip(shard_rows) {
            for &(shard, rows) in rows {
                if let Some(shard) = table.shards.get_mut(shard - table.first_shard) {
                    shard.reserve(rows as usize, &table.memory)?;
                }
            }
        }
        Ok(())
    }

    /// The block is of a table or its counters, and its keys come in any order.
    fn put_rows(&mut self, block: &Block, changes: &[RowChange]) -> Result<()> {
        let mut tables = self.tables.lock();
        let table = tables.parameters().nth(block.array - self.spec.tensors.len());
        let Some(table) = table.filter(|table| table.owns(&block.keys)) else {
            return Err(damaged("it has rows that are not this server's"));
        };
        table.put_with_changes(block, self.step, changes)
    }

    fn put_deletions(&mut self, array: usize, keys: &[u64]) -> Result<()> {
        let mut tables = self.tables.lock();
        let is_table = self.spec.array(array).is_some_and(|array| array.role == ArrayRole::Table);
        let table = is_table.then(|| &mut tables.list[self.spec.table_of(array).0].rows);
        let Some(table) = table.filter(|table| table.owns(keys)) else {
            return Err(damaged("it has deletions that are not this server's"));
        };
        for &key in keys {
            table.shards[shard_of(key) - table.first_shard]
                .changes
                .iter_mut()
                .for_each(|it| it.deleted.push(key));
        }
        Ok(())
    }
}

fn common(one: Range<usize>, other: Range<usize>) -> Range<usize> {
    one.start.max(other.start)..one.end.min(other.end)
}

fn head_extra(spec: &Spec, part: Partition) -> Vec<u8> {
    [part.to_bytes(), spec.to_bytes()].concat()
}

impl Snapshot {
    pub fn handle(&self) -> CutHandle {
        CutHandle { tables: self.cut.tables.clone(), number: self.cut.number }
    }

    /// Writes a checkpoint file.
    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        self.write_in_turns(out, TURN_BYTES, &mut || {})
    }

    /// `between` is called before each turn at the tables.
    pub(super) fn write_in_turns(
        mut self,
        out: &mut dyn Write,
        turn_bytes: usize,
        between: &mut dyn FnMut(),
    ) -> io::Result<()> {
        let arrays = self.head.arrays.clone();
        let (mut writer, mut has_more) = (CheckpointWriter::new(out, &self.head.to_bytes(), &arrays)?, true);
        loop {
            while let Some(section) = self.ready.pop() {
                writer.put(&section)?;
            }
            if !has_more {
                return writer.finish();
            }
            between();
            has_more = self.take_turn(turn_bytes).map_err(io::Error::other)?;
        }
    }

    /// Takes the copies that steps have made, and then copies rows itself. Tells whether any are left.
    fn take_turn(&mut self, turn_bytes: usize) -> Result<bool> {
        let mut tables = self.cut.tables.lock();
        let cut = tables.cut.as_mut().filter(|cut| cut.number == self.cut.number);
        cut.ok_or_else(|| Error::failure("it was given up"))?.is_being_written = true;
        self.cut.tables.copies_taken.notify_all();
        let (mut parameters, mut bytes) = (tables.parameters().collect::<Vec<_>>(), 0);
        for (array, table) in (self.first_table_array..).zip(&mut parameters) {
            let is_half = table.layout.storage == Storage::F16;
            for shard in table.shards.iter_mut().filter(|shard| shard.copied_bytes() > 0) {
                bytes += shard.copied_bytes();
                self.ready.push(CheckpointSection::Rows {
                    array,
                    is_half,
                    run: shard.take_copies(table.spill.as_ref())?,
                });
                if bytes >= turn_bytes {
                    return Ok(true);
                }
            }
        }
        while let Some(table) = parameters.get_mut(self.next.0).filter(|_| bytes < turn_bytes) {
            let (array, is_half) =
                (self.first_table_array + self.next.0, table.layout.storage == Storage::F16);
            let Some(shard) = table.shards.get_mut(self.next.1) else {
                self.next = (self.next.0 + 1, 0);
                continue;
            };
            let run_bytes = RUN_BYTES.min(turn_bytes);
            let has_more = shard.copy_more(run_bytes, table.spill.as_ref())?;
            bytes += if has_more { run_bytes } else { shard.copied_bytes() };
            self.ready.push(CheckpointSection::Rows {
                array,
                is_half,
                run: shard.take_copies(table.spill.as_ref())?,
            });
            if !has_more {
                self.ready.push(CheckpointSection::Deletions { array, keys: shard.end_cut() });
                self.next.1 += 1;
            }
        }
        self.ready.reverse();
        let has_more = self.next.0 < parameters.len();
        tables.cut.take_if(|_| !has_more);
        Ok(has_more)
    }
}

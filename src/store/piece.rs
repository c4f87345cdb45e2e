//! A store's contents in pieces: for exports, warm starts and checkpoints.

use std::io::{self, Read, Write};
use std::sync::PoisonError;

use wire::Codec;

use super::dense::tensor_ranges;
use super::parameters::Store;
use super::spec::{Partition, Spec};
use super::table::{AHEAD, EmbeddingTable, SortedKeys};
use crate::batch::shard_of;
use crate::error::{Error, Result};
use crate::file::{self, Array, ArrayRole, Block, FileKind, Head, damaged};
use crate::math::Optimizer;

wire::record! {
    /// About a megabyte of one parameter. An empty piece carries only the step.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct Piece {
        pub step: u64,
        /// Its `array` is the parameter's number.
        pub block: Block,
    }
}

impl Spec {
    /// What a parameter holds, optimizer state included.
    pub fn array(&self, parameter: usize) -> Option<Array> {
        let trained = |it: &Optimizer, bare| Array { optimizer: it.name().into(), slots: it.slots(), ..bare };
        if let Some(tensor) = self.tensors.get(parameter) {
            return Some(trained(
                &tensor.optimizer,
                Array::bare(&tensor.name, ArrayRole::Tensor, &tensor.shape),
            ));
        }
        let (table, role) = self.table_of(parameter);
        let table = self.tables.get(table)?;
        Some(if role == ArrayRole::Table {
            let bare = Array::bare(&table.name, role, &[table.dim]);
            Array { has_ages: table.evicts(), ..trained(&table.optimizer, bare) }
        } else {
            Array { has_ages: true, ..Array::bare(&table.name, role, &[]) }
        })
    }

    /// Every parameter's array, in order.
    pub fn arrays(&self) -> Vec<Array> {
        (0..self.parameter_count()).filter_map(|parameter| self.array(parameter)).collect()
    }

    fn table_of(&self, parameter: usize) -> (usize, ArrayRole) {
        let after_tensors = parameter - self.tensors.len();
        (after_tensors / 2, [ArrayRole::Table, ArrayRole::Counters][after_tensors % 2])
    }
}

impl Piece {
    /// What of a sound piece belongs to a partition, if anything. An empty piece goes to every partition.
    pub fn for_partition(&self, spec: &Spec, part: Partition) -> Option<Self> {
        let Block { array, start, keys, .. } = &self.block;
        let len = self.block.items();
        if len == 0 {
            return Some(self.clone());
        }
        let (items, start) = match tensor_ranges(spec, part).nth(*array) {
            Some(own) => {
                let place = |index: usize| index.saturating_sub(*start).min(len);
                (place(own.start)..place(own.end), own.start.max(*start))
            }
            None => (part.keys(keys), 0),
        };
        let mut block = Block::empty(*array, start);
        block.extend(&self.block, items);
        (block.items() > 0).then_some(Self { step: self.step, block })
    }
}

impl Store {
    /// One piece of a parameter, and where the next begins. Start from 0. Without `with_state`, it has
    /// only keys and weights, and counters give nothing.
    pub fn read(&self, parameter: usize, from: u64, with_state: bool) -> Result<(Piece, Option<u64>)> {
        let array = self
            .spec
            .array(parameter)
            .ok_or_else(|| Error::failure(format!("there is no stream {parameter}")))?;
        let array = if with_state { array } else { array.stripped() };
        let (block, next) = if array.role == ArrayRole::Tensor {
            let (block, more) =
                self.dense.read(parameter, from as usize, array.items_per_block(), with_state);
            let next = more.then(|| from + block.items() as u64);
            (block, next)
        } else {
            let table = &self.tables[self.spec.table_of(parameter).0];
            match array.role {
                ArrayRole::Table => self.read_rows(&table.rows, parameter, &array, from),
                _ if with_state => self.read_rows(&table.counters, parameter, &array, from),
                _ => (Block::empty(parameter, 0), None),
            }
        };
        Ok((Piece { step: self.step, block }, next))
    }

    /// `from` is the lowest key wanted.
    fn read_rows(
        &self,
        table: &EmbeddingTable,
        parameter: usize,
        array: &Array,
        from: u64,
    ) -> (Block, Option<u64>) {
        let (mut block, limit) = (Block::empty(parameter, 0), array.items_per_block());
        let mut sorted = self.sorted.lock().unwrap_or_else(PoisonError::into_inner);
        for (shard, rows) in (table.first_shard..).zip(&table.shards) {
            if shard < shard_of(from) || rows.len() == 0 {
                continue;
            }
            if sorted.parameter_and_shard.replace((parameter, shard)) != Some((parameter, shard)) {
                sorted.keys.clear();
                sorted.keys.extend(rows.keys());
                sorted.keys.sort_unstable_by_key(|&(key, _)| key);
            }
            let wanted = &sorted.keys[sorted.keys.partition_point(|&(key, _)| key < from)..];
            let (taken, left) = wanted.split_at(wanted.len().min(limit - block.keys.len()));
            let (dim, state_len) = (table.dim, table.dim * array.slots);
            for (place, &(key, row)) in taken.iter().enumerate() {
                if let Some(&(_, later)) = taken.get(place + AHEAD) {
                    rows.prefetch(later, dim + state_len);
                }
                let cells = rows.cells(row);
                block.keys.push(key);
                block.weights.extend_from_slice(&cells[..dim]);
                block.state.extend_from_slice(&cells[dim..][..state_len]);
                block.ages.extend(array.has_ages.then(|| rows.age(row, self.step)));
                block.counts.extend((array.role == ArrayRole::Counters).then(|| cells[0].to_bits()));
            }
            if let Some(&(next, _)) = left.first() {
                return (block, Some(next));
            }
        }
        *sorted = SortedKeys::default();
        (block, None)
    }

    /// Takes in its share of a piece that has optimizer state, and moves to the piece's step.
    pub fn write(&mut self, piece: &Piece) -> Result<()> {
        self.put(&piece.block, piece.step).map_err(|fault| fault.at("cannot take in a piece"))
    }

    fn put(&mut self, block: &Block, step: u64) -> Result<()> {
        self.changed();
        self.step = step;
        if block.items() == 0 {
            return Ok(());
        }
        let array = self.spec.array(block.array).ok_or_else(|| Error::input("it belongs to no parameter"))?;
        let refuse = |fault| Err(Error::input(format!("a block of {array} {fault}")));
        if let Some(fault) = block.fault(&array) {
            return refuse(fault);
        }
        if array.role == ArrayRole::Tensor {
            return if self.dense.write(block) { Ok(()) } else { refuse("belongs to another server") };
        }
        if self.part.keys(&block.keys).len() < block.items() {
            return refuse("belongs to another server");
        }
        let table = &mut self.tables[self.spec.table_of(block.array).0];
        match array.role {
            ArrayRole::Table => table.rows.put(block, step)?,
            _ if table.spec.counts_ids() => table.counters.put(block, step)?,
            _ => return refuse("has no use without min_count"),
        }
        let greatest_age = block.ages.iter().copied().max().unwrap_or(0);
        for keys in block.keys.chunk_by(|&a, &b| shard_of(a) == shard_of(b)) {
            table.enforce_bounds(shard_of(keys[0]), step, greatest_age);
        }
        Ok(())
    }

    /// Writes a checkpoint file.
    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        let extra = checkpoint_extra(&self.spec, self.part);
        let head = Head { step: self.step, net: String::new(), arrays: self.spec.arrays(), extra };
        let mut writer = file::ArrayWriter::new(out, FileKind::Checkpoint, head)?;
        for parameter in 0..self.spec.parameter_count() {
            let mut next = Some(0);
            while let Some(from) = next {
                let piece;
                (piece, next) = self.read(parameter, from, true).map_err(io::Error::other)?;
                writer.put(&piece.block)?;
            }
        }
        writer.finish().map(drop)
    }

    /// Reads what `save` wrote for the same spec and partition. Nothing may follow it.
    pub fn load(spec: &Spec, part: Partition, input: &mut dyn Read) -> Result<Self> {
        let mut store = Self::new(spec, part)?;
        let mut reader = file::ArrayReader::new(input, &[FileKind::Checkpoint])?;
        if reader.head().extra != checkpoint_extra(spec, part) || reader.head().arrays != spec.arrays() {
            return Err(Error::input(format!(
                "this checkpoint is not that of server {} of {} for this net and seed",
                part.index, part.count
            )));
        }
        store.step = reader.head().step;
        let mut dense_len = 0;
        while let Some(block) = reader.next()? {
            store.put(&block, store.step)?;
            dense_len += if block.keys.is_empty() { block.items() } else { 0 };
        }
        if dense_len == store.dense.len() { Ok(store) } else { Err(damaged("it lacks some dense weights")) }
    }
}

fn checkpoint_extra(spec: &Spec, part: Partition) -> Vec<u8> {
    [part.to_bytes(), spec.to_bytes()].concat()
}

//! A store's contents in pieces: for exports and warm starts.

use std::sync::PoisonError;

use super::dense::tensor_ranges;
use super::parameters::Store;
use super::sorted::Selection;
use super::spec::{Partition, Spec};
use crate::batch::shard_of;
use crate::error::{Error, Result};
use crate::file::{Array, ArrayRole, Block};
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

    pub(super) fn table_of(&self, parameter: usize) -> (usize, ArrayRole) {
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
        let (block, next) = match array.role {
            ArrayRole::Tensor => {
                let (block, more) =
                    self.dense.read(parameter, from as usize, array.items_per_block(), with_state);
                let next = more.then(|| from + block.items() as u64);
                (block, next)
            }
            ArrayRole::Counters if !with_state => (Block::empty(parameter, 0), None),
            _ => return self.read_rows(parameter, &array, Selection::All, from),
        };
        Ok((Piece { step: self.step, block }, next))
    }

    /// A piece of `array`. `from` is the lowest key wanted.
    pub(super) fn read_rows(
        &self,
        parameter: usize,
        array: &Array,
        selection: Selection,
        from: u64,
    ) -> Result<(Piece, Option<u64>)> {
        let table = &self.tables.lock().list[self.spec.table_of(parameter).0];
        let rows = if array.role == ArrayRole::Counters { &table.counters } else { &table.rows };
        let mut sorted = self.sorted.lock().unwrap_or_else(PoisonError::into_inner);
        let mut block = Block::empty(parameter, 0);
        let next = sorted.read(rows, selection, (from, self.step), array, &mut block)?;
        Ok((Piece { step: self.step, block }, next))
    }

    /// Takes in its share of a piece that has optimizer state, and moves to the piece's step.
    pub fn write(&mut self, piece: &Piece) -> Result<()> {
        // Neither a checkpoint nor the next delta would hear of these rows.
        self.tables.end_cut(None);
        self.drop_mark();
        self.put(&piece.block, piece.step).map_err(|fault| fault.at("cannot take in a piece"))
    }

    pub(super) fn put(&mut self, block: &Block, step: u64) -> Result<()> {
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
        let table = &mut self.tables.lock().list[self.spec.table_of(block.array).0];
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
}

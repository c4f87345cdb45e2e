//! What a store holds, and which share of it each server keeps.

use std::collections::HashSet;
use std::ops::Range;

use wire::{Codec, Malformed, Reader};

use super::layout::{RowLayout, Storage};
use crate::batch::{SHARDS, shard_of};
use crate::error::{Error, Result};
use crate::math::{Optimizer, f16};

/// The most weights in one row of a table.
pub(crate) const MAX_DIM: usize = 1 << 16;
/// The most weights in all dense tensors together.
const MAX_DENSE_LEN: usize = 1 << 40;
/// The most tensors and tables together.
const MAX_PARAMETERS: usize = 1 << 16;

wire::record! {
    /// Every parameter of a net: all that a server needs to know of it.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct Spec {
        pub seed: u64,
        pub tensors: Vec<TensorSpec>,
        pub tables: Vec<TableSpec>,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct TensorSpec {
        pub name: String,
        pub shape: Vec<usize>,
        pub init: Init,
        pub optimizer: Optimizer,
    }

    /// Server `index` of `count`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Partition {
        pub index: usize,
        pub count: usize,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableSpec {
    pub name: String,
    pub dim: usize,
    pub storage: Storage,
    pub init: Init,
    pub optimizer: Optimizer,
    /// An id gets a row once it has occurred this often. 0 and 1 admit every id at once.
    pub min_count: u32,
    /// At least 256, since each virtual shard keeps to its own share of it.
    pub max_rows: Option<u64>,
    /// A row goes when this many steps in a row have not used it.
    pub ttl_steps: Option<u64>,
}

/// The storage lies in what was the upper half of a `u64` dim, so a table of f32 has its released bytes.
impl Codec for TableSpec {
    fn put(&self, out: &mut Vec<u8>) {
        self.name.put(out);
        (u32::try_from(self.dim).unwrap_or(u32::MAX), self.storage as u32).put(out);
        ((self.init, self.optimizer), (self.min_count, (self.max_rows, self.ttl_steps))).put(out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (name, (dim, storage)) = reader.take::<(_, (u32, u32))>()?;
        let storage = *[Storage::F32, Storage::F16]
            .get(storage as usize)
            .ok_or(Malformed("it has an unknown storage"))?;
        let ((init, optimizer), (min_count, (max_rows, ttl_steps))) = reader.take()?;
        Ok(Self { name, dim: dim as usize, storage, init, optimizer, min_count, max_rows, ttl_steps })
    }
}

wire::choice! {
    /// A weight's first value.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) enum Init {
        0 => Constant(value: f32),
        /// Between minus and plus the limit.
        1 => Uniform(limit: f32),
    }
}

impl Spec {
    /// The number of weights in all tensors.
    pub fn dense_len(&self) -> usize {
        self.tensors.iter().map(TensorSpec::len).fold(0, usize::saturating_add)
    }

    /// The memory that the tensors and their optimizer state take, over all servers.
    pub fn dense_bytes(&self) -> u64 {
        let bytes = |tensor: &TensorSpec| (tensor.len() as u64).saturating_mul(tensor.weight_bytes());
        self.tensors.iter().map(bytes).fold(0, u64::saturating_add)
    }

    /// How many parameters `Store::read` offers: each tensor, then each table's rows and its counters.
    pub fn parameter_count(&self) -> usize {
        self.tensors.len() + 2 * self.tables.len()
    }

    /// Refuses what no store can hold. A spec may have come from the network.
    pub fn check(&self) -> Result<()> {
        if self.tensors.len() + self.tables.len() > MAX_PARAMETERS {
            return Err(Error::input(format!("a net may have at most {MAX_PARAMETERS} tensors and tables")));
        }
        let (mut tensors, mut tables) = (HashSet::new(), HashSet::new());
        for TensorSpec { name, shape, init, .. } in &self.tensors {
            let fault = (!tensors.insert(name))
                .then_some("two tensors have this name")
                .or(shape.contains(&0).then_some("it has no weights"))
                .or(init.fault());
            if let Some(fault) = fault {
                return Err(Error::input(format!("tensor {name:?}: {fault}")));
            }
        }
        for table in &self.tables {
            let fault =
                (!tables.insert(&table.name)).then_some("two tables have this name").or(table.fault());
            if let Some(fault) = fault {
                return Err(Error::input(format!("table {:?}: {fault}", table.name)));
            }
        }
        if self.dense_len() > MAX_DENSE_LEN {
            return Err(Error::input(format!(
                "the dense layers would take {}; make them smaller",
                size_text(self.dense_bytes())
            )));
        }
        Ok(())
    }
}

impl TensorSpec {
    pub fn len(&self) -> usize {
        self.shape.iter().copied().fold(1, usize::saturating_mul)
    }

    /// The bytes of one weight with its optimizer state.
    pub(super) fn weight_bytes(&self) -> u64 {
        4 * (1 + self.optimizer.slots() as u64)
    }
}

impl TableSpec {
    /// Whether ids must earn their rows, so that a push must count them.
    pub fn counts_ids(&self) -> bool {
        self.min_count > 1
    }

    /// Whether rows can be evicted, so that each must remember its last step.
    pub fn evicts(&self) -> bool {
        self.max_rows.is_some() || self.ttl_steps.is_some()
    }

    /// The memory that one row takes: its key, weights, optimizer state and share of the index.
    pub fn row_bytes(&self) -> u64 {
        const KEY_AND_INDEX_BYTES: u64 = 8 + 6;
        4 * self.layout().cells() as u64 + KEY_AND_INDEX_BYTES + 4 * u64::from(self.evicts())
    }

    pub(super) fn layout(&self) -> RowLayout {
        RowLayout { dim: self.dim, storage: self.storage, state_len: self.optimizer.row_state_len(self.dim) }
    }

    fn fault(&self) -> Option<&'static str> {
        if !(1..=MAX_DIM).contains(&self.dim) {
            Some("dim must be from 1 to 65536")
        } else if self.max_rows.is_some_and(|rows| rows < SHARDS as u64) {
            Some("max_rows must be at least 256, one row for each virtual shard")
        } else if self.ttl_steps == Some(0) {
            Some("ttl_steps must be at least 1")
        } else if self.storage == Storage::F16 && self.init.limit() > f16::MAX {
            Some("its first values are too large for storage=f16")
        } else {
            self.init.fault()
        }
    }
}

impl Init {
    fn limit(self) -> f32 {
        let (Self::Constant(number) | Self::Uniform(number)) = self;
        number.abs()
    }

    fn fault(self) -> Option<&'static str> {
        (!self.limit().is_finite()).then_some("its first values are not finite")
    }
}

impl Partition {
    /// The only server.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    pub fn shards(self) -> Range<usize> {
        self.dense(SHARDS)
    }

    /// Its share of this many dense weights.
    pub fn dense(self, dense_len: usize) -> Range<usize> {
        let edge = |index: usize| (dense_len as u128 * index as u128 / self.count as u128) as usize;
        edge(self.index)..edge(self.index + 1)
    }

    /// The partitions, of `count`, that together hold all that this one does.
    pub fn overlapping(self, count: usize) -> impl Iterator<Item = Self> {
        let (first, end) = (self.index * count / self.count, ((self.index + 1) * count).div_ceil(self.count));
        (first..end).map(move |index| Self { index, count })
    }

    /// Its share of keys that are grouped by rising shard.
    pub fn keys(self, keys: &[u64]) -> Range<usize> {
        keys_in(self.shards(), keys)
    }
}

/// Where the keys of these shards stand among keys that are grouped by rising shard.
pub(super) fn keys_in(shards: Range<usize>, keys: &[u64]) -> Range<usize> {
    let edge = |shard| keys.partition_point(|&key| shard_of(key) < shard);
    let start = edge(shards.start);
    start..edge(shards.end).max(start)
}

/// A size as people read it, such as `1.5 GiB`.
pub(crate) fn size_text(bytes: u64) -> String {
    const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.max(1).ilog2() as usize / 10 {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}", bytes as f64 / (1u64 << (10 * power)) as f64, UNITS[power - 1]),
    }
}

//! The plain data that passes between the reader, the engine and the store.

/// Keys are spread over this many virtual shards, whatever the number of servers.
pub(crate) const SHARDS: usize = 256;

/// A key is a hash, so its top byte spreads evenly, and key order is also shard order.
pub(crate) fn shard_of(key: u64) -> usize {
    (key >> 56) as usize
}

/// Parsed rows, laid out as the `data::Schema` that they were read with.
#[derive(Default)]
pub(crate) struct Batch {
    pub rows: usize,
    /// For each number input, `rows × width` values after their transform.
    pub numbers: Vec<Vec<f32>>,
    /// For each id input, its bags.
    pub ids: Vec<Bags>,
    /// What `sample` multiplies each row's weight by. Empty when the net does not sample.
    pub sample_weights: Vec<f32>,
    /// The text of the kept columns: a tab after each cell, a line feed after each row.
    pub kept: Vec<u8>,
    /// The distinct keys that the rows use.
    pub keys: Keys,
    /// For each table, where its ids stand in `keys`.
    pub lookups: Vec<Lookup>,
}

/// The hashed ids of one input: a bag for each row and column, in row-major order.
#[derive(Default)]
pub(crate) struct Bags {
    pub keys: Vec<u64>,
    /// Where each bag ends in `keys`. Empty when every bag holds exactly one id.
    pub ends: Vec<u32>,
    /// What each id's row is multiplied by. Empty when that is always 1.
    pub values: Vec<f32>,
}

/// How one table's ids map to its distinct keys.
#[derive(Default)]
pub(crate) struct Lookup {
    /// For each id input that reads the table, in `Schema::tables` order: each id's index among the keys.
    pub places: Vec<Vec<u32>>,
}

/// For each table, distinct keys grouped by rising shard, so that a server's share is one range.
pub(crate) type Keys = Vec<Vec<u64>>;

/// The weights that one batch needs.
#[derive(Default)]
pub(crate) struct Values {
    /// Every dense tensor, end to end, in `store::Spec` order.
    pub dense: Vec<f32>,
    /// For each table, one row for each key.
    pub tables: Vec<Vec<f32>>,
}

/// Gradients summed over a batch's rows, not yet divided by their number. Shaped like `Values`.
#[derive(Default)]
pub(crate) struct Gradients {
    pub dense: Vec<f32>,
    pub tables: Vec<Vec<f32>>,
    /// For each table, how often each key occurred. Empty for a table without `min_count`.
    pub counts: Vec<Vec<u32>>,
}

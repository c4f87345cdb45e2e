//! What a checkpoint keeps of the pipeline, in pipelined mode.
//!
//! At a barrier the servers have applied every gradient, but a trainer still holds a batch whose weights it pulled
//! one update earlier. The servers cannot give those again. So the checkpoint keeps them, and after a rollback they
//! take the place of the first weights that the trainer pulls.

use wire::Codec;
use wire::protocol::Blob;

use crate::batch::{BatchWeights, Keys};
use crate::cluster::errors::malformed;
use crate::error::{Error, Result};

wire::record! {
    struct KeptRows {
        keys_checksum: u32,
        tables: Vec<Vec<f32>>,
        ..
    }
}

/// Both are empty for a trainer without a batch. All trainers have the same `dense`, so a checkpoint keeps one.
#[derive(Default)]
pub(super) struct PulledWeights {
    pub dense: Blob,
    pub rows: Blob,
}

impl PulledWeights {
    pub fn new(keys: &Keys, weights: &BatchWeights) -> Self {
        let rows = KeptRows { keys_checksum: checksum(keys), tables: weights.tables.clone() };
        Self { dense: weights.dense.to_bytes(), rows: rows.to_bytes() }
    }

    /// Puts these in the place of a batch's weights, unless it is another batch, as a stream gives.
    pub fn substitute(self, keys: &Keys, weights: &mut BatchWeights) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let KeptRows { keys_checksum, tables } = KeptRows::from_bytes(&self.rows).map_err(malformed)?;
        if keys_checksum != checksum(keys) {
            return Ok(());
        }
        let dense = Vec::<f32>::from_bytes(&self.dense).map_err(malformed)?;
        if dense.len() != weights.dense.len()
            || !tables.iter().map(Vec::len).eq(weights.tables.iter().map(Vec::len))
        {
            return Err(Error::failure(
                "the weights that the checkpoint keeps for a batch do not fit the net",
            ));
        }
        *weights = BatchWeights { dense, tables };
        Ok(())
    }
}

fn checksum(keys: &Keys) -> u32 {
    crc32fast::hash(&keys.to_bytes())
}

//! The largest messages, and the checks that refuse a job which would need larger ones.

use wire::Codec;
use wire::protocol::Join;

use crate::error::{Error, Result};
use crate::store::{Partition, Spec, size_text};

/// The largest message from a peer that no job has admitted, and from one that is.
pub(super) const NON_MEMBER_LIMIT: usize = 32 << 20;
pub(super) const MEMBER_LIMIT: usize = 2 << 30;
/// What a message may take besides its weights, keys or spec.
const OVERHEAD: usize = 16 << 20;

/// Refuses a cluster job whose messages are sure to be too large.
pub(crate) fn check_message_sizes(join: &Join, spec: &Spec) -> Result<()> {
    // In one process, messages are moved and have no limit.
    if join.endpoints.iter().all(String::is_empty) {
        return Ok(());
    }
    let too_large = |what: &str, bytes: usize, limit: usize, advice: &str| {
        let (bytes, limit) = (size_text(bytes as u64), size_text(limit as u64));
        Err(Error::input(format!("{what} would take {bytes}, and one message may hold {limit}; {advice}")))
    };
    // Tests get the weights in f32, whatever --wire says.
    let (dense, room) = (spec.dense_len().saturating_mul(size_of::<f32>()), MEMBER_LIMIT - OVERHEAD);
    if join.pipelined && dense > room {
        return too_large(
            "the dense weights that a checkpoint keeps of the pipeline",
            dense,
            room,
            "use --mode sync",
        );
    }
    if dense.div_ceil(join.endpoints.len()) > room {
        let advice = format!("run at least {} servers, or make the layers smaller", dense.div_ceil(room));
        return too_large("one server's dense weights", dense.div_ceil(join.endpoints.len()), room, &advice);
    }
    match (join.to_bytes().len(), spec.to_bytes().len()) {
        (bytes @ NON_MEMBER_LIMIT.., _) => {
            too_large("the list of this trainer's files", bytes, NON_MEMBER_LIMIT, "use fewer, larger files")
        }
        (_, bytes) if bytes > NON_MEMBER_LIMIT - OVERHEAD => {
            too_large("the list of the net's weights", bytes, NON_MEMBER_LIMIT - OVERHEAD, "use fewer layers")
        }
        _ => Ok(()),
    }
}

/// Refuses a batch whose weights or gradients would not fit a message to one server. That depends on its ids.
pub(super) fn check_batch(spec: &Spec, part: Partition, keys: &[Vec<u64>]) -> Result<()> {
    // A step carries one batch's gradients and counts, and another's keys: each batch is allowed half for those.
    let row_bytes = |dim: usize| size_of::<f32>() * dim + 2 * (size_of::<u64>() + size_of::<u32>());
    let rows: usize = spec.tables.iter().zip(keys).map(|(it, keys)| keys.len() * row_bytes(it.dim)).sum();
    let bytes = rows + part.dense(spec.dense_len()).len() * size_of::<f32>();
    if bytes <= MEMBER_LIMIT - OVERHEAD {
        return Ok(());
    }
    Err(Error::input(format!(
        "one batch needs {} of server {}, and one message may hold {}; use a smaller --batch-size, or more servers",
        size_text(bytes as u64),
        part.index,
        size_text((MEMBER_LIMIT - OVERHEAD) as u64)
    )))
}

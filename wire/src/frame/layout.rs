//! What the writer and the reader of frames agree on.

use std::sync::Arc;

/// The protocol version. Peers of different versions refuse each other.
pub const VERSION: u32 = 1;
/// The most payload in one frame.
pub const FRAME_LIMIT: usize = 4 << 20;

pub(super) const MAGIC: &[u8; 8] = b"sculler\0";
pub(super) const HEADER: usize = 12;
pub(super) const MORE: u32 = 1 << 31;
/// Whether floats lie in memory as they are encoded.
pub(super) const IS_LITTLE_ENDIAN: bool = cfg!(target_endian = "little");

type Crc32 = dyn Fn(&[u8]) -> u32 + Send + Sync;

/// Computes a payload's CRC-32. The default does so on the calling thread.
#[derive(Clone, Default)]
pub struct Checksum(Option<Arc<Crc32>>);

impl Checksum {
    pub fn with(crc32: impl Fn(&[u8]) -> u32 + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(crc32)))
    }

    pub(super) fn of(&self, payload: &[u8]) -> u32 {
        self.0.as_ref().map_or_else(|| crc32fast::hash(payload), |crc32| crc32(payload))
    }
}

//! Memory for matrices.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut, Range};
use std::sync::LazyLock;

use crate::os::{Arena, ArenaSlice};

/// Matrices of these sizes share huge pages, on which the products after ReLU run a tenth faster.
/// A larger one has its own.
const SHARED_FLOATS: Range<usize> = 32 << 10..512 << 10;
const LINE_FLOATS: usize = 16;

/// Floats that start on a cache line. Off it, every vector of a matrix product would straddle two.
#[derive(Default)]
pub(crate) struct AlignedFloats {
    floats: ArenaSlice<f32>,
    len: usize,
}

impl AlignedFloats {
    /// The values are left to be overwritten.
    pub fn resize(&mut self, len: usize) {
        static SHARED: LazyLock<Arena<f32>> = LazyLock::new(Arena::default);
        if self.floats.len() < len {
            // One that grows would leave holes in the shared pages.
            let is_shared = std::mem::take(&mut self.floats).is_empty() && SHARED_FLOATS.contains(&len);
            let floats =
                if is_shared { SHARED.take(len.next_multiple_of(LINE_FLOATS)) } else { ArenaSlice::new(len) };
            self.floats = floats.unwrap_or_else(|_| {
                handle_alloc_error(Layout::array::<f32>(len).unwrap_or(Layout::new::<f32>()))
            });
        }
        self.len = len;
    }
}

impl Deref for AlignedFloats {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.floats[..self.len]
    }
}

impl DerefMut for AlignedFloats {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.floats[..self.len]
    }
}

//! Memory for matrices.

use std::ops::{Deref, DerefMut};

const LINE_FLOATS: usize = 16;

/// Floats that start on a cache line. Off it, every vector of a matrix product would straddle two.
#[derive(Default)]
pub(crate) struct AlignedFloats {
    floats: Vec<f32>,
    start: usize,
}

impl AlignedFloats {
    /// The values are left to be overwritten.
    pub fn resize(&mut self, len: usize) {
        if self.floats.capacity() < len + LINE_FLOATS {
            self.floats = Vec::with_capacity(len + LINE_FLOATS);
            self.start = self.floats.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE_FLOATS;
        }
        self.floats.resize(self.start + len, 0.0);
    }
}

impl Deref for AlignedFloats {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.floats[self.start..]
    }
}

impl DerefMut for AlignedFloats {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.floats[self.start..]
    }
}

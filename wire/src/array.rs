//! Weights and gradients as messages hold them: shared, so that they are sent and received without a copy.

use std::fmt;
use std::mem::{swap, take};
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

#[derive(Clone, Debug, PartialEq)]
pub enum Floats {
    F32(Array<f32>),
    Bf16(Array<u16>),
}

impl Default for Floats {
    fn default() -> Self {
        Self::F32(Vec::new().into())
    }
}

impl Floats {
    /// Shares a part of the values.
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::F32(array) => Self::F32(array.slice(range)),
            Self::Bf16(array) => Self::Bf16(array.slice(range)),
        }
    }

    /// The values as they lie in memory, which on a little-endian machine is their encoding.
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::F32(array) => bytes_of(array),
            Self::Bf16(array) => bytes_of(array),
        }
    }

    /// Where the checksums of its frames are kept for the next receiver. A part of an array has no such place.
    pub(crate) fn checksums(&self) -> Option<&OnceLock<Vec<u32>>> {
        match self {
            Self::F32(array) => array.is_whole().then_some(&array.buffer.checksums),
            Self::Bf16(array) => array.is_whole().then_some(&array.buffer.checksums),
        }
    }
}

/// Numbers that never change. A clone or a slice shares them.
#[derive(Clone)]
pub struct Array<T> {
    buffer: Arc<Buffer<T>>,
    range: Range<usize>,
}

type Spares<T> = Mutex<Vec<Vec<T>>>;

struct Buffer<T> {
    values: Vec<T>,
    checksums: OnceLock<Vec<u32>>,
    pool: Weak<Spares<T>>,
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Some(spares) = self.pool.upgrade().filter(|_| self.values.capacity() > 0) {
            spares.lock().unwrap_or_else(PoisonError::into_inner).push(take(&mut self.values));
        }
    }
}

impl<T: Copy> Array<T> {
    fn new(values: Vec<T>, pool: Weak<Spares<T>>) -> Self {
        Self { range: 0..values.len(), buffer: Arc::new(Buffer { values, checksums: OnceLock::new(), pool }) }
    }

    /// Panics if the range is out of bounds.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let start = self.range.start + range.start;
        Self { range: start..start + self[range].len(), buffer: self.buffer.clone() }
    }

    /// Replaces the contents of `out`. That is a swap of buffers, unless the values are shared.
    pub fn move_into(mut self, out: &mut Vec<T>) {
        let is_whole = self.is_whole();
        if let Some(buffer) = Arc::get_mut(&mut self.buffer).filter(|_| is_whole) {
            return swap(&mut buffer.values, out);
        }
        out.clear();
        out.extend_from_slice(&self);
    }

    fn is_whole(&self) -> bool {
        self.range.len() == self.buffer.values.len()
    }
}

impl<T: Copy> From<Vec<T>> for Array<T> {
    fn from(values: Vec<T>) -> Self {
        Self::new(values, Weak::new())
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.buffer.values[self.range.clone()]
    }
}

impl<T: PartialEq> PartialEq for Array<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Gets back the memory of its arrays when they are dropped, so that a step faults in no new pages.
#[derive(Default)]
pub struct Pool<T>(Arc<Spares<T>>);

impl<T: Copy> Pool<T> {
    /// The spare buffer that is nearest to holding `len` values, with its old contents. Empty if there is none.
    pub fn take(&self, len: usize) -> Vec<T> {
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A much larger one is left for the array that needs it.
        let fitting = (0..spares.len()).filter(|&at| spares[at].capacity() / 4 <= len);
        let nearest = fitting.min_by_key(|&at| spares[at].len().abs_diff(len));
        nearest.map(|at| spares.swap_remove(at)).unwrap_or_default()
    }

    pub fn share(&self, values: Vec<T>) -> Array<T> {
        Array::new(values, Arc::downgrade(&self.0))
    }

    pub(crate) fn held_bytes(&self) -> usize {
        let spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        spares.iter().map(|spare| spare.capacity() * size_of::<T>()).sum()
    }
}

/// Implemented only here, for types that have no padding and for which any bytes are a value.
pub(crate) trait Plain: Copy + Default {}

impl Plain for u8 {}
impl Plain for u16 {}
impl Plain for f32 {}

#[allow(unsafe_code)]
pub(crate) fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: these are the slice's own bytes, for as long as it is borrowed, and `Plain` has no padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

#[allow(unsafe_code)]
pub(crate) fn bytes_of_mut<T: Plain>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: as in `bytes_of`, and whatever is written leaves values of a `Plain` type.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

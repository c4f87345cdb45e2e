//! Zeroed memory for large tables, whose lack is an error and not an abort.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

use super::system;
use crate::error::{Error, Result};

/// Smaller regions come from the allocator: a process may hold only so many mappings.
const MAPPED_FROM_BYTES: usize = 64 << 10;
const CACHE_LINE_BYTES: usize = 64;

/// # Safety
/// All-zero bytes are a valid value, and the type's alignment is at most a cache line.
pub(crate) unsafe trait Zeroable: Copy + Send + Sync {}

macro_rules! zeroable {
    ($($number:ty),*) => {$(
        // SAFETY: zero is a number.
        unsafe impl Zeroable for $number {}
    )*};
}
zeroable!(u8, u16, u32, u64, f32);

// SAFETY: an array is only its items.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}

/// A slice of fixed length that starts as zeros, on a cache line. A large one takes memory only as it is
/// written, lies on huge pages where the system has them, and goes back to the system when dropped.
pub(crate) struct Region<T: Zeroable> {
    start: NonNull<T>,
    len: usize,
    layout: Layout,
}

// SAFETY: a region owns its items, like a Vec, and they are Send and Sync.
unsafe impl<T: Zeroable> Send for Region<T> {}
// SAFETY: as above.
unsafe impl<T: Zeroable> Sync for Region<T> {}

impl<T: Zeroable> Region<T> {
    pub(crate) fn new(len: usize) -> Result<Self> {
        Self::allocate(len).ok_or_else(|| {
            let megabytes = (len as u128 * size_of::<T>() as u128).div_ceil(1_000_000);
            Error::failure(format!(
                "out of memory: the system refused another {megabytes} MB. \
                 Use more servers, a smaller dim, or max_rows= on the largest table"
            ))
        })
    }

    /// Its length, without a borrow of the items.
    pub(super) fn capacity(&self) -> usize {
        self.len
    }

    fn allocate(len: usize) -> Option<Self> {
        let layout = Layout::array::<T>(len).ok()?.align_to(CACHE_LINE_BYTES).ok()?;
        let start = match layout.size() {
            0 => NonNull::dangling(),
            // SAFETY: the size is not zero.
            1..MAPPED_FROM_BYTES => NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?.cast(),
            bytes => system::map_pages(bytes)?.cast(),
        };
        Some(Self { start, len, layout })
    }
}

impl<T: Zeroable> Default for Region<T> {
    fn default() -> Self {
        Self { start: NonNull::dangling(), len: 0, layout: Layout::new::<()>() }
    }
}

impl<T: Zeroable> Deref for Region<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the region owns `len` items, which were valid from the start as zeros.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Zeroable> DerefMut for Region<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Zeroable> Drop for Region<T> {
    fn drop(&mut self) {
        // SAFETY: the size tells where `allocate` got the memory, and no borrow outlives the region.
        unsafe {
            match self.layout.size() {
                0 => {}
                1..MAPPED_FROM_BYTES => alloc::dealloc(self.start.as_ptr().cast(), self.layout),
                bytes => system::unmap_pages(self.start.cast(), bytes),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_of_every_size_are_zeroed_aligned_and_writable() {
        for len in [1, 100, 8191, 8192, 8193, 262_144, 700_001] {
            let mut region = Region::<u64>::new(len).unwrap();
            assert_eq!((region.len(), region.as_ptr().addr() % CACHE_LINE_BYTES), (len, 0));
            assert!(region.iter().all(|&item| item == 0));
            region.fill(3);
            assert_eq!(region.iter().sum::<u64>(), 3 * len as u64);
        }
        assert!(Region::<f32>::new(0).unwrap().is_empty());
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for len in [usize::MAX, 1 << 58] {
            assert!(Region::<u64>::new(len).err().unwrap().to_string().starts_with("out of memory"));
        }
    }
}

//! Lets many small owners share huge pages.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;
use std::sync::{Arc, Mutex, PoisonError};

use super::region::{Region, Zeroable};
use crate::error::Result;

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// So that the unused end of a slab is a small share of it.
const MIN_SLICES_PER_SLAB: usize = 8;

/// Cuts slices from one large slab after another. A slab goes back to the system with its last slice.
pub(crate) struct Arena<T: Zeroable> {
    /// What is left of the newest slab.
    rest: Mutex<ArenaSlice<T>>,
    /// The slab to use after that, or empty.
    spare: Mutex<ArenaSlice<T>>,
}

/// A slice of fixed length that starts as zeros.
pub(crate) struct ArenaSlice<T: Zeroable> {
    start: NonNull<T>,
    len: usize,
    /// Only keeps the memory alive. It is never read through.
    slab: Option<Arc<Region<T>>>,
}

// SAFETY: a slice alone reaches its items, like a Vec, and they are Send and Sync.
unsafe impl<T: Zeroable> Send for ArenaSlice<T> {}
// SAFETY: as above.
unsafe impl<T: Zeroable> Sync for ArenaSlice<T> {}

impl<T: Zeroable> Arena<T> {
    pub(crate) fn take(&self, len: usize) -> Result<ArenaSlice<T>> {
        let mut rest = self.rest.lock().unwrap_or_else(PoisonError::into_inner);
        if rest.len < len {
            let page_len = HUGE_PAGE_BYTES / size_of::<T>();
            let pages = len.saturating_mul(MIN_SLICES_PER_SLAB).div_ceil(page_len);
            let spare = std::mem::take(&mut *self.spare.lock().unwrap_or_else(PoisonError::into_inner));
            *rest = if spare.len >= len { spare } else { ArenaSlice::new(pages.saturating_mul(page_len))? };
        }
        let taken = ArenaSlice { start: rest.start, len, slab: rest.slab.clone() };
        rest.len -= len;
        // SAFETY: the rest held at least `len` items, so this stays within the slab or just past its end.
        rest.start = unsafe { rest.start.add(len) };
        Ok(taken)
    }

    /// The length for the next slab, if one is in use and none is ready.
    pub(crate) fn wanted_spare_len(&mut self) -> Option<usize> {
        let [rest, spare] =
            [&mut self.rest, &mut self.spare].map(|it| it.get_mut().unwrap_or_else(PoisonError::into_inner));
        rest.slab.as_ref().filter(|_| spare.is_empty()).map(|slab| slab.capacity())
    }

    pub(crate) fn set_spare(&mut self, slab: ArenaSlice<T>) {
        self.spare = Mutex::new(slab);
    }
}

impl<T: Zeroable> Default for Arena<T> {
    fn default() -> Self {
        Self { rest: Mutex::default(), spare: Mutex::default() }
    }
}

impl<T: Zeroable> ArenaSlice<T> {
    /// One with memory of its own, which starts on a cache line.
    pub(crate) fn new(len: usize) -> Result<Self> {
        let mut region = Region::new(len)?;
        Ok(Self { start: NonNull::from(&mut region[..]).cast(), len, slab: Some(Arc::new(region)) })
    }

    /// Some of its items. Unlike a new borrow, asking again leaves earlier pointers valid.
    #[inline(always)]
    pub(crate) fn pointer(&mut self, start: usize, len: usize) -> NonNull<[T]> {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: `start` lies within the slice, or at its end.
        NonNull::slice_from_raw_parts(unsafe { self.start.add(start) }, len)
    }
}

impl<T: Zeroable> Default for ArenaSlice<T> {
    fn default() -> Self {
        Self { start: NonNull::dangling(), len: 0, slab: None }
    }
}

impl<T: Zeroable> Deref for ArenaSlice<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the items lie in the slab, which lives as long as the slice, and no other slice overlaps them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Zeroable> DerefMut for ArenaSlice<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_are_zeroed_never_overlap_and_outlive_their_arena() {
        let arena = Arena::<u32>::default();
        let mut slices = [0, 1, 60_000, 463_000, 5, 700_000, 9].map(|len| arena.take(len).unwrap());
        assert!(arena.take(usize::MAX).is_err());
        drop(arena);
        for (mark, slice) in (1..).zip(&mut slices) {
            assert!(slice.iter().all(|&item| item == 0));
            slice.fill(mark);
        }
        assert!((1..).zip(&slices).all(|(mark, slice)| slice.iter().all(|&item| item == mark)));
    }
}

//! Moving short rows, and fetching them ahead of their use.

const LINE_BYTES: usize = 64;
/// Past this many lines, the processor's own prefetcher has taken over.
const PREFETCH_LINES: usize = 8;

/// `copy_from_slice` for a loop over rows of one length.
/// Two overlapping moves of a fixed size are much quicker than a call to `memcpy`.
#[inline(always)]
pub(crate) fn copy_row<T: Copy>(from: &[T], to: &mut [T]) {
    #[inline(always)]
    fn both_ends<T: Copy, const LEN: usize>(from: &[T], to: &mut [T]) {
        let tail = from.len() - LEN;
        to[..LEN].copy_from_slice(&from[..LEN]);
        to[tail..][..LEN].copy_from_slice(&from[tail..]);
    }
    assert_eq!(from.len(), to.len());
    match from.len() {
        1 => to[0] = from[0],
        2..4 => both_ends::<T, 2>(from, to),
        4..8 => both_ends::<T, 4>(from, to),
        8..16 => both_ends::<T, 8>(from, to),
        16..=32 => both_ends::<T, 16>(from, to),
        _ => to.copy_from_slice(from),
    }
}

/// `to += factor × from`, for a loop over rows of one length. Both ends are summed before either is stored,
/// so where they overlap, they store the same values.
#[inline(always)]
pub(crate) fn add_to_row(to: &mut [f32], factor: f32, from: &[f32]) {
    #[inline(always)]
    fn both_ends<const LEN: usize>(to: &mut [f32], factor: f32, from: &[f32]) {
        let tail = from.len() - LEN;
        let (mut first, mut last) = ([0.0; LEN], [0.0; LEN]);
        for (start, sums) in [(0, &mut first), (tail, &mut last)] {
            let (to, from) = (&to[start..][..LEN], &from[start..][..LEN]);
            for at in 0..LEN {
                sums[at] = to[at] + factor * from[at];
            }
        }
        to[..LEN].copy_from_slice(&first);
        to[tail..][..LEN].copy_from_slice(&last);
    }
    assert_eq!(from.len(), to.len());
    match from.len() {
        5..=7 => both_ends::<4>(to, factor, from),
        9..=15 => both_ends::<8>(to, factor, from),
        _ => to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from),
    }
}

/// Starts fetching the cache line that holds `item`.
#[inline(always)]
pub(crate) fn prefetch<T>(item: &T) {
    prefetch_address(std::ptr::from_ref(item).cast());
}

/// Starts fetching the cache lines that hold a row.
#[inline(always)]
pub(crate) fn prefetch_row<T>(row: &[T]) {
    let (first, bytes) = (row.as_ptr().cast::<u8>(), size_of_val(row).min(PREFETCH_LINES * LINE_BYTES));
    let mut offset = 0;
    while offset < bytes {
        prefetch_address(first.wrapping_add(offset));
        offset += LINE_BYTES;
    }
    prefetch_address(first.wrapping_add(bytes).wrapping_sub(1));
}

#[inline(always)]
pub(super) fn prefetch_address(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint, and never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Fetches only as far as the second-level cache, which can await more lines at once than the first.
#[inline(always)]
pub(super) fn prefetch_far(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch_address(address);
}

#[cfg(test)]
mod tests {
    #[test]
    fn rows_of_every_length_are_copied_whole() {
        for len in 0..40 {
            let (from, mut to) = ((1..=len).collect::<Vec<_>>(), vec![0; len]);
            super::copy_row(&from, &mut to);
            assert_eq!(to, from);
        }
    }

    #[test]
    fn each_item_of_a_row_is_added_once() {
        for len in 0..40u8 {
            let (from, mut to) = ((0..len).map(f32::from).collect::<Vec<_>>(), vec![1.0; len.into()]);
            super::add_to_row(&mut to, 2.0, &from);
            assert!(to.iter().zip(&from).all(|(&to, from)| to == 1.0 + 2.0 * from));
        }
    }
}

//! The middle step of a counting sort.

/// Replaces the size of each group by the place where it starts.
#[inline(always)]
pub(crate) fn counts_to_starts(counts: &mut [u32]) {
    let mut start = 0;
    for count in counts {
        start += std::mem::replace(count, start);
    }
}

//! What every instruction set implements, and what a kernel is.

pub(in crate::math) const LANES: usize = 16;

pub(in crate::math) trait LaneJob {
    type Output;

    fn run<L: Lanes>(self) -> Self::Output;
}

/// Every operation is exactly IEEE's, lane by lane.
pub(in crate::math) trait Lanes: Copy {
    /// The matrix tile that fills the registers: rows, and vectors in a row.
    const TILE_ROWS: usize;
    const TILE_VECTORS: usize;
    /// How many floats of packed factors a CPU with these lanes can feed its tiles from its caches.
    const CACHED_FLOATS: usize = 68 << 10;
    /// How many floats of one layer's values should be worked on together. Fewer stay in the second-level
    /// cache until the next layer reads them, and more make each fetch of the weights go further.
    const CHUNK_FLOATS: usize = 96 << 10;
    /// Whether a term of a tile is so few instructions that the loop around it would show.
    const UNROLLS: bool = true;
    /// Whether a factor of a matrix product is a pair of bf16 in the place of one f32.
    const PAIRED: bool = false;

    /// Runs a job in a function of its own, compiled for this instruction set.
    fn enter<J: LaneJob>(job: J) -> J::Output;

    fn splat(value: f32) -> Self;
    /// # Safety
    /// 16 floats are readable.
    unsafe fn read(from: *const f32) -> Self;
    /// # Safety
    /// 16 floats are writable.
    unsafe fn write(self, to: *mut f32);

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `self × factor + addend`, rounded once, except by the portable kernel.
    fn fma(self, factor: Self, addend: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Shifts the bits left by 23, so that the lowest nine become the sign and the exponent.
    fn low_bits_as_exponent(self) -> Self;
    /// `then` where `self < bound`, and `otherwise` elsewhere, as where either is NaN.
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self;
    /// Adds the upper half of the lanes to the lower, until one is left.
    fn sum(self) -> f32;
    fn any_nan(self) -> bool;

    /// A bit for each lane that is not zero. NaN is not.
    #[inline(always)]
    fn nonzero_bits(self) -> u16 {
        let mut bits = 0;
        for (lane, value) in self.to_array().into_iter().enumerate() {
            bits |= u16::from(value != 0.0) << lane;
        }
        bits
    }

    /// Reads `count` < 16 floats. The other lanes are zero.
    ///
    /// # Safety
    /// `count` floats are readable.
    #[inline(always)]
    unsafe fn read_part(from: *const f32, count: usize) -> Self {
        let mut padded = [0.0; LANES];
        // SAFETY: the caller's promise, and `padded` has room.
        unsafe {
            from.copy_to_nonoverlapping(padded.as_mut_ptr(), count);
            Self::read(padded.as_ptr())
        }
    }

    /// Writes the first `count` < 16 lanes.
    ///
    /// # Safety
    /// `count` floats are writable.
    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(self.to_array().as_ptr(), count) }
    }

    /// Copies 8 × 8 floats, turning rows into columns.
    ///
    /// # Safety
    /// Each row has 8 floats.
    #[inline(always)]
    unsafe fn transpose_square(from: [*mut f32; 8], to: [*mut f32; 8]) {
        for (row, from) in from.into_iter().enumerate() {
            for (column, to) in to.into_iter().enumerate() {
                // SAFETY: the caller's promise.
                unsafe { *to.add(row) = *from.add(column) };
            }
        }
    }

    /// One term of a matrix product: `fma`, or for `PAIRED` lanes the sum of both products and the addend.
    #[inline(always)]
    fn multiply_factors(self, factor: Self, addend: Self) -> Self {
        self.fma(factor, addend)
    }

    /// Pairs lane `i` of `self`, in the low half, with lane `i` of `odd`.
    fn pair_across(self, _odd: Self) -> Self {
        unreachable!("only PAIRED lanes make pairs")
    }

    /// Pairs the neighbours among the 32 floats of `self` and `next`.
    fn pair_along(self, _next: Self) -> Self {
        unreachable!("only PAIRED lanes make pairs")
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn sign_bit(self) -> Self {
        self.and(Self::splat(-0.0))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.and(Self::splat(f32::from_bits(0x7FFF_FFFF)))
    }

    /// A NaN passes through, which the instruction sets' own minimum and maximum disagree on.
    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        self.if_less(low, low, high.if_less(self, high, self))
    }

    /// Reads up to 16 floats. The other lanes are zero.
    ///
    /// # Safety
    /// `count` floats are readable, or 16 if that is less.
    #[inline(always)]
    unsafe fn read_up_to(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { if count >= LANES { Self::read(from) } else { Self::read_part(from, count) } }
    }

    /// # Safety
    /// `count` floats are writable, or 16 if that is less.
    #[inline(always)]
    unsafe fn write_up_to(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { if count >= LANES { self.write(to) } else { self.write_part(to, count) } }
    }

    /// The first 16 floats, or all of fewer and then zeros.
    #[inline(always)]
    fn load(from: &[f32]) -> Self {
        // SAFETY: the count is the slice's length.
        unsafe { Self::read_up_to(from.as_ptr(), from.len()) }
    }

    /// Fills the first 16 floats, or all of fewer.
    #[inline(always)]
    fn store(self, to: &mut [f32]) {
        // SAFETY: the count is the slice's length.
        unsafe { self.write_up_to(to.as_mut_ptr(), to.len()) }
    }

    #[inline(always)]
    fn to_array(self) -> [f32; LANES] {
        let mut floats = [0.0; LANES];
        // SAFETY: the array has 16 floats.
        unsafe { self.write(floats.as_mut_ptr()) };
        floats
    }
}

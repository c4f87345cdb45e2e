//! Weights and gradients as they travel. In f32 a buffer is shared, not copied.

use wire::Pool;
use wire::protocol::Floats;

use crate::math;

/// Turns buffers into messages' arrays, and gets them back when those have been sent or used.
#[derive(Default)]
pub(super) struct Packer {
    f32s: Pool<f32>,
    bf16s: Pool<u16>,
}

impl Packer {
    /// In f32, this leaves `values` empty. `refill` then gives it memory again.
    pub fn pack(&self, values: &mut Vec<f32>, bf16: bool) -> Floats {
        if !bf16 {
            return Floats::F32(self.f32s.share(std::mem::take(values)));
        }
        let mut halves = self.bf16s.take(values.len());
        math::to_bf16(values, &mut halves);
        Floats::Bf16(self.bf16s.share(halves))
    }

    /// Turns bf16 into f32.
    pub fn widen(&self, floats: &mut Floats) {
        if let Floats::Bf16(halves) = floats {
            let mut values = self.f32s.take(halves.len());
            math::from_bf16(halves, &mut values);
            *floats = Floats::F32(self.f32s.share(values));
        }
    }

    /// Gives an emptied buffer the memory of an earlier one, to hold about `len` values.
    pub fn refill(&self, values: &mut Vec<f32>, len: usize) {
        if values.capacity() == 0 {
            *values = self.f32s.take(len);
        }
    }
}

/// Empty unless they are f32, or were widened.
pub(super) fn f32s(floats: &Floats) -> &[f32] {
    if let Floats::F32(values) = floats { values } else { &[] }
}

pub(super) fn len(floats: &Floats) -> usize {
    match floats {
        Floats::F32(values) => values.len(),
        Floats::Bf16(halves) => halves.len(),
    }
}

/// Replaces the contents of `out`, without a copy if `floats` are f32 that nothing else shares.
pub(super) fn unpack(floats: Floats, out: &mut Vec<f32>) {
    match floats {
        Floats::F32(values) => values.move_into(out),
        Floats::Bf16(halves) => math::from_bf16(&halves, out),
    }
}

pub(super) fn append(floats: &Floats, out: &mut Vec<f32>) {
    match floats {
        Floats::F32(values) => out.extend_from_slice(values),
        Floats::Bf16(halves) => out.extend(halves.iter().map(|&half| math::widen_bf16(half))),
    }
}

//! Weights and gradients as they travel. In f32 a buffer is moved, not copied.

use wire::protocol::Floats;

use crate::math;

pub(super) fn pack(values: Vec<f32>, bf16: bool) -> Floats {
    if bf16 { pack_slice(&values, true) } else { Floats::F32(values) }
}

pub(super) fn pack_slice(values: &[f32], bf16: bool) -> Floats {
    if !bf16 {
        return Floats::F32(values.to_vec());
    }
    let mut halves = Vec::new();
    math::to_bf16(values, &mut halves);
    Floats::Bf16(halves)
}

pub(super) fn unpack(floats: Floats) -> Vec<f32> {
    match floats {
        Floats::F32(values) => values,
        Floats::Bf16(halves) => {
            let mut values = Vec::new();
            math::from_bf16(&halves, &mut values);
            values
        }
    }
}

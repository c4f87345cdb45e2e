//! Arithmetic that gives the same bits on every machine. docs/numerics.md states the rules.

mod bf16;
mod counts;
pub(crate) mod gemm;
pub(crate) mod hash;
mod kernel;
mod lanes;
mod memory;
mod optimizer;
pub(crate) mod random;
pub(crate) mod scalar;
pub(crate) mod scan;
mod spread;
#[cfg(test)]
mod testing;
mod vector;

pub(crate) use bf16::{Precision, bf16_available, from_bf16, to_bf16};
pub(crate) use counts::counts_to_starts;
pub(crate) use kernel::{Kernel, kernel, select_kernel, with_avx2};
pub(crate) use memory::{copy_row, prefetch, prefetch_row};
use memory::{prefetch_address, prefetch_far};
pub(crate) use optimizer::{Optimizer, Rule, TouchedRows, Update};
pub(crate) use spread::Spread;
pub(crate) use vector::{Activation, exp_each};

//! Arithmetic that gives the same bits on every machine. docs/numerics.md states the rules.

mod aligned;
mod bf16;
pub(crate) mod bit_packing;
mod counts;
pub(crate) mod f16;
pub(crate) mod gemm;
pub(crate) mod hash;
pub(crate) mod int8;
mod kernel;
mod lanes;
mod memory;
pub(crate) mod nearest;
mod optimizer;
mod pairs;
mod parallel;
pub(crate) mod random;
pub(crate) mod row_products;
pub(crate) mod scalar;
pub(crate) mod scan;
pub(crate) mod short_cells;
mod smooth;
#[cfg(test)]
mod testing;
mod vector;

pub(crate) use aligned::AlignedFloats;
pub(crate) use bf16::{Precision, from_bf16, to_bf16, widen as widen_bf16};
pub(crate) use counts::counts_to_starts;
#[cfg(test)]
pub(crate) use kernel::EMULATES_AVX512;
pub(crate) use kernel::{Kernel, bf16_available, kernel, select_kernel, with_avx2};
pub(crate) use memory::{add_to_row, copy_row, prefetch, prefetch_row};
pub(crate) use optimizer::{Decay, Optimizer, Rule, Schedule, TouchedRows, Update};
pub(crate) use pairs::Pairs;
pub(crate) use parallel::Parallel;
pub(crate) use smooth::Smooth;
pub(crate) use vector::{Activation, exp_each};

//! The loops of an integer product, compiled once for each instruction set.

use std::cell::RefCell;
use std::ops::Range;

use super::dots::{self, Dots, PANEL, QUAD};
use super::inputs::{RowScale, quantize};
use super::weights::Int8Weights;
use crate::math::Kernel;
use crate::math::kernel::Isa;

/// The rows that are quantized together. They and a panel fit in the first-level cache.
const BLOCK_ROWS: usize = 48;

/// Adds to each row of `output` the product of `weights` with some `columns` of that row of `inputs`.
pub(crate) fn add_product(inputs: &[f32], columns: Range<usize>, weights: &Int8Weights, output: &mut [f32]) {
    let fastest = Variant::of(crate::math::kernel()).next();
    fastest.unwrap_or(Variant::PORTABLE).add_product(inputs, columns, weights, output);
}

/// The loops for instructions that this CPU has.
#[derive(Clone, Copy)]
pub(super) struct Variant(unsafe fn(Product<'_>));

/// Gives the loops for these features, with tiles of so many rows and panels, if the CPU has the features.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! variant {
    ($detected:ident: $($feature:tt),+ => $dots:ident, $rows:literal x $panels:literal) => {{
        $(#[target_feature(enable = $feature)])+
        unsafe fn run(product: Product<'_>) {
            // SAFETY: these are the features that the type needs.
            unsafe { product.run::<dots::$dots, $rows, $panels>() }
        }
        ($(std::arch::$detected!($feature))&&+).then_some(Variant(run))
    }};
}

impl Variant {
    pub const PORTABLE: Self = Self(|product| {
        // SAFETY: it uses no instruction that a CPU could lack.
        unsafe { product.run::<dots::PortableDots, 1, 1>() }
    });

    /// Those that go with the kernel, fastest first.
    pub fn of(kernel: Kernel) -> impl Iterator<Item = Self> {
        let variants = match kernel.isa() {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => [
                variant!(is_x86_feature_detected: "avx512bw", "avx512vnni" => Avx512VnniDots, 6 x 3),
                variant!(is_x86_feature_detected: "avx512bw" => Avx512Dots, 6 x 3),
            ],
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => [
                variant!(is_x86_feature_detected: "avx2", "avxvnni" => AvxVnniDots, 6 x 1),
                variant!(is_x86_feature_detected: "avx2" => Avx2Dots, 4 x 1),
            ],
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => [
                variant!(is_aarch64_feature_detected: "dotprod" => NeonSdotDots, 6 x 1),
                variant!(is_aarch64_feature_detected: "neon" => NeonDots, 4 x 1),
            ],
            _ => [None; 2],
        };
        variants.into_iter().flatten()
    }

    pub fn add_product(
        self,
        inputs: &[f32],
        columns: Range<usize>,
        weights: &Int8Weights,
        output: &mut [f32],
    ) {
        thread_local!(static INTEGERS: RefCell<Vec<[u8; QUAD]>> = const { RefCell::new(Vec::new()) });
        assert_eq!(columns.len(), weights.depth);
        let Some(stride) = inputs.len().checked_div(output.len() / weights.columns) else { return };
        INTEGERS.with_borrow_mut(|integers| {
            // What a row's last four hold past its end meets weights of zero.
            integers.resize(integers.len().max(BLOCK_ROWS * weights.depth.div_ceil(QUAD)), [0; QUAD]);
            let blocks =
                inputs.chunks(BLOCK_ROWS * stride).zip(output.chunks_mut(BLOCK_ROWS * weights.columns));
            for (inputs, output) in blocks {
                let (inputs, scales) = (&inputs[columns.start..], [RowScale::default(); BLOCK_ROWS]);
                // SAFETY: a variant is made only where the CPU has its features.
                unsafe { self.0(Product { inputs, stride, integers, scales, weights, output }) }
            }
        });
    }
}

/// One block of rows.
struct Product<'a> {
    inputs: &'a [f32],
    stride: usize,
    integers: &'a mut [[u8; QUAD]],
    scales: [RowScale; BLOCK_ROWS],
    weights: &'a Int8Weights,
    output: &'a mut [f32],
}

impl Product<'_> {
    /// # Safety
    /// The CPU has the instructions of `D`.
    #[inline(always)]
    unsafe fn run<D: Dots, const ROWS: usize, const PANELS: usize>(mut self) {
        let (rows, depth) = (self.output.len() / self.weights.columns, self.weights.depth);
        for (row, integers) in self.integers.chunks_exact_mut(depth.div_ceil(QUAD)).take(rows).enumerate() {
            self.scales[row] = quantize(&self.inputs[row * self.stride..][..depth], integers);
        }
        let tiled = rows - rows % ROWS;
        // SAFETY: the caller's promise.
        unsafe {
            self.tiles::<D, ROWS, PANELS>(0..tiled);
            // A lone row needs several panels at once, or each sum would wait for its last term.
            self.tiles::<D, 1, 4>(tiled..rows);
        }
    }

    #[inline(always)]
    unsafe fn tiles<D: Dots, const ROWS: usize, const PANELS: usize>(&mut self, rows: Range<usize>) {
        let (mut panel, panels) = (0, self.weights.scales.len());
        while panel < panels {
            let is_whole = panel + PANELS <= panels;
            for row in rows.clone().step_by(ROWS) {
                // SAFETY: the caller's promise.
                unsafe {
                    if is_whole {
                        self.tile::<D, ROWS, PANELS>(row, panel);
                    } else {
                        self.tile::<D, ROWS, 1>(row, panel);
                    }
                }
            }
            panel += if is_whole { PANELS } else { 1 };
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "loops of a fixed length unroll into registers")]
    unsafe fn tile<D: Dots, const ROWS: usize, const PANELS: usize>(
        &mut self,
        top: usize,
        first_panel: usize,
    ) {
        let quads = self.weights.depth.div_ceil(QUAD);
        let inputs = &self.integers[top * quads..][..ROWS * quads];
        let weights = &self.weights.quads[first_panel * quads..][..PANELS * quads];
        let mut sums = [[[0; PANEL]; PANELS]; ROWS];
        for quad in 0..quads {
            for row in 0..ROWS {
                for panel in 0..PANELS {
                    // SAFETY: both slices were cut to hold these indices, and the caller vouches for `D`.
                    unsafe {
                        let inputs = *inputs.get_unchecked(row * quads + quad);
                        D::add(&mut sums[row][panel], inputs, weights.get_unchecked(panel * quads + quad));
                    }
                }
            }
        }
        // A row's sums go through one loop, which the compiler vectorizes more surely than many short ones.
        let (weights, first) = (self.weights, first_panel * PANEL);
        let columns =
            (weights.sums.as_flattened()[first..].iter()).zip(&weights.scales.as_flattened()[first..]);
        for (row, sums) in (top..).zip(&sums) {
            let RowScale { offset, scale } = self.scales[row];
            let output = self.output[row * weights.columns..][first..weights.columns].iter_mut();
            for ((output, &sum), (column_sum, column_scale)) in
                output.zip(sums.as_flattened()).zip(columns.clone())
            {
                *output += (sum as f32 * scale + offset * column_sum) * column_scale;
            }
        }
    }
}

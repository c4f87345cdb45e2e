//! One server's slice of the dense tensors, which lie end to end.

use std::ops::Range;

use super::spec::{Partition, Spec, size_text};
use super::step::{PushedGradients, TASK_FLOATS, not_finite};
use crate::error::{Error, Result};
use crate::file::Block;
use crate::math::Update;
use crate::os::{self, Region};
use crate::team::{Team, name_task};

/// Anything smaller fits any machine, so the system is not asked.
const SMALL_BYTES: u64 = 64 << 20;
/// Several trainers' gradients are summed this many at a time, which stays in the nearest cache.
const SUM_FLOATS: usize = 1024;

pub(super) struct DenseSlice {
    weights: Region<f32>,
    /// A slot that no tensor's optimizer has is empty.
    state: [Region<f32>; 2],
    slices: Vec<TensorSlice>,
}

/// The part of one tensor that is here.
struct TensorSlice {
    /// Where it lies in `weights`.
    here: Range<usize>,
    /// Where it begins in the tensor.
    start: usize,
    slots: usize,
}

pub(super) struct DenseTask<'a> {
    name: &'a str,
    update: Update,
    start: usize,
    weights: &'a mut [f32],
    state: [&'a mut [f32]; 2],
    copies: Vec<&'a mut [f32]>,
}

/// For each tensor, the range of its weights that a partition holds.
pub(super) fn tensor_ranges(spec: &Spec, part: Partition) -> impl Iterator<Item = Range<usize>> {
    let (own, mut end) = (part.dense(spec.dense_len()), 0);
    spec.tensors.iter().map(move |tensor| {
        let start = end;
        end += tensor.len();
        own.start.clamp(start, end) - start..own.end.clamp(start, end) - start
    })
}

impl DenseSlice {
    pub fn new(spec: &Spec, part: Partition) -> Result<Self> {
        let bytes = spec.dense_bytes() / part.count as u64;
        if bytes > SMALL_BYTES
            && let Some(memory) = os::total_memory_bytes().filter(|&memory| bytes > memory)
        {
            return Err(Error::input(format!(
                "the dense layers and their optimizer state would take {} here, but this machine has {}. \
                 Make them smaller, or use more servers",
                size_text(bytes),
                size_text(memory)
            )));
        }
        let len = part.dense(spec.dense_len()).len();
        let slots = spec.tensors.iter().map(|tensor| tensor.optimizer.slots()).max().unwrap_or(0);
        let slot = |slot| Region::new(if slot < slots { len } else { 0 });
        let mut dense = Self { weights: Region::new(len)?, state: [slot(0)?, slot(1)?], slices: Vec::new() };
        let mut end = 0;
        for (tensor, range) in spec.tensors.iter().zip(tensor_ranges(spec, part)) {
            let here = end..end + range.len();
            end = here.end;
            tensor.first_values(spec.seed, range.start, &mut dense.weights[here.clone()]);
            dense.slices.push(TensorSlice { here, start: range.start, slots: tensor.optimizer.slots() });
        }
        Ok(dense)
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn bytes(&self) -> u64 {
        4 * (self.weights.len() + self.state[0].len() + self.state[1].len()) as u64
    }

    pub fn pull(&self, team: &Team, out: &mut Vec<f32>) {
        const COPY_FLOATS: usize = 4 * TASK_FLOATS;
        out.resize(self.len(), 0.0);
        team.chunks(out, COPY_FLOATS, |index, out| {
            out.copy_from_slice(&self.weights[index * COPY_FLOATS..][..out.len()]);
        });
    }

    /// The tasks of update number `step`. Each also copies its new weights into all of `copies`.
    pub fn tasks<'a>(
        &'a mut self,
        spec: &'a Spec,
        step: u64,
        scale: f32,
        mut copies: Vec<&'a mut [f32]>,
    ) -> Vec<DenseTask<'a>> {
        let mut weights = &mut self.weights[..];
        let mut state = self.state.each_mut().map(|slot| &mut slot[..]);
        let mut tasks = Vec::new();
        for (tensor, TensorSlice { here, .. }) in spec.tensors.iter().zip(&self.slices) {
            let update = tensor.optimizer.prepare(step, scale);
            for start in here.clone().step_by(TASK_FLOATS) {
                let len = TASK_FLOATS.min(here.end - start);
                let (weights, state) =
                    (take(&mut weights, len), state.each_mut().map(|slot| take(slot, len)));
                let copies = copies.iter_mut().map(|copy| take(copy, len)).collect();
                tasks.push(DenseTask { name: &tensor.name, update, start, weights, state, copies });
            }
        }
        tasks
    }

    /// Up to `limit` of a tensor's weights, after skipping `from` of those here. Tells whether more follow.
    pub fn read(&self, tensor: usize, from: usize, limit: usize, with_state: bool) -> (Block, bool) {
        let TensorSlice { here, start, slots } = &self.slices[tensor];
        let from = from.min(here.len());
        let range = here.start + from..here.end.min(here.start + from + limit);
        let mut block = Block::empty(tensor, start + from);
        block.weights = self.weights[range.clone()].to_vec();
        if with_state {
            block.state = vec![0.0; range.len() * slots];
            for (slot, floats) in self.state[..*slots].iter().enumerate() {
                let places = block.state.iter_mut().skip(slot).step_by(*slots);
                places.zip(&floats[range.clone()]).for_each(|(place, &float)| *place = float);
            }
        }
        (block, range.end < here.end)
    }

    /// Takes in a sound block, and tells whether all of it belongs here.
    pub fn write(&mut self, block: &Block) -> bool {
        let TensorSlice { here, start, slots } = &self.slices[block.array];
        if block.start < *start || block.start + block.items() > start + here.len() {
            return false;
        }
        let first = here.start + block.start - start;
        self.weights[first..][..block.items()].copy_from_slice(&block.weights);
        for (slot, floats) in self.state[..*slots].iter_mut().enumerate() {
            let given = block.state.iter().skip(slot).step_by(*slots);
            floats[first..].iter_mut().zip(given).for_each(|(place, &float)| *place = float);
        }
        true
    }
}

/// Splits off the first `len` floats, or nothing of an empty slot.
fn take<'a>(floats: &mut &'a mut [f32], len: usize) -> &'a mut [f32] {
    floats.split_off_mut(..len).unwrap_or_default()
}

impl DenseTask<'_> {
    pub fn run(&mut self, pushes: &[PushedGradients], step: u64) -> Result<()> {
        name_task("update tensor");
        if !pushes.is_empty() && !self.update(pushes) {
            return Err(not_finite("tensor", self.name, step));
        }
        self.copies.iter_mut().for_each(|copy| copy.copy_from_slice(self.weights));
        Ok(())
    }

    /// Tells whether everything was finite.
    fn update(&mut self, pushes: &[PushedGradients]) -> bool {
        let mut state = self.state.each_mut().map(|slot| &mut slot[..]);
        if let [only] = pushes {
            let gradients = &only.dense[self.start..][..self.weights.len()];
            return self.update.dense(self.weights, state, gradients);
        }
        let (mut sums, mut finite) = ([0.0; SUM_FLOATS], true);
        for (start, weights) in (self.start..).step_by(SUM_FLOATS).zip(self.weights.chunks_mut(SUM_FLOATS)) {
            let sums = &mut sums[..weights.len()];
            sums.copy_from_slice(&pushes[0].dense[start..][..weights.len()]);
            for push in &pushes[1..] {
                sums.iter_mut().zip(&push.dense[start..]).for_each(|(sum, term)| *sum += term);
            }
            let state = state.each_mut().map(|slot| take(slot, sums.len()));
            finite &= self.update.dense(weights, state, sums);
        }
        finite
    }
}

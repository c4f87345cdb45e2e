//! Lays out all weight matrices for the products, in one list of tasks.

use super::plan::NetPlan;
use crate::math::gemm::Matrix;
use crate::math::{Parallel, Precision};
use crate::ops::PackedTensor;
use crate::team::{Team, name_task};

/// Fewer weights than this are packed before another thread could start.
const FEW_WEIGHTS: usize = 16 << 10;

pub(super) fn pack(
    team: &Team,
    plan: &NetPlan,
    precision: Precision,
    dense: &[f32],
    packed: &mut [PackedTensor],
    is_training: bool,
) {
    let (team, mut tasks) = (if dense.len() < FEW_WEIGHTS { &Team::new(1) } else { team }, Vec::new());
    for (tensor, PackedTensor { plain, transposed }) in plan.tensors.iter().zip(packed) {
        let Some([inputs, outputs]) = tensor.matrix else { continue };
        let matrix = Matrix::new(&dense[tensor.range.clone()], inputs, outputs);
        if is_training && tensor.needs_transpose {
            tasks.extend(transposed.tasks(team.threads(), precision, matrix, true));
        }
        tasks.extend(plain.tasks(team.threads(), precision, matrix, false));
    }
    team.for_each(tasks, |task| {
        name_task("pack weights");
        task.run();
    });
}

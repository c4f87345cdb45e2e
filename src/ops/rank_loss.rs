//! `rank_loss(score, y, group)`: the cross-entropy between the softmax of a group's scores and its rows' shares
//! of its gain. The reader keeps each group in one batch, and says where it ends.

use std::ops::Range;

use super::prelude::*;
use super::softmax::largest;
use crate::math::exp_each;
use crate::math::scalar::{gain, ln};

pub(super) static CALL: Signature = Signature {
    name: "rank_loss",
    parameters: &[
        Parameter::dense("score"),
        Parameter::node("y", NodeClass::Label),
        Parameter::node("group", NodeClass::Ids),
        WEIGHT,
    ],
    build,
};

const SCORE: usize = 0;
const GRADE: usize = 1;

fn build(site: CallSite) -> Built {
    site.require_one_number("score")?;
    site.require_one_number("group")?;
    let group_of = |arguments: &Arguments| match &site.nodes[arguments.get("group").node()?].kind {
        NodeKind::Ids(ids) => Some(&ids.input),
        _ => None,
    };
    let earlier =
        (0..site.nodes.len()).rev().map(|node| &site.nodes[node]).find(|node| node.call == CALL.name);
    if let Some(other) = earlier.filter(|other| group_of(&other.arguments) != group_of(&site.arguments)) {
        let problem =
            format!("rows can be kept together by one group only, and `{}` has another", other.name);
        return refuse("group", format!("{problem}; give every rank_loss the same group"));
    }
    let layer = Layer::loss(vec![site.node("score"), site.node("y")], RankLoss);
    site.layer(layer)
}

struct RankLoss;

impl Op for RankLoss {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        let (chances, shares) = saved.split_at_mut(layer.len());
        chances.copy_from_slice(layer.input(SCORE));
        for &input in &layer.plan.label_flags {
            // A row without a label is no part of its group.
            combine(
                chances,
                &layer.shared.batch.numbers[input],
                |score, flag| if flag > 0.0 { score } else { f32::MIN },
            );
        }
        combine(shares, layer.input(GRADE), |_, grade| gain(grade));
        for rows in groups(layer) {
            let (chances, shares, out) =
                (&mut chances[rows.clone()], &mut shares[rows.clone()], &mut out[rows]);
            let largest = largest(chances);
            chances.iter_mut().for_each(|score| *score -= largest);
            out.copy_from_slice(chances);
            exp_each(chances);
            let (total, gains) = (sum(chances), sum(shares));
            let normaliser = ln(total);
            for ((chance, share), out) in chances.iter_mut().zip(shares).zip(out) {
                *chance /= total;
                *share = if gains > 0.0 { *share / gains } else { 0.0 };
                // Beside a huge score, that of a row without a label overflows, and 0 × ∞ is no number.
                *out = *share * (normaliser - if *out < f32::MIN { f32::MIN } else { *out });
            }
        }
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        let (chances, shares) = saved.split_at(layer.len());
        combine(gradient, shares, |gradient, share| gradient * share);
        inputs.write(SCORE, |to| {
            for rows in groups(layer) {
                let (to, own) = (&mut to[rows.clone()], &gradient[rows.clone()]);
                set_scaled(to, sum(own), &chances[rows]);
                add_scaled(to, -1.0, own);
            }
        });
    }

    /// Every row's softmax, and after those every row's share of its group's gain.
    fn saved_width(&self, _: usize) -> usize {
        2
    }

    fn crosses_rows(&self) -> bool {
        true
    }
}

fn groups<'a>(layer: &LayerRows<'a>) -> impl Iterator<Item = Range<usize>> + use<'a> {
    layer
        .shared
        .batch
        .group_ends
        .iter()
        .scan(0, |start, &end| Some(std::mem::replace(start, end as usize)..end as usize))
}

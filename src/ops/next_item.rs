//! `next_item(states, seq, negatives=)`: at each position but a row's last, the cross-entropy of picking the next
//! position of `seq` among sampled others, by their inner products with the state. A row's loss is the sum.
//!
//! A trainer has only its batch's table rows, so the negatives are ids at other positions of the batch. They are
//! read from the table and not from `seq`, so a chunk needs no other chunk's values. Common ids are sampled more
//! often than rare ones, and each logit is lowered by the logarithm of that chance, which undoes it.

use std::cell::RefCell;

use super::negatives::{Negatives, Place};
use super::prelude::*;
use super::softmax::largest;
use super::{frequencies, sequence};
use crate::math::gemm::{self, Finish, Matrix, MatrixMut, Packed, SumStart};
use crate::math::scalar::ln;
use crate::math::{Precision, exp_each, with_avx2};

pub(super) static CALL: Signature = Signature {
    name: "next_item",
    parameters: &[
        Parameter::sequence("states"),
        Parameter::sequence("seq"),
        Parameter::new("negatives", ArgumentKind::Whole(1, MAX_NEGATIVES)).or(Fallback::Whole(512)),
        WEIGHT,
    ],
    build,
};

const MAX_NEGATIVES: u64 = 1 << 16;
const STATES: usize = 0;
const SEQUENCE: usize = 1;
/// So many positions' logits stay in the cache from one product to the next.
const BLOCK_POSITIONS: usize = 48;

fn build(mut site: CallSite) -> Built {
    let (width, seq) = (site.same_width("states", "seq")?, &site.nodes[site.node("seq")]);
    let Some(table) = seq.layer().and_then(|it| it.table.clone()).filter(|_| seq.call == sequence::CALL.name)
    else {
        let problem =
            format!("the ids to pick come from a sequence(...), but `{}` is {}(...)", seq.name, seq.call);
        return refuse("seq", problem);
    };
    let op = NextItem { negatives: site.size("negatives"), width, dim: table.table.dim };
    let frequencies = frequencies::declare(&mut site, table.ids[0])?;
    let layer = Layer::loss(vec![site.node("states"), site.node("seq")], op);
    site.layer(layer.with_table(table).with_frequencies(frequencies))
}

struct NextItem {
    negatives: usize,
    width: usize,
    dim: usize,
}

/// The parts of a position's `saved`. All are zeros at a row's last position.
struct Saved<'a> {
    /// Of each negative's logit, less the largest.
    exponentials: &'a mut [f32],
    /// The negatives, weighed by those. After `backward`, what to multiply each by for its negative's gradient.
    vector: &'a mut [f32],
    /// 1 over the sum of all exponentials.
    inverse: &'a mut f32,
    /// The probability of the next id, less 1.
    error: &'a mut f32,
}

impl Op for NextItem {
    fn forward(&self, layer: &LayerRows, out: &mut [f32], saved: &mut [f32]) {
        thread_local! {
            static PACKED: RefCell<[Packed; 2]> = RefCell::default();
        }
        out.fill(0.0);
        if saved.is_empty() {
            return;
        }
        let (sample, team) = (Negatives::draw(layer, self.negatives), layer.team);
        let (count, stride, states) = (sample.places.len(), self.stride(), layer.input_matrix(STATES));
        let corrections: Vec<f32> = sample.places.iter().map(|&place| sample.correction(place)).collect();
        let mut places = Place::all(layer);
        PACKED.with_borrow_mut(|[for_logits, for_sums]| {
            let vectors = self.vectors(layer, &sample.places);
            for_logits.pack_transposed(team, Precision::F32, Matrix::new(&vectors, count, self.width));
            for_sums.pack(team, Precision::F32, Matrix::new(&vectors, count, self.width));
            for (block, saved) in saved.chunks_mut(BLOCK_POSITIONS * stride).enumerate() {
                let (first, len) = (block * BLOCK_POSITIONS, saved.len() / stride);
                let (states, start) = (states.rows(first..first + len), SumStart::Bias(&corrections));
                let logits = MatrixMut::new(saved, len, stride).columns(0..count);
                gemm::multiply(team, states, for_logits, start, Finish::NONE, logits);
                for ((at, saved), place) in rows_mut(saved, stride).zip(places.by_ref()) {
                    let Some(next) = place.next() else {
                        saved.fill(0.0);
                        continue;
                    };
                    let vector = row(layer.input(SEQUENCE), first + at + 1, self.width);
                    let logit = dot(states.row(at), vector) + sample.correction(next);
                    out[place.row - layer.rows.start] +=
                        pick(self.parts(saved, count), logit, sample.find(next));
                }
                if layer.shared.mode != Mode::Score {
                    let (exponentials, rest) =
                        MatrixMut::new(saved, len, stride).split_columns(self.first_of_vector());
                    let (exponentials, sums) = (exponentials.columns(0..count), rest.columns(0..self.width));
                    gemm::multiply(team, exponentials, for_sums, SumStart::Zero, Finish::NONE, sums);
                }
            }
        });
    }

    fn backward(
        &self,
        layer: &LayerRows,
        gradient: &mut [f32],
        saved: &mut [f32],
        inputs: &mut InputGradients,
    ) {
        let (width, stride, states) = (self.width, self.stride(), layer.input(STATES));
        // Each position that has a next one, with its row's gradient.
        let positions = || {
            let rows = layer.sequences().zip(&*gradient);
            rows.flat_map(|(positions, &gradient)| positions.skip(1).map(move |next| (next - 1, gradient)))
        };
        inputs.write(STATES, |to| {
            to.fill(0.0);
            for (at, gradient) in positions() {
                let (saved, to) = (self.parts(&mut saved[at * stride..], 0), &mut to[at * width..][..width]);
                set_scaled(to, gradient * *saved.inverse, saved.vector);
                add_scaled(to, gradient * *saved.error, row(layer.input(SEQUENCE), at + 1, width));
            }
        });
        inputs.write(SEQUENCE, |to| {
            to.fill(0.0);
            for (at, gradient) in positions() {
                let error = *self.parts(&mut saved[at * stride..], 0).error;
                set_scaled(&mut to[(at + 1) * width..], gradient * error, row(states, at, width));
            }
        });
        for (at, gradient) in positions() {
            let saved = self.parts(&mut saved[at * stride..], 0);
            set_scaled(saved.vector, gradient * *saved.inverse, row(states, at, width));
        }
    }

    fn scatter(&self, result: &LayerResult, ids: Occurrences, mut keys: KeyGradients) {
        let places = Negatives::draw(&result.layer, self.negatives).places;
        let saved = Matrix::new(result.saved, result.saved.len() / self.stride(), self.stride());
        for column in 0..ids.ids.columns {
            let id = |negative: usize| places[negative].id(ids.ids, column);
            let mut wanted = (0..places.len()).filter(|&negative| ids.includes(id(negative)));
            let Some(first) = wanted.next() else { continue };
            // The negatives are sorted by their first column's keys, so there this range holds no others.
            let negatives = first..wanted.next_back().unwrap_or(first) + 1;
            let start = self.first_of_vector() + id(first).column as usize * self.dim;
            let factors = [saved.columns(start..start + self.dim), saved.columns(negatives.clone())];
            let mut sums = vec![0.0; self.dim * negatives.len()];
            let to = MatrixMut::new(&mut sums, self.dim, negatives.len());
            gemm::multiply_transposed(result.layer.team, Precision::F32, factors, to);
            for (at, id) in negatives.clone().map(id).enumerate().filter(|&(_, id)| ids.includes(id)) {
                let sums = sums[at..].iter().step_by(negatives.len());
                keys.row(id, self.dim).iter_mut().zip(sums).for_each(|(to, sum)| *to += id.weight * sum);
            }
        }
    }

    fn saved_width(&self, _: usize) -> usize {
        self.stride()
    }

    fn pools(&self) -> bool {
        true
    }

    fn table_work(&self) -> usize {
        self.negatives * self.width
    }
}

impl NextItem {
    /// Whole cache lines, so that no vector of a product straddles two.
    fn stride(&self) -> usize {
        (self.first_of_vector() + self.width + 2).next_multiple_of(16)
    }

    fn first_of_vector(&self) -> usize {
        self.negatives.next_multiple_of(16)
    }

    /// `count` is how many negatives there are.
    fn parts<'a>(&self, saved: &'a mut [f32], count: usize) -> Saved<'a> {
        let (exponentials, rest) = saved.split_at_mut(self.first_of_vector());
        let (vector, [inverse, error, ..]) = rest.split_at_mut(self.width) else {
            unreachable!("the stride has room")
        };
        Saved { exponentials: &mut exponentials[..count], vector, inverse, error }
    }

    /// What the sequence holds at these places.
    fn vectors(&self, layer: &LayerRows, places: &[Place]) -> Vec<f32> {
        let mut vectors = vec![0.0; places.len() * self.width];
        for ids in layer.ids() {
            for (place, vector) in places.iter().zip(vectors.chunks_exact_mut(self.width)) {
                for id in (0..ids.columns).map(|column| place.id(ids, column)) {
                    let to = &mut vector[id.column as usize * self.dim..];
                    set_scaled(to, id.weight, row(layer.table(), id.key as usize, self.dim));
                }
            }
        }
        vectors
    }
}

/// The loss of one position, given the negatives' logits in place of their exponentials, and the next id's `logit`.
/// `twin` is the negative that has that id too, and does not count.
fn pick(Saved { exponentials, inverse, error, .. }: Saved, logit: f32, twin: Option<usize>) -> f32 {
    twin.into_iter().for_each(|twin| exponentials[twin] = f32::NEG_INFINITY);
    let most = with_avx2(
        #[inline(always)]
        || {
            let most = largest(exponentials).max(logit);
            exponentials.iter_mut().for_each(|logit| *logit -= most);
            most
        },
    );
    let mut own = [logit - most];
    exp_each(&mut own);
    exp_each(exponentials);
    let others = sum(exponentials);
    *inverse = 1.0 / (others + own[0]);
    *error = -others * *inverse;
    ln(others + own[0]) - (logit - most)
}

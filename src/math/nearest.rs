//! Exact search for the items whose vectors have the greatest inner products with a query's.
//!
//! A score is an element of a matrix product, and equal scores go by the items' order. So no cut of the work
//! changes a result.

use std::ops::Range;

use super::gemm::{self, Finish, Matrix, MatrixMut, Packed, SumStart};
use super::lanes::LANES;
use super::{Parallel, Precision, with_avx2};

/// A block of items, and the scores of a few queries for it, stay in the second-level cache together.
const BLOCK_FLOATS: usize = 32 << 10;
const TILE_QUERIES: usize = 24;
/// Every kernel's tile fits a whole number of times in so many items.
const TILE_ITEMS: usize = 48;
/// A task fetches each block from memory once, for up to this many queries.
const TASK_QUERIES: usize = 240;
/// Scores are compared with a query's threshold this many at a time, since few pass it.
const SIFTED: usize = 32;

/// No product of two vectors overflows while their numbers stay within this.
pub(crate) const MAX_MAGNITUDE: f32 = 1e15;

/// The vectors of at most 2³² items, laid out for the products.
pub(crate) struct ItemVectors {
    dim: usize,
    len: usize,
    blocks: Vec<Packed>,
}

/// Collects them, a few at a time.
pub(crate) struct ItemVectorsBuilder {
    packed: ItemVectors,
    pending: Vec<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ScoredItem {
    pub item: u32,
    pub score: f32,
}

impl ItemVectorsBuilder {
    pub fn new(dim: usize) -> Self {
        Self { packed: ItemVectors { dim, len: 0, blocks: Vec::new() }, pending: Vec::new() }
    }

    pub fn push(&mut self, vector: &[f32]) {
        self.pending.extend_from_slice(vector);
        self.packed.len += 1;
        if self.packed.len.is_multiple_of(self.packed.block_items()) {
            self.pack();
        }
    }

    pub fn finish(mut self) -> ItemVectors {
        if !self.pending.is_empty() {
            self.pack();
        }
        self.packed
    }

    fn pack(&mut self) {
        // A product of very few columns sums in another order, so zeros fill the last block up.
        let (dim, mut block) = (self.packed.dim, Packed::default());
        let items = (self.pending.len() / dim).next_multiple_of(LANES);
        self.pending.resize(items * dim, 0.0);
        block.pack_transposed(&OneThread, Precision::F32, Matrix::new(&self.pending, items, dim));
        self.packed.blocks.push(block);
        self.pending.clear();
    }
}

impl ItemVectors {
    pub fn len(&self) -> usize {
        self.len
    }

    fn block_items(&self) -> usize {
        (BLOCK_FLOATS / self.dim.max(32)).max(1).next_multiple_of(TILE_ITEMS)
    }

    /// For each query, its best `k` items, the best first. `is_excluded` takes a query's index and an item's.
    /// It holds up to `2 × k` candidates for each query and thread.
    pub fn search(
        &self,
        team: &impl Parallel,
        queries: &[f32],
        k: usize,
        is_excluded: &(dyn Fn(usize, u32) -> bool + Sync),
    ) -> Vec<Vec<ScoredItem>> {
        let (count, k, threads) = (queries.len() / self.dim, k.min(self.len), team.threads());
        if count == 0 || k == 0 {
            return vec![Vec::new(); count];
        }
        // Too few queries to go round are all searched by each thread, in its own run of the items.
        let runs = if count >= threads * TILE_QUERIES { 1 } else { threads.min(self.blocks.len()) };
        let groups = count.div_ceil(TASK_QUERIES).next_multiple_of(if runs == 1 { threads } else { 1 });
        let group_len = count.div_ceil(groups).next_multiple_of(TILE_QUERIES);
        let mut lists: Vec<Vec<Candidates>> = vec![vec![Candidates::new(k); count]; runs];
        let mut tasks = Vec::new();
        for (run, lists) in lists.iter_mut().enumerate() {
            let blocks = run * self.blocks.len() / runs..(run + 1) * self.blocks.len() / runs;
            let groups = (0..).step_by(group_len).zip(lists.chunks_mut(group_len));
            tasks.extend(groups.map(|(first, lists)| (blocks.clone(), first, lists)));
        }
        team.for_each(tasks, |(blocks, first, lists)| {
            let queries = Matrix::new(queries, count, self.dim).rows(first..first + lists.len());
            self.search_blocks(blocks, queries, lists, &|query, item| is_excluded(first + query, item));
        });
        let best = |query: usize| {
            let mut all: Vec<Rank> =
                lists.iter_mut().flat_map(|lists| std::mem::take(&mut lists[query].ranks)).collect();
            all.sort_unstable();
            all.into_iter().take(k).map(Rank::item).collect()
        };
        (0..count).map(best).collect()
    }

    fn search_blocks(
        &self,
        blocks: Range<usize>,
        queries: Matrix<'_>,
        lists: &mut [Candidates],
        is_excluded: &dyn Fn(usize, u32) -> bool,
    ) {
        let block_items = self.block_items();
        let mut scores = vec![0.0; TILE_QUERIES * block_items];
        for block in blocks {
            let first_item = block * block_items;
            let items = block_items.min(self.len - first_item);
            let columns = items.next_multiple_of(LANES);
            for (first, lists) in (0..).step_by(TILE_QUERIES).zip(lists.chunks_mut(TILE_QUERIES)) {
                let (left, scores) =
                    (queries.rows(first..first + lists.len()), &mut scores[..lists.len() * columns]);
                let to = MatrixMut::new(scores, lists.len(), columns);
                gemm::multiply(&OneThread, left, &self.blocks[block], SumStart::Zero, Finish::NONE, to);
                for (query, (list, scores)) in (first..).zip(lists.iter_mut().zip(scores.chunks(columns))) {
                    list.offer(first_item, &scores[..items], &|item| is_excluded(query, item));
                }
            }
        }
        lists.iter_mut().for_each(Candidates::keep_the_best);
    }
}

/// A score and an item in one number, which is lower for a higher score, and then for an earlier item.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(u64);

impl Rank {
    fn new(score: f32, item: u32) -> Self {
        Self(u64::from(falling(score.to_bits())) << 32 | u64::from(item))
    }

    fn item(self) -> ScoredItem {
        ScoredItem { item: self.0 as u32, score: f32::from_bits(falling((self.0 >> 32) as u32)) }
    }
}

/// Turns a float's bits into a number that falls as the float rises, and back.
fn falling(bits: u32) -> u32 {
    if bits >> 31 == 0 { bits ^ (u32::MAX >> 1) } else { bits }
}

/// One query's best items so far, among up to as many others.
#[derive(Clone)]
struct Candidates {
    k: usize,
    ranks: Vec<Rank>,
    /// `k` earlier items score at least this much, so a later one must score more.
    threshold: f32,
}

impl Candidates {
    fn new(k: usize) -> Self {
        Self { k, ranks: Vec::new(), threshold: f32::NEG_INFINITY }
    }

    /// Items must come in their order.
    fn offer(&mut self, first_item: usize, scores: &[f32], is_excluded: &dyn Fn(u32) -> bool) {
        let (runs, rest) = scores.as_chunks::<SIFTED>();
        with_avx2(
            #[inline(always)]
            || {
                for (at, run) in runs.iter().enumerate() {
                    let threshold = self.threshold;
                    if run.iter().fold(false, |any, &score| any | (score > threshold)) {
                        self.take(first_item + at * SIFTED, run, is_excluded);
                    }
                }
            },
        );
        self.take(first_item + runs.len() * SIFTED, rest, is_excluded);
    }

    #[inline(never)]
    fn take(&mut self, first_item: usize, scores: &[f32], is_excluded: &dyn Fn(u32) -> bool) {
        for (item, &score) in (first_item..).zip(scores) {
            if score > self.threshold && !is_excluded(item as u32) {
                self.ranks.push(Rank::new(score, item as u32));
                if self.ranks.len() == 2 * self.k {
                    self.keep_the_best();
                }
            }
        }
    }

    fn keep_the_best(&mut self) {
        if self.ranks.len() > self.k {
            self.threshold = self.ranks.select_nth_unstable(self.k - 1).1.item().score;
            self.ranks.truncate(self.k);
        }
    }
}

/// Tasks are cut here, and not within the products.
struct OneThread;

impl Parallel for OneThread {
    fn threads(&self) -> usize {
        1
    }

    fn for_each<T: Send>(&self, items: Vec<T>, task: impl Fn(T) + Sync) {
        items.into_iter().for_each(task);
    }
}

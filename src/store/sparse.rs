//! A table in training: its update, cut into tasks that each own a few shards.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::NonNull;

use super::bounds::{BoundedShard, NewIds, ShardQueues};
use super::index::{ABSENT, AHEAD};
use super::initial::RowInitializer;
use super::layout::{RowLayout, Storage};
use super::merge::{PushMerger, TablePush};
use super::packed::{FoundRows, UnpackedRows};
use super::rows::TableMemory;
use super::shard::Shard;
use super::spec::{TableSpec, keys_in};
use super::spill::SpillFile;
use super::step::{PulledRows, PushedGradients, check_order, not_finite};
use super::table::{EmbeddingTable, find_in, look_up_in};
use crate::batch::shard_of;
use crate::error::Result;
use crate::math::{self, Update, with_avx2};
use crate::team::name_task;

pub(super) struct TrainedTable {
    pub spec: TableSpec,
    pub rows: EmbeddingTable,
    /// Has no shards when the table admits every id.
    pub counters: EmbeddingTable,
    /// One a shard, or none when the table has no bounds.
    queues: Vec<ShardQueues>,
    pub first: RowInitializer,
}

/// One step's work on a run of shards.
pub(super) struct TableTask<'a> {
    table: usize,
    spec: &'a TableSpec,
    first: RowInitializer,
    update: Update,
    shards: Range<usize>,
    rows: &'a mut [Shard],
    counters: &'a mut [Shard],
    queues: &'a mut [ShardQueues],
    row_memory: &'a TableMemory,
    counter_memory: &'a TableMemory,
    spill: Option<&'a SpillFile>,
    /// Whether a checkpoint or the next publish must know which rows change.
    is_watched: bool,
    /// For each pull, its keys of these shards.
    pulls: Vec<PulledRows<'a>>,
}

#[derive(Default)]
struct UpdateScratch {
    merger: PushMerger,
    /// Each key's row, or `ABSENT`.
    found: Vec<u32>,
    unseen: Vec<u32>,
    new_ids: NewIds,
    /// Room for one row.
    spare_row: Vec<f32>,
    unpacked: UnpackedRows,
}

thread_local! {
    static SCRATCH: RefCell<UpdateScratch> = RefCell::default();
}

impl TrainedTable {
    pub fn new(spec: &TableSpec, seed: u64, shards: Range<usize>, spill: Option<SpillFile>) -> Self {
        let shards_if = |needed| if needed { shards.clone() } else { 0..0 };
        Self {
            spec: spec.clone(),
            rows: EmbeddingTable::new(shards.clone(), spec.layout(), spec.evicts(), spill),
            counters: EmbeddingTable::new(shards_if(spec.counts_ids()), RowLayout::of_f32(0, 1), true, None),
            queues: shards_if(spec.counts_ids() || spec.evicts()).map(|_| ShardQueues::default()).collect(),
            first: RowInitializer::new(spec, seed),
        }
    }

    /// At most `count` tasks of a step. The table is number `table` in a push.
    pub fn tasks<'a>(
        &'a mut self,
        table: usize,
        count: usize,
        update: Update,
        is_watched: bool,
        mut pulls: Vec<PulledRows<'a>>,
    ) -> impl Iterator<Item = TableTask<'a>> {
        let Self { spec, rows, counters, queues, first } = self;
        let (spec, first, first_shard) = (&*spec, *first, rows.first_shard);
        let (row_memory, counter_memory, spill) = (&rows.memory, &counters.memory, rows.spill.as_ref());
        let end = first_shard + rows.shards.len();
        let len = rows.shards.len().div_ceil(count.max(1));
        let (mut counters, mut queues) = (counters.shards.chunks_mut(len), queues.chunks_mut(len));
        (first_shard..).step_by(len).zip(rows.shards.chunks_mut(len)).map(move |(start, rows)| TableTask {
            pulls: pulls
                .iter_mut()
                .map(|pull| pull.split_off(count_below(pull.keys, start..start + rows.len(), end), spec.dim))
                .collect(),
            table,
            spec,
            first,
            update,
            shards: start..start + rows.len(),
            rows,
            counters: counters.next().unwrap_or_default(),
            queues: queues.next().unwrap_or_default(),
            row_memory,
            counter_memory,
            spill,
            is_watched,
        })
    }

    /// Call it for each shard that was given rows or counters from a file.
    pub fn enforce_bounds(&mut self, shard: usize, now: u64, greatest_age: u32) {
        let index = shard - self.rows.first_shard;
        if let Some(queues) = self.queues.get_mut(index) {
            let counters = self.counters.shards.get_mut(index).map(|rows| (rows, &self.counters.memory));
            BoundedShard { spec: &self.spec, shard, rows: &mut self.rows.shards[index], counters, queues }
                .enforce(now, greatest_age);
        }
    }
}

impl TableTask<'_> {
    /// The pulls come right after the update, while the rows that both use are in the cache.
    pub fn run(&mut self, pushes: &[PushedGradients], are_fresh: bool, now: u64) -> Result<()> {
        name_task("update and look up rows");
        if !self.spec.optimizer.is_frozen() {
            self.update(pushes, are_fresh, now)?;
        }
        if let Some(file) = self.spill {
            self.rows.iter_mut().try_for_each(|shard| shard.spill(file))?;
        }
        let first_shard = self.shards.start;
        for PulledRows { keys, weights, handles } in &mut self.pulls {
            check_order(keys, &self.shards)?;
            if self.spec.storage == Storage::F32 && self.spill.is_none() {
                look_up_in(self.rows, first_shard, self.spec.dim, keys, weights, handles);
            } else {
                find_in(self.rows, first_shard, keys, handles);
                let found = FoundRows { first_shard, keys, rows: handles };
                if let Some(file) = self.spill {
                    found.fetch(self.rows, file)?;
                    found.iter().for_each(|(shard, row)| self.rows[shard].note_use(row));
                }
                found.read_weights(self.rows, None, self.spec.layout(), weights)?;
            }
            fill_unseen(self.spec, self.first, keys, weights, handles);
        }
        Ok(())
    }

    fn update(&mut self, pushes: &[PushedGradients], are_fresh: bool, now: u64) -> Result<()> {
        SCRATCH.with_borrow_mut(|UpdateScratch { merger, found, unseen, new_ids, spare_row, unpacked }| {
            let dim = self.spec.dim;
            let part = |push| TablePush::of(push, self.table).within(self.shards.clone(), dim);
            let pushed = match pushes {
                [only] => part(only),
                _ => merger.merge(pushes.iter().map(part), dim),
            };
            found.clear();
            // Bounds touch the rows one by one, and need them fetched ahead.
            if are_fresh && self.queues.is_empty() {
                found.extend_from_slice(pushed.handles);
            } else {
                self.find(pushed, found);
            }
            let (first_shard, layout) = (self.shards.start, self.spec.layout());
            self.prepare(FoundRows { first_shard, keys: pushed.keys, rows: found })?;
            let admitted = match self.queues {
                [] => self.admit_all(pushed.keys, found, unseen, spare_row),
                _ => self.admit_within_bounds(now, pushed, found, new_ids, spare_row),
            };
            admitted.map_err(|error| error.at(format_args!("table {:?}", self.spec.name)))?;
            let is_plain = layout.cells() == dim * (1 + self.spec.optimizer.slots())
                && layout.storage == Storage::F32
                && self.spill.is_none();
            let finite = if is_plain {
                spare_row.clear();
                spare_row.resize(layout.cells(), 0.0);
                let discarded = NonNull::from(&mut spare_row[..]);
                let mut updated =
                    UpdatedRows { shards: self.rows, first_shard, keys: pushed.keys, found, discarded };
                self.update.sparse(dim, &mut updated, pushed.gradients)
            } else {
                let found = FoundRows { first_shard, keys: pushed.keys, rows: found };
                found.update(self.rows, layout, (&self.update, now), pushed.gradients, unpacked)
            };
            if finite { Ok(()) } else { Err(not_finite("table", &self.spec.name, now)) }
        })
    }

    /// Makes rows ready to change.
    fn prepare(&mut self, found: FoundRows) -> Result<()> {
        // Few are on disk: only those that other steps have pushed out since the pull.
        self.spill.iter().try_for_each(|file| found.fetch(self.rows, file))?;
        if self.is_watched {
            found.iter().for_each(|(shard, row)| self.rows[shard].will_change(row));
        }
        Ok(())
    }

    /// A handle may be stale: other steps may have added or evicted its key since the pull.
    fn find(&self, pushed: TablePush, found: &mut Vec<u32>) {
        let TablePush { keys, handles, .. } = pushed;
        let shard = |key| &self.rows[shard_of(key) - self.shards.start];
        let cells = self.rows[0].cells_len();
        let fetch = |(&key, &row): (&u64, &u32)| match row {
            ABSENT => shard(key).index().prefetch(key),
            row => shard(key).prefetch(row, cells),
        };
        let mut ahead = keys.iter().zip(handles);
        ahead.by_ref().take(AHEAD).for_each(fetch);
        found.extend(keys.iter().zip(handles).map(|(&key, &row)| {
            ahead.next().map(fetch);
            shard(key).find_again(key, row)
        }));
    }

    fn admit_all(
        &mut self,
        keys: &[u64],
        found: &mut [u32],
        unseen: &mut Vec<u32>,
        spare_row: &mut Vec<f32>,
    ) -> Result<()> {
        let unseen = absent_places(found, unseen);
        with_avx2(
            #[inline(always)]
            || {
                for (at, &place) in unseen.iter().enumerate() {
                    if let Some(&later) = unseen.get(at + AHEAD / 2) {
                        let key = keys[later as usize];
                        self.rows[shard_of(key) - self.shards.start].index().prefetch(key);
                    }
                    found[place as usize] = self.add_row(keys[place as usize], spare_row)?;
                }
                Ok(())
            },
        )
    }

    fn admit_within_bounds(
        &mut self,
        now: u64,
        pushed: TablePush,
        found: &mut [u32],
        new: &mut NewIds,
        spare_row: &mut Vec<f32>,
    ) -> Result<()> {
        for (index, shard) in self.shards.clone().enumerate() {
            let found = &mut found[keys_in(shard..shard + 1, pushed.keys)];
            let pushed = pushed.within(shard..shard + 1, self.spec.dim);
            let counters = self.counters.get_mut(index).map(|rows| (rows, self.counter_memory));
            let (rows, queues) = (&mut self.rows[index], &mut self.queues[index]);
            BoundedShard { spec: self.spec, shard, rows, counters, queues }.step(now, pushed, found, new)?;
            for &place in &new.admitted {
                found[place] = self.add_row(pushed.keys[place], spare_row)?;
                if self.spec.evicts() {
                    self.rows[index].stamp(found[place], now);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_row(&mut self, key: u64, spare_row: &mut Vec<f32>) -> Result<u32> {
        let rows = &mut self.rows[shard_of(key) - self.shards.start];
        // Only a faulty peer sends a key twice, but even that must not give it two rows.
        let mut row = rows.find(key);
        if row == ABSENT {
            row = rows.insert(key, self.row_memory)?;
            if !self.first.are_zeros() {
                self.first.fill_cells(key, rows.cells_mut(row), spare_row);
            }
        }
        Ok(row)
    }
}

/// Gives the keys that have no row the values that they would start from.
pub(super) fn fill_unseen(
    spec: &TableSpec,
    first: RowInitializer,
    keys: &[u64],
    weights: &mut [f32],
    rows: &[u32],
) {
    if spec.counts_ids() || first.are_zeros() {
        return;
    }
    with_avx2(
        #[inline(always)]
        || {
            for ((&key, &row), weights) in keys.iter().zip(rows).zip(weights.chunks_exact_mut(spec.dim)) {
                if row == ABSENT {
                    first.fill(key, weights);
                }
            }
        },
    );
}

/// How many of `keys`, which are of the shards from `shards.start` to `end`, belong to `shards`.
/// Keys are hashes, so the search starts from their even share. The last shards get all that are left.
fn count_below(keys: &[u64], shards: Range<usize>, end: usize) -> usize {
    const NEAR: usize = 32;
    let (is_own, guess) =
        (|key: &u64| shard_of(*key) < shards.end, keys.len() * shards.len() / (end - shards.start));
    let (low, high) = (guess.saturating_sub(NEAR), keys.len().min(guess + NEAR));
    match keys[low..high].partition_point(is_own) {
        _ if shards.end == end => keys.len(),
        count if 0 < count && count < high - low => low + count,
        _ => keys.partition_point(is_own),
    }
}

/// Which keys are new cannot be predicted, so they are sifted without a branch.
fn absent_places<'a>(rows: &[u32], places: &'a mut Vec<u32>) -> &'a [u32] {
    places.resize(places.len().max(rows.len()), 0);
    let mut count = 0;
    for (place, &row) in (0..).zip(rows) {
        places[count] = place;
        count += usize::from(row == ABSENT);
    }
    &places[..count]
}

struct UpdatedRows<'a> {
    shards: &'a mut [Shard],
    first_shard: usize,
    keys: &'a [u64],
    found: &'a [u32],
    /// Takes the updates of ids that have no row, which is cheaper than sifting out their gradients.
    discarded: NonNull<[f32]>,
}

// SAFETY: the shards are borrowed and used for nothing else, and the discarded row outlives the update.
unsafe impl math::TouchedRows for UpdatedRows<'_> {
    #[inline(always)]
    fn row(&mut self, index: usize) -> NonNull<[f32]> {
        match self.found[index] {
            ABSENT => self.discarded,
            row => self.shards[shard_of(self.keys[index]) - self.first_shard].cells_pointer(row),
        }
    }
}

//! Stores on any number of parts and threads are held against a plain map that follows the documented rules.

mod large;

use std::collections::BTreeMap;

use wire::Codec;

use super::initial::RowInitializer;
use super::*;
use crate::batch::{BatchWeights, Gradients, Keys, shard_of};
use crate::error::Result;
use crate::math::hash::{combine, mix};
use crate::math::random::{below, symmetric};
use crate::math::{Optimizer, Rule};
use crate::team::Team;

impl<'a> PushedGradients<'a> {
    fn new(keys: &'a Keys, handles: &'a Handles, Gradients { dense, tables, counts }: &'a Gradients) -> Self {
        Self { keys, handles, dense, tables: tables.iter().map(Vec::as_slice).collect(), counts }
    }
}

const ADAGRAD: Optimizer = Optimizer {
    rule: Rule::AdaGrad { epsilon: 1e-6 },
    lr: 0.1,
    l2: 0.0,
    clip: None,
    schedule: crate::math::Schedule::NONE,
};
const ADAM: Optimizer = Optimizer { rule: Rule::Adam { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 }, ..ADAGRAD };
const SGD: Optimizer = Optimizer { rule: Rule::Sgd, ..ADAGRAD };

fn table(name: &str, dim: usize, optimizer: Optimizer) -> TableSpec {
    let (name, init) = (name.into(), Init::Uniform(0.1));
    TableSpec {
        name,
        dim,
        storage: Storage::F32,
        init,
        optimizer,
        min_count: 1,
        max_rows: None,
        ttl_steps: None,
    }
}

fn only(table: TableSpec) -> Spec {
    Spec { seed: 1, tensors: Vec::new(), tables: vec![table] }
}

fn mixed_spec() -> Spec {
    let tensor = |name: &str, shape: &[usize], optimizer| TensorSpec {
        name: name.into(),
        shape: shape.into(),
        init: Init::Uniform(0.5),
        optimizer,
    };
    let tables = vec![
        table("plain", 1, ADAGRAD),
        TableSpec { max_rows: Some(1000), ..table("capped", 3, ADAM) },
        TableSpec { max_rows: Some(300), min_count: 2, ..table("tight", 1, SGD) },
        TableSpec { ttl_steps: Some(3), ..table("fading", 70, SGD) },
        TableSpec { min_count: 5, ttl_steps: Some(6), max_rows: Some(2000), ..table("all", 10, ADAGRAD) },
    ];
    Spec { seed: 5, tensors: vec![tensor("w", &[150, 130], ADAM), tensor("b", &[2], SGD)], tables }
}

/// One trainer's step.
struct Work {
    keys: Keys,
    gradients: Gradients,
}

impl Work {
    fn new(spec: &Spec, seed: u64, ids: impl Iterator<Item = u64>) -> Self {
        let mut keys: Vec<_> = ids.map(mix).collect();
        keys.sort_unstable_by_key(|&key| (shard_of(key), combine(seed, key)));
        keys.dedup();
        let floats = |len: usize| (0..len as u64).map(|index| symmetric(seed, index, 1.0)).collect();
        let counts = |table: &TableSpec| {
            keys.iter().filter(|_| table.counts_ids()).map(|&key| 1 + below(seed, key, 2) as u32).collect()
        };
        let gradients = Gradients {
            dense: floats(spec.dense_len()),
            tables: spec.tables.iter().map(|table| floats(keys.len() * table.dim)).collect(),
            counts: spec.tables.iter().map(counts).collect(),
        };
        Self { keys: vec![keys; spec.tables.len()], gradients }
    }

    /// Low ids are hot. Now and then a trainer has no rows.
    fn skewed(spec: &Spec, seed: u64) -> Self {
        let ids = (0..500 * below(seed, 0, 4)).map(|draw| below(seed, draw, 1 << (6 + draw % 9)));
        Self::new(spec, seed, ids)
    }

    fn share(&self, spec: &Spec, part: Partition) -> Self {
        let dense = self.gradients.dense[part.dense(spec.dense_len())].to_vec();
        let mut share = Self { keys: Vec::new(), gradients: Gradients { dense, ..Gradients::default() } };
        for (index, (keys, table)) in self.keys.iter().zip(&spec.tables).enumerate() {
            let own = part.keys(keys);
            let gradients = &self.gradients.tables[index][own.start * table.dim..own.end * table.dim];
            share.gradients.tables.push(gradients.to_vec());
            share
                .gradients
                .counts
                .push(self.gradients.counts[index].get(own.clone()).unwrap_or_default().to_vec());
            share.keys.push(keys[own].to_vec());
        }
        share
    }

    fn pull(&self, store: &Store, purpose: PullMode) -> (BatchWeights, Handles) {
        let (mut values, mut handles) = Default::default();
        let mut pull =
            Pull { keys: &self.keys, weights: &mut values, handles: &mut handles, with_dense: true };
        store.pull(&Team::new(1), &mut pull, purpose).unwrap();
        (values, handles)
    }

    fn push(&self, store: &mut Store, handles: &Handles) -> Result<()> {
        store.apply(&Team::new(1), &[PushedGradients::new(&self.keys, handles, &self.gradients)], 8, &mut [])
    }

    fn step(&self, store: &mut Store) -> Result<()> {
        self.push(store, &self.pull(store, PullMode::Train).1)
    }
}

fn servers(spec: &Spec, count: usize) -> Vec<Store> {
    (0..count).map(|index| Store::new(spec, Partition { index, count }, None).unwrap()).collect()
}

fn step_all(stores: &mut [Store], team: &Team, works: &[Work]) {
    for store in stores {
        let shares: Vec<_> = works.iter().map(|work| work.share(&store.spec, store.part)).collect();
        let handles: Vec<_> = shares.iter().map(|share| share.pull(store, PullMode::Train).1).collect();
        let pushes = shares.iter().zip(&handles);
        let pushes: Vec<_> =
            pushes.map(|(it, handles)| PushedGradients::new(&it.keys, handles, &it.gradients)).collect();
        // The pulls that an update serves are held against those that come after it.
        let mut served = Vec::from_iter(works.iter().map(|_| <(BatchWeights, Handles)>::default()));
        let pulls = shares.iter().rev().zip(&mut served);
        let pulls =
            pulls.map(|(it, (weights, handles))| Pull { keys: &it.keys, weights, handles, with_dense: true });
        store.apply(team, &pushes, 8, &mut pulls.collect::<Vec<_>>()).unwrap();
        for (share, (weights, handles)) in shares.iter().rev().zip(served) {
            let later = share.pull(store, PullMode::Train);
            assert!(
                (weights.dense, weights.tables, handles.rows)
                    == (later.0.dense, later.0.tables, later.1.rows)
            );
        }
    }
}

fn pieces(stores: &[Store]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for (parameter, store) in (0..stores[0].spec.parameter_count())
        .flat_map(|parameter| stores.iter().map(move |store| (parameter, store)))
    {
        let mut next = Some(0);
        while let Some(from) = next {
            let (piece, after) = store.read(parameter, from, true).unwrap();
            pieces.push(Piece::from_bytes(&piece.to_bytes()).unwrap());
            next = after;
        }
    }
    pieces
}

/// Each parameter as one block.
fn contents(stores: &[Store]) -> Vec<crate::file::Block> {
    let mut blocks = vec![crate::file::Block::default(); stores[0].spec.parameter_count()];
    for Piece { block, .. } in pieces(stores) {
        blocks[block.array].extend(&block, 0..block.items());
    }
    blocks
}

fn moved(stores: &[Store], spec: &Spec, count: usize) -> Vec<Store> {
    let mut targets = servers(spec, count);
    for piece in pieces(stores) {
        for store in &mut targets {
            piece.for_partition(spec, store.part).iter().for_each(|share| store.write(share).unwrap());
        }
    }
    targets
}

fn saved(store: &Store) -> Vec<u8> {
    let mut bytes = Vec::new();
    store.snapshot().write(&mut bytes).unwrap();
    bytes
}

fn loaded(spec: &Spec, part: Partition, spill: Option<&SpillOptions>, bytes: &[u8]) -> Result<Store> {
    let mut store = Store::new(spec, part, spill)?;
    store.load(part.count, |_| Ok(bytes), |_, error| error).map(|()| store)
}

/// The rules of docs/streaming.md, at any cost. Each row and counter comes with its last step.
#[derive(Default)]
struct PlainTable {
    rows: BTreeMap<u64, (u64, Vec<f32>)>,
    counters: BTreeMap<u64, (u64, u32)>,
}

impl PlainTable {
    fn step(&mut self, spec: &Spec, index: usize, now: u64, works: &[Work]) {
        let table = &spec.tables[index];
        let mut sums = BTreeMap::<u64, (Vec<f32>, u32)>::new();
        for Work { keys, gradients } in works {
            for (place, gradient) in gradients.tables[index].chunks(table.dim).enumerate() {
                let (sum, count) = sums.entry(keys[index][place]).or_insert((vec![0.0; table.dim], 0));
                sum.iter_mut().zip(gradient).for_each(|(sum, term)| *sum += term);
                *count += gradients.counts[index].get(place).unwrap_or(&1);
            }
        }
        let mut new_ids = Vec::new();
        for (&key, &(_, count)) in &sums {
            if let Some((last, _)) = self.rows.get_mut(&key) {
                *last = now;
                continue;
            }
            let total = count + self.counters.get(&key).map_or(0, |counter| counter.1);
            if total < table.min_count || self.counters.contains_key(&key) {
                self.counters.insert(key, (now, total));
            }
            new_ids.extend((total >= table.min_count).then_some(key));
        }
        let is_fresh = |last: u64| table.ttl_steps.is_none_or(|ttl_steps| now - last < ttl_steps);
        self.rows.retain(|_, row| is_fresh(row.0));
        self.counters.retain(|_, counter| is_fresh(counter.0));
        for new_ids in new_ids.chunk_by_mut(|&a, &b| shard_of(a) == shard_of(b)) {
            let shard = new_ids[0] >> 56;
            let quota = table.max_rows.map_or(usize::MAX, |rows| ((rows + 255 - shard) / 256) as usize);
            let held = self.rows.range(shard << 56..=shard << 56 | u64::MAX >> 8);
            let mut held: Vec<_> = held.map(|(&key, row)| (row.0, key)).collect();
            held.sort_unstable();
            while held.len() + new_ids.len() > quota && held.first().is_some_and(|oldest| oldest.0 < now) {
                self.rows.remove(&held.remove(0).1);
            }
            new_ids.sort_unstable_by_key(|&key| combine(now, key));
            for &key in new_ids.iter().take(quota - held.len()) {
                let mut cells = vec![0.0; table.dim * (1 + table.optimizer.slots())];
                RowInitializer::new(table, spec.seed).fill(key, &mut cells[..table.dim]);
                self.rows.insert(key, (now, cells));
                self.counters.remove(&key);
            }
        }
        let update = table.optimizer.prepare(now, 1.0 / 8.0);
        for (key, (sum, _)) in &sums {
            assert!(self.rows.get_mut(key).is_none_or(|(_, cells)| update.row(cells, sum)));
        }
    }
}

#[test]
fn tables_follow_the_documented_rules() {
    let spec = mixed_spec();
    let (mut stores, team) = (servers(&spec, 1), Team::new(1));
    let mut plain: Vec<PlainTable> = spec.tables.iter().map(|_| PlainTable::default()).collect();
    for now in 1..=40 {
        let works: Vec<_> = (0..=now % 3).map(|trainer| Work::skewed(&spec, 10 * now + trainer)).collect();
        step_all(&mut stores, &team, &works);
        let contents = contents(&stores);
        for (index, (plain, table)) in plain.iter_mut().zip(&spec.tables).enumerate() {
            plain.step(&spec, index, now, &works);
            let [rows, counters] =
                [0, 1].map(|parameter| &contents[spec.tensors.len() + 2 * index + parameter]);
            let (cells, dim) = (plain.rows.values().map(|row| &row.1), table.dim);
            assert!(rows.keys.iter().eq(plain.rows.keys()), "{} at step {now}", table.name);
            assert!(rows.weights.iter().eq(cells.clone().flat_map(|cells| &cells[..dim])));
            assert!(rows.state.iter().eq(cells.flat_map(|cells| &cells[dim..])));
            assert!(counters.keys.iter().eq(plain.counters.keys()), "{} at step {now}", table.name);
            assert!(counters.counts.iter().eq(plain.counters.values().map(|counter| &counter.1)));
        }
    }
    assert_eq!(stores[0].sizes().rows[1], 1000);
}

#[test]
fn dense_gradients_are_summed_in_order_and_divided_by_the_rows() {
    let spec = mixed_spec();
    let (mut stores, works) = (servers(&spec, 2), [1, 2, 3].map(|seed| Work::skewed(&spec, seed)));
    let before = contents(&stores);
    step_all(&mut stores, &Team::new(2), &works);
    let sum = |place: usize| works.iter().fold(0.0, |sum, work| sum + work.gradients.dense[place]);
    let len = spec.tensors[0].len();
    let mut expected = [before[0].weights.clone(), vec![0.0; 2 * len]].concat();
    assert!(ADAM.prepare(1, 0.125).row(&mut expected, &(0..len).map(sum).collect::<Vec<_>>()));
    let after = contents(&stores);
    assert!(after[0].weights == expected[..len]);
    assert_eq!(after[0].state[2..4], [expected[len + 1], expected[2 * len + 1]]);
    assert_eq!(after[1].weights[1], before[1].weights[1] - 0.1 * (sum(len + 1) / 8.0));
}

#[test]
fn servers_threads_checkpoints_and_moves_change_nothing() {
    let spec = mixed_spec();
    let (mut calm, mut restless, teams) =
        (servers(&spec, 1), servers(&spec, 3), [Team::new(1), Team::new(3)]);
    for now in 0..30 {
        let works = [Work::skewed(&spec, now), Work::skewed(&spec, 100 + now)];
        step_all(&mut calm, &teams[0], &works);
        step_all(&mut restless, &teams[1], &works);
        let reloaded = |store: &Store| loaded(&spec, store.part, None, &saved(store)).unwrap();
        match now % 7 {
            2 => restless = restless.iter().map(reloaded).collect(),
            5 => restless = moved(&restless, &spec, [256, 2, 7, 1][now as usize / 7]),
            _ => {}
        }
    }
    assert!(contents(&calm) == contents(&restless));
    assert_eq!(restless[0].step(), 30);
}

#[test]
fn a_pull_gives_first_values_only_to_training_and_changes_nothing() {
    let spec = Spec {
        tables: vec![table("a", 4, SGD), TableSpec { min_count: 9, ..table("b", 4, SGD) }],
        ..mixed_spec()
    };
    let mut store = Store::new(&spec, Partition::WHOLE, None).unwrap();
    let (mut work, before) = (Work::new(&spec, 1, 0..3000), saved(&store));
    let first = work.pull(&store, PullMode::Train).0;
    assert!(
        first.tables[0].iter().all(|weight| weight.abs() <= 0.1) && first.tables[0][0] != first.tables[0][4]
    );
    assert_eq!(first.tables[1], [0.0; 12_000]);
    assert_eq!(work.pull(&store, PullMode::Score).0.tables[0], [0.0; 12_000]);
    assert!(saved(&store) == before);
    work.gradients.tables[0].fill(0.0);
    work.step(&mut store).unwrap();
    assert!(work.pull(&store, PullMode::Score).0.tables == first.tables);
    assert_eq!(store.sizes().rows, [3000, 0]);
}

#[test]
fn stale_handles_give_the_same_update_as_fresh_ones() {
    let spec = mixed_spec();
    let [mut stale, mut fresh] = [0, 1].map(|_| Store::new(&spec, Partition::WHOLE, None).unwrap());
    let mut waiting = Vec::new();
    for seed in 0..30 {
        let work = Work::skewed(&spec, seed);
        waiting.push((work.pull(&stale, PullMode::Train).1, work));
        if waiting.len() > 5 {
            let (handles, work) = waiting.remove(0);
            work.push(&mut stale, &handles).unwrap();
            work.step(&mut fresh).unwrap();
        }
    }
    assert!(saved(&stale) == saved(&fresh));
}

/// Keys of one shard, so that a small test reaches the sizes of a large table.
fn crowded(spec: &Spec, ids: impl Iterator<Item = u64>) -> Work {
    let mut work = Work::new(spec, 1, ids);
    work.keys[0].iter_mut().for_each(|key| *key >>= 8);
    work
}

#[test]
fn a_large_shard_keeps_every_row_and_is_read_in_several_pieces() {
    let spec = only(table("t", 1, ADAGRAD));
    let mut stores = servers(&spec, 1);
    for start in (0..300_000).step_by(20_000) {
        crowded(&spec, start..start + 20_000).step(&mut stores[0]).unwrap();
    }
    let (all, whole) = (crowded(&spec, 0..301_000), &contents(&stores)[0]);
    let stored = |key| whole.keys.binary_search(key).map_or(0.0, |place| whole.weights[place]);
    assert!(all.keys[0].iter().map(stored).eq(all.pull(&stores[0], PullMode::Score).0.tables.remove(0)));
    assert_eq!((whole.keys.len(), pieces(&stores).len()), (300_000, 5 + 1));
    assert!(contents(&moved(&stores, &spec, 1)) == contents(&stores));
}

#[test]
fn a_flood_of_new_ids_fills_flat_memory_and_spares_the_hot_ones() {
    for min_count in [1, 2] {
        let spec = only(TableSpec { max_rows: Some(256 * 2000), min_count, ..table("t", 1, ADAGRAD) });
        let (mut store, mut bytes) = (Store::new(&spec, Partition::WHOLE, None).unwrap(), Vec::new());
        let mut hot = crowded(&spec, 0..100);
        hot.gradients.counts[0].fill(2);
        hot.step(&mut store).unwrap();
        let rows = hot.pull(&store, PullMode::Score).1.rows;
        for now in 1..200 {
            let flood = now << 20..(now << 20) + if now % 10 == 0 { 5000 } else { 700 };
            crowded(&spec, (0..100).chain(flood)).step(&mut store).unwrap();
            assert!(hot.pull(&store, PullMode::Score).1.rows == rows);
            bytes.push(store.sizes().bytes);
        }
        assert_eq!(
            (store.sizes().rows[0], contents(&[store])[1].items() as u64),
            (2000, 2000 * u64::from(min_count - 1))
        );
        assert_eq!(bytes[50], bytes[198]);
    }
}

#[test]
fn rows_from_a_file_are_held_to_tighter_bounds() {
    let loose = only(TableSpec { ttl_steps: Some(100), ..table("t", 1, SGD) });
    let mut stores = servers(&loose, 1);
    for start in [0, 100, 200] {
        crowded(&loose, start..start + 100).step(&mut stores[0]).unwrap();
    }
    let mut newest = crowded(&loose, 200..300).keys.remove(0);
    newest.sort_unstable();
    let kept = |max_rows, ttl_steps| {
        let tight = only(TableSpec { max_rows, ttl_steps, ..table("t", 1, SGD) });
        contents(&moved(&stores, &tight, 2)).remove(0).keys
    };
    assert_eq!(kept(None, Some(1)), newest);
    assert_eq!(kept(Some(256 * 40), None), newest[60..]);
}

#[test]
fn a_gradient_that_is_not_finite_is_named_and_never_stored() {
    let spec = mixed_spec();
    for (name, bad) in
        [("tensor \"b\"", f32::NAN), ("table \"plain\"", f32::INFINITY), ("table \"capped\"", 1e30)]
    {
        let (mut store, mut work) =
            (Store::new(&spec, Partition::WHOLE, None).unwrap(), Work::new(&spec, 1, 0..50));
        let Gradients { dense, tables, .. } = &mut work.gradients;
        let floats = if bad.is_nan() { dense } else { &mut tables[usize::from(bad.is_finite())] };
        *floats.last_mut().unwrap() = bad;
        let error = work.step(&mut store).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains("step 1"), "{error}");
        let blocks = contents(&[store]);
        assert!(
            blocks.iter().flat_map(|block| block.weights.iter().chain(&block.state)).all(|x| x.is_finite())
        );
    }
}

#[test]
fn misshapen_requests_are_refused_and_change_nothing() {
    let (spec, part) = (mixed_spec(), Partition { index: 0, count: 2 });
    let mut store = Store::new(&spec, part, None).unwrap();
    let before = saved(&store);
    let faults: [fn(&mut Work); 6] = [
        |work| work.keys[0].reverse(),
        |work| *work.keys[0].last_mut().unwrap() = u64::MAX,
        |work| work.keys.truncate(1),
        |work| work.gradients.dense.push(0.0),
        |work| work.gradients.tables[1].push(0.0),
        |work| work.gradients.counts[2].clear(),
    ];
    for fault in faults {
        let mut work = Work::new(&spec, 1, 0..100).share(&spec, part);
        let handles = work.pull(&store, PullMode::Train).1;
        fault(&mut work);
        assert!(work.push(&mut store, &handles).is_err());
    }
    let mut whole = servers(&spec, 1);
    Work::new(&spec, 1, 0..100).step(&mut whole[0]).unwrap();
    for piece in pieces(&whole).into_iter().filter(|piece| piece.block.items() > 50) {
        assert!(store.write(&Piece { step: 0, ..piece }).unwrap_err().to_string().contains("another server"));
    }
    assert!(saved(&store) == before);
    assert!(loaded(&spec, Partition { index: 1, count: 2 }, None, &before).is_err());
    assert!(loaded(&Spec { seed: 6, ..spec }, part, None, &before).is_err());
}

#[test]
fn an_impossible_size_is_refused_with_its_estimate() {
    let refusal = |shape: &[usize]| {
        let mut spec = mixed_spec();
        spec.tensors[0].shape = shape.into();
        Store::new(&spec, Partition::WHOLE, None).err().unwrap().to_string()
    };
    assert!(refusal(&[1 << 20, 1 << 19]).contains("would take 6.0 TiB here"));
    assert!(refusal(&[usize::MAX, usize::MAX]).contains("would take 16.0 EiB"));
    assert!(Store::new(&mixed_spec(), Partition { index: 0, count: 0 }, None).is_err());
}

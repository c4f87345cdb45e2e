//! What large tables need: changes since a publish, checkpoints during training, compact rows and rows on disk.

use super::*;
use crate::file::Block;
use crate::math::f16;

const PER_ROW: Optimizer = Optimizer { rule: Rule::AdaGradPerRow { epsilon: 1e-6 }, ..ADAGRAD };

/// Tables of every layout and every bound.
fn varied_spec() -> Spec {
    let (mut spec, half) = (mixed_spec(), |table| TableSpec { storage: Storage::F16, ..table });
    spec.tensors.remove(0);
    spec.tables.push(half(TableSpec { max_rows: Some(1500), ..table("compact", 16, PER_ROW) }));
    spec.tables.push(half(TableSpec { min_count: 2, ..table("odd", 11, ADAM) }));
    spec
}

/// Few shards hold all keys, so that those have several pages on disk.
fn work(spec: &Spec, seed: u64) -> Work {
    let mut work = Work::new(spec, seed, (0..400).map(|draw| below(seed, draw, 1 << (6 + draw % 7))));
    work.keys.iter_mut().flatten().for_each(|key| *key >>= 6);
    work
}

fn roomy(mut spec: Spec) -> Spec {
    spec.tables.iter_mut().for_each(|table| table.max_rows = table.max_rows.map(|rows| 32 * rows));
    spec
}

/// Each table's changed rows and deleted keys, after the tensors.
fn changes(store: &Store) -> Vec<Block> {
    let read = |parameter| {
        let (mut whole, mut next) = (Block::default(), Some(0));
        while let Some(from) = next {
            let piece;
            (piece, next) = store.read_changes(parameter, from).unwrap();
            whole.extend(&piece.block, 0..piece.block.items());
        }
        whole
    };
    (0..store.spec.parameter_count()).map(read).collect()
}

fn rows(block: &Block) -> BTreeMap<u64, &[f32]> {
    block
        .keys
        .iter()
        .copied()
        .zip(block.weights.chunks((block.weights.len() / block.items().max(1)).max(1)))
        .collect()
}

#[test]
fn the_changes_turn_the_published_tables_into_the_present_ones() {
    let spec = roomy(varied_spec());
    let (mut stores, team, mut deleted) = (servers(&spec, 1), Team::new(1), 0);
    assert!(stores[0].read_changes(0, 0).is_err() && stores[0].table_status().mark.is_none());
    for round in 0..6 {
        stores[0].mark_published(vec![round as u8]);
        let (before, mut used) = (contents(&stores), Vec::new());
        for step in 0..round {
            let work = work(&spec, 10 * round + step);
            used.extend(&work.keys[0]);
            step_all(&mut stores, &team, &[work]);
            if step == 2 {
                stores[0] = loaded(&spec, Partition::WHOLE, None, &saved(&stores[0])).unwrap();
            }
        }
        let (after, changes, status) = (contents(&stores), changes(&stores[0]), stores[0].table_status());
        assert_eq!((&changes[0].weights, status.mark), (&after[0].weights, Some(vec![round as u8])));
        for (table, array) in (1..).step_by(2).take(spec.tables.len()).enumerate() {
            let (mut published, [changed, gone]) =
                (rows(&before[array]), [&changes[array], &changes[array + 1]]);
            assert!(gone.keys.is_sorted() && gone.keys.iter().all(|key| published.remove(key).is_some()));
            assert!(changed.keys.is_sorted() && changed.keys.iter().all(|key| used.contains(key)));
            published.extend(rows(changed));
            assert!(published == rows(&after[array]));
            let counts = [&after[array], changed, gone].map(|block| block.items() as u64);
            assert_eq!([status.rows[table], status.changed[table], status.deleted[table]], counts);
            deleted += gone.items();
        }
    }
    assert!(deleted > 100);
}

#[test]
fn a_snapshot_is_one_cut_whatever_happens_while_it_is_written() {
    let (spec, team, folder) = (roomy(varied_spec()), Team::new(1), tempfile::tempdir().unwrap());
    let spill = SpillOptions { folder: folder.path().into(), memory_bytes: 2 << 20 };
    for (spill, is_published) in [(None, false), (None, true), (Some(&spill), true)] {
        let mut stores = vec![Store::new(&spec, Partition::WHOLE, spill).unwrap()];
        for seed in 0..8 {
            if is_published && seed == 4 {
                stores[0].mark_published(vec![1]);
            }
            step_all(&mut stores, &team, &[work(&spec, seed)]);
        }
        let state = |stores: &[Store]| {
            (contents(stores), stores[0].table_status(), is_published.then(|| changes(&stores[0])))
        };
        let (expected, snapshot, mut bytes, mut turns) =
            (state(&stores), stores[0].snapshot(), Vec::new(), 0);
        let mut between = || {
            turns += 1;
            if turns % 19 == 1 {
                step_all(&mut stores, &team, &[work(&spec, 100 + turns)]);
            } else if turns % 40 == 0 {
                stores[0].mark_published(vec![2]);
            }
        };
        snapshot.write_in_turns(&mut bytes, 1000, &mut between).unwrap();
        assert!(turns > 50 && state(&stores) != expected, "{turns} turns");
        assert!(state(&[loaded(&spec, Partition::WHOLE, spill, &bytes).unwrap()]) == expected);
        assert!(stores[0].tables.lock().shards().all(|shard| shard.copied_bytes() == 0));
    }
}

#[test]
fn steps_wait_for_a_writer_that_is_behind_and_a_snapshot_can_be_given_up() {
    let spec = only(table("t", 4096, ADAM));
    let (mut store, works) =
        (servers(&spec, 1).remove(0), [0, 400, 800].map(|start| Work::new(&spec, 1, start..start + 400)));
    works.iter().for_each(|work| work.step(&mut store).unwrap());
    let (snapshot, tables) = (store.snapshot(), store.tables.clone());
    let (handle, (turns, turn)) = (snapshot.handle(), std::sync::mpsc::sync_channel(0));
    std::thread::scope(|scope| {
        let writer =
            scope.spawn(move || snapshot.write_in_turns(&mut std::io::sink(), 1, &mut || _ = turns.send(())));
        (0..2).for_each(|_| turn.recv().unwrap());
        let trainer = scope.spawn(|| works.iter().for_each(|work| work.step(&mut store).unwrap()));
        // The writer takes one shard a turn, and a step copies 400 rows of 48 KiB.
        while !trainer.is_finished() && turn.recv().is_ok() {
            let copied: usize = tables.lock().shards().map(|shard| shard.copied_bytes()).sum();
            assert!(copied < (16 << 20) + 401 * (48 << 10), "{copied} bytes wait");
        }
        drop((handle, turn));
        drop(writer.join().unwrap());
    });
    let snapshot = store.snapshot();
    drop(snapshot.handle());
    assert!(snapshot.write(&mut Vec::new()).unwrap_err().to_string().contains("given up"));
}

#[test]
fn rows_on_disk_change_nothing_and_keep_within_memory_and_disk() {
    let (spec, teams, folder) =
        (roomy(varied_spec()), [Team::new(1), Team::new(2)], tempfile::tempdir().unwrap());
    let spill = |memory_bytes| SpillOptions { folder: folder.path().into(), memory_bytes };
    let mut in_memory = servers(&spec, 1);
    let mut on_disk =
        [0, 4 << 20].map(|bytes| vec![Store::new(&spec, Partition::WHOLE, Some(&spill(bytes))).unwrap()]);
    let disk_bytes =
        || std::fs::read_dir(&folder).unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum::<u64>();
    for now in 0..40 {
        let works = [work(&spec, now), work(&spec, 100 + now)];
        step_all(&mut in_memory, &teams[0], &works);
        on_disk.iter_mut().for_each(|stores| step_all(stores, &teams[1], &works));
        if now == 10 {
            on_disk[1][0] =
                loaded(&spec, Partition::WHOLE, Some(&spill(4 << 20)), &saved(&on_disk[0][0])).unwrap();
        }
    }
    let scored = |stores: &[Store]| work(&spec, 7).pull(&stores[0], PullMode::Score).0.tables;
    assert!(
        on_disk.iter().all(|it| contents(it) == contents(&in_memory) && scored(it) == scored(&in_memory))
    );
    let whole = in_memory[0].sizes().bytes;
    assert!(
        on_disk[1][0].sizes().bytes < whole && (whole / 2..6 * whole).contains(&disk_bytes()),
        "{whole} {}",
        disk_bytes()
    );

    for file in std::fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()).filter(|_| cfg!(unix)) {
        std::fs::write(&file, vec![7; std::fs::metadata(&file).unwrap().len() as usize]).unwrap();
    }
    let error = on_disk[0][0].read(1, 0, true).err().map(|error| error.to_string());
    assert!(
        !cfg!(unix)
            || error.is_some_and(|it| it.contains("sculler-rows-") && it.contains("not what was written"))
    );
    drop(on_disk);
    assert_eq!(disk_bytes(), 0);
}

#[test]
fn small_tables_get_all_the_memory_they_need_and_large_ones_share_the_rest() {
    let share = |needs: &[u64]| super::spill::fair_share(needs.into(), 100);
    assert_eq!(
        [share(&[]), share(&[7]), share(&[500, 10, 60]), share(&[10, 20, 30]), share(&[60, 70])],
        [100, 100, 45, 70, 50]
    );
}

#[test]
fn a_row_has_one_sum_of_its_mean_squared_gradients() {
    let spec = only(table("t", 11, Optimizer { l2: 0.01, clip: Some(0.1), ..PER_ROW }));
    let mut stores = servers(&spec, 1);
    let (mut weights, mut sum) =
        (Work::new(&spec, 0, 0..1).pull(&stores[0], PullMode::Train).0.tables.remove(0), 0.0);
    for seed in 0..5 {
        let work = Work::new(&spec, seed, 0..1);
        work.step(&mut stores[0]).unwrap();
        let gradient = |(weight, sum): (&f32, &f32)| f64::from((sum / 8.0).clamp(-0.1, 0.1) + 0.01 * weight);
        let gradients: Vec<_> = weights.iter().zip(&work.gradients.tables[0]).map(gradient).collect();
        sum += gradients.iter().map(|it| it * it).sum::<f64>() / 11.0;
        weights
            .iter_mut()
            .zip(gradients)
            .for_each(|(it, gradient)| *it -= (0.1 * gradient / (sum.sqrt() + 1e-6)) as f32);
    }
    let row = contents(&stores).remove(0);
    assert!(row.weights.iter().zip(weights).all(|(found, expected)| (found - expected).abs() < 1e-6));
    assert!(matches!(row.state[..], [found] if (f64::from(found) - sum).abs() < 1e-7));
}

#[test]
fn updates_too_small_for_a_half_still_count_and_too_large_ones_are_refused() {
    let spec = only(TableSpec { storage: Storage::F16, init: Init::Constant(1.5), ..table("t", 19, SGD) });
    let (mut stores, mut work) = (servers(&spec, 1), Work::new(&spec, 1, 0..200));
    // Each step adds a hundredth of the gap between two halves.
    work.gradients.tables[0].fill(-80.0 / 102_400.0);
    (0..300).for_each(|_| work.step(&mut stores[0]).unwrap());
    let weights = contents(&stores).remove(0).weights;
    assert!(weights.iter().all(|&weight| f16::to_f32(f16::from_f32(weight)) == weight));
    let gaps: Vec<_> = weights.iter().map(|&weight| f64::from(weight - 1.5) * 1024.0).collect();
    let mean = |of: &dyn Fn(usize) -> f64| (1..gaps.len()).map(of).sum::<f64>() / gaps.len() as f64;
    assert!((mean(&|at| gaps[at]) - 3.0).abs() < 0.1);
    assert!(mean(&|at| (gaps[at] - 3.0) * (gaps[at - 1] - 3.0)).abs() < 0.2, "neighbours round alike");

    work.gradients.tables[0][0] = -1e7;
    assert!(work.step(&mut stores[0]).unwrap_err().to_string().contains("table \"t\""));
    assert!(contents(&stores)[0].weights.iter().all(|weight| *weight < 2.0));
}

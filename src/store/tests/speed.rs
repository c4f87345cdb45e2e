//! Measurements, not tests: `cargo test --release --lib store::tests::speed -- --ignored --nocapture`.

use std::time::{Duration, Instant};

use super::*;
use crate::os;

const KEYS_PER_STEP: u64 = 10_000;
const STEPS: u64 = 400;

/// Fills a table, then draws each step's ids evenly from it, so that no cache helps. `new_share` is in 100ths.
fn measure(name: &str, table: TableSpec, rows: u64, new_share: u64) {
    let (spec, team, resident) = (only(table), Team::new(1), os::resident_bytes().unwrap());
    let mut store = Store::new(&spec, Part::WHOLE).unwrap();
    for start in (0..rows).step_by(KEYS_PER_STEP as usize) {
        Work::new(&spec, start, start..start + KEYS_PER_STEP).step(&mut store).unwrap();
    }
    let row_bytes = (os::resident_bytes().unwrap().saturating_sub(resident)) as f64 / rows as f64;
    let (mut values, mut handles) = Default::default();
    let mut times = [const { Vec::new() }; 2];
    for seed in 0..STEPS {
        let id = |draw| {
            if draw % 100 < new_share { rows + seed * KEYS_PER_STEP + draw } else { below(seed, draw, rows) }
        };
        let work = Work::new(&spec, seed, (0..KEYS_PER_STEP).map(id));
        let start = Instant::now();
        store.pull(&team, &work.keys, Purpose::Train, &mut values, &mut handles).unwrap();
        times[0].push(start.elapsed());
        work.push(&mut store, &handles).unwrap();
        times[1].push(start.elapsed() - times[0][seed as usize]);
    }
    let [pull, apply] = times.map(|mut times: Vec<Duration>| {
        times.sort_unstable();
        times[times.len() / 2].as_nanos() as f64 / KEYS_PER_STEP as f64
    });
    println!(
        "{name}, {rows} rows, {new_share}% new: pull {pull:.1} + apply {apply:.1} ns a key; {row_bytes:.1} B a row"
    );
}

#[test]
#[ignore = "a measurement"]
fn pull_and_apply() {
    let linear = TableSpec { init: Init::Constant(0.0), ..table("t", 1, ADAGRAD) };
    for (rows, new_share) in
        [(200_000, 0), (2_000_000, 0), (2_000_000, 10), (20_000_000, 0), (20_000_000, 10)]
    {
        measure("dim 1, adagrad", linear.clone(), rows, new_share);
    }
    measure("dim 1, adagrad, capped", TableSpec { max_rows: Some(2_000_000), ..linear }, 2_000_000, 10);
    measure("dim 10, adam", table("t", 10, ADAM), 2_000_000, 10);
}

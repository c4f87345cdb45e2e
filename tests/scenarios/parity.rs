//! From equal initial weights, each net trains as PyTorch does. tools/parity.sh makes the fixtures.

use std::collections::BTreeSet;
use std::{fs, thread};

use serde_json::Value;

use crate::support::{Folder, largest_difference, number, repository};

const TOLERANCE: f64 = 1e-4;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(number).collect()
}

fn assert_parity(net: &str, torch: &Value, seed: u64) {
    let (folder, expected_losses) = (Folder::new(), numbers(&torch["losses"]));
    let batch_size = number(&torch["batch_size"]) as usize;
    match torch["net"].as_str() {
        Some(text) => folder.write(&format!("{net}.net"), text),
        None => folder.copy_net(&format!("{net}.net")),
    }
    match torch["layout"].as_str() {
        Some(layout) => folder.synth("rows", layout, expected_losses.len() * batch_size, seed),
        None => folder.write("rows", torch["rows"].as_str().unwrap()),
    }
    let order = format!("--batch-size {batch_size} --shuffle-buffer 0 --passes 1");
    folder.run(&format!("train --net {net}.net --train-data rows {order} --log-every 1")).ok();

    let lines = ["log", "pass"].iter().flat_map(|kind| folder.events("sculler-out", kind));
    let losses: Vec<_> = lines.filter_map(|line| line["recent"]["loss"].as_f64()).collect();
    let loss_difference = largest_difference(&losses, &expected_losses);
    assert!(loss_difference < TOLERANCE, "{net}: {losses:?} are not {expected_losses:?}");

    let weights = folder.weights("sculler-out/model.sculler");
    let names: BTreeSet<_> = torch["weights"].as_object().unwrap().keys().collect();
    assert!(weights.keys().eq(names), "{net}");
    for (name, all) in weights {
        let sample = &torch["weights"][&name];
        let ours: Vec<f64> =
            all.into_iter().step_by(number(&sample["stride"]) as usize).map(f64::from).collect();
        let difference = largest_difference(&ours, &numbers(&sample["values"]));
        assert!(difference < TOLERANCE, "{net}: {name} differs by {difference}");
    }
    println!("{net}: the losses are within {loss_difference:.1e}");
}

#[test]
fn the_nets_of_every_fixture_train_as_in_pytorch() {
    let files = fs::read_dir(repository().join("tests/fixtures/parity")).unwrap();
    let fixtures: Vec<Value> =
        files.map(|file| serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap()).collect();
    assert!(!fixtures.is_empty());
    thread::scope(|scope| {
        for fixture in &fixtures {
            for (net, torch) in fixture["nets"].as_object().unwrap() {
                scope.spawn(move || assert_parity(net, torch, number(&fixture["seed"]) as u64));
            }
        }
    });
}

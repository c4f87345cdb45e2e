//! From equal initial weights, each example net trains as PyTorch does. tools/parity.sh makes the fixture.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Folder, largest_difference, number};

const TOLERANCE: f64 = 1e-4;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(number).collect()
}

fn assert_parity(net: &str) {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/parity.json")).unwrap();
    let (torch, batch_size) = (&fixture["nets"][net], number(&fixture["batch_size"]) as usize);
    let (folder, expected_losses) = (Folder::new(), numbers(&torch["losses"]));
    let (layout, rows) = (torch["layout"].as_str().unwrap(), expected_losses.len() * batch_size);
    folder.copy_net(&format!("{net}.net"));
    folder.synth("rows.tsv", layout, rows, number(&fixture["seed"]) as u64);
    let order = format!("--batch-size {batch_size} --shuffle-buffer 0 --passes 1");
    folder.run(&format!("train --net {net}.net --train-data rows.tsv {order} --log-every 1")).ok();

    let lines = ["log", "pass"].iter().flat_map(|kind| folder.events("sculler-out", kind));
    let losses: Vec<_> = lines.filter_map(|line| line["recent"]["loss"].as_f64()).collect();
    let loss_difference = largest_difference(&losses, &expected_losses);
    assert!(loss_difference < TOLERANCE, "{losses:?} are not {expected_losses:?}");

    let weights = folder.weights("sculler-out/model.sculler");
    let names: BTreeSet<_> = torch["weights"].as_object().unwrap().keys().collect();
    assert!(weights.keys().eq(names));
    for (name, all) in weights {
        let sample = &torch["weights"][&name];
        let ours: Vec<f64> =
            all.into_iter().step_by(number(&sample["stride"]) as usize).map(f64::from).collect();
        let difference = largest_difference(&ours, &numbers(&sample["values"]));
        assert!(difference < TOLERANCE, "{name} differs by {difference}");
    }
    println!("{net}: the losses are within {loss_difference:.1e}");
}

#[test]
fn ctr_dnn() {
    assert_parity("ctr-dnn");
}

#[test]
fn ctr_lr() {
    assert_parity("ctr-lr");
}

#[test]
fn fleet_sync() {
    assert_parity("fleet-sync");
}

#[test]
fn two_tower() {
    assert_parity("two-tower");
}

//! How a step uses its threads, as `--trace` shows it.

use serde_json::Value;

use crate::support::Folder;

const STEPS: usize = 4;

fn job(net: &str) -> (Folder, String) {
    let folder = Folder::new();
    folder.copy_net(net);
    folder.synth("train.tsv", "criteo", STEPS * 500, 1);
    (folder, format!("train --net {net} --train-data train.tsv --batch-size 500 --passes 1"))
}

fn events(folder: &Folder) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn a_step_has_at_most_four_barriers_and_a_trace_changes_no_byte() {
    for net in ["ctr-dnn.net", "ctr-lr.net"] {
        let (folder, train) = job(net);
        folder.run(&format!("{train} --threads 1 --out plain")).ok();
        let traced = folder.sculler(&format!("{train} --threads 64 --out traced --trace trace.json"));
        traced.env("SCULLER_TRACE_ON_ONE_THREAD", "1").run().ok();
        folder.assert_same("plain/state.sculler", "traced/state.sculler");

        let events = events(&folder);
        assert!(events.iter().all(|event| event["ph"] == "X" && event["tid"] == 0 && event["dur"].is_f64()));
        // The first step also pulls the first weights and fills the shuffle buffer.
        let steps: Vec<_> = events.split(|event| event["cat"] == "step").skip(2).take(STEPS - 1).collect();
        assert_eq!(steps.len(), STEPS - 1);
        for step in steps {
            let count = |key: &str, value: &str| step.iter().filter(|event| event[key] == value).count();
            assert!((2..=4).contains(&count("cat", "loop")), "{net}: {} barriers", count("cat", "loop"));
            assert!(count("name", "rows") > 1 && count("name", "update and look up rows") > 1, "{net}");
        }
    }
}

#[test]
fn the_trainers_of_a_process_all_start_a_step_before_one_is_waited_for() {
    let (folder, train) = job("ctr-lr.net");
    folder.run(&format!("{train} --trainers 2 --threads 2 --out out --trace trace.json")).ok();
    let events = events(&folder);
    let starts = events.iter().filter(|event| event["name"] == "spawn first");
    let ids: Vec<_> = starts.map(|event| &event["args"]).collect();
    let own = events.iter().filter(|event| ids.contains(&&event["args"]) && event["cat"] != "job");
    let order: Vec<_> =
        own.filter(|event| event["cat"] != "step").map(|event| &event["cat"]).take(4).collect();
    assert_eq!(order, ["spawn", "spawn", "wait", "wait"]);
}

#[test]
fn a_trace_that_cannot_be_written_is_refused_before_training() {
    let (folder, train) = job("ctr-lr.net");
    folder.run(&format!("{train} --out out --trace train.tsv/trace.json")).refused("cannot write the trace");
    assert!(!folder.path("out/model.sculler").exists());
}

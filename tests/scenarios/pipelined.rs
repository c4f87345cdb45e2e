//! `--mode pipelined`: a delay of exactly one step, and the same bytes on any topology and through any crash.

use crate::support::{Cluster, Folder, all_ok, largest_difference};

/// The model is one weight and a bias, so a reference fits in a few lines.
const LINE: &str = "data(format=tsv, columns=[y, x])
p = fc(numbers(x), size=1)
output(p)
minimize(square_error(p, numbers(y)), sgd(lr=0.05))
";

#[test]
fn each_batch_is_computed_on_weights_that_lack_exactly_one_update() {
    let folder = Folder::new();
    let rows: Vec<(f64, f64)> =
        (0..12).map(|row| (f64::from(row % 5) - 1.0, f64::from(row % 4) / 2.0)).collect();
    folder.write("rows.tsv", rows.iter().map(|(y, x)| format!("{y}\t{x}\n")).collect::<String>());
    folder.write("line.net", LINE);
    let train = |flags: &str, out: &str| {
        let common = "train --net line.net --train-data rows.tsv --batch-size 1 --shuffle-buffer 0";
        folder.run(&format!("{common} {flags} --out {out}")).ok();
        folder.write("probe.tsv", "0\t0\n0\t1\n");
        let scores = folder.run(&format!("predict --model {out} --data probe.tsv")).ok().stdout;
        let at: Vec<f64> = scores.lines().map(|line| line.parse().unwrap()).collect();
        [at[1] - at[0], at[0]]
    };
    let first = train("--passes 0", "first");
    let reference = |delay: usize| {
        let mut weights = first;
        for _pass in 0..2 {
            // A pass begins with an empty pipeline.
            let mut history = vec![weights];
            for (step, (y, x)) in rows.iter().enumerate() {
                let [slope, bias] = history[step.saturating_sub(delay)];
                let gradient = 2.0 * (slope * x + bias - y);
                weights = [weights[0] - 0.05 * gradient * x, weights[1] - 0.05 * gradient];
                history.push(weights);
            }
        }
        weights
    };
    assert!(largest_difference(&train("--passes 2", "sync"), &reference(0)) < 1e-5);
    let pipelined = train("--passes 2 --mode pipelined --checkpoint-every 1", "pipelined");
    for delay in 0..3 {
        assert_eq!(largest_difference(&pipelined, &reference(delay)) < 1e-5, delay == 1, "{delay}");
    }
}

const FLAGS: &str = "--net ctr-dnn.net --train-data rows.tsv --test-data test.tsv --test-every 25 --batch-size 20 \
                     --passes 2 --mode pipelined --threads 1";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.copy_net("ctr-dnn.net");
    folder.synth("rows.tsv", "criteo", 1510, 1);
    folder.synth("test.tsv", "criteo", 100, 2);
    folder
}

#[test]
fn a_cluster_that_loses_a_server_and_a_trainer_ends_in_the_bytes_of_a_local_run() {
    let folder = folder();
    folder.run(&format!("train {FLAGS} --trainers 2 --checkpoint-every 0 --out local")).ok();
    let cluster = Cluster::new(3, 2, &format!("{FLAGS} --checkpoint-every 7"));
    let mut processes = cluster.start(&folder);
    for (victim, step) in [(1, 14), (2, 28), (4, 49)] {
        processes[0].wait_for_log(&format!("checkpoint of step {step} is saved"));
        processes[victim].kill();
        processes[victim] = folder.start(&cluster.lines()[victim]);
    }
    all_ok(processes).swap_remove(0).logged("resumes from the checkpoint");
    folder.assert_same("local/state.sculler", "sculler-out/state.sculler");
}

#[test]
fn a_sync_job_does_not_resume_as_a_pipelined_one() {
    let folder = folder();
    folder.write("rows.tsv", [folder.read("rows.tsv"), b"not a row\n".to_vec()].concat());
    let flags = "train --net ctr-dnn.net --train-data rows.tsv --batch-size 20 --shuffle-buffer 0 --checkpoint-every 30";
    folder.run(flags).refused("rows.tsv");
    folder.run(&format!("{flags} --mode pipelined")).refused("--mode is not given there and pipelined here");
}

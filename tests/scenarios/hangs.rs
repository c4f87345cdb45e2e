//! Nothing hangs: uneven splits, any start order, a peer that vanishes, and a clash with another job.

use std::net::TcpListener;
use std::ops::Range;

use crate::support::{Cluster, Folder, all_ok, eventually, number};

/// Every row has an id of its own. The input is 0, so of the dense weights only biases learn.
const NET: &str = "
data(format=tsv, columns=[label, zero, id])
y = label(label)
level = fc(numbers(zero), size=1)
minimize([square_error(level, y), square_error(linear(ids(id)), y)], sgd(lr=0.001))
defaults(batch_size=2, shuffle_buffer=0)
";

/// Trainer `i` has the rows with the ids of `splits[i]`.
fn folder_with(splits: &[Range<usize>]) -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    for (trainer, ids) in splits.iter().enumerate() {
        folder.write(
            &format!("part-{trainer}"),
            ids.clone().map(|id| format!("1\t0\t{id}\n")).collect::<String>(),
        );
    }
    folder
}

const FLAGS: &str = "--net net --train-data part-{id} --threads 1 --json";

#[test]
fn splits_of_0_1_and_1000_batches_finish_and_each_row_counts_once() {
    for splits in [[0..0, 0..2, 2..2002], [0..2000, 2000..2002, 0..0]] {
        let folder = folder_with(&splits);
        for trainer in Cluster::new(2, 3, FLAGS).run(&folder) {
            let summary = trainer.json();
            assert_eq!((number(&summary["examples"]), number(&summary["steps"])), (2002.0, 1000.0));
        }
        assert_eq!(folder.inspect("sculler-out/model.sculler")["tables"][0]["rows"], 2002);
        folder.run(&format!("train {FLAGS} --trainers 3 --out local")).ok();
        folder.assert_same("sculler-out/model.sculler", "local/model.sculler");
    }
}

#[test]
fn gradients_are_divided_by_the_rows_that_really_came() {
    let folder = folder_with(&[0..41, 41..44, 44..65, 0..0]);
    Cluster::new(1, 4, &format!("{FLAGS} --passes 3")).run(&folder);
    // Each row has the gradient 2 (bias - 1), so that is the mean of any number of them.
    let expected = 1.0 - (1.0 - 2.0 * 0.001f64).powi(3 * 21);
    let bias = f64::from(folder.weights("sculler-out/model.sculler")["level.bias"][0]);
    assert!((bias - expected).abs() < 1e-6, "{bias} is not {expected}");
}

#[test]
fn any_start_order_works_and_every_role_exits_0() {
    let folder = folder_with(&[0..20, 20..40]);
    folder.run(&format!("train {FLAGS} --trainers 2 --out local")).ok();
    for (turn, order) in
        [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2], [2, 0, 1, 3], [1, 2, 3, 0]].iter().enumerate()
    {
        let cluster = Cluster::new(2, 2, &format!("{FLAGS} --out out-{turn}"));
        let (lines, mut processes) = (cluster.lines(), Vec::new());
        for (started, &index) in order.iter().enumerate() {
            let process = folder.start(&lines[index]);
            // Each gets as far as it can alone, before the next one starts.
            if index >= 2 {
                process.wait_for_log("listens on");
            } else if !order[..started].contains(&2) {
                process.wait_for_log("waiting for server 0");
            } else if started < 3 {
                let status = format!("status --endpoints {} --json", cluster.endpoints[0]);
                let state = || folder.run(&status).json()["trainers"][index]["state"].clone();
                let has_joined = || state().as_str().is_some_and(|state| state != "missing");
                assert!(eventually(has_joined), "trainer {index} never joined");
            }
            processes.push(process);
        }
        all_ok(processes);
        folder.assert_same("local/model.sculler", &format!("out-{turn}/model.sculler"));
    }
}

#[test]
fn a_job_whose_splits_are_all_empty_is_refused_by_every_process() {
    let folder = folder_with(&[0..0, 0..0]);
    for process in Cluster::new(2, 2, FLAGS).start(&folder) {
        let output = process.wait().logged("has no rows");
        assert!(matches!(output.code, Some(1 | 2)), "{output:?}");
    }
}

#[test]
fn a_peer_that_never_comes_is_named() {
    let folder = folder_with(&[0..20, 20..40]);
    let cluster = Cluster::new(1, 2, &format!("{FLAGS} --timeout 3s"));
    let (server, trainer) = (folder.start(&cluster.server(0)), folder.start(&cluster.trainer(0)));
    let alone = Cluster::new(1, 1, &format!("{FLAGS} --timeout 1s --out alone"));
    folder.run(&alone.trainer(0)).failed(&alone.endpoints[0]);
    server.wait().failed("trainer 1");
    trainer.wait().failed("trainer 1");
}

#[test]
fn a_peer_that_vanishes_ends_the_others_with_its_name() {
    let vanish = |victim: usize, name: &str| {
        let folder = folder_with(&[0..20, 20..40]);
        let flags = format!("{FLAGS} --passes 1000000000 --checkpoint-every 50 --timeout 5s");
        let mut processes = Cluster::new(2, 2, &flags).start(&folder);
        processes[0].wait_for_log("checkpoint of step");
        processes.remove(victim).kill();
        processes.into_iter().for_each(|process| drop(process.wait().failed(name)));
    };
    std::thread::scope(|scope| {
        for (victim, name) in ["trainer 0", "trainer 1", "server 0", "server 1"].into_iter().enumerate() {
            scope.spawn(move || vanish(victim, name));
        }
    });
}

#[test]
fn a_port_that_is_taken_fails_at_once() {
    let cluster = Cluster::new(1, 1, "--timeout 10h");
    let _holder = TcpListener::bind(&cluster.endpoints[0]).unwrap();
    Folder::new().run(&cluster.server(0)).failed(&cluster.endpoints[0]);
}

#[test]
fn another_job_is_refused_and_the_running_one_is_unharmed() {
    let folder = folder_with(&[0..20, 0..0]);
    folder.write("other.net", NET.replace("0.001", "0.002"));
    folder.run(&format!("train {FLAGS} --trainers 2 --out local")).ok();

    // Trainer 1 reads a stream, so the job runs until that is closed.
    let cluster = Cluster::new(2, 2, "--net net --shard own");
    let (first, second) = (cluster.trainer(0) + " --train-data part-0", cluster.trainer(1));
    let lines = [format!("{second} --train-data -"), first.clone(), cluster.server(0), cluster.server(1)];
    let processes = lines.map(|line| folder.start(&line));
    processes[0].wait_for_log("trainer 1 reads");
    processes[1].wait_for_log("trainer 0 reads");

    let other_job = |line: String| folder.run(&format!("{line} --out other"));
    other_job(first.replace("--net net", "--net other.net")).refused("another job").logged("net");
    other_job(format!("{first} --seed 5 --fresh")).refused("--seed is 0 there and 5 here");
    other_job(first.replace("--trainers 2", "--trainers 3")).refused("--trainers is 2 there and 3 here");
    other_job(cluster.server(1)).failed(&cluster.endpoints[1]);
    // This job takes the other's second server for its only one.
    let stray = format!("train {FLAGS} --role trainer --trainers 1 --endpoints {}", cluster.endpoints[1]);
    other_job(stray).refused(&cluster.endpoints[1]);
    folder.run(&format!("train {FLAGS}")).refused("another running job keeps its checkpoints in");

    for output in all_ok(processes) {
        assert!(!output.stderr.contains("lost"), "{}", output.stderr);
    }
    folder.assert_same("local/model.sculler", "sculler-out/model.sculler");
}

//! `--init-from` continues another run, on any topology, as if it had never stopped.

use std::fs;
use std::io::Write;

use crate::support::{Cluster, Folder, number};

/// Adam counts steps, dropout draws by step, and the second table admits and evicts: all must carry over.
const NET: &str = "
data(format=tsv, columns=[label, I1..I13, C1..C26])
y = label(label)
slots = embedding(ids(C1..C8), dim=4)
wide = linear(ids(C9..C26), min_count=2, max_rows=512, ttl_steps=4, optimizer=ftrl())
hidden = mlp([slots, numbers(I1..I13, transform=log1p)], sizes=[16], dropout=0.1)
p = sigmoid(add(wide, fc(hidden, size=1)))
output(p)
minimize(log_loss(p, y), adam())
metric(auc(p, y))
defaults(batch_size=50, shuffle_buffer=0)
";

fn two_days() -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.synth("day-1.tsv", "criteo", 600, 1);
    folder.synth("day-2.tsv", "criteo", 600, 2);
    folder
}

fn rows_of_slots(folder: &Folder, out: &str) -> f64 {
    number(&folder.inspect(&format!("{out}/model.sculler"))["tables"][0]["rows"])
}

#[test]
fn saved_on_two_servers_a_run_continues_on_one_or_three_as_if_it_had_gone_on() {
    let folder = two_days();
    folder.write("both.tsv", folder.text("day-1.tsv") + &folder.text("day-2.tsv"));
    folder.run("train --net net --train-data both.tsv --trainers 2 --out whole").ok();
    Cluster::new(2, 2, "--net net --train-data day-1.tsv --out first").run(&folder);

    let second = "--init-from first --train-data day-2.tsv";
    folder.run(&format!("train {second} --trainers 2 --out local")).ok();
    Cluster::new(1, 2, &format!("{second} --out one")).run(&folder);
    Cluster::new(3, 2, &format!("{second} --out three")).run(&folder);
    for out in ["local", "one", "three"] {
        folder.assert_same("whole/state.sculler", &format!("{out}/state.sculler"));
        folder.assert_same("whole/model.sculler", &format!("{out}/model.sculler"));
    }
}

#[test]
fn only_trainer_0_needs_the_state_file() {
    let folder = two_days();
    folder.run("train --net net --train-data day-1.tsv --out first").ok();
    let flags = "--net net --init-from first --train-data day-2.tsv";
    folder.run(&format!("train {flags} --trainers 2 --out local")).ok();

    let (cluster, other_host) = (Cluster::new(1, 2, flags), two_days());
    let others = [cluster.server(0), cluster.trainer(1)].map(|line| other_host.start(&line));
    folder.run(&cluster.trainer(0)).ok();
    crate::support::all_ok(others);
    folder.assert_same("local/model.sculler", "sculler-out/model.sculler");
}

#[test]
fn loaded_rows_are_counted_and_the_first_days_keys_stay() {
    let folder = two_days();
    folder.run("train --net net --train-data day-1.tsv --out first").ok();
    let loaded = format!("{} rows of table \"slots\"", rows_of_slots(&folder, "first"));
    folder.run("train --init-from first --train-data day-2.tsv --out second").ok().logged(&loaded);

    let rows = folder.text("day-1.tsv") + &folder.text("day-2.tsv");
    let ids = rows.lines().flat_map(|row| row.split('\t').enumerate().skip(14).take(8));
    assert_eq!(rows_of_slots(&folder, "second"), ids.collect::<std::collections::HashSet<_>>().len() as f64);
}

#[test]
fn no_pass_gives_back_the_same_files() {
    let folder = two_days();
    folder.run("train --net net --train-data day-1.tsv --out first").ok();
    Cluster::new(3, 1, "--init-from first --train-data day-2.tsv --passes 0 --out same").run(&folder);
    folder.assert_same("first/state.sculler", "same/state.sculler");
}

#[test]
fn a_run_may_continue_in_its_own_folder() {
    let folder = two_days();
    folder.run("train --net net --train-data day-1.tsv").ok();
    folder.run("train --init-from sculler-out --train-data day-2.tsv --out elsewhere").ok();
    folder.run("train --init-from sculler-out --train-data day-2.tsv").ok();
    folder.assert_same("elsewhere/state.sculler", "sculler-out/state.sculler");
}

#[test]
fn a_run_in_its_own_folder_that_fails_after_replacing_its_source_does_not_train_twice() {
    let folder = two_days();
    folder.run("train --net net --train-data day-1.tsv --out run").ok();
    folder.run("train --init-from run --train-data day-2.tsv --out calm").ok();
    folder.run("train --init-from calm --train-data day-2.tsv --out again").ok();
    let (line, rows) = ("train --init-from run --train-data - --out run", folder.read("day-2.tsv"));

    // While the job waits for the end of its input, a folder takes the name of the record that would say it is done.
    let mut job = folder.start(line);
    let mut input = job.take_stdin();
    input.write_all(&rows).unwrap();
    job.wait_for_log("trainer 0 reads");
    let record = folder.path("run/checkpoints/server-0/job.sculler");
    fs::remove_file(&record).and_then(|()| fs::create_dir(&record)).unwrap();
    drop(input);
    job.wait().failed("job.sculler");
    folder.assert_same("calm/state.sculler", "run/state.sculler");

    fs::remove_dir(&record).unwrap();
    folder.sculler(line).stdin(rows.clone()).run().ok();
    folder.assert_same("calm/model.sculler", "run/model.sculler");
    // Once the job is done, the same command is a new job that starts from its result.
    folder.sculler(line).stdin(rows).run().ok();
    folder.assert_same("again/model.sculler", "run/model.sculler");
}

#[test]
fn a_missing_or_reshaped_parameter_is_refused_by_name() {
    let folder = two_days();
    folder.run("train --net net --train-data day-1.tsv --out first").ok();
    for (old, new, expected) in [
        ("dim=4", "dim=4, table=renamed", "it has no table \"renamed\""),
        ("dim=4", "dim=8", "table \"slots\" has dim [4] there, but [8] in this net"),
        ("sizes=[16]", "sizes=[17]", "tensor \"hidden.1.bias\" has shape [16] there, but [17] in this net"),
    ] {
        folder.write("changed", NET.replace(old, new));
        folder.run("train --net changed --init-from first --train-data day-2.tsv").refused(expected);
    }
    folder.run("train --init-from nowhere --train-data day-2.tsv").refused("nowhere");
    assert!(!folder.path("sculler-out/model.sculler").exists());
}

#[test]
fn weights_carry_over_to_another_optimizer_and_from_a_model_file() {
    let folder = two_days();
    folder.run("train --net net --train-data day-1.tsv --out first").ok();
    folder.write("changed", NET.replace("adam()", "adagrad()"));
    for start in ["--net changed --init-from first", "--init-from first/model.sculler"] {
        folder.run(&format!("train {start} --train-data day-2.tsv --passes 0")).ok().logged("starts anew");
        assert!(folder.weights("sculler-out/model.sculler") == folder.weights("first/model.sculler"));
    }
}

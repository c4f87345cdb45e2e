//! `--allow-new`, `--freeze` and `--load-table`: starting a net from weights that were learned elsewhere.

use crate::support::{Cluster, Folder, largest_difference};

const NET: &str = "
data(format=tsv, columns=[label, I1..I13, C1..C26])
slots = embedding(ids(C1, C2, C3), dim=4, min_count=2, ttl_steps=4)
counts = batch_norm(numbers(I1, I2, transform=log1p))
hidden = mlp([slots, counts], sizes=[16, 8], dropout=0.1)
p = fc(hidden, size=1, act=sigmoid)
output(p)
minimize(log_loss(p, label(label)), adam(lr=0.01))
defaults(batch_size=50, shuffle_buffer=0)
";

fn after_one_day() -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.synth("day-1.tsv", "criteo", 600, 1);
    folder.synth("day-2.tsv", "criteo", 600, 2);
    folder.run("train --net net --train-data day-1.tsv --out first").ok();
    folder
}

fn scores(folder: &Folder, flags: &str) -> Vec<f64> {
    let text = folder.run(&format!("predict --data day-2.tsv {flags}")).ok().stdout;
    text.split([',', '\n']).filter(|cell| !cell.is_empty()).map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn a_net_with_new_inputs_anywhere_starts_with_the_old_scores_and_learns_from_them() {
    let folder = after_one_day();
    let grown = NET.replace("C1, C2", "C1, C9, C2").replace("I1, I2", "I7, I1, I2");
    folder.write("grown", grown.replace("[slots,", "[embedding(ids(C5), dim=3, table=extra), slots,"));
    let flags = "--net grown --init-from first --train-data day-2.tsv";
    folder.run(&format!("train {flags}")).refused("--allow-new");

    let log = folder.run(&format!("train {flags} --allow-new --passes 0 --out start")).ok();
    assert!(!log.logged("lacks table \"extra\"").stderr.contains("another column's rows"));
    assert!(largest_difference(&scores(&folder, "--model first"), &scores(&folder, "--model start")) < 1e-6);

    folder.run(&format!("train {flags} --allow-new --trainers 2")).ok();
    Cluster::new(3, 2, &format!("{flags} --allow-new --out cluster")).run(&folder);
    folder.assert_same("sculler-out/state.sculler", "cluster/state.sculler");
    let new_rows =
        |out: &str| folder.weights(&format!("{out}/model.sculler"))["hidden.1.weight"][..3 * 16].to_vec();
    assert!(new_rows("start") == [0.0; 48] && new_rows("cluster").iter().any(|&weight| weight != 0.0));
}

#[test]
fn inputs_that_are_not_found_again_are_taken_as_the_first_and_other_shapes_are_refused() {
    let folder = after_one_day();
    let line = "train --net changed --init-from first --allow-new --train-data day-2.tsv --passes 0";
    folder.write("changed", NET.replace("I1, I2", "I3, I4, I5"));
    folder.run(line).ok().logged("taken to be the first");
    let [old, new] = ["first", "sculler-out"].map(|out| folder.weights(&format!("{out}/model.sculler")));
    assert!(new["hidden.1.weight"].starts_with(&old["hidden.1.weight"]) && new["counts.gain"][2] == 1.0);

    for (old, new, cause) in
        [("dim=4", "dim=5", "has dim [4] there"), ("[16, 8]", "[16, 9]", "has shape [8] there")]
    {
        folder.write("changed", NET.replace(old, new));
        folder.run(line).refused(cause).logged("give this another name");
    }
    folder.run("train --net net --allow-new --train-data day-2.tsv").refused("needs --init-from");
}

#[test]
fn frozen_layers_keep_every_weight_and_row_while_those_below_them_learn() {
    let folder = after_one_day();
    let before = folder.weights("first/model.sculler");
    let flags = "--init-from first --train-data day-2.tsv";
    for frozen in ["slots,counts", "hidden"] {
        folder.run(&format!("train {flags} --freeze {frozen} --trainers 2")).ok();
        for (name, weights) in folder.weights("sculler-out/model.sculler") {
            let is_frozen = frozen.split(',').any(|layer| name.starts_with(layer));
            assert_eq!(weights == before[&name], is_frozen, "{name} with {frozen} frozen");
        }
    }
    Cluster::new(2, 2, &format!("{flags} --freeze hidden --out cluster")).run(&folder);
    folder.assert_same("sculler-out/state.sculler", "cluster/state.sculler");
    folder.run("train --init-from cluster --train-data day-1.tsv").ok().logged("starts anew");

    folder.run(&format!("train {flags} --freeze hiden")).refused("no weights in `hiden`");
    folder.run(&format!("train {flags} --freeze slots,counts,hidden,p")).refused("leave one out");
    folder.run("train --net net --train-data day-1.tsv --freeze slots").ok().logged("stays empty");
}

#[test]
fn rows_that_predict_wrote_are_loaded_under_the_keys_of_their_ids() {
    let folder = after_one_day();
    let vectors = folder.run("predict --model first --data day-2.tsv --keep C4 --target hidden").ok().stdout;
    folder.write("vectors.tsv", &vectors);
    let lines: Vec<_> = vectors.lines().map(|line| line.split_once('\t').unwrap()).collect();
    let last = |id: &str| lines.iter().rfind(|line| line.0 == id).unwrap().1;
    let expected: String = lines.iter().map(|(id, _)| format!("{}\n", last(id))).collect();

    let layers = "own = embedding(ids(C4), dim=8, table=rows)\noutput(own)\nhidden = mlp([own,";
    folder.write("ranker", NET.replace("hidden = mlp([", layers));
    let flags = "--net ranker --train-data day-2.tsv --load-table own=vectors.tsv";
    folder.run(&format!("train {flags} --freeze rows")).ok().logged("loaded 600 lines");
    Cluster::new(3, 1, &format!("{flags} --freeze rows --out cluster")).run(&folder);
    folder.assert_same("sculler-out/state.sculler", "cluster/state.sculler");
    let loaded =
        |out: &str| folder.run(&format!("predict --model {out} --data day-2.tsv --target own")).ok().stdout;
    assert_eq!(loaded("cluster"), expected);
    folder.run(&format!("train {flags} --init-from first --allow-new --out learning")).ok();
    assert_ne!(loaded("learning"), expected);
}

#[test]
fn rows_that_fit_no_table_are_refused_with_the_cause() {
    let folder = after_one_day();
    folder.write("vectors.tsv", "a\t1,2,3,4\nb\t5 6 7 8\n");
    folder.write("short.tsv", "a\t1,2,3,4\nb\t1,2,3\n");
    let train = |table: &str| {
        folder.run(&format!("train --net net --train-data day-1.tsv --passes 0 --load-table {table}"))
    };
    train("slots=vectors.tsv").refused("as in slots.C1=FILE");
    train("slots.C9=vectors.tsv").refused("no such column");
    train("slot=vectors.tsv").refused("`slots`");
    train("slots.C2=short.tsv").refused("short.tsv, line 2");
    train("slots.C2=absent.tsv").refused("absent.tsv");
    train("slots.C2=-").refused("must be in a file");
    train("slots").refused("NAME=FILE");

    train("slots.C2=vectors.tsv").ok();
    let row =
        folder.sculler("predict --model sculler-out --data - --target slots").stdin("C1\tC2\tC3\na\tb\tb\n");
    assert_eq!(row.run().ok().stdout, "0,0,0,0,5,6,7,8,0,0,0,0\n");
}

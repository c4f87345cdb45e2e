//! A metric is the whole job's, and true. Early stopping keeps the model that it judges best.

use serde_json::Value;

use crate::support::{Cluster, Folder, largest_difference, number};

const DATA: &str = "--train-data train.tsv --test-data test.tsv --json";

fn folder_for(net: &str, layout: &str, rows: usize) -> Folder {
    let folder = Folder::new();
    folder.copy_net(net);
    folder.synth("train.tsv", layout, rows, 1);
    folder.synth("test.tsv", layout, 1001, 2);
    folder
}

fn eval(folder: &Folder, out: &str, data: &str) -> Value {
    folder.run(&format!("eval --model {out}/model.sculler --data {data} --json")).ok().json()
}

/// The AUC by its definition, from what `predict` prints.
fn counted_auc(folder: &Folder, out: &str, data: &str) -> f64 {
    let printed =
        folder.run(&format!("predict --model {out}/model.sculler --data {data} --keep label")).ok().stdout;
    let mut classes = [Vec::new(), Vec::new()];
    for (label, score) in printed.lines().map(|line| line.split_once('\t').unwrap()) {
        classes[usize::from(label == "1")].push(score.parse::<f32>().unwrap());
    }
    let [mut negatives, positives] = classes;
    negatives.sort_by(f32::total_cmp);
    let half_wins = |&score: &f32| {
        negatives.partition_point(|&other| other < score) + negatives.partition_point(|&other| other <= score)
    };
    positives.iter().map(half_wins).sum::<usize>() as f64 / (2 * positives.len() * negatives.len()) as f64
}

#[test]
fn the_trainers_test_is_eval_on_the_saved_model_and_both_are_true() {
    for (net, layout) in [("ctr-dnn.net", "criteo"), ("ctr-lr.net", "criteo"), ("two-tower.net", "pairs")] {
        let folder = folder_for(net, layout, 1000);
        let trainers =
            Cluster::new(2, 3, &format!("--net {net} {DATA} --passes 1 --batch-size 64")).run(&folder);
        let figures = eval(&folder, "sculler-out", "test.tsv");
        for summary in trainers.iter().map(|trainer| trainer.json()) {
            assert_eq!(
                (&summary["test"], &summary["train"]),
                (&figures, &trainers[0].json()["train"]),
                "{net}"
            );
        }
        let counted = counted_auc(&folder, "sculler-out", "test.tsv");
        assert!((number(&figures["auc"]) - counted).abs() < 1e-6, "{net}: {figures} against {counted}");
    }
}

#[test]
fn the_auc_is_true_where_scores_crowd() {
    let folder = folder_for("fleet-sync.net", "dense", 1);
    folder.synth("test.tsv", "dense", 40_000, 2);
    for (slope, intercept) in [(0.00002, 0.0001), (0.01, 0.5)] {
        let score = format!("slope_intercept(fc(numbers(x1..x13), size=1, act=tanh), {slope}, {intercept})");
        let rest = "output(p)\nminimize(log_loss(p, y), sgd())\nmetric(auc(p, y))";
        folder.write("net", format!("data(columns=[label, x1..x13])\ny = label(label)\np = {score}\n{rest}"));
        let summary = folder.run(&format!("train --net net {DATA} --trainers 3")).ok().json();
        let counted = counted_auc(&folder, "sculler-out", "test.tsv");
        assert!((number(&summary["test"]["auc"]) - counted).abs() < 1e-5, "{summary} against {counted}");
    }
}

#[test]
fn the_auc_of_one_class_is_undefined_and_says_why() {
    let folder = folder_for("fleet-sync.net", "dense", 100);
    let negatives: String =
        folder.text("test.tsv").split_inclusive('\n').filter(|row| row.starts_with('0')).take(200).collect();
    folder.write("zeros.tsv", negatives);
    let why = "auc undefined (0 positive and 200 negative rows)";
    let flags =
        "--net fleet-sync.net --train-data zeros.tsv --test-data zeros.tsv --passes 1 --trainers 2 --json";
    let summary = folder.run(&format!("train {flags}")).ok().logged(why).json();
    for figures in [&summary["train"], &summary["test"], &eval(&folder, "sculler-out", "zeros.tsv")] {
        assert!(figures.get("auc") == Some(&Value::Null) && number(&figures["loss"]) > 0.0, "{figures}");
    }
    assert!(folder.run("eval --model sculler-out --data zeros.tsv").ok().stdout.contains(why));
}

#[test]
fn counts_are_merged_even_when_each_trainer_sees_one_class() {
    let folder = folder_for("fleet-sync.net", "dense", 100);
    for class in 0..2 {
        let rows = folder.text("test.tsv");
        let rows = rows.split_inclusive('\n').filter(|row| row.starts_with(&class.to_string()));
        folder.write(&format!("class-{class}"), rows.collect::<String>());
    }
    let flags = "--net fleet-sync.net --train-data class-{id} --test-data class-{id} --passes 1 --json";
    for summary in Cluster::new(1, 2, flags).run(&folder).iter().map(|trainer| trainer.json()) {
        assert_eq!(summary["test"], eval(&folder, "sculler-out", "test.tsv"));
        assert!(number(&summary["train"]["auc"]) > 0.0);
    }
}

#[test]
fn one_model_tests_the_same_for_any_number_of_trainers() {
    let folder = folder_for("ctr-lr.net", "criteo", 2000);
    let trained = folder.run(&format!("train --net ctr-lr.net {DATA} --out first")).ok().json();
    for trainers in [1, 2, 7] {
        let again = folder.run(&format!("train --init-from first {DATA} --passes 0 --trainers {trainers}"));
        assert_eq!(again.ok().json()["test"], trained["test"]);
    }
}

#[test]
fn four_trainers_match_one_at_the_same_global_batch() {
    for net in ["ctr-lr.net", "ctr-dnn.net"] {
        let folder = folder_for(net, "criteo", 2030);
        let flags = format!("--net {net} {DATA} --passes 1 --shuffle-buffer 0");
        let one = folder.run(&format!("train {flags} --batch-size 200 --out one")).ok().json();
        let four = Cluster::new(2, 4, &format!("{flags} --batch-size 50 --out four")).run(&folder)[3].json();
        assert_eq!((&one["steps"], &one["examples"]), (&four["steps"], &four["examples"]));
        for figure in ["/train/loss", "/train/auc", "/test/loss", "/test/auc"] {
            let [one, four] = [&one, &four].map(|summary| number(summary.pointer(figure).unwrap()));
            assert!((one - four).abs() < 1e-4, "{net}: {figure} is {one} and {four}");
        }
        let four = folder.weights("four/model.sculler");
        for (name, weights) in folder.weights("one/model.sculler") {
            let difference = largest_difference(&weights, &four[&name]);
            assert!(difference < 1e-4, "{net}: {name} differs by {difference}");
        }
    }
}

/// So few rows that the net soon learns them by heart.
fn overfitting_folder() -> Folder {
    let folder = folder_for("ctr-lr.net", "criteo", 1500);
    folder.synth("valid.tsv", "criteo", 1500, 3);
    folder.write("ctr-lr.net", folder.text("ctr-lr.net").replace("adagrad(lr=0.05)", "adam(lr=0.02)"));
    folder
}

const OVERFITTING: &str = "--net ctr-lr.net --train-data train.tsv --batch-size 250 --json";

#[test]
fn early_stopping_keeps_the_best_model_locally_and_on_a_cluster() {
    let folder = overfitting_folder();
    let flags =
        format!("{OVERFITTING} --valid-data valid.tsv --test-data test.tsv --passes 100 --patience 2");
    for metric in ["loss", "auc"] {
        let flags = format!("{flags} --early-stop {metric}");
        let summary = folder.run(&format!("train {flags} --trainers 2 --out local")).ok().json();
        let (passes, best_step) = (number(&summary["passes"]), number(&summary["best_step"]));
        assert!(passes > 3.0 && passes < 100.0 && best_step == 3.0 * (passes - 2.0), "{summary}");
        assert_eq!(summary["valid"], eval(&folder, "local", "valid.tsv"));
        assert_eq!(summary["test"], eval(&folder, "local", "test.tsv"));

        let sign = if metric == "loss" { -1.0 } else { 1.0 };
        for extra in [-1.0, 1.0, 2.0, 0.0] {
            let passes = passes - 2.0 + extra;
            folder.run(&format!("train {OVERFITTING} --passes {passes} --trainers 2 --out plain")).ok();
            let gain =
                number(&eval(&folder, "plain", "valid.tsv")[metric]) - number(&summary["valid"][metric]);
            assert!(sign * gain <= 0.0, "{passes} passes give a better {metric}");
        }
        folder.assert_same("plain/state.sculler", "local/state.sculler");

        for trainer in Cluster::new(3, 2, &format!("{flags} --out cluster")).run(&folder) {
            for key in ["steps", "best_step", "valid", "test"] {
                assert_eq!(trainer.json()[key], summary[key]);
            }
        }
        folder.assert_same("local/model.sculler", "cluster/model.sculler");
    }
}

#[test]
fn early_stopping_may_come_in_the_middle_of_a_pass() {
    let folder = overfitting_folder();
    let flags = format!("{OVERFITTING} --valid-data valid.tsv --passes 100 --test-every 1 --patience 3");
    let summary = Cluster::new(2, 2, &flags).run(&folder)[1].json();
    assert_eq!(number(&summary["steps"]), number(&summary["best_step"]) + 3.0);
    assert_eq!(folder.inspect("sculler-out/model.sculler")["step"], summary["best_step"]);
    assert_eq!(summary["valid"], eval(&folder, "sculler-out", "valid.tsv"));
}

#[test]
fn a_holdout_is_the_same_rows_for_any_number_of_trainers_and_is_never_trained_on() {
    let folder = overfitting_folder();
    let held_out = [1, 3].map(|trainers| {
        let summary =
            folder.run(&format!("train {OVERFITTING} --holdout 0.2 --trainers {trainers}")).ok().json();
        assert_eq!(number(&summary["examples"]) + number(&summary["valid"]["examples"]), 1500.0);
        number(&summary["valid"]["examples"])
    });
    assert!(held_out[0] == held_out[1] && (250.0..350.0).contains(&held_out[0]), "{held_out:?}");
}

#[test]
fn the_last_figures_name_the_step_of_the_model_that_is_kept() {
    let folder = overfitting_folder();
    let flags = "--valid-data valid.tsv --early-stop auc --passes 30 --batch-size 50";
    let run = folder.run(&format!("train --net ctr-lr.net {DATA} {flags}")).ok();
    let (kept, last) = (number(&run.json()["best_step"]), number(&run.json()["steps"]));
    assert!(kept < last);
    for name in ["validation", "test"] {
        let line = run.stderr.lines().rfind(|line| line.starts_with(&format!("{name} at step"))).unwrap();
        assert!(line.starts_with(&format!("{name} at step {kept} ")), "{line}");
    }
}

/// Without AVX-512 BF16 the products are f32's, and only the wire is in bf16.
#[test]
fn a_run_in_bf16_tests_as_eval_does() {
    let folder = folder_for("ctr-dnn.net", "criteo", 500);
    let flags = "--precision bf16 --wire bf16 --passes 1 --batch-size 100";
    let summary = folder.run(&format!("train --net ctr-dnn.net {DATA} {flags}")).ok().json();
    assert_eq!(summary["test"], eval(&folder, "sculler-out", "test.tsv"));
}

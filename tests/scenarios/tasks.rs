//! Several tasks, labels that some rows lack, and ranking.

use serde_json::Value;

use crate::support::{Cluster, Folder, Rng, number};

/// Clicks go by the item. Purchases go by the user, and are known only after a click.
fn impressions(rows: usize) -> String {
    let mut rng = Rng::new(0);
    let row = |_| {
        let (user, item) = (rng.below(30), rng.below(30));
        let clicked = rng.below(10) < 1 + 6 * (item % 2);
        let bought = if clicked { ["0", "1"][usize::from(rng.below(10) < 1 + 7 * (user % 2))] } else { "" };
        format!("{},{bought},u{user},i{item},{}\n", u8::from(clicked), rng.below(100))
    };
    "clicked,bought,user,item,price\n".to_owned() + &(0..rows).map(row).collect::<String>()
}

/// Each row's grade, query and three features. The third is the query's, and so tells nothing of the order.
fn searches(queries: u64, seed: u64) -> Vec<(u64, u64, [f64; 3])> {
    let (mut rng, mut rows) = (Rng::new(seed), Vec::new());
    for query in 0..queries {
        let level = rng.fraction();
        for _ in 0..2 + rng.below(19) {
            let (good, bad) = (rng.fraction(), rng.fraction());
            let grade = (2.5 * good - 1.5 * bad + level + rng.fraction()).clamp(0.0, 4.0) as u64;
            rows.push((grade, query, [good, 1000.0 * bad, level]));
        }
    }
    rows
}

fn libsvm(rows: &[(u64, u64, [f64; 3])]) -> String {
    rows.iter()
        .map(|(grade, query, [a, b, c])| format!("{grade} qid:{query} 1:{a:.3} 2:{b:.0} 3:{c:.3}\n"))
        .collect()
}

fn train(folder: &Folder, flags: &str) -> Value {
    folder.run(&format!("train {flags} --threads 1 --json")).ok().json()
}

#[test]
fn the_examples_of_gated_experts_learn_both_tasks() {
    let folder = Folder::new();
    folder.write("log.csv", impressions(3000));
    for net in ["mmoe", "ple"] {
        folder.copy_net(&format!("{net}.net"));
        let flags = format!("--net {net}.net --train-data log.csv --out {net} --batch-size 64 --passes 2");
        let valid = &train(&folder, &flags)["valid"];
        assert!(number(&valid["ctr_auc"]) > 0.75 && number(&valid["cvr_auc"]) > 0.75, "{valid}");
    }
}

#[test]
fn a_missing_label_counts_as_if_its_row_were_not_there() {
    let (folder, log) = (Folder::new(), impressions(400));
    folder.write("log.csv", &log);
    folder.write("known.csv", log.lines().filter(|line| !line.contains(",,")).collect::<Vec<_>>().join("\n"));
    folder.copy_net("mmoe.net");
    train(&folder, "--net mmoe.net --train-data log.csv --passes 1");
    let [all, known] = ["log", "known"]
        .map(|data| folder.run(&format!("eval --model sculler-out --data {data}.csv --json")).ok().json());
    assert_eq!([&all["cvr_auc"], &all["cvr_loss"]], [&known["cvr_auc"], &known["cvr_loss"]]);
    let share = number(&known["examples"]) / 400.0;
    let loss = number(&all["ctr_loss"]) + share * number(&all["cvr_loss"]);
    assert!(share < 0.6 && (loss - number(&all["loss"])).abs() < 1e-6, "{all}");

    folder.write("strict.net", folder.text("mmoe.net").replace(", missing=skip", ""));
    folder.run("train --net strict.net --train-data log.csv --out strict").refused("missing=skip");
}

#[test]
fn the_dlrm_example_learns() {
    let folder = Folder::new();
    folder.copy_net("dlrm.net");
    folder.synth("train.tsv", "criteo", 4000, 1);
    let summary = train(&folder, "--net dlrm.net --train-data train.tsv --batch-size 32 --holdout 0.2");
    assert!(number(&summary["valid"]["auc"]) > 0.6, "{summary}");
}

#[test]
fn the_rank_example_learns_and_its_ndcg_is_that_of_its_scores() {
    let (folder, test) = (Folder::new(), searches(60, 2));
    folder.write("train.svm", libsvm(&searches(200, 1)));
    folder.write("test.svm", libsvm(&test));
    folder.copy_net("rank.net");
    let summary = train(
        &folder,
        "--net rank.net --train-data train.svm --test-data test.svm --batch-size 40 --passes 3",
    );
    let scores = folder.run("predict --model sculler-out --data test.svm").ok().stdout;
    let mut rows: Vec<(u64, f64, u64)> =
        test.iter().zip(scores.lines()).map(|(row, score)| (row.1, score.parse().unwrap(), row.0)).collect();
    let gain = |rows: &[(u64, f64, u64)]| -> f64 {
        (2..12).zip(rows).map(|(place, row)| f64::from((1 << row.2) - 1) / f64::from(place).log2()).sum()
    };
    let of_query = |rows: &mut [(u64, f64, u64)]| {
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        let found = gain(rows);
        rows.sort_by_key(|row| std::cmp::Reverse(row.2));
        if gain(rows) > 0.0 { found / gain(rows) } else { 1.0 }
    };
    let expected = rows.chunk_by_mut(|a, b| a.0 == b.0).map(of_query).sum::<f64>() / 60.0;
    let figures = folder.run("eval --model sculler-out --data test.svm --json").ok().json();
    assert!(expected > 0.9 && (number(&figures["ndcg"]) - expected).abs() < 1e-6, "{figures} {expected}");
    assert_eq!([&figures["ndcg"], &figures["loss"]], [&summary["test"]["ndcg"], &summary["test"]["loss"]]);
}

#[test]
fn ranking_gives_the_same_bytes_on_a_cluster_and_after_a_crash() {
    let folder = Folder::new();
    folder.write("train.svm", libsvm(&searches(300, 1)));
    folder.copy_net("rank.net");
    let flags = "--net rank.net --train-data train.svm --batch-size 24 --shuffle-buffer 300 --passes 4";
    train(&folder, &format!("{flags} --trainers 2 --out local"));
    let lines =
        Cluster::new(2, 2, &format!("{flags} --threads 3 --checkpoint-every 20 --out cluster")).lines();
    let mut processes: Vec<_> = lines.iter().map(|line| folder.start(line)).collect();
    processes[0].wait_for_log("checkpoint of step 20 is saved");
    processes[1].kill();
    processes[1] = folder.start(&lines[1]);
    processes[1].wait_for_log("takes over");
    processes[3].kill();
    processes[3] = folder.start(&lines[3]);
    crate::support::all_ok(processes).remove(0).logged("resumes from the checkpoint of step");
    folder.assert_same("local/state.sculler", "cluster/state.sculler");
}

#[test]
fn faults_of_ranking_data_are_named() {
    let (folder, mut rows) = (Folder::new(), searches(50, 1));
    folder.copy_net("rank.net");
    folder.write("large.svm", libsvm(&rows) + &"1 qid:large 1:1\n".repeat(257));
    let place =
        format!("large.svm, line {}: the group (query) that starts here has more than 256", rows.len() + 1);
    folder.run("train --net rank.net --train-data large.svm --holdout 0 --out large").refused(&place);
    folder.run("check --net rank.net --data large.svm").refused(&place);

    folder.write("grade.svm", "40 qid:1 1:1\n");
    folder.run("train --net rank.net --train-data grade.svm --out grade").refused("not a grade from 0 to 31");

    rows.sort_by(|a, b| a.2[0].total_cmp(&b.2[0]));
    folder.write("mixed.svm", libsvm(&rows));
    let mixed = folder.run("train --net rank.net --train-data mixed.svm --passes 1 --out mixed");
    mixed.ok().logged("sort the data by the group's column");
}

#[test]
fn several_labels_get_a_score_each() {
    let folder = Folder::new();
    folder.write("log.csv", impressions(2000));
    let valid = &train(&folder, "--train-data log.csv --label clicked,Bought,5 --passes 3")["valid"];
    assert!(number(&valid["clicked_auc"]) > 0.75 && number(&valid["bought_auc"]) > 0.75, "{valid}");
    assert!((25.0..33.0).contains(&number(&valid["price_rmse"])), "{valid}");
    folder.write("new.csv", "user,item\nu1,i0\nu0,i1\n");
    let printed = folder.run("predict --model sculler-out --data new.csv").ok().stdout;
    let scores: Vec<f64> = printed.split_whitespace().map(|score| score.parse().unwrap()).collect();
    assert!(scores.len() == 6 && scores[0] < scores[3] && scores[1] > scores[4], "{printed}");

    folder.run("init log.csv --label clicked,bought --preset dcn").refused("only the mmoe preset");
    folder.run("init log.csv --label clicked,1").refused("twice");
    folder.run("init log.csv --label clicked,bougth").refused("did you mean `bought`");
    folder.write("comma.tsv", "a,b\tc\n1\tx\n0\ty\n");
    assert!(folder.run("init comma.tsv --label a,b").ok().stdout.contains(r#"y = label("a,b""#));
}

#[test]
fn grades_beside_queries_are_ranked_in_every_form() {
    let (folder, rows) = (Folder::new(), searches(150, 1));
    let table = |query: &str| {
        let line = |(grade, query, [a, b, c]): &(u64, u64, [f64; 3])| {
            format!("{c:.3},{query},{a:.3},{b:.0},{grade}\n")
        };
        format!("level,{query},a,b,label\n") + &rows.iter().map(line).collect::<String>()
    };
    folder.write("named.csv", table("QueryId"));
    folder.write("unnamed.csv", table("user"));
    folder.write("qid.svm", libsvm(&rows));
    let words = libsvm(&rows);
    folder.write(
        "side.svm",
        words.split(' ').filter(|word| !word.starts_with("qid")).collect::<Vec<_>>().join(" "),
    );
    folder.write(
        "side.svm.query",
        rows.chunk_by(|a, b| a.1 == b.1).map(|rows| format!("{}\n", rows.len())).collect::<String>(),
    );
    for (data, column) in [
        ("named.csv", "QueryId"),
        ("qid.svm", "qid"),
        ("side.svm", "qid"),
        ("unnamed.csv --preset rank", "user"),
        ("unnamed.csv --group level", "level"),
    ] {
        let valid =
            &train(&folder, &format!("--label label --passes 3 --fresh --train-data {data}"))["valid"];
        assert!(folder.text("sculler-out/model.net").contains(&format!("query = ids({column})")));
        assert!(number(&valid["ndcg"]) > 0.85, "{data}: {valid}");
    }
    // Ratings that are sorted by user are still a quantity.
    assert!(folder.run("init unnamed.csv --label label").ok().stdout.contains("square_error"));
    folder.run("init unnamed.csv --label label --group a").refused("sort the data by");
    folder.run("init named.csv --label b --preset rank").refused("grades from 0 to 31");
}

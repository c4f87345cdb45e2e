//! The inputs that the default preset chooses by trial, and the calls that give them.

use crate::support::{Cluster, Folder, Rng, largest_difference, number};

fn predicted(folder: &Folder, flags: &str, rows: &str) -> Vec<f64> {
    let text = folder.sculler(&format!("predict --data - {flags}")).stdin(rows).run().ok().stdout;
    text.split_terminator([',', '\n']).map(|number| number.parse().unwrap()).collect()
}

#[test]
fn pieces_are_straight_between_edges_in_the_columns_own_units() {
    let folder = Folder::new();
    let net = |pieces: &str| {
        let rest = "output(pieces)\nminimize(square_error(fc(pieces, size=1), label(y)), sgd())";
        folder.write("net", format!("data(format=csv, columns=[y, a, b])\npieces = {pieces}\n{rest}"));
        folder.run("train --net net --train-data rows.csv")
    };
    folder.write("rows.csv", "1,2,3\n");
    let plain = "piecewise_linear(numbers(a, mean=15, std=4), edges=[[0, 10, 30]])";
    net(&format!("concat({plain}, piecewise_linear(numbers(b, transform=log1p), edges=[[3, 15]]))")).ok();
    let found = predicted(&folder, "--model sculler-out", "0,-5,0\n0,4,7\n0,25,1e30\n0,,\n");
    // At the mean, 15, the first range is passed and a quarter of the second.
    let expected = [[-1.0, -0.25, 0.0], [-0.6, -0.25, 0.5], [0.0, 0.5, 1.0], [0.0, 0.0, 0.0]];
    assert!(largest_difference(&found, expected.as_flattened()) < 1e-6, "{found:?}");

    net("piecewise_linear(numbers(a, b), edges=[[0, 1]])").refused("for each of the 2 numbers");
    net("piecewise_linear(numbers(a), edges=[[1, 1]])").refused("must rise");
    net("piecewise_linear(sigmoid(numbers(a)), edges=[[0, 1]])").refused("must be a numbers(...) input");
    net("piecewise_linear(numbers(a), edges=[[-3e38, 1, 1.00000000001, 3e38]])").ok();
}

#[test]
fn a_count_takes_each_row_once_and_leaves_out_the_row_itself() {
    let folder = Folder::new();
    folder.write(
        "net",
        "data(format=csv, columns=[y, user])
        seen = log_count(ids(user))
        output(seen)
        minimize(square_error(fc(seen, size=1), label(y)), sgd(lr=0.001))
        metric(mean(seen))
        defaults(batch_size=2000, passes=3)",
    );
    folder.write("rows.csv", "1,ann\n".repeat(70_000) + &"0,bob\n".repeat(3) + "0,eve\n");
    let flags = "--net net --train-data rows.csv --json";
    let summary = folder.run(&format!("train {flags} --trainers 2 --out run")).ok().json();
    let mean = (70_000.0 * 70_000f64.ln() + 3.0 * 3f64.ln()) / 70_004.0;
    assert!((number(&summary["train"]["mean"]) - mean).abs() < 2e-6, "{summary}");
    Cluster::new(2, 2, &format!("{flags} --out cluster")).run(&folder);
    folder.assert_same("run/state.sculler", "cluster/state.sculler");

    folder.run("export --from run --quantize int8 --out small").ok();
    folder.run("train --init-from run --train-data rows.csv --passes 1 --out twice").ok();
    folder.run("train --init-from run --train-data rows.csv --freeze seen --out frozen").ok();
    for (model, times) in [("run", 1.0), ("small", 1.0), ("twice", 2.0), ("frozen", 1.0)] {
        let found = predicted(&folder, &format!("--model {model}"), "0,ann\n0,bob\n0,eve\n0,new\n");
        let expected = [70_000.0, 3.0, 1.0, 0.0].map(|count: f64| (times * count).ln_1p());
        assert!(largest_difference(&found, &expected) < 2e-6, "{model}: {found:?}");
    }
}

/// Trains by `--label` alone on rows with these logits. Gives the net, and the test AUC less that of the true logits.
fn learn(header: &str, rows: u64, row: impl Fn(&mut Rng, u64) -> (String, f64)) -> (String, f64) {
    let (folder, mut rng) = (Folder::new(), Rng::new(1));
    let (mut texts, mut logits) = ([0, 1].map(|_| format!("y,{header}\n")), [Vec::new(), Vec::new()]);
    for line in 0..rows + rows / 4 {
        let (cells, logit) = row(&mut rng, line);
        let y = usize::from(rng.fraction() < 1.0 / (1.0 + (-logit).exp()));
        texts[usize::from(line >= rows)] += &format!("{y},{cells}\n");
        logits[y].extend((line >= rows).then_some(logit));
    }
    folder.write("train.csv", &texts[0]);
    folder.write("test.csv", &texts[1]);
    let summary =
        folder.run("train --train-data train.csv --label y --test-data test.csv --json").ok().json();
    let wins =
        |one: &f64| logits[0].iter().map(|other| 0.5 + 0.5 * one.total_cmp(other) as i8 as f64).sum::<f64>();
    let best = logits[1].iter().map(wins).sum::<f64>() / (logits[0].len() * logits[1].len()) as f64;
    (folder.text("sculler-out/model.net"), number(&summary["test"]["auc"]) - best)
}

fn effect(id: u64) -> f64 {
    Rng::new(id).fraction() * 4.0 - 2.0
}

#[test]
fn edges_go_where_the_label_changes() {
    let (net, lead) = learn("narrow,noise", 3000, |rng, _| {
        let (narrow, noise) = (rng.fraction(), rng.fraction());
        (format!("{narrow:.4},{noise:.4}"), if (0.6..0.7).contains(&narrow) { 2.0 } else { -3.0 })
    });
    let edges = |column: &str| -> Vec<f64> {
        let list = net.split(&format!("],  # {column}")).next().unwrap().rsplit('[').next().unwrap();
        list.split(',').map(|edge| edge.trim().parse().unwrap()).collect()
    };
    assert!(
        [0.6, 0.7].iter().all(|end| edges("narrow").iter().any(|edge| (edge - end).abs() < 0.006)),
        "{net}"
    );
    assert!(edges("noise").len() <= 7 && lead > -0.02, "{lead} {net}");
}

#[test]
fn pairs_counts_and_ids_among_numbers_are_found() {
    let (net, lead) = learn("a,b,c,serial", 8000, |rng, _| {
        let [a, b, c] = [0; 3].map(|_| rng.below(12));
        // Low serials are common, and have both a trend and effects of their own. High ones are rare.
        let is_rare = rng.below(3) == 0;
        let serial = if is_rare { rng.below(1500) * 7 + 3 } else { rng.below(200) * 49 };
        let own = if is_rare { -1.5 } else { effect(1000 + serial) / 2.0 };
        (format!("a{a},b{b},c{c},{serial}"), effect(12 * a + b) + own + serial as f64 / 5000.0 - 1.0)
    });
    for part in
        ["cross_ids(ids(a), ids(b))", "log_count(ids(serial))", "ids(a, b, c, serial)", "numbers(serial"]
    {
        assert!(net.contains(part), "no {part} in {net}");
    }
    assert!(!net.contains("ids(c)") && net.contains("early_stop=loss") && lead > -0.03, "{lead} {net}");
}

#[test]
fn a_weekday_that_turns_a_number_around_is_learned_also_from_rows_in_its_order() {
    let (net, lead) = learn("day_of_week,x,user", 4200, |rng, line| {
        let (day, x) = (if line < 4200 { line / 600 } else { line % 7 }, 2.0 * rng.fraction() - 1.0);
        (format!("d{day},{x:.3},u{}", rng.below(700)), [-4.0, 4.0][day as usize % 2] * x)
    });
    assert!(!net.contains("periods") && lead > -0.03, "{lead} {net}");
}

#[test]
fn labels_that_take_turns_both_reach_the_trial() {
    let (folder, mut rng) = (Folder::new(), Rng::new(1));
    let row = |line: usize| format!("{},{:.2}\n", line % 2, rng.fraction() * (1 + line % 2) as f64);
    folder.write("rows.csv", "y,x\n".to_owned() + &(0..100_000).map(row).collect::<String>());
    let net = folder.run("init rows.csv --label y").ok().stdout;
    assert!(net.contains(" 1, 1.01,"), "{net}");
}

#[test]
fn what_held_for_one_month_is_not_carried_into_the_next() {
    let (net, lead) = learn("month,day,load", 6000, |rng, line| {
        let (month, day, load) = (1 + line / 750, 1 + rng.below(10), rng.fraction());
        let weather = if line < 6000 { effect(10 * month + day) } else { 0.0 };
        (format!("{month},{day},{load:.3}"), weather + 4.0 * load - 2.0)
    });
    assert!(net.contains("periods = ids(month)") && lead > -0.02, "{lead} {net}");
}

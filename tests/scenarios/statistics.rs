//! Tensors and tables that are measured and not learned: batch norm's moments, and items' frequencies.

use crate::support::{Cluster, Folder, Rng, largest_difference, number};

const NET: &str = "
data(format=csv, columns=[user, item, price])
item = ids(item)
scaled = batch_norm(numbers(price))
unlearned = batch_norm(numbers(price), momentum=0.5)
u = batch_norm(embedding(ids(user), dim=8))
v = add(embedding(item, dim=8, table=items), fc(scaled, size=8))
choice = in_batch_softmax(u, v, item=item)
score = dot(u, v)
output(score)
minimize(choice, adam(lr=0.01, l2=0.001, clip=0.01))
metric(rmse(unlearned, scaled))
defaults(batch_size=50, shuffle_buffer=0)
";

/// Item 0 is in half of the rows, item 1 in a quarter, and so on. Prices are uniform from 100 to 112.
fn purchases(rows: usize) -> Folder {
    let (folder, mut rng) = (Folder::new(), Rng::new(1));
    let mut row = || {
        let (user, item) = (rng.below(20), (rng.below(32) + 32).trailing_zeros().min(5));
        format!("{user},{item},{:.2}\n", 100.0 + 12.0 * rng.fraction())
    };
    folder.write("net", NET);
    folder.write("rows.csv", (0..rows).map(|_| row()).collect::<String>());
    folder
}

#[test]
fn statistics_are_those_of_all_trainers_rows_whatever_the_optimizer_or_the_cluster() {
    let folder = purchases(10_000);
    let flags = "--net net --train-data rows.csv";
    folder.run(&format!("train {flags} --trainers 2 --threads 3")).ok();
    Cluster::new(3, 2, &format!("{flags} --threads 1 --out cluster")).run(&folder);
    folder.assert_same("sculler-out/state.sculler", "cluster/state.sculler");

    let mut weights = folder.weights("sculler-out/model.sculler");
    for name in ["scaled", "unlearned"] {
        let [mean, variance] = ["mean", "variance"].map(|part| weights[&format!("{name}.{part}")][0]);
        assert!((mean - 106.0).abs() < 0.6 && (variance - 12.0).abs() < 2.0, "{name}: {mean} {variance}");
    }
    let mut frequencies = weights.remove("choice.frequency").unwrap();
    frequencies.sort_by(|a, b| b.total_cmp(a));
    let gap = largest_difference(&frequencies, &[0.5, 0.25, 0.125, 0.0625, 0.03125, 0.03125]);
    assert!(gap < 0.015, "{frequencies:?}");
}

#[test]
fn statistics_carry_over_and_a_row_scores_the_same_alone() {
    let folder = purchases(1000);
    folder.run("train --net net --train-data rows.csv --passes 2 --out whole").ok();
    folder.run("train --net net --train-data rows.csv --out first").ok();
    folder.run("train --init-from first --train-data rows.csv").ok();
    folder.assert_same("whole/state.sculler", "sculler-out/state.sculler");

    folder.run("export --from sculler-out --target score --out score.sculler").ok();
    let all = folder.run("predict --model sculler-out --data rows.csv").ok().stdout;
    let last = folder.text("rows.csv").lines().last().unwrap().to_owned();
    let alone = folder.sculler("predict --model score.sculler --data -").stdin(last).run().ok().stdout;
    assert_eq!(alone.lines().last(), all.lines().last());
}

#[test]
fn the_correction_lets_a_model_learn_popularity_and_a_rows_own_item_is_no_negative() {
    let folder = purchases(4000);
    let towers = "u = slope_intercept(numbers(price), slope=0, intercept=1)\nv = embedding(ids(item), dim=1)";
    let data = "data(format=csv, columns=[user, item, price])";
    let loss = "minimize(in_batch_softmax(u, v, item=ids(item)), adagrad(lr=0.5))";
    folder.write("net", format!("{data}\n{towers}\noutput(v)\n{loss}"));
    folder.run("train --net net --train-data rows.csv --batch-size 50 --passes 2").ok();
    let scores = folder.sculler("predict --model sculler-out --data -").stdin("0,0,0\n0,3,0\n").run().ok();
    let scores: Vec<f64> = scores.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert!((scores[0] - scores[1] - 8f64.ln()).abs() < 0.5, "{scores:?}");

    let alike = folder.sculler("eval --model sculler-out --data - --json").stdin("1,2,0\n".repeat(9)).run();
    assert_eq!(number(&alike.ok().json()["loss"]), 0.0);
    folder.write("net", format!("{data}\n{towers}\n{}", loss.replace("ids(item)", "ids(item, split='|')")));
    folder.run("check --net net").refused("item= needs one id a row");
}

//! `export --quantize`.

use crate::support::{Folder, largest_difference, number};

const NET: &str = "data(columns=[y, I1..I13, C1..C26])
y = label(y)
slots = embedding(ids(C1..C26), dim=16, init=0.1)
hidden = fc(slots, size=32, act=relu)
p = sigmoid(add(fc(hidden, size=1), linear(ids(C1..C26), table=wide)))
output(p)
minimize(log_loss(p, y), adagrad(lr=0.05))
metric(auc(p, y))
defaults(batch_size=100)
";

fn trained() -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.synth("rows.tsv", "criteo", 2000, 1);
    folder.run("train --net net --train-data rows.tsv --out out --threads 1").ok();
    folder
}

#[test]
fn each_weight_moves_by_half_a_step_at_most_and_the_auc_stays() {
    let folder = trained();
    folder.synth("test.tsv", "criteo", 2000, 2);
    let auc = |model: &str| {
        number(&folder.run(&format!("eval --model {model} --data test.tsv --json")).ok().json()["auc"])
    };
    let whole = folder.weights("out/model.sculler");
    let largest = |weights: &mut dyn Iterator<Item = &f32>| weights.fold(0f32, |most, it| most.max(it.abs()));
    for (kind, row_bytes) in [("f16", 41.0), ("int8", 29.0)] {
        folder.run(&format!("export --from out --quantize {kind} --out {kind}")).ok();
        assert!((auc(kind) - auc("out")).abs() < 0.001, "{kind}: {} against {}", auc(kind), auc("out"));
        for (name, rounded) in folder.weights(kind) {
            let weights = &whole[&name];
            let half_step = |place: usize| match (kind, name.as_str()) {
                ("int8", "slots") => largest(&mut weights[place / 16 * 16..][..16].iter()) / 254.0,
                ("int8", "hidden.weight") => largest(&mut weights[place % 32..].iter().step_by(32)) / 254.0,
                (_, "slots" | "wide") => (weights[place].abs() / 2048.0).max(3e-8),
                _ => 0.0,
            };
            let is_near = |place: usize| (rounded[place] - weights[place]).abs() <= 1.001 * half_step(place);
            assert!(rounded.len() == weights.len() && (0..weights.len()).all(is_near), "{name} in {kind}");
            assert_eq!(rounded != *weights, half_step(0) > 0.0, "{name} in {kind}");
        }
        folder.run(&format!("export --from out --quantize {kind} --target slots --out table")).ok();
        let table = folder.inspect("table");
        assert!(number(&table["bytes"]) < row_bytes * number(&table["tables"][0]["rows"]), "{table}");
        assert_eq!(table["tables"][0]["encoding"], kind);
    }
}

#[test]
fn a_delta_between_quantized_models_gives_the_later_one() {
    let folder = trained();
    folder.synth("more.tsv", "criteo", 300, 3);
    folder.run("train --init-from out --train-data more.tsv --out next --threads 1").ok();
    folder.run("export --from out --quantize int8 --out live/base-1.sculler").ok();
    folder.run("export --from next --quantize int8 --out whole").ok();
    let delta = "export --from next --since live/base-1.sculler --out live/delta-2.sculler";
    folder.run(delta).refused("quantized alike");
    folder.run(&format!("{delta} --quantize int8")).ok();
    let scores = |model: &str| folder.run(&format!("predict --model {model} --data more.tsv")).ok().stdout;
    assert!(scores("live") == scores("whole") && scores("live") != scores("live/base-1.sculler"));
    assert_eq!(folder.inspect("live/delta-2.sculler")["result"], folder.inspect("whole")["fingerprint"]);
    assert_eq!(folder.list("live"), ["base-1.sculler", "delta-2.sculler"]);
}

#[test]
fn integer_layers_keep_small_embeddings_beside_large_numbers_and_score_a_row_alone_alike() {
    let folder = Folder::new();
    let layers = "mlp([slots, numbers(I1..I13, transform=log1p)], sizes=[70, 32], act=tanh)";
    folder.write("net", NET.replace("init=0.1", "init=0.01").replace("fc(slots, size=32, act=relu)", layers));
    folder.synth("rows.tsv", "criteo", 300, 1);
    folder.run("train --net net --train-data rows.tsv --out out --threads 1").ok();
    folder.run("export --from out --quantize int8 --out small").ok();
    let predict = |model: &str, data: &str| {
        let printed =
            folder.run(&format!("predict --model {model} --data {data} --target hidden")).ok().stdout;
        printed.lines().flat_map(|line| line.split(',')).map(|it| it.parse().unwrap()).collect::<Vec<f32>>()
    };
    let (exact, rounded) = (predict("out", "rows.tsv"), predict("small", "rows.tsv"));
    let error = largest_difference(&exact, &rounded);
    assert!(0.0 < error && error < 0.08, "{error}");
    folder.write("one.tsv", folder.text("rows.tsv").lines().last().unwrap());
    assert_eq!(predict("small", "one.tsv"), rounded[299 * 32..]);
}

#[test]
fn a_weight_that_no_half_holds_is_refused() {
    let folder = Folder::new();
    folder.write("net", "data(columns=[y, id])\np = linear(ids(id))\noutput(p)\nminimize(square_error(p, label(y)), sgd(lr=0.4))");
    folder.write("rows.tsv", "1000000\ta\n");
    folder.run("train --net net --train-data rows.tsv --out out").ok();
    folder.run("export --from out --quantize f16 --out made").refused("too large for f16");
    folder.run("export --from out --quantize int4 --out made").refused("expected f16 or int8");
    assert!(!folder.path("made").exists());
}

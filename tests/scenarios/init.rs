//! From an ordinary file to a model in one command: `init`, `train --label` and `check`.

use crate::support::{Cluster, Folder, Rng, number, repository};

const PRESETS: [&str; 8] = ["lr", "fm", "dnn", "wide-deep", "deepfm", "dcn", "dlrm", "two-tower"];

/// Nothing in the names says that `who` and `what` are ids. Each has its own pull on the label, and so has `price`.
fn shop(rows: usize, seed: u64) -> String {
    let mut rng = Rng::new(seed);
    let pull = |id: u64| Rng::new(id).fraction() * 4.0 - 2.0;
    let row = |line: usize| {
        let (who, what, price) = (rng.below(80), rng.below(60), rng.below(9000) as f64 / 100.0);
        let tags = ["new|sale", "sale", "gift|new|sale", ""][what as usize % 4];
        let logit = pull(who) + pull(1000 + what) + (45.0 - price) / 40.0;
        let bought = if rng.fraction() < 1.0 / (1.0 + (-logit).exp()) { "yes" } else { "no" };
        format!("{line},{who},{what},{price},{tags},web,{bought}\n")
    };
    "line,who,what,price,tags,channel,bought\n".to_owned() + &(0..rows).map(row).collect::<String>()
}

fn shop_folder() -> Folder {
    let folder = Folder::new();
    folder.write("train.csv", shop(4000, 1));
    folder.write("test.csv", shop(2000, 2));
    folder
}

#[track_caller]
fn assert_holds(net: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(net.contains(part), "no {part:?} in:\n{net}"));
}

#[test]
fn init_tells_ids_from_numbers_and_says_what_it_guessed() {
    let net = shop_folder().run("init train.csv --label bought").ok().stdout;
    assert_holds(
        &net,
        &[
            "data(format=csv, header=true, columns=[line, who, what, price, tags, channel, bought], reading=2)",
            "label(bought, positive=yes, negative=no)",
            "# Left out (it rises with every row): line",
            "# Left out (the same in every row): channel",
            "ids(what, who)",
            "ids(tags, split=\"|\")",
            "numbers(price,",
            "piecewise_linear(plain, edges=[",
        ],
    );
}

#[test]
fn the_saved_net_is_that_of_init_and_gives_the_same_model() {
    let folder = shop_folder();
    let flags = "--label bought --ids price --ignore tags --preset lr";
    folder.run(&format!("train --train-data train.csv {flags} --out guessed")).ok();
    let net = folder.run(&format!("init train.csv {flags}")).ok().stdout;
    assert_eq!(folder.text("guessed/model.net"), net);
    assert_holds(&net, &["ids(price, what, who)", "(--ignore): tags"]);
    folder.run("train --train-data train.csv --net guessed/model.net --out given").ok();
    folder.assert_same("guessed/model.sculler", "given/model.sculler");
}

#[test]
fn every_preset_learns_and_gives_the_local_bytes_on_a_cluster() {
    let folder = shop_folder();
    for preset in PRESETS {
        let flags = format!("--train-data train.csv --label bought --preset {preset} --passes 6 --json");
        let local = folder
            .run(&format!("train {flags} --test-data test.csv --trainers 2 --threads 3 --out local"))
            .ok();
        // The rows' true chances reach 0.85.
        let auc = number(&local.json()["test"]["auc"]);
        assert!(auc > 0.77, "{preset} reaches {auc}");
        Cluster::new(2, 2, &format!("{flags} --threads 1 --out cluster")).run(&folder);
        folder.assert_same("local/model.sculler", "cluster/model.sculler");
    }
}

#[test]
fn a_quantity_is_learned_at_any_scale() {
    let folder = Folder::new();
    for scale in [1e-3, 1e6] {
        let mut rng = Rng::new(0);
        let row = |_| {
            let (size, town) = (rng.fraction(), rng.below(5));
            format!(
                "{size:.3};t{town};{}\n",
                scale * (20.0 + 3.0 * size + town as f64 + rng.fraction() / 4.0)
            )
        };
        folder.write("rents.csv", "size;town;rent\n".to_owned() + &(0..2000).map(row).collect::<String>());
        let summary = folder.run("train --train-data rents.csv --label rent --passes 20 --json").ok().json();
        // The labels' own deviation is 1.66 of the scale.
        assert!(number(&summary["valid"]["rmse"]) < 0.3 * scale, "{summary}");
    }
}

#[test]
fn matches_alone_train_two_towers_against_the_rest_of_the_batch() {
    let (folder, mut rng) = (Folder::new(), Rng::new(0));
    let row = |_| {
        let user = rng.below(40);
        format!("1,{user},{}\n", user % 4 + 4 * rng.below(10))
    };
    folder.write("seen.csv", "seen,user_id,item_id\n".to_owned() + &(0..3000).map(row).collect::<String>());
    folder.run("init seen.csv --label seen").refused("--preset two-tower");
    folder.run("train --train-data seen.csv --label seen --preset two-tower").ok();
    let pairs = || (0..40).flat_map(|user| (0..40).map(move |item| (user, item)));
    let rows: String = pairs().map(|(user, item)| format!("{user},{item}\n")).collect();
    let predict = folder.sculler("predict --model sculler-out --data -");
    let scores = predict.stdin(format!("user_id,item_id\n{rows}")).run().ok().stdout;
    let scores: Vec<f64> = scores.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(scores.len(), 1600);
    for (user, scores) in scores.chunks(40).enumerate() {
        // The loss is that of a softmax over 10 times the cosine. In the data, a user picks evenly among the
        // ten items of its own group, so the softmax must give those nearly all of its mass, and rank them first.
        let odds: Vec<f64> = scores.iter().map(|cosine| (10.0 * cosine).exp()).collect();
        let (own, other): (Vec<_>, Vec<_>) = (0..40).partition(|item| item % 4 == user % 4);
        let chance = |item: &usize| odds[*item] / odds.iter().sum::<f64>();
        let mass: f64 = own.iter().map(chance).sum();
        assert!(mass > 0.95, "user {user}'s own items have {mass} of the mass, where chance gives 0.25");
        let likeliest_other = other.iter().map(chance).fold(0.0, f64::max);
        assert!(own.iter().all(|item| chance(item) > likeliest_other), "user {user} has {scores:?}");
    }
}

#[test]
fn each_format_is_found_and_learned() {
    type Line = fn(bool, u64, u64) -> String;
    let forms: [(&str, &str, Line); 9] = [
        ("format=libsvm", "label", |y, a, b| {
            format!("{} {a}:1 {}:0.5", if y { "+1" } else { "-1" }, 100 + b)
        }),
        ("gauc(", "label", |y, a, b| format!("{} qid:{b} {a}:1 # note", u8::from(y))),
        ("format=libffm", "label", |y, a, b| format!("{} 0:{a}:1 1:{b}:1", u8::from(y))),
        ("weight=importance", "label", |y, a, b| {
            format!("{} 2 'tag|a x{a} |b y{b}:2", if y { 1 } else { -1 })
        }),
        ("format=slot, reading", "click", |y, a, b| {
            format!("click:{} ad_id:{a} seen:{b} seen:{}", u8::from(y), b + 1)
        }),
        ("value_first=true", "1", |y, a, b| format!("{}:1 900{a}:2 800{b}:3 700{b}:3", u8::from(y))),
        ("format=multislot", "3", |y, a, b| format!("2 {a} {} 2 0.{b} 0.5 1 {}", 100 + b, u8::from(y))),
        ("format=tsv, columns=[C1..C3]", "3", |y, a, b| format!("a{a}\t{b}\t{y}")),
        ("separator=\"|\"", "1", |y, a, b| format!("{}|a{a}|b {b}", u8::from(y))),
    ];
    let folder = Folder::new();
    for (sign, label, line) in forms {
        let mut rng = Rng::new(0);
        let row = |_| {
            let (a, b) = (rng.below(20), rng.below(9));
            line(a % 3 == 0, a, b) + "\n"
        };
        folder.write("data", (0..600).map(row).collect::<String>());
        folder.run(&format!("train --train-data data --label {label} --passes 10")).ok();
        assert_holds(&folder.text("sculler-out/model.net"), &[sign]);
        let figures = folder.run("eval --model sculler-out --data data --json").ok().json();
        assert!(number(&figures["auc"]) > 0.99 && figures["examples"] == 600, "{sign}: {figures}");
    }
}

#[test]
fn headers_lists_and_comments_are_read_as_they_are_meant() {
    let folder = Folder::new();
    let rows = |one: &str, other: &str| format!("{one}\n{other}\n").repeat(30);
    for (data, label, guess) in [
        (format!("0,1,2\n{}", rows("a,0.5,1", "b,1.5,0")), "2", "label(2,"),
        (rows("red,-0.5,click", "blue,1.5,skip"), "3", "columns=[C1..C3]"),
        (format!("a,b,y\n{}", rows("red,up,yes", "blue,down,no")), "3", "label(y,"),
        (format!("Label:,y\nDate:,2024\na,x,y\n{}", rows("a,1,1", "b,2,0")), "y", "columns=[a, x, y]"),
        (format!("# from a, b, and c\n# note\na,x,y\n{}", rows("a,1,1", "b,2,0")), "y", "columns=[a, x, y]"),
        (format!("# note\n{}", rows("a,1,1", "b,2,0")), "3", "columns=[C1..C3]"),
        (rows("#fff,1", "#000,0"), "2", "ids(C1)"),
        (format!("y | a\n{}", rows("1 | red", "0 | blue")), "y", "separator=\"|\""),
        (rows("1 | a b | x", "-1 | c | y"), "label", "format=vw"),
        (rows("1 |n income:22000 |c red", "-1 |n income:21000 |c blue"), "label", "ids(n, transform=log1p)"),
        (format!("y,v\n1,NA\n{}", rows("1,0.5 0.1", "0,0.2 0.3").split_once('\n').unwrap().1), "y", "size=2"),
        (format!("y,tags\n{}", rows("1,\"['a', 'b']\"", "0,['b']")), "y", "split=\",\""),
    ] {
        folder.write("data", data);
        folder.run(&format!("train --train-data data --label {label} --preset lr")).ok();
        assert_holds(&folder.text("sculler-out/model.net"), &[guess]);
        let figures = folder.run("eval --model sculler-out --data data --json").ok().json();
        assert!(figures["examples"] == 60 && number(&figures["auc"]) > 0.96, "{guess}: {figures}");
    }
    assert_eq!(folder.inspect("sculler-out/model.sculler")["tables"][0]["rows"], 2, "the ids are a and b");
}

#[test]
fn files_that_spell_their_headers_differently_have_the_same_columns() {
    let folder = Folder::new();
    folder.write("in/1.csv", format!("Clicked,Price,Note\n{}", "1,2.5,a\n0,3.5,b\n".repeat(20)));
    folder.write("in/2.csv", format!("price,clicked\n{}", "2.5,1\n3.5,0\n".repeat(20)));
    let net = folder.run("init in --label clicked").ok().stdout;
    assert_holds(&net, &["label(Clicked,", "numbers(Price,\n", "(not in every file): Note"]);
}

#[test]
fn a_stream_is_looked_at_without_losing_a_row() {
    let folder = Folder::new();
    let train = folder.sculler("train --train-data - --label bought --json").stdin(shop(3000, 1));
    assert_eq!(train.run().ok().json()["examples"], 3000);
}

#[test]
fn a_class_that_comes_only_after_the_sample_is_found() {
    let folder = Folder::new();
    folder.write(
        "sorted.csv",
        format!("y,x\n{}{}", "stay,a\nstay,b\n".repeat(101_000), "leave,b\n".repeat(50)),
    );
    let output = folder.run("init sorted.csv --label y").ok().logged("must be shuffled");
    assert_holds(&output.stdout, &["positive=leave, negative=stay"]);
}

#[test]
fn what_init_cannot_settle_is_refused_with_the_fix() {
    let folder = Folder::new();
    let rows = |text: &str| text.repeat(30);
    for (data, flags, message) in [
        (shop(50, 1), "--label buoght", "did you mean `bought`"),
        (shop(50, 1), "--label bought --ignore colour", "--ignore: there is no column \"colour\""),
        (shop(50, 1), "--label bought --ignore bought", "is the label"),
        (rows("1,5,a\n0,6,b\n"), "--label y", "name the 3 columns with --columns"),
        (rows("1,5,a\n0,6,b\n"), "--label y --columns y,x", "--columns names 2 columns, but the rows have 3"),
        (format!("y,x\n{}", rows("red,1\ngreen,2\nblue,3\n")), "--label y", "has 3 values"),
        (format!("y,x\n{}", rows("1,\"1,234\"\n0,17\n")), "--label y", "thousands separator"),
        (format!("y,x,x\n{}", rows("1,2,3\n0,4,5\n")), "--label y", "two columns are named \"x\""),
        (format!("y,x\n{}", rows("1,a\n0,a\n")), "--label y", "no column is left"),
        ("y,x\n".into(), "--label y", "no rows"),
        (rows("1\n0\n"), "--label 1", "one cell each"),
    ] {
        folder.write("data.csv", data);
        folder.run(&format!("init data.csv {flags}")).refused(message).logged("data.csv");
    }
}

#[test]
fn a_stray_label_is_a_bad_row_and_never_a_third_class() {
    let folder = Folder::new();
    folder.write("data.csv", format!("y,x\n{}2,a\n", "1,a\n0,b\n".repeat(200)));
    folder.run("train --train-data data.csv --label y").refused("line 402").logged("neither positive");
    folder.run("train --train-data data.csv --label y --max-bad-rows 1 --passes 2").ok();
}

#[test]
fn odd_names_stay_text_in_the_net() {
    let folder = Folder::new();
    let header = "\"a\"\")\nb = oops(\",x..y,# of 商品,is it?\n";
    folder.write("data.csv", header.to_owned() + &"a,1.5,c,1\nb,2.5,d,0\n".repeat(20));
    folder.sculler("train --train-data data.csv --label").arg("is it?").run().ok();
    assert_eq!(folder.run("eval --model sculler-out --data data.csv --json").ok().json()["auc"], 1.0);
}

#[test]
fn check_gives_shapes_memory_and_a_profile() {
    let folder = shop_folder();
    let net = "data(format=csv)\nclick = sigmoid(fc([embedding(ids(who), dim=4, table=people), numbers(price)], size=1))\n\
               minimize(log_loss(click, label(bought, positive=yes, negative=no)), adam())";
    folder.write("net", net);
    let report = folder.run("check --net net --data train.csv").ok().stdout;
    let report = report.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    assert_holds(
        &report,
        &[
            "6 dense weights and 1 table",
            "who ids 100.0% 80 ",
            "channel unused 100.0% 1 \"web\" 100.0%",
            "price numbers 100.0%",
            "reads 4000 rows",
            "table people meets 80 ids, which take 4.8 KiB",
        ],
    );
    folder.write("bad.csv", shop(4000, 1) + "0,1,2,cheap,,web,no\n");
    folder.run("check --net net --data bad.csv").refused("line 4002: column \"price\": \"cheap\"");
}

#[test]
fn the_retrieval_example_writes_a_unit_vector_for_each_item() {
    let folder = Folder::new();
    let mut rng = Rng::new(0);
    let row = |_| {
        let user = rng.below(60);
        let item = user % 3 + 3 * rng.below(10);
        format!("u{user},i{item},g{}|all\n", item % 3)
    };
    folder.write("plays.csv", "user,item,tags\n".to_owned() + &(0..4000).map(row).collect::<String>());
    folder.write("items.csv", "item,tags\ni0,g0|all\ni3,g0|all\ni1,g1|all\n");
    folder.copy_net("retrieval.net");
    folder.run("train --net retrieval.net --train-data plays.csv").ok();
    let lines = folder
        .run("predict --model sculler-out --data items.csv --target item_vector --keep item")
        .ok()
        .stdout;
    let vector =
        |line: &str| line.split_once('\t').unwrap().1.split(',').map(|it| it.parse().unwrap()).collect();
    let vectors: Vec<Vec<f64>> = lines.lines().map(vector).collect();
    let dot = |other: usize| vectors[0].iter().zip(&vectors[other]).map(|(a, b)| a * b).sum::<f64>();
    assert!((dot(0) - 1.0).abs() < 1e-4 && dot(1) > dot(2) + 0.3, "{lines}");
}

#[test]
fn the_conversion_example_learns_both_tasks() {
    let folder = Folder::new();
    let mut rng = Rng::new(0);
    let row = |_| {
        let (user, item) = (rng.below(30), rng.below(30));
        let clicked = rng.below(10) < 1 + 6 * (item % 2);
        let bought = clicked && rng.below(10) < 1 + 7 * (user % 2);
        format!("{},{},{user},{item},{}\n", u8::from(clicked), u8::from(bought), rng.below(100))
    };
    folder.write(
        "log.csv",
        "clicked,bought,user,item,price\n".to_owned() + &(0..8000).map(row).collect::<String>(),
    );
    let net = repository().join("examples/nets/conversion.net");
    let summary = folder.sculler("train --train-data log.csv --json --net").arg(net).run().ok().json();
    for metric in ["ctr_auc", "cvr_auc", "ctcvr_auc"] {
        assert!(number(&summary["valid"][metric]) > 0.75, "{summary}");
    }
}

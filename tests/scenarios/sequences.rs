//! Nets over sequences: what they learn, that every promise holds for them, and what they refuse.

use crate::support::{Client, Cluster, Folder, Rng, number};

/// Every op on sequences.
const NET: &str = r#"
data(format=csv, columns=[label, item, items, kinds])
y = label(label)
candidate = embedding(ids(item), dim=16, init=0.3, table=items)
history = sequence(ids(items, split=" ", space=item), dim=16, last=6, table=items)
kinds = sequence(ids(kinds, split=" "), dim=4, last=6)
states = transformer(concat(history, kinds), heads=2, causal=true, dropout=0.1)
pooled = concat(attention(candidate, history, sizes=[8]), pool(gru(history, size=8), how=last), pool(states, how=max))
score = fc(pooled, size=1, act=sigmoid)
output(score)
minimize(log_loss(score, y), adam(lr=0.01))
metric(auc(score, y))
defaults(batch_size=64, passes=2)
"#;

/// Up to nine ids. The label is whether the last is greater than the one before it, which no bag can tell.
fn rows(count: usize, seed: u64) -> String {
    let mut rng = Rng::new(seed);
    let row = |_| {
        let items: Vec<u64> = (0..rng.below(10)).map(|_| rng.below(12)).collect();
        let label = u8::from(matches!(items[..], [.., before, last] if before < last));
        let list =
            |modulus: u64| items.iter().map(|it| (it % modulus).to_string()).collect::<Vec<_>>().join(" ");
        format!("{label},{},{},{}\n", rng.below(12), list(12), list(3))
    };
    (0..count).map(row).collect()
}

fn prepared(count: usize) -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.write("train.csv", rows(count, 1));
    folder
}

#[test]
fn a_gru_and_a_transformer_learn_an_order_that_a_mean_cannot() {
    let folder = prepared(3000);
    folder.write("test.csv", rows(500, 2));
    let auc = |pooled: &str| {
        let line = NET.lines().find(|line| line.starts_with("pooled")).unwrap();
        folder.write("net", NET.replace(line, &format!("pooled = {pooled}")));
        let line = "train --net net --train-data train.csv --test-data test.csv --passes 4 --fresh --json";
        number(&folder.run(line).ok().json()["test"]["auc"])
    };
    assert!(auc("pool(history)") < 0.7);
    for pooled in ["pool(gru(history, size=8), how=last)", "pool(transformer(history))"] {
        let auc = auc(pooled);
        assert!(auc > 0.97, "{pooled}: {auc}");
    }
}

#[test]
fn threads_servers_and_a_crash_change_no_byte() {
    let folder = prepared(1501);
    let flags = "--net net --train-data train.csv --passes 4";
    folder.run(&format!("train {flags} --trainers 2 --threads 1 --out plain")).ok();
    folder.run(&format!("train {flags} --trainers 2 --threads 7 --out threads")).ok();
    Cluster::new(2, 2, &format!("{flags} --threads 2 --out cluster")).run(&folder);
    let line = format!("train {flags} --trainers 2 --checkpoint-every 3 --out killed");
    let mut process = folder.start(&line);
    process.wait_for_log("checkpoint of step 6 is saved");
    process.kill();
    folder.run(&line).ok();
    for out in ["threads", "cluster", "killed"] {
        folder.assert_same("plain/state.sculler", &format!("{out}/state.sculler"));
    }
}

#[test]
fn a_row_scores_the_same_alone_exported_and_without_its_older_ids() {
    let folder = prepared(300);
    folder.run("train --net net --train-data train.csv --out run").ok();
    let scores = folder.run("predict --model run --data train.csv").ok().stdout;
    folder.run("export --from run --target score --out scores.sculler").ok();
    let (_server, endpoint) = folder.serve("--model scores.sculler");
    let mut client = Client::connect(&endpoint);
    for (row, score) in folder.text("train.csv").lines().zip(scores.lines()) {
        assert_eq!(client.ask(row), score);
    }
    let recent = client.ask("1,3,4 5 6 7 8 9,1 2 0 1 2 0");
    assert_eq!(client.ask("1,3,2 3 4 5 6 7 8 9,2 0 1 2 0 1 2 0"), recent);
    assert_ne!(client.ask("1,3,5 4 6 7 8 9,2 1 0 1 2 0"), recent);
}

#[test]
fn lists_in_json_train_as_those_in_a_table() {
    let folder = prepared(200);
    let object = |row: &str| {
        let cells: Vec<_> = row.split(',').map(|cell| cell.replace(' ', ",")).collect();
        format!(
            "{{\"label\":{},\"item\":{},\"items\":[{}],\"kinds\":[{}]}}\n",
            cells[0], cells[1], cells[2], cells[3]
        )
    };
    folder.write("train.jsonl", folder.text("train.csv").lines().map(object).collect::<String>());
    folder.write("json.net", NET.replace("csv", "jsonl").replace(r#", split=" ""#, ""));
    folder.run("train --net net --train-data train.csv --out table").ok();
    folder.run("train --net json.net --train-data train.jsonl --out json").ok();
    assert_eq!(folder.weights("table/model.sculler"), folder.weights("json/model.sculler"));
}

/// Each id is followed by one of two, and the small ids are far commoner than the others.
fn walks(count: usize, seed: u64) -> String {
    let mut rng = Rng::new(seed);
    let row = |user| {
        let mut items = vec![rng.below(200) * rng.below(200) / 200];
        for step in 0..1 + rng.below(6) as usize {
            items.push((items[step] * 7 + 1 + rng.below(2)) % 200);
        }
        let (next, history) = (items.pop().unwrap(), items.iter().map(u64::to_string).collect::<Vec<_>>());
        format!("{user},{},{next}\n", history.join(" "))
    };
    "user,history,item\n".to_owned() + &(0..count).map(row).collect::<String>()
}

#[test]
fn the_sasrec_example_picks_the_next_item_on_any_threads() {
    let folder = Folder::new();
    folder.copy_net("sasrec.net");
    folder.write("train.csv", walks(1500, 1));
    folder.write("valid.csv", walks(200, 2));
    let flags = "--net sasrec.net --train-data train.csv --valid-data valid.csv --passes 5 --batch-size 64";
    folder.run(&format!("train {flags} --threads 1 --out one")).ok();
    folder.run(&format!("train {flags} --threads 9 --out nine")).ok();
    folder.assert_same("one/state.sculler", "nine/state.sculler");
    let search = "--items train.csv --id item --k 10 --keep item --target query_vector,item_vector";
    let found = folder.run(&format!("topk --model one --data valid.csv {search}")).ok().stdout;
    let is_hit =
        |line: &&str| matches!(line.split('\t').collect::<Vec<_>>()[..], [next, item, _] if next == item);
    let hits = found.lines().filter(is_hit).count();
    assert!(hits > 170, "{hits}");

    folder.write("leaky.net", folder.text("sasrec.net").replace("causal=true", "causal=false"));
    folder.run("check --net leaky.net").ok().logged("can see the ids that they are to pick");
}

/// The label is whether the row's item is in its history. Users are numbered as items are.
fn clicks(count: usize, seed: u64) -> String {
    let mut rng = Rng::new(seed);
    let row = |_| {
        let (item, items): (_, Vec<_>) = (rng.below(12), (0..rng.below(14)).map(|_| rng.below(12)).collect());
        let history = items.iter().map(u64::to_string).collect::<Vec<_>>().join(" ");
        format!("{},{},{item},{history}\n", u8::from(items.contains(&item)), rng.below(12))
    };
    "label,user,item,history\n".to_owned() + &(0..count).map(row).collect::<String>()
}

#[test]
fn the_din_example_and_preset_find_the_candidate_in_its_history() {
    let folder = Folder::new();
    folder.copy_net("din.net");
    folder.write("train.csv", clicks(3000, 1));
    folder.write("test.csv", clicks(500, 2));
    for net in ["--net din.net", "--label label --preset din"] {
        let line =
            format!("train {net} --train-data train.csv --test-data test.csv --passes 4 --fresh --json");
        let auc = number(&folder.run(&line).ok().json()["test"]["auc"]);
        assert!(auc > 0.95, "{net}: {auc}");
    }
}

#[test]
fn the_din_preset_puts_equally_long_lists_together_and_needs_a_history() {
    let folder = Folder::new();
    folder.write("train.csv", "label,item,items,kinds\n".to_owned() + &rows(500, 1));
    let net = folder.run("init train.csv --label label --preset din").ok().stdout;
    assert_eq!((net.matches("sequence(").count(), net.matches("attention(").count()), (2, 1), "{net}");
    assert!(net.contains(r#"ids(items, split=" ", space=item)"#), "{net}");
    folder.run("init train.csv --label label --preset din --ignore item").refused("needs a history");
}

#[test]
fn a_bad_list_is_named_with_its_line() {
    let folder = prepared(0);
    let huge = "7 ".repeat(1_000_000);
    for (row, cause) in [
        ("0,1,1 2 3,1 2".into(), r#"column "kinds": it is a list of 2 ids, but column "items" has 3"#),
        (format!("0,1,{huge},{huge}"), "a list of 1000000 ids, which is too long for a sequence"),
    ] {
        folder.write("train.csv", format!("1,2,3,0\n{row}\n"));
        folder.run("train --net net --train-data train.csv --fresh").refused(cause).logged("line 2");
    }
}

#[test]
fn check_names_a_mismatch_of_kinds_with_its_line() {
    let folder = prepared(0);
    folder.run("check --net net").ok();
    let line = NET.lines().find(|line| line.starts_with("pooled")).unwrap();
    for (call, cause) in [
        ("fc(history, size=3)", "but this is a sequence; make one vector of it with pool"),
        ("pool(candidate)", "must be a sequence, but this is a layer"),
        ("pool(ids(items))", "look ids up with sequence(...) first"),
        ("pool(sequence(ids(items), dim=4))", "say what stands between a cell's ids"),
        ("attention(candidate, kinds)", "`candidate` has width 16 and `kinds` has width 4"),
        ("pool(transformer(history, heads=3))", "3 heads cannot share a position equally"),
        ("pool(add(kinds, sequence(ids(kinds, split=' '), dim=4)))", "need the same last="),
    ] {
        folder.write("bad.net", NET.replace(line, &format!("pooled = {call}")));
        let line = if call.starts_with("fc") { 10 } else { 8 };
        folder.run("check --net bad.net").refused(cause).logged(&format!("bad.net:{line}:"));
    }
}

//! `topk` and `recall`, against a search that is written out here.

use std::collections::HashSet;

use crate::support::{Cluster, Folder, Rng, number};

/// The vectors are read as they stand, so small whole numbers give exact scores and many ties.
const NET: &str = "
data(format=csv, header=true, columns=[user, taste, item, traits, times])
u = numbers(taste, size=3)
v = numbers(traits, size=3)
wide = fc(u, size=4)
minimize([in_batch_softmax(u, v), square_error(fc(wide, size=1), dot(u, v))], sgd(lr=1e-4))
metric(recall(u, v, ids(item), k=7), weighted=recall(u, v, ids(item), k=7, weight=numbers(times)))
";
const SEARCH: &str = "topk --model sculler-out --data users.csv --items items.csv --id item";

type Vector = [i64; 3];

fn vectors(count: usize, reach: u64, seed: u64) -> Vec<Vector> {
    let mut rng = Rng::new(seed);
    (0..count).map(|_| [(); 3].map(|()| rng.below(2 * reach + 1) as i64 - reach as i64)).collect()
}

fn cell(vector: &Vector) -> String {
    vector.map(|number| number.to_string()).join(" ")
}

fn dot(a: &Vector, b: &Vector) -> i64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn table(header: &str, prefix: &str, vectors: &[Vector]) -> String {
    let rows = vectors.iter().enumerate().map(|(at, vector)| format!("{prefix}{at},{}\n", cell(vector)));
    format!("{header}\n{}", rows.collect::<String>())
}

fn trained(users: &[Vector], items: &[Vector]) -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.write("train.csv", "user,taste,item,traits,times\nu,1 2 3,i,3 2 1,1\n");
    folder.run("train --net net --train-data train.csv").ok();
    folder.write("users.csv", table("user,taste", "u", users));
    folder.write("items.csv", table("item,traits", "i", items));
    folder
}

fn expected(users: &[Vector], items: &[Vector], k: usize, seen: &HashSet<(usize, usize)>) -> String {
    let mut text = String::new();
    for (user, taste) in users.iter().enumerate() {
        let mut ranked: Vec<usize> = (0..items.len()).filter(|&item| !seen.contains(&(user, item))).collect();
        ranked.sort_by_key(|&item| -dot(taste, &items[item]));
        text.extend(
            ranked.iter().take(k).map(|&item| format!("u{user}\ti{item}\t{}\n", dot(taste, &items[item]))),
        );
    }
    text
}

#[test]
fn the_best_items_are_exact_and_ties_go_by_their_order_on_any_threads() {
    // The last block of these items has two.
    let (users, items) = (vectors(101, 4, 1), vectors(2114, 4, 2));
    let folder = trained(&users, &items);
    for (k, threads) in [(20, 1), (20, 3), (1, 8), (300, 8)] {
        let found = folder.run(&format!("{SEARCH} --keep user --k {k} --threads {threads}")).ok().stdout;
        assert!(found == expected(&users, &items, k, &HashSet::new()), "{k} on {threads} threads");
    }
    let unkept = folder.run(SEARCH).ok().stdout;
    assert_eq!((unkept.lines().count(), unkept.split_whitespace().count()), (2020, 4040));
}

#[test]
fn excluded_items_make_way_and_a_repeated_id_counts_once() {
    let (users, items) = (vectors(30, 4, 3), vectors(40, 4, 4));
    let folder = trained(&users, &items);
    folder.write("items.csv", folder.text("items.csv") + "i0,9 9 9\n");
    let mut rng = Rng::new(5);
    let mut seen: HashSet<_> = (0..300).map(|_| (rng.below(33) as usize, rng.below(44) as usize)).collect();
    seen.extend((0..40).map(|item| (2, item)));
    let rows: String = seen.iter().map(|(user, item)| format!("i{item},u{user}\n")).collect();
    folder.write("seen.csv", format!("item,user\n{rows}"));
    for k in [5, 1_000_000_000] {
        let output = folder.run(&format!("{SEARCH} --keep user --exclude seen.csv --k {k}")).ok();
        assert_eq!(output.logged("1 rows of --items repeat").stdout, expected(&users, &items, k, &seen));
    }

    let mut lines = String::new();
    let search = sculler::TopK::new(folder.path("sculler-out"), "item").k(5).keep(&["user"]).target("u", "v");
    let search = search.data(folder.path("users.csv")).items(folder.path("items.csv"));
    let print = |found: sculler::Matches| {
        lines.extend(found.items.iter().map(|(id, score)| format!("{}\t{id}\t{score}\n", found.kept[0])));
    };
    search.exclude(folder.path("seen.csv")).run(print).unwrap();
    assert_eq!(lines, expected(&users, &items, 5, &seen));

    folder.write("seen.csv", "user,item\nnobody,i1\n");
    folder.run(&format!("{SEARCH} --keep user --exclude seen.csv")).ok().logged("nothing was excluded");
}

#[test]
fn a_file_without_a_header_needs_only_its_own_columns() {
    let folder = Folder::new();
    let towers = "query_vector = embedding(ids(user), dim=8)\nitem_vector = embedding(ids(item), dim=8)";
    let loss = "minimize(square_error(dot(query_vector, item_vector), label(y)), adagrad(lr=0.3))";
    folder.write(
        "net",
        format!("data(columns=[user, item, y])\n{towers}\noutput(query_vector, item_vector)\n{loss}"),
    );
    folder.write("train.tsv", "ann\ttea\t1\nann\tjam\t0\nbob\tjam\t1\nbob\ttea\t0\n".repeat(20));
    folder.run("train --net net --train-data train.tsv --batch-size 4").ok();
    folder.write("users.tsv", "bob\nann\n");
    let line = "topk --model sculler-out --data users.tsv --items train.tsv --id item --keep user --k 1";
    let found = folder.run(line).ok().stdout;
    assert!(found.starts_with("bob\tjam\t") && found.contains("\nann\ttea\t"), "{found}");
}

#[test]
fn a_search_that_cannot_be_made_is_refused_with_its_cause() {
    let folder = trained(&vectors(3, 4, 1), &vectors(3, 4, 2));
    for (flags, cause) in [
        ("--target wide,v", "`wide` has 4 numbers and `v` has 3"),
        ("--target u", "--target takes two layers"),
        ("--target u,w", "the net has no `w`"),
        ("--exclude users.csv", "--exclude needs --keep"),
        ("--keep user --exclude users.csv", "--exclude: users.csv"),
        ("--keep age", "there is no column \"age\""),
        ("--data - --items -", "standard input can be read only once"),
    ] {
        folder.run(&format!("{SEARCH} {flags}")).refused(cause);
    }
    for (rows, cause) in [("i,1 2\n", "3"), ("i,1 2 1e30\n", "`v` holds 1e30"), ("", "no rows")] {
        folder.write("items.csv", format!("item,traits\n{rows}"));
        folder.run(SEARCH).refused(cause).logged("--items");
    }
}

#[test]
fn recall_ranks_among_all_items_under_test_on_any_cluster() {
    let (users, items, mut rng) = (vectors(150, 1000, 6), vectors(60, 1000, 7), Rng::new(8));
    let rows: Vec<[usize; 3]> =
        (0..900).map(|_| [150, 60, 3].map(|bound| rng.below(bound) as usize)).collect();
    let line = |&[user, item, times]: &[usize; 3]| {
        format!("u{user},{},i{item},{},{times}\n", cell(&users[user]), cell(&items[item]))
    };
    let folder = trained(&users, &items);
    folder.write(
        "test.csv",
        format!("user,taste,item,traits,times\n{}", rows.iter().map(line).collect::<String>()),
    );
    let tested: HashSet<usize> = rows.iter().map(|row| row[1]).collect();
    let is_hit = |&&[user, own, _]: &&[usize; 3]| {
        let score = |item: usize| dot(&users[user], &items[item]);
        tested.iter().filter(|&&item| score(item) > score(own)).count() < 7
    };
    let plain = rows.iter().filter(is_hit).count() as f64 / 900.0;
    let weighted = rows.iter().filter(is_hit).map(|row| row[2]).sum::<usize>() as f64
        / rows.iter().map(|row| row[2]).sum::<usize>() as f64;

    let evaluated = folder.run("eval --model sculler-out --data test.csv --json").ok().json();
    assert_eq!((number(&evaluated["recall"]), number(&evaluated["weighted"])), (plain, weighted));
    let flags = "--net net --train-data train.csv --valid-data test.csv --early-stop recall --batch-size 64";
    let local = folder.run(&format!("train {flags} --passes 9 --patience 2 --json")).ok();
    assert!(!local.stderr.contains("undefined"), "{}", local.stderr);
    let summary = local.json();
    assert!(summary["train"]["recall"].is_null() && summary["passes"] == 3, "{summary}");
    assert_eq!(number(&summary["valid"]["recall"]), plain);
    Cluster::new(2, 3, &format!("{flags} --out cluster")).run(&folder);
    assert!(folder.text("cluster/metrics.jsonl").contains(&format!("{weighted}")));
}

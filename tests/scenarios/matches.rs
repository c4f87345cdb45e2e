//! The `two-tower` preset on a log with no label.

use crate::support::{Folder, Rng};

/// A user takes only items of its own group, of four.
fn taken(rng: &mut Rng, user: u64) -> u64 {
    user % 4 + 4 * rng.below(12)
}

fn log(header: &str, row: impl Fn(&mut Rng, u64) -> String) -> String {
    let mut rng = Rng::new(1);
    (0..1200).fold(header.to_owned(), |text, at| text + &row(&mut rng, at / 20) + "\n")
}

/// The ids that `topk` prints, each after the kept cell.
fn found(folder: &Folder, flags: &str) -> Vec<(u64, u64)> {
    let text = folder.run(&format!("topk --model sculler-out --items log.csv {flags}")).ok().stdout;
    let digits = |cell: &str| cell.trim_start_matches(char::is_alphabetic).parse().unwrap();
    text.lines()
        .map(|line| line.split('\t').collect::<Vec<_>>())
        .map(|it| (digits(it[0]), digits(it[1])))
        .collect()
}

#[test]
fn a_plain_log_gives_each_user_the_items_of_its_group() {
    let folder = Folder::new();
    folder.write("log.csv", log("user,item\n", |rng, user| format!("{user},{}", taken(rng, user))));
    folder.run("train --train-data log.csv").refused("--label");
    let summary = folder
        .run("train --train-data log.csv --preset two-tower --passes 5 --test-data log.csv --json")
        .ok()
        .json();
    assert_eq!(summary["test"]["recall"], 1.0);
    let pairs = found(&folder, "--data log.csv --id item --keep user --k 8");
    assert!(pairs.len() == 9600 && pairs.iter().all(|(user, item)| user % 4 == item % 4));
}

#[test]
fn a_history_serves_a_user_who_was_never_seen() {
    let folder = Folder::new();
    let row = |rng: &mut Rng, user| {
        let history: Vec<_> = (0..=rng.below(6)).map(|_| format!("i{}", taken(rng, user))).collect();
        format!("u{user},{},i{}", history.join(" "), taken(rng, user))
    };
    folder.write("log.csv", log("user,item_history,item\n", row));
    folder.run("train --train-data log.csv --preset two-tower --passes 5").ok();
    folder.write("new.csv", "user,item_history\nu101,i1 i9\nu102,i6\n");
    let pairs = found(&folder, "--data new.csv --id item --keep user --k 8");
    assert!(pairs.len() == 16 && pairs.iter().all(|(user, item)| user % 4 == item % 4), "{pairs:?}");
}

#[test]
fn the_columns_of_a_log_are_found_with_no_label_to_look_for() {
    let folder = Folder::new();
    type Row = fn(&mut Rng, u64) -> String;
    let numbers: Row = |rng, user| format!("{user},{}", taken(rng, user));
    let names: Row = |rng, user| format!("u{user}\tt{}", taken(rng, user));
    let objects: Row = |rng, user| {
        let [a, b, item] = [(); 3].map(|()| taken(rng, user));
        format!(r#"{{"before": [{a}, {b}], "track": {item}}}"#)
    };
    let repeated: Row = |rng, user| {
        let mut own = Rng::new(user);
        let history: Vec<_> = (0..5).map(|_| taken(&mut own, user).to_string()).collect();
        format!("{user},{},{},g{}", history.join(" "), taken(rng, user), user % 4)
    };
    let logs = [
        (
            "listener,track\n",
            numbers,
            "",
            &["header=true", "item_key = ids(track)", "embedding(ids(listener)"][..],
        ),
        ("listener\ttrack\n", names, "", &["header=true", "item_key = ids(track)"]),
        ("", numbers, "", &["item_key = ids(C2)", "embedding(ids(C1)"]),
        ("", names, "--columns who,song", &["columns=[who, song]", "item_key = ids(song)"]),
        ("", objects, "", &["item_key = ids(track)", "ids(before, "]),
        (
            "user,had,item,item_genre\n",
            repeated,
            "",
            &["ids(had, split=\" \", space=item)", "item_categories"],
        ),
    ];
    for (header, row, flags, parts) in logs {
        folder.write("log", log(header, row));
        let net = folder.run(&format!("init log --preset two-tower {flags}")).ok().stdout;
        assert!(parts.iter().all(|part| net.contains(part)), "{parts:?} are not all in:\n{net}");
    }
    folder.run("init log --preset two-tower --ignore user,had,item_genre").refused("two columns");
    folder.run("init log --preset fm").refused("need --label");
}

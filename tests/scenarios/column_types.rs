//! What `init` makes of a column, as programs and people write it.

use crate::support::{Folder, Output, Rng};

const ROWS: usize = 600;

/// Writes a column's cell, given the row's number and its label.
type Cell<'a> = &'a dyn Fn(&mut Rng, usize, bool) -> String;

/// Runs `init` on a table with one such column, and demands that the net can read every row.
fn init(name: &str, cell: Cell<'_>) -> Output {
    let (folder, mut rng) = (Folder::new(), Rng::new(1));
    let row = |row| {
        let (shop, clicked) = (rng.below(5), rng.below(4) == 0);
        format!("{},s{shop},\"{}\"\n", u8::from(clicked), cell(&mut rng, row, clicked).replace('"', "\"\""))
    };
    folder.write("data", format!("y,shop,{name}\n") + &(0..ROWS).map(row).collect::<String>());
    let output = folder.run("init data --label y --preset lr").ok();
    folder.write("net", &output.stdout);
    folder.run("check --net net --data data").ok();
    output
}

#[track_caller]
fn assert_guess(name: &str, guess: &str, cell: Cell<'_>) {
    let output = init(name, cell);
    assert!(output.stdout.contains(guess), "no {guess:?} in:\n{}", output.stdout);
    assert!(!output.stderr.contains("warning"), "{guess}: {}", output.stderr);
}

fn items(rng: &mut Rng, mark: &str, item: impl Fn(&mut Rng) -> String) -> String {
    (0..1 + rng.below(4)).map(|_| item(rng)).collect::<Vec<_>>().join(mark)
}

fn word(rng: &mut Rng) -> String {
    let number = rng.below(60) as u8;
    ['w', char::from(b'a' + number % 26), char::from(b'a' + number / 26)].iter().collect()
}

#[test]
fn lists_are_split_at_their_mark() {
    for (open, mark, close, split) in [
        ("{", ",", "}", ","),
        ("['", "', '", "']", ","),
        ("['", "' '", "']", " "),
        ("c(\"", "\", \"", "\")", ","),
        ("", "\x02", "", "\\u{2}"),
        ("", ", ", "", ","),
        ("", "，", "", "，"),
        ("", "、", "", "、"),
        ("#", "#", "", "#"),
        ("", " / ", "", "/"),
    ] {
        let guess = format!("ids(x, split=\"{split}\")");
        assert_guess("x", &guess, &|rng, _, _| format!("{open}{}{close}", items(rng, mark, word)));
    }
    assert_guess("x", "split=\"|\")", &|rng, _, _| {
        items(rng, "|", |rng| format!("Sir {} the Bold", word(rng)))
    });
    assert_guess("x", "split=\" \")", &|rng, _, _| items(rng, " ", |rng| format!("item_{}", rng.below(900))));
    assert_guess("x", "split=\",\")", &|rng, _, _| items(rng, ",", |rng| (100 + rng.below(900)).to_string()));
    assert_guess("x", "split=\",\")", &|rng, _, _| format!("{},{}", rng.below(90), rng.below(90)));
    assert_guess("x", "split=\",\")", &|_, row, _| ["red", "blue", "red", "red,blue"][row % 4].into());
    assert_guess("x", "ids(shop, x)", &|rng, _, _| format!("New {}", word(rng)));
}

#[test]
fn a_weight_is_told_from_an_id_after_a_colon() {
    let pair = |rng: &mut Rng, mark: &str| format!("{}{mark}0.{}", word(rng), 1 + rng.below(99));
    assert_guess("x", r#"split=";", value_after="=")"#, &|rng, _, _| items(rng, ";", |rng| pair(rng, "=")));
    assert_guess("x", r#"split=" ", value_after=":")"#, &|rng, _, _| items(rng, " ", |rng| pair(rng, ":")));
    assert_guess("x", r#"split=",", value_after=":")"#, &|rng, _, _| {
        format!("{{'{}}}", items(rng, ", '", |rng| pair(rng, "': ")))
    });
    assert_guess("x", r#"value_after=":", transform=log1p)"#, &|rng, _, _| {
        items(rng, "|", |rng| format!("{}:{}", word(rng), rng.below(500)))
    });
    assert_guess("x", "split=\"|\")", &|rng, _, _| format!("city:{}|brand:{}", rng.below(20), rng.below(90)));
}

#[test]
fn free_text_stays_words_whatever_its_punctuation() {
    for mark in [" ", "; ", ", ", " | ", "! "] {
        let clause = |rng: &mut Rng| (0..2 + rng.below(4)).map(|_| word(rng)).collect::<Vec<_>>().join(" ");
        assert_guess("x", "words(x)", &|rng, _, _| items(rng, mark, clause));
    }
    let clause = |rng: &mut Rng| {
        (0..4 + rng.below(6)).filter_map(|_| char::from_u32(0x4e00 + rng.below(300) as u32)).collect()
    };
    assert_guess("x", "words(x, ngrams=2)", &|rng, _, _| items(rng, "，", clause) + "。");
}

#[test]
fn the_marks_of_numbers_are_written_into_the_net() {
    let amount = |rng: &mut Rng, form: &str| match (rng.below(4), rng.below(1000)) {
        (0, rest) => format!("{rest}{}", form[1..].replace('c', "50")),
        (thousands, rest) => format!("{thousands}{}{rest:03}{}", &form[..1], form[1..].replace('c', "50")),
    };
    for (form, guess) in [
        (",.c", "], thousands=\",\", reading"),
        (",", "], thousands=\",\", reading"),
        (".,c €", "], decimal=\",\", thousands=\".\", reading"),
        (".", "], decimal=\",\", thousands=\".\", reading"),
        (" ,c", "], decimal=\",\", reading"),
        ("'.c", "], reading"),
    ] {
        let net = init("x", &|rng, _, _| amount(rng, form)).stdout;
        let mean: f64 = net.split_once("mean=[").unwrap().1.split_once(']').unwrap().0.parse().unwrap();
        assert!(net.contains(guess) && (1800.0..2200.0).contains(&mean), "{form}: {net}");
    }
    init("x", &|rng, _, _| format!("{}.5 kg", rng.below(99))).logged("drop the unit");
    init("x", &|rng, row, _| format!("{}{}.50", ["$", "€"][row % 2], rng.below(99))).logged("in $ and in €");
}

#[test]
fn times_are_read_by_the_parts_that_recur() {
    let at = |row: usize| (1 + row / 24, row % 24);
    type Form = fn((usize, usize)) -> String;
    let forms: [(&str, Form); 7] = [
        ("", |(day, hour)| format!("2026-01-{day:02} {hour:02}:15:00+00")),
        ("", |(day, hour)| (1_767_225_600_000 + 3_600_000 * (24 * day + hour)).to_string()),
        (", format=\"%d.%m.%Y %H:%M\"", |(day, hour)| format!("{day:02}.01.2026 {hour:02}:15")),
        (", format=\"%m/%d/%Y %I:%M %p\"", |(day, hour)| {
            format!("1/{day}/2026 {}:15 {}M", (hour + 11) % 12 + 1, ["A", "P"][hour / 12])
        }),
        (", format=\"%d/%m/%y %H:%M\"", |(day, hour)| format!("{day}/1/26 {hour}:15")),
        (", format=\"%Y年%m月%d日 %H:%M\"", |(day, hour)| format!("2026年1月{day}日 {hour}:15")),
        (", format=\"%Y%m%d%H%M%S\"", |(day, hour)| format!("202601{day:02}{hour:02}1500")),
    ];
    for (format, form) in forms {
        assert_guess("x", &format!("time(x, parts=[hour, weekday]{format})"), &|_, row, _| form(at(row)));
    }
    let birthday =
        |rng: &mut Rng, _, _| format!("{}-0{}-1{}", 1950 + rng.below(50), 1 + rng.below(9), rng.below(9));
    assert_guess("x", "parts=[weekday, day, month, year]", &birthday);
    init("x", &|rng, _, _| format!("0{}/0{}/2026", 1 + rng.below(9), 1 + rng.below(9)))
        .logged("the day or the month");
    assert_guess("user_id", "ids(shop, user_id)", &|rng, _, _| {
        (1_700_000_000 + 99_999 * rng.below(200)).to_string()
    });
    assert_guess("x", "ids(shop, x)", &|rng, _, _| {
        format!("{}.{}.1{}", 1 + rng.below(5), 1 + rng.below(5), rng.below(5))
    });
}

#[test]
fn a_time_has_a_linear_term_only_where_the_label_differs_by_it() {
    for (night_percent, term) in [(10, "linear([categories, times]"), (50, "linear(categories,")] {
        let (folder, mut rng) = (Folder::new(), Rng::new(1));
        let row = |row: usize| {
            let (day, hour) = (1 + row / 24, row % 24);
            let clicked = rng.below(100) < if hour < 8 { night_percent } else { 50 };
            format!("{},s{},2026-01-{day:02} {hour:02}:15\n", u8::from(clicked), rng.below(5))
        };
        folder.write("data", "y,shop,at\n".to_owned() + &(0..ROWS).map(row).collect::<String>());
        let net = folder.run("init data --label y").ok().stdout;
        assert!(net.contains(term) && net.contains("embedding([categories, times]"), "{net}");
    }
}

#[test]
fn a_rising_clock_is_never_a_plain_number() {
    let seconds = |rng: &mut Rng, row: usize, _| (50 * row as u64 + rng.below(200)).to_string();
    assert_guess("Time", "(a clock, which later rows go beyond): Time", &seconds);
    let net = init("x", &seconds).stdout;
    assert!(net.contains("bucketize(x") && !net.contains("numbers(x"), "{net}");
}

#[test]
fn a_column_that_gives_the_label_away_is_named() {
    let when = |is_filled: bool, rng: &mut Rng, otherwise: &str| match is_filled {
        true => format!("2026-01-0{} 1{}:{}0", 1 + rng.below(9), rng.below(9), rng.below(6)),
        false => otherwise.into(),
    };
    let leaks: [Cell<'_>; 6] = [
        &|rng, _, clicked| when(clicked, rng, "NULL"),
        &|rng, _, clicked| when(clicked, rng, "1970-01-01 00:00"),
        &|rng, _, clicked| when(clicked && rng.below(3) == 0, rng, ""),
        &|rng, _, clicked| (if clicked { rng.fraction() } else { 0.0 }).to_string(),
        &|rng, _, clicked| (f64::from(clicked) + rng.fraction()).to_string(),
        &|_, row, clicked| ["seen", "opened"][usize::from(clicked != (row % 100 == 0))].into(),
    ];
    for leak in leaks {
        init("after", leak).logged("column \"after\" gives the label away");
    }
    assert_guess("x", "numbers(x", &|rng, _, clicked| {
        (0.5 * f64::from(clicked) + rng.fraction()).to_string()
    });
}

#[test]
fn formats_are_told_apart() {
    let folder = Folder::new();
    type Line = fn(u64, u64) -> String;
    let forms: [(&str, &str, Line); 6] = [
        ("label", "format=jsonl", |y, a| {
            format!(r#"{{"label": {y}, "user": {{"id": {a}}}, "tags": ["t{a}", "u"]}}"#)
        }),
        ("1", "separator=\"::\"", |y, a| format!("{y}::u{a}::Alien: \"3\" ({a})")),
        ("1", "separator=\"||\"", |y, a| format!("{y}||u{a}||v{a}")),
        ("label", "weight=importance", |y, a| format!("{y}:{} {}:1", 1 + y, 10 + a)),
        ("label", "format=libffm, label_weight=true", |y, a| format!("{y}:2.5 0:{a}:1")),
        ("label", "format=vw", |y, a| format!("{y}\t|label u{a} :1")),
    ];
    for (label, guess, line) in forms {
        folder.write("data", (0..300).map(|row| line(row % 2, row % 6) + "\n").collect::<String>());
        folder.run(&format!("train --train-data data --label {label} --preset lr --passes 3")).ok();
        assert!(
            folder.text("sculler-out/model.net").contains(guess),
            "{}",
            folder.text("sculler-out/model.net")
        );
        let figures = folder.run("eval --model sculler-out --data data --json").ok().json();
        assert!(figures["examples"] == 300 && figures["auc"] == 1.0, "{guess}: {figures}");
    }
    folder.write("data", "[\n  {\"label\": 1}\n]\n");
    folder.run("init data --label label").refused("one whole object on each line");
}

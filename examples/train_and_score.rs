//! Trains a model on made-up clicks, follows the run, and scores two rows.
//!
//! Run it with `cargo run --example train_and_score`.

use std::error::Error;
use std::fs;
use std::ops::Range;

use sculler::{Event, Model, Net, Training};

const NET: &str = "
    data(format=csv, columns=[clicked, user, item])

    y     = label(clicked)
    click = sigmoid(fm(embedding(ids(user, item), dim=4)))

    output(click)
    minimize(log_loss(click, y), adam(lr=0.02))
    metric(auc(click, y))
";

/// Users click the items of their own third of the catalogue, but for one row in eleven.
fn clicks(rows: Range<u32>) -> String {
    let line = |row| {
        let (user, item) = (row % 101, row % 97);
        let clicked = (user % 3 == item % 3) != (row % 11 == 0);
        format!("{},u{user},i{item}\n", u8::from(clicked))
    };
    rows.map(line).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let [train, test, out] = ["train.csv", "test.csv", "out"].map(|name| folder.path().join(name));
    fs::write(&train, clicks(0..8000))?;
    fs::write(&test, clicks(8000..9700))?;

    let net: Net = NET.parse()?;
    let training = Training::new(&net, &out).train_data(train).test_data(test).batch_size(100).passes(3);
    let end = training.run(|event| match event {
        Event::Pass(progress) => println!("pass {}: {}", progress.passes(), progress.train()),
        Event::Test(progress) => progress.test().into_iter().for_each(|test| println!("  test: {test}")),
        _ => {}
    })?;
    println!("{} examples in {} steps", end.examples(), end.steps());

    let mut model = Model::load_with(&out, &["click"], &["user", "item"])?;
    let lines = ["u3,i6", "u3,i7"];
    for (line, scores) in lines.iter().zip(model.score(lines)?) {
        println!("{line} -> {:.3}", scores[0]);
    }
    Ok(())
}

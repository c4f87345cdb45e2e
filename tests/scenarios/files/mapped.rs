//! Models that are too large to be read whole: they score alike, and their file may be damaged or replaced.

use std::fs;

use crate::support::{Client, Folder, eventually};

const IDS: usize = 4400;
/// A row takes 4 KB, so that few rows make a large file.
const NET: &str = "data(columns=[y, id])
p = sigmoid(fc(embedding(ids(id), dim=1000, init=0.5, ttl_steps=12), size=1))
output(p)
minimize(log_loss(p, label(y)), sgd(lr=0.1))
defaults(batch_size=400, shuffle_buffer=0)
";

fn rows(ids: impl Iterator<Item = usize>) -> String {
    ids.map(|id| format!("{}\t{id}\n", id % 2)).collect()
}

fn trained() -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.write("rows.tsv", rows(0..IDS));
    folder.write("probe.tsv", rows((0..IDS + 1000).step_by(7)));
    folder.run("train --net net --train-data rows.tsv --out first --threads 1").ok();
    assert!(fs::metadata(folder.path("first/model.sculler")).unwrap().len() > 16 << 20);
    folder
}

fn scores(folder: &Folder, model: &str) -> String {
    folder.run(&format!("predict --model {model} --data probe.tsv --threads 2")).ok().stdout
}

fn replies(folder: &Folder, endpoint: &str) -> String {
    let mut client = Client::connect(endpoint);
    folder.text("probe.tsv").lines().map(|row| client.ask(row) + "\n").collect()
}

#[test]
fn a_mapped_model_and_its_deltas_score_as_the_state_that_is_read_whole() {
    let folder = trained();
    let first = scores(&folder, "first/state.sculler");
    assert!(scores(&folder, "first/model.sculler") == first);
    // Three steps evict two batches of old ids, and bring back some that the first of them evicted.
    folder.write("more.tsv", rows((IDS..IDS + 800).chain(200..600)));
    folder.run("train --init-from first --train-data more.tsv --out second --threads 1").ok();
    folder.run("export --from second --since first --out live/delta-2.sculler").ok();
    assert!(folder.inspect("live/delta-2.sculler")["tables"][0]["deleted"].as_u64() > Some(100));
    fs::hard_link(folder.path("first/model.sculler"), folder.path("live/base-1.sculler")).unwrap();
    let second = scores(&folder, "second/state.sculler");
    assert!(scores(&folder, "live") == second && second != first);
}

#[test]
fn damage_fails_only_the_rows_that_meet_it_and_is_never_reloaded() {
    let folder = trained();
    let (sound, mut bytes) = (scores(&folder, "first"), folder.read("first/model.sculler"));
    bytes[8 << 20..][..200_000].iter_mut().for_each(|byte| *byte ^= 1);
    folder.write("broken.sculler", bytes);
    for line in ["inspect broken.sculler", "predict --model broken.sculler --data rows.tsv"] {
        folder.run(line).refused("broken.sculler: the file is damaged");
    }
    let (_server, endpoint) = folder.serve("--model broken.sculler --threads 1");
    let replies_of_broken = replies(&folder, &endpoint);
    let wrong: Vec<_> =
        replies_of_broken.lines().zip(sound.lines()).filter(|(it, sound)| it != sound).collect();
    assert!((1..100).contains(&wrong.len()), "{wrong:?}");
    assert!(
        wrong.iter().all(|(it, _)| it.starts_with("ERR\tbroken.sculler: the file is damaged")),
        "{wrong:?}"
    );

    fs::create_dir(folder.path("live")).unwrap();
    let (server, endpoint) = folder.serve("--model first --reload live --threads 1");
    fs::rename(folder.path("broken.sculler"), folder.path("live/base-9.sculler")).unwrap();
    assert!(server.wait_for_log("keeping the old model").contains("base-9.sculler"));
    assert!(replies(&folder, &endpoint) == sound);
}

#[test]
fn a_served_file_may_be_replaced_by_a_run_and_outlives_being_cut_short() {
    let folder = trained();
    let old = scores(&folder, "first");
    let (_fixed, fixed) = folder.serve("--model first --threads 1");
    let (_following, following) = folder.serve("--model first --reload first --threads 1");
    folder.run("train --net net --train-data rows.tsv --seed 2 --out first --threads 1").ok();
    let new = scores(&folder, "first");
    assert!(new != old && replies(&folder, &fixed) == old);
    assert!(eventually(|| replies(&folder, &following) == new));

    if cfg!(unix) {
        let bytes = folder.read("first/model.sculler");
        fs::write(folder.path("first/model.sculler"), b"").unwrap();
        let reply = Client::connect(&following).ask("1\t7");
        assert!(
            reply.starts_with("ERR\t") && reply.contains("model.sculler: ") && reply.contains("cut short")
        );
        fs::write(folder.path("first/model.sculler"), bytes).unwrap();
        assert!(eventually(|| replies(&folder, &following) == new));
    }
}

//! Files of each format version, which every later sculler must open, score alike and resume.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Folder, largest_difference, repository};

const FIRST_DAY: &str = "train --net all-calls.net --train-data day-1.csv --out first";
const SECOND_DAY: &str = "train --init-from state.sculler --train-data day-2.csv --out second";
/// Stops at the bad row in its second file, unless it is told to skip it.
const UNFINISHED: &str = "train --net all-calls.net --train-data day-[23].csv --valid-data day-1.csv --trainers 2 \
                          --batch-size 4 --test-every 5 --patience 100 --checkpoint-every 3 --out unfinished";

fn frozen() -> PathBuf {
    repository().join("tests/frozen/v1")
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "lock") {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_tree(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

fn thawed() -> Folder {
    let folder = Folder::new();
    copy_tree(&frozen(), &folder.path(""));
    folder
}

fn scores(folder: &Folder, model: &str) -> String {
    folder.run(&format!("predict --model {model} --data day-1.csv")).ok().stdout
}

/// The tolerance is for the portable kernel, which rounds differently.
#[track_caller]
fn assert_scores(folder: &Folder, model: &str, expected: &str) {
    let numbers = |text: String| -> Vec<f64> {
        text.split_terminator(['\t', ',', '\n']).map(|number| number.parse().unwrap()).collect()
    };
    let difference = largest_difference(&numbers(scores(folder, model)), &numbers(folder.text(expected)));
    assert!(difference < 1e-5, "{model} is {difference} away from {expected}");
}

/// How the files were made. Those of a released version must never be made again.
#[test]
#[ignore = "rewrites tests/frozen/v1"]
fn freeze() {
    let folder = thawed();
    let keep = |name: &str, bytes: &[u8]| {
        folder.write(name, bytes);
        fs::write(frozen().join(name), bytes).unwrap();
    };
    folder.run(FIRST_DAY).ok();
    keep("model.sculler", &folder.read("first/model.sculler"));
    keep("state.sculler", &folder.read("first/state.sculler"));
    keep("first.scores", scores(&folder, "first").as_bytes());

    folder.run(SECOND_DAY).ok();
    folder.run("export --from second --since model.sculler --out delta.sculler").ok();
    keep("delta.sculler", &folder.read("delta.sculler"));
    keep("second.scores", scores(&folder, "second").as_bytes());

    for place in [folder.path("unfinished"), frozen().join("unfinished")] {
        let _ = fs::remove_dir_all(place);
    }
    folder.run(UNFINISHED).refused("day-3.csv, line 1");
    copy_tree(&folder.path("unfinished/checkpoints"), &frozen().join("unfinished/checkpoints"));
    fs::remove_dir_all(folder.path("unfinished")).unwrap();
    folder.run(&format!("{UNFINISHED} --max-bad-rows 1")).ok();
    keep("finished.scores", scores(&folder, "unfinished").as_bytes());
}

#[test]
fn each_kind_opens() {
    let folder = thawed();
    for (file, kind) in [
        ("model.sculler", "model"),
        ("state.sculler", "state"),
        ("delta.sculler", "delta"),
        (&folder.newest_shard("unfinished", 0), "checkpoint"),
        ("unfinished/checkpoints/server-0/job.sculler", "commit record"),
    ] {
        let found = folder.inspect(file);
        assert!(found["kind"] == kind && found["version"] == 1, "{found}");
    }
    // The files are worth keeping only if they have arrays of every role.
    for (file, count) in [("state.sculler", "awaiting"), ("delta.sculler", "deleted")] {
        let tables = folder.inspect(file)["tables"].take();
        assert!(tables.as_array().unwrap().iter().any(|table| table[count].as_u64() > Some(0)), "{tables}");
    }
}

#[test]
fn the_model_and_the_state_score_as_they_did() {
    let folder = thawed();
    assert_scores(&folder, "model.sculler", "first.scores");
    assert_scores(&folder, "state.sculler", "first.scores");
    folder.run("export --from state.sculler --out exported").ok();
    folder.run("export --from model.sculler --out converted").ok();
    folder.assert_same("exported", "converted");
    assert_eq!(folder.weights("exported"), folder.weights("model.sculler"));
    assert_eq!(scores(&folder, "exported"), scores(&folder, "model.sculler"));
}

#[test]
fn a_new_delta_builds_on_an_old_model_and_may_give_one() {
    let folder = thawed();
    folder.run(SECOND_DAY).ok();
    folder.write("live/base-1.sculler", folder.read("model.sculler"));
    // As a run's folder, these give the same model again, which the next delta must name.
    folder.run("export --from . --since model.sculler --out live/delta-2.sculler").ok();
    folder.run("export --from second --since model.sculler --out live/delta-3.sculler").ok();
    assert_scores(&folder, "live", "second.scores");
}

#[test]
fn the_same_job_still_gives_the_same_bytes() {
    let folder = thawed();
    folder.write(
        "all-calls.net",
        folder.text("all-calls.net").replace("data(format=csv", "data(reading=1, format=csv"),
    );
    let summary = folder.run(&format!("{FIRST_DAY} --json")).ok().json();
    assert_scores(&folder, "first", "first.scores");
    if summary["kernel"] != "portable" {
        folder.assert_same("first/state.sculler", "state.sculler");
    }
}

#[test]
fn the_state_trains_on() {
    let folder = thawed();
    folder.run(SECOND_DAY).ok();
    assert_scores(&folder, "second", "second.scores");
}

#[test]
fn the_delta_applies() {
    let folder = thawed();
    for (kind, file) in [("base", "model.sculler"), ("delta", "delta.sculler")] {
        let step = folder.inspect(file)["step"].as_u64().unwrap();
        folder.write(&format!("published/{kind}-{step:012}.sculler"), folder.read(file));
    }
    assert_scores(&folder, "published", "second.scores");
}

#[test]
fn the_checkpoint_resumes() {
    let folder = thawed();
    let step = &folder.inspect(&folder.newest_shard("unfinished", 0))["step"];
    folder.run(&format!("{UNFINISHED} --max-bad-rows 1")).ok().logged(&format!("checkpoint of step {step}"));
    assert_scores(&folder, "unfinished", "finished.scores");
}

/// Models and deltas of version 2. They were trained on the rows of version 1.
mod second_version {
    use super::*;

    const TRAIN: &str = "train --net v2/every-encoding.net --train-data day-2.csv --export-every 8 --out run";

    fn thawed() -> Folder {
        let folder = super::thawed();
        copy_tree(&repository().join("tests/frozen/v2"), &folder.path("v2"));
        folder
    }

    /// A model in `int8` may also round what its layers compute, so it is scored by its weights alone.
    fn in_f32(folder: &Folder, kind: &str) -> &'static str {
        folder.run(&format!("export --from v2/{kind}.sculler --out in-f32")).ok();
        "in-f32"
    }

    /// How the files were made. Those of a released version must never be made again.
    #[test]
    #[ignore = "rewrites files in tests/frozen/v2"]
    fn freeze() {
        let (folder, frozen) = (thawed(), repository().join("tests/frozen/v2"));
        folder.run(TRAIN).ok();
        copy_tree(&folder.path("run/published"), &frozen.join("published"));
        for (kind, flags) in [("f32", ""), ("f16", "--quantize f16"), ("int8", "--quantize int8")] {
            let model = format!("{kind}.sculler");
            folder.run(&format!("export --from run {flags} --out v2/{model}")).ok();
            fs::copy(folder.path("v2").join(&model), frozen.join(model)).unwrap();
            fs::write(frozen.join(format!("{kind}.scores")), scores(&folder, in_f32(&folder, kind))).unwrap();
        }
    }

    #[test]
    fn each_encoding_scores_as_it_did_and_is_written_as_it_was() {
        let folder = thawed();
        for (kind, flags) in [("f32", ""), ("f16", "--quantize f16"), ("int8", "--quantize int8")] {
            let model = format!("v2/{kind}.sculler");
            let found = folder.inspect(&model);
            assert!(found["version"] == 2 && found["tables"][0]["encoding"] == kind, "{found}");
            let scored = if kind == "int8" { in_f32(&folder, kind) } else { &model };
            assert_scores(&folder, scored, &format!("v2/{kind}.scores"));
            folder.run(&format!("export --from v2/f32.sculler {flags} --out again")).ok();
            folder.assert_same("again", &model);
        }
    }

    /// The file is the state of a run of `later-calls.net` on `day-2.csv`.
    #[test]
    fn the_later_calls_score_as_they_did_and_train_on() {
        let folder = thawed();
        assert_scores(&folder, "v2/later-calls.sculler", "v2/later-calls.scores");
        folder.run("train --init-from v2/later-calls.sculler --train-data day-1.csv").ok();
    }

    #[test]
    fn the_published_folder_gives_the_model() {
        let folder = thawed();
        assert_scores(&folder, "v2/published", "v2/f32.scores");
        // The folder is worth keeping only if a delta builds on another, by that one's own fingerprint.
        let names = folder.list("v2/published");
        let [first, second] = [1, 2].map(|place| folder.inspect(&format!("v2/published/{}", names[place])));
        assert!(
            second["parent"] == first["fingerprint"] && second["tables"][1]["deleted"].as_u64() > Some(0)
        );
    }
}

/// Files of a sculler that had only the first reading, whose cells the second reads in other ways: decimal commas,
/// lists in braces, and libsvm's zeros. The tests below give the commands that made them.
mod first_reading {
    use super::*;
    use crate::support::Cluster;

    const NETS: [(&str, &str); 2] = [("table", "day-1.csv"), ("libsvm", "rows.svm")];
    /// Stops at the bad row in its second file, unless it is told to skip it.
    const GUESSED: &str = "--train-data day-?.csv --label y --ids size --preset lr --passes 1 --batch-size 4 \
                           --shuffle-buffer 4 --checkpoint-every 3 --out guessed --max-bad-rows 1";

    fn thawed() -> Folder {
        let folder = Folder::new();
        copy_tree(&frozen().join("reading"), &folder.path(""));
        folder
    }

    fn distance(folder: &Folder, model: &str, data: &str, expected: &str) -> f64 {
        let numbers = |text: String| text.lines().map(|line| line.parse().unwrap()).collect::<Vec<f64>>();
        let scores = folder.run(&format!("predict --model {model} --data {data}")).ok().stdout;
        largest_difference(&numbers(scores), &numbers(folder.text(&format!("{expected}.scores"))))
    }

    fn names_a_reading(folder: &Folder, run: &str) -> bool {
        folder.inspect(&format!("{run}/model.sculler"))["net"].as_str().unwrap().contains("reading=2")
    }

    #[test]
    fn a_model_keeps_it_and_a_new_one_of_the_same_net_does_not() {
        let folder = thawed();
        let twins = ["size;price;tags\n1.9;1.5;a,b\n1,9;1,5;{a,b}\n", "1 0:1\n1 0:1 1:0\n"];
        for ((name, data), twins) in NETS.into_iter().zip(twins) {
            let reads_alike = |model: &str| {
                let scores = folder
                    .sculler(&format!("predict --model {model} --data -"))
                    .stdin(twins)
                    .run()
                    .ok()
                    .stdout;
                scores.lines().next() == scores.lines().nth(1)
            };
            assert!(distance(&folder, &format!("{name}.sculler"), data, name) < 1e-6);
            folder.run(&format!("export --from {name}.sculler --out exported")).ok();
            assert!(distance(&folder, "exported", data, name) < 1e-6);
            folder.run(&format!("train --net {name}.net --train-data {data} --out new")).ok();
            assert!(names_a_reading(&folder, "new") && reads_alike("new") && !reads_alike("exported"));
        }
    }

    #[test]
    fn a_run_that_continues_a_model_keeps_it() {
        let folder = thawed();
        for (name, data) in NETS {
            for net in [String::new(), format!("--net {name}.net")] {
                folder
                    .run(&format!(
                        "train {net} --init-from {name}.sculler --train-data {data} --out on --fresh"
                    ))
                    .ok();
                assert!(distance(&folder, "on", data, &format!("{name}-continued")) < 1e-5);
                assert!(!names_a_reading(&folder, "on"));
            }
        }
    }

    #[test]
    fn a_checkpoint_of_a_guessed_net_resumes_with_it() {
        let folder = thawed();
        folder.run(&format!("train {GUESSED}")).ok().logged("checkpoint of step 9");
        assert!(distance(&folder, "guessed", "day-1.csv", "guessed") < 1e-5);

        let folder = thawed();
        Cluster::new(1, 1, GUESSED).run(&folder).remove(0).logged("checkpoint of step 9");
        assert!(distance(&folder, "guessed", "day-1.csv", "guessed") < 1e-5);
    }
}

/// A checkpoint of version 2, made some steps after a publish.
mod second_checkpoint {
    use super::*;

    /// Stops at the bad row in its second file, unless it is told to skip it.
    const TRAIN: &str = "train --net v2/every-row.net --train-data day-[23].csv --export-every 7 \
                         --checkpoint-every 17 --out v2/run";

    fn thawed() -> (Folder, PathBuf) {
        let (folder, frozen) = (super::thawed(), repository().join("tests/frozen/v2/checkpoint"));
        copy_tree(&frozen, &folder.path("v2"));
        (folder, frozen)
    }

    /// How the files were made. Those of a released version must never be made again.
    #[test]
    #[ignore = "writes files in tests/frozen/v2/checkpoint"]
    fn freeze() {
        let (folder, frozen) = thawed();
        folder.run(TRAIN).refused("day-3.csv, line 1");
        for part in ["run/checkpoints", "run/published"] {
            copy_tree(&folder.path("v2").join(part), &frozen.join(part));
        }
        fs::remove_dir_all(folder.path("v2/run")).unwrap();
        folder.run(&format!("{TRAIN} --max-bad-rows 1")).ok();
        fs::write(frozen.join("finished.scores"), scores(&folder, "v2/run")).unwrap();
    }

    #[test]
    fn it_resumes_and_goes_on_with_a_delta() {
        let folder = thawed().0;
        let found = folder.inspect(&folder.newest_shard("v2/run", 0));
        assert!(found["version"] == 2 && found["tables"][0]["awaiting"].as_u64() > Some(0), "{found}");
        folder.run(&format!("{TRAIN} --max-bad-rows 1")).ok().logged("checkpoint of step 17");
        assert_eq!(folder.list("v2/run/published").iter().filter(|it| it.starts_with("base-")).count(), 1);
        assert!(folder.path("v2/run/published/base-000000000007.sculler").exists());
        assert_scores(&folder, "v2/run", "v2/finished.scores");
        assert_scores(&folder, "v2/run/published", "v2/finished.scores");
    }
}

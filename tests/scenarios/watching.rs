//! `status`, `metrics.jsonl` and `report.html`.

use std::io::Write;

use crate::support::{Cluster, Folder, all_ok, eventually, free_endpoint, number};

const HOSTILE: &str = "</script><b a='\"'>&\u{1b}[2J";
const NET: &str = r#"
data(columns=[y, "</script><b a='\"'>&\u{1b}[2J"])
y = label(y)
seen = linear(ids("</script><b a='\"'>&\u{1b}[2J"), table="</script><b a='\"'>&\u{1b}[2J")
click = sigmoid(seen)
output(click)
minimize(log_loss(click, y), sgd(lr=1))
metric(auc(click, y))
defaults(batch_size=10, shuffle_buffer=0, log_every=5)
"#;

fn rows(count: usize) -> String {
    (0..count).map(|row| format!("{}\t<i>{}\n", row % 2, row % 50)).collect()
}

#[test]
fn status_shows_the_job_and_who_is_missing_and_names_stay_text() {
    let folder = Folder::new();
    folder.write("net", NET);
    let cluster = Cluster::new(2, 1, "--net net --train-data - --checkpoint-every 1000");
    let status =
        |flags: &str| folder.run(&format!("status --endpoints {} {flags}", cluster.endpoints[0])).ok();
    let mut processes = cluster.start(&folder);
    let mut input = processes[0].take_stdin();
    input.write_all(rows(12_000).as_bytes()).unwrap();
    processes[0].wait_for_log("checkpoint of step 1000 is saved");
    assert!(eventually(|| number(&status("--json").json()["step"]) >= 1199.0));

    let seen = status("--json").json();
    let table_rows = |server: usize| number(&seen["servers"][server]["table_rows"][HOSTILE]);
    assert_eq!((table_rows(0) + table_rows(1), &seen["checkpoint"]["step"]), (50.0, &1000.into()));
    assert!(
        number(&seen["train"]["auc"]) > 0.9 && number(&seen["servers"][1]["memory_bytes"]) > 0.0,
        "{seen}"
    );
    let text = status("").stdout;
    assert!(text.contains("</script><b") && !text.contains('\u{1b}'), "{text}");
    assert!(
        eventually(|| folder.path("sculler-out/report.html").exists()),
        "the report is there during the run"
    );

    processes[2].kill();
    assert_eq!(status("--json").json()["servers"][1]["state"], "missing");
    processes[2] = folder.start(&cluster.server(1));
    drop(input);
    all_ok(processes);
}

#[test]
fn status_names_a_trainer_that_has_not_come_and_a_job_that_is_not_there() {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.write("rows", rows(100));
    let cluster = Cluster::new(1, 2, "--net net --train-data rows");
    let _processes = [cluster.server(0), cluster.trainer(0)].map(|line| folder.start(&line));
    assert!(eventually(|| {
        let output = folder.run(&format!("status --endpoints {} --json", cluster.endpoints[0]));
        output.code == Some(0) && output.json()["trainers"][1]["state"] == "missing"
    }));
    let nobody = free_endpoint();
    folder.run(&format!("status --endpoints {nobody} --timeout 1s")).failed(&nobody);
}

#[test]
fn the_history_and_the_report_hold_the_run_and_names_stay_text() {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.write("rows", rows(200));
    let output =
        folder.run("train --net net --train-data rows --test-data rows --passes 2 --out out --json").ok();
    assert!(!output.stderr.contains('\u{1b}'));
    let steps =
        |kind| folder.events("out", kind).iter().map(|line| number(&line["step"])).collect::<Vec<_>>();
    assert_eq!((steps("pass"), steps("test")), (vec![20.0, 40.0], vec![20.0, 40.0]));
    assert!(steps("log").starts_with(&[5.0, 10.0, 15.0]));
    let end = &folder.events("out", "end")[0];
    assert_eq!((&end["test"], &end["table_rows"][HOSTILE]), (&output.json()["test"], &50.into()));

    let page = folder.text("out/report.html");
    assert_eq!(page.matches("</script>").count(), page.matches("<script").count());
    assert!(
        !page.contains("<b a=")
            && !page.contains('\u{1b}')
            && !page.contains("src=")
            && !page.contains("https://")
    );
}

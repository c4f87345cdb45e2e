//! The files that a run leaves: whole, checked to the last bit, and the same everywhere.

mod frozen;
mod mapped;
mod quantized;

use std::collections::HashSet;
use std::fs;

use crate::support::{Cluster, Folder, all_ok, number};

const NET: &str = "data(format=csv, columns=[label, C1])
y = label(label)
p = sigmoid(linear(ids(C1), table=ids))
output(p)
minimize(log_loss(p, y), adagrad())
";

fn trained_on(ids: impl IntoIterator<Item: ToString>) -> Folder {
    let folder = Folder::new();
    folder.write("net", NET);
    folder.write("rows.csv", ids.into_iter().map(|id| format!("1,{}\n", id.to_string())).collect::<String>());
    folder.run("train --net net --train-data rows.csv --out out").ok();
    folder
}

#[test]
fn the_model_is_whole_and_scores_with_the_cluster_gone() {
    let hosts = [(); 4].map(|()| Folder::new());
    hosts[0].copy_net("ctr-lr.net");
    // Enough rows that a table takes several blocks.
    hosts[0].synth("rows.tsv", "criteo", 25_000, 1);
    let cluster = Cluster::new(3, 1, "--net ctr-lr.net --train-data rows.tsv --test-data rows.tsv --json");
    let processes: Vec<_> = hosts.iter().zip(cluster.lines()).map(|(host, line)| host.start(&line)).collect();
    let summary = all_ok(processes)[0].json();
    assert_eq!(
        hosts[0].list("sculler-out"),
        ["metrics.jsonl", "model.sculler", "report.html", "state.sculler"]
    );

    let (elsewhere, rows) = (Folder::new(), hosts[0].text("rows.tsv"));
    elsewhere.write("model", hosts[0].read("sculler-out/model.sculler"));
    elsewhere.write("rows.tsv", &rows);
    drop(hosts);
    let ids: HashSet<_> = rows.lines().flat_map(|row| row.split('\t').enumerate().skip(14)).collect();
    assert!(ids.len() > 90_000, "{}", ids.len());
    assert_eq!(elsewhere.inspect("model")["tables"][0]["rows"], ids.len());
    assert_eq!(elsewhere.run("eval --model model --data rows.tsv --json").ok().json(), summary["test"]);
}

#[test]
fn sequential_ids_spread_evenly_over_the_servers() {
    let folder = trained_on(0..12_000);
    // The last row stops the job, so that its checkpoint stays.
    folder.write("tail.csv", "1,0\n".repeat(3000) + "bad,0\n");
    let flags = "--net net --train-data *.csv --batch-size 1000 --shuffle-buffer 0 --checkpoint-every 12";
    Cluster::new(3, 1, flags).start(&folder).into_iter().for_each(|it| drop(it.wait().logged("\"bad\"")));
    let rows = [0, 1, 2].map(|server| {
        number(&folder.inspect(&folder.newest_shard("sculler-out", server))["tables"][0]["rows"])
    });
    assert!(
        rows.iter().sum::<f64>() == 12_000.0 && rows.iter().all(|it| (3800.0..4200.0).contains(it)),
        "{rows:?}"
    );
}

/// The values come from the Python in docs/file-format.md.
#[test]
fn ids_have_the_same_keys_on_every_platform() {
    let folder = trained_on(["", "7", "7.0", " 7 ", "68fd1e64", "123456789", "点击率预估模型"]);
    folder.run("inspect out/model.sculler --dump dump").ok();
    let npy = folder.read("dump/ids.keys.npy");
    let (header, keys) = npy.split_at(128);
    let description = String::from_utf8_lossy(&header[10..]);
    assert_eq!(description.trim_end(), "{'descr': '<u8', 'fortran_order': False, 'shape': (5,), }");
    let expected: [u64; 5] =
        [0x7980CC78D585B0E1, 0xABB9493B2CD17991, 0xB679F2EB28672AEF, 0xBDC93BE092CB8A50, 0xC5A4677097103C95];
    assert_eq!(keys, expected.map(u64::to_le_bytes).as_flattened());
}

#[test]
fn every_command_refuses_a_damaged_file_by_name() {
    let folder = trained_on(0..50);
    for file in ["model", "state"] {
        let sound = folder.read(&format!("out/{file}.sculler"));
        let flipped = |place: usize| {
            let mut bytes = sound.clone();
            bytes[place] ^= 4;
            bytes
        };
        let end = sound.len();
        for bytes in [Vec::new(), sound[..end - 8].into(), flipped(40), flipped(end - 20), flipped(end - 1)] {
            folder.write("broken.sculler", bytes);
            for line in [
                "inspect broken.sculler --dump made",
                "eval --model broken.sculler --data rows.csv",
                "predict --model broken.sculler --data rows.csv",
                "export --from broken.sculler --out made",
                "train --init-from broken.sculler --train-data rows.csv",
            ] {
                assert_eq!(folder.run(line).refused("broken.sculler: the file is damaged").stdout, "");
            }
            assert!(!folder.path("made").exists() && !folder.path("sculler-out/model.sculler").exists());
        }
    }
}

#[test]
fn a_file_of_the_wrong_kind_is_named() {
    let folder = trained_on(0..5);
    folder.run("export --from out --since out/model.sculler --out delta").ok();
    folder.run("eval --model delta --data rows.csv").refused("this is a delta file");
    folder.run("export --from out --since out/state.sculler --out made").refused("this is a state file");
    folder.run("inspect rows.csv").refused("rows.csv: this is not a file that sculler wrote");
    folder.run("inspect .").refused("this is a folder");
    folder.run("inspect absent").refused("absent: cannot open it");
    folder.run("export --from . --out made").refused("there is no state.sculler");
}

#[test]
fn a_plain_export_is_the_runs_own_model_and_never_replaces_its_input() {
    let folder = trained_on(0..50);
    folder.run("export --from out --out exported").ok();
    folder.assert_same("exported", "out/model.sculler");
    folder.run("export --from out --out out/../out/state.sculler").refused("is being read");
    folder.run("export --from out --out out/model.sculler/exported").refused("cannot write");
    folder.run("export --from out --out out").refused("out");
    folder.run("export --from out --out exported --target q").refused("the net has no `q`");
    folder.assert_same("exported", "out/model.sculler");
    assert_eq!(folder.list("."), ["exported", "net", "out", "rows.csv"]);
}

#[test]
fn a_name_in_a_model_stays_text_and_its_dump_stays_in_its_folder() {
    let folder = trained_on(0..5);
    folder.write("net", NET.replace("table=ids", r#"table="../\u{1b}[2J""#));
    folder.run("train --net net --train-data rows.csv --out out").ok();
    assert!(!folder.run("inspect out/model.sculler --dump dump").ok().stdout.contains('\x1b'));
    assert_eq!(folder.inspect("out/model.sculler")["tables"][0]["name"], "../\x1b[2J");
    assert_eq!(fs::read_dir(folder.path("dump")).unwrap().count(), 3);
    assert_eq!(folder.list("."), ["dump", "net", "out", "rows.csv"]);
}

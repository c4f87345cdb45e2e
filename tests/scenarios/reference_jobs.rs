//! Three jobs that are publicly reported to fail on PaddlePaddle, run as their authors ran them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::{Cluster, Folder, all_ok, free_endpoint, free_port, number};

const FLEET_SYNC: &str = "train --net fleet-sync.net --train-data train.tsv --log-every 21 --json";

/// 1,000 rows of 13 uniform numbers, with labels that have nothing to do with them.
fn fleet_sync_folder() -> Folder {
    use rand_xoshiro::rand_core::{Rng, SeedableRng};
    let mut random = rand_xoshiro::SplitMix64::seed_from_u64(1);
    let row = |_| {
        let numbers: String = (0..13).map(|_| format!("\t0.{:06}", random.next_u64() % 1_000_000)).collect();
        format!("{}{numbers}\n", random.next_u64() % 2)
    };
    let folder = Folder::new();
    folder.write("train.tsv", (0..1000).map(row).collect::<String>());
    folder.copy_net("fleet-sync.net");
    folder
}

#[test]
fn fleet_sync_tells_its_roles_by_the_environment_alone() {
    let (folder, port) = (fleet_sync_folder(), free_port());
    let start = |role: &str| {
        let call = folder.sculler(FLEET_SYNC).env("PADDLE_TRAINING_ROLE", role);
        let call = call.envs("PADDLE_TRAINERS=1 PADDLE_TRAINER_ID=0 PADDLE_PSERVER_IP=127.0.0.1");
        call.env("PADDLE_PSERVER_PORTS", port.to_string()).start()
    };
    let (server, trainer) = (start("PSERVER"), start("TRAINER"));
    let trainer = trainer.wait().ok().logged("PADDLE_TRAINING_ROLE");
    assert_eq!(server.wait().ok().logged("PADDLE_TRAINING_ROLE").stdout, "");

    let summary = trainer.json();
    assert_eq!((number(&summary["examples"]), number(&summary["steps"])), (10_000.0, 420.0));
    assert!((0.44..0.6).contains(&number(&summary["train"]["auc"])), "{summary}");
    let shows_figures =
        |line: &&str| ["loss 0.", "auc 0.", "auc_last_20 0."].iter().all(|it| line.contains(it));
    assert!(trainer.stderr.lines().filter(shows_figures).count() >= 10, "{}", trainer.stderr);
    let warnings: Vec<_> = trainer.stderr.lines().filter(|line| line.contains("fc_1")).collect();
    assert!(matches!(warnings[..], [one] if one.contains("`fc_1`, `fc_2`")), "{warnings:?}");
}

#[test]
fn fleet_sync_exports_with_a_feed_that_pruning_has_removed() {
    let folder = fleet_sync_folder();
    folder.run(FLEET_SYNC).ok();
    let export = |flags: &str| folder.run(&format!("export --from sculler-out --out pruned.sculler {flags}"));
    let scores = |model: &str| folder.run(&format!("predict --model {model} --data train.tsv")).ok().stdout;

    export("--feed x --target y").refused("it is an input").logged("--target y_predict");
    assert!(!folder.path("pruned.sculler").exists());
    export("--feed x,y --target y_predict").ok().logged("`y` is not needed");
    assert_eq!(scores("pruned.sculler").lines().count(), 1000);
    assert_eq!(scores("pruned.sculler"), scores("sculler-out/model.sculler"));

    export("--feed x --target fc_2").ok().logged("the weights there are the initial ones");
    assert_eq!(
        scores("pruned.sculler").lines().filter(|it| it.parse::<f32>().unwrap().abs() < 1.0).count(),
        1000
    );
}

#[test]
fn fleet_sync_never_computes_its_unused_layers() {
    let folder = fleet_sync_folder();
    folder.run(&format!("{FLEET_SYNC} --out with")).ok();
    folder.run(&format!("{FLEET_SYNC} --out first --passes 0")).ok();
    let (trained, first) = (folder.weights("with/state.sculler"), folder.weights("first/state.sculler"));
    for (name, weights) in &trained {
        assert_eq!(*weights == first[name], name.starts_with("fc_1") || name.starts_with("fc_2"), "{name}");
    }
    // Computed, a layer like this would need 400 GB for one batch.
    let net = folder.text("fleet-sync.net");
    let huge = "wide = fc(fc_0, size=100000)\n";
    folder.write("fleet-sync.net", format!("{net}{huge}"));
    folder.run(&format!("{FLEET_SYNC} --batch-size 1000000 --out wide")).ok();

    let used = net.lines().filter(|line| !line.starts_with("fc_1") && !line.starts_with("fc_2"));
    folder.write("fleet-sync.net", used.collect::<Vec<_>>().join("\n"));
    folder.run(&format!("{FLEET_SYNC} --out without")).ok();
    folder.assert_same("with/model.sculler", "without/model.sculler");
}

#[test]
fn two_tower_reports_one_true_auc_on_five_nodes() {
    let folder = Folder::new();
    folder.copy_net("two-tower.net");
    folder.synth("test.tsv", "pairs", 1000, 9);
    for node in 0..5 {
        for part in 0..2 {
            folder.synth(
                &format!("node-{node}/part-{part}"),
                "pairs",
                800 + 10 * node,
                (10 + 2 * node + part) as u64,
            );
        }
    }
    for name in ["node-1/part-0", "node-3/part-1"] {
        folder.write(name, folder.text(name).replace('\n', ".0\n"));
    }
    folder.write("floats.tsv", folder.text("test.tsv").replace('\n', ".0\n"));

    let endpoints: Vec<_> = (0..5).map(|_| free_endpoint()).collect();
    let start = |node: usize| {
        folder.start(&format!(
            "train --net two-tower.net --train-data node-{node} --test-data test.tsv --batch-size 4 --passes 1 \
             --role both --endpoints {} --current-endpoint {} --trainers 5 --trainer-id {node} --threads 1 \
             --out out-{node} --json",
            endpoints.join(","),
            endpoints[node]
        ))
    };
    let nodes = all_ok((0..5).map(start).collect::<Vec<_>>());

    let eval = |data: &str| {
        folder.run(&format!("eval --model out-0/model.sculler --data {data} --json")).ok().json()
    };
    let figures = eval("test.tsv");
    assert!(number(&figures["auc"]) > 0.7, "{figures}");
    assert_eq!(eval("floats.tsv"), figures);
    for summary in nodes.iter().map(|node| node.json()) {
        assert_eq!((&summary["test"], number(&summary["examples"])), (&figures, 8200.0));
    }
    let tested: Vec<_> = folder.events("out-0", "test").iter().map(|test| number(&test["step"])).collect();
    assert_eq!(tested, [400.0, 420.0]);
}

#[test]
fn a_peer_of_another_protocol_version_is_refused_by_name() {
    const NEWER_PEER: &[u8] = b"sculler\0\x63\0\0\0";
    let folder = fleet_sync_folder();
    let flags = "--net fleet-sync.net --train-data train.tsv";

    let cluster = Cluster::new(1, 1, flags);
    let server = folder.start(&cluster.server(0));
    server.wait_for_log("listens on");
    let mut peer = TcpStream::connect(&cluster.endpoints[0]).unwrap();
    peer.write_all(NEWER_PEER).unwrap();
    assert!(server.wait_for_log("protocol version 99").contains(&peer.local_addr().unwrap().to_string()));
    all_ok([folder.start(&cluster.trainer(0)), server]);

    let cluster = Cluster::new(1, 1, flags);
    let newer_server = TcpListener::bind(&cluster.endpoints[0]).unwrap();
    std::thread::spawn(move || {
        let (mut trainer, _) = newer_server.accept().unwrap();
        trainer.write_all(NEWER_PEER).and_then(|()| trainer.read_to_end(&mut Vec::new()))
    });
    folder.run(&cluster.trainer(0)).refused("protocol version 99").logged(&cluster.endpoints[0]);
}

#[test]
fn ctr_dnn_runs_as_typed_from_one_folder() {
    let folder = Folder::new();
    folder.synth("train.txt", "criteo", 8000, 1);
    folder.synth("test.txt", "criteo", 2000, 2);
    let (first, second) = (free_endpoint(), free_endpoint());
    let start = "train --train_data_path train.txt --is_local 0 --role";
    let endpoints = format!("--endpoints {first},{second}");
    let lines = [
        format!("{start} pserver {endpoints} --current_endpoint {first} --trainers 2"),
        format!("{start} pserver {endpoints} --current_endpoint {second} --trainers 2"),
        format!("{start} trainer {endpoints} --trainers 2 --trainer_id 0"),
        format!("{start} trainer {endpoints} --trainers 2 --trainer_id 1"),
    ];
    all_ok(lines.map(|line| folder.start(&line)));

    assert_eq!(folder.inspect("sculler-out/model.sculler")["step"], 40);
    let figures = folder.run("eval --model sculler-out/model.sculler --data test.txt --json").ok().json();
    assert!(number(&figures["auc"]) > 0.6, "{figures}");
}

#[test]
fn each_example_net_learns_its_synthetic_rows() {
    let folder = Folder::new();
    for (net, layout, batch_size) in [
        ("ctr-dnn", "criteo", 250),
        ("ctr-lr", "criteo", 250),
        ("fleet-sync", "dense", 24),
        ("two-tower", "pairs", 32),
    ] {
        folder.copy_net(&format!("{net}.net"));
        folder.synth("train.tsv", layout, 300 * batch_size, 1);
        folder.synth("test.tsv", layout, 2000, 2);
        let flags = format!("--net {net}.net --out {net} --batch-size {batch_size} --passes 1 --json");
        let summary =
            folder.run(&format!("train --train-data train.tsv --test-data test.tsv {flags}")).ok().json();
        println!("{net}: {summary}");
        assert!(summary["steps"] == 300 && number(&summary["test"]["auc"]) > 0.7, "{net}: {summary}");
    }
}

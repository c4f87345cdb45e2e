//! The flags and variables of Paddle's launch scripts.

use super::Job;
use crate::support::{Folder, free_endpoint, free_port};

/// Runs two servers and two trainers, each of which must know its place from `source`.
#[track_caller]
fn two_and_two(shared: &str, own: [&str; 4], source: &str) {
    let job = Job::short(2);
    let outputs = job.finish(job.start_all(shared, &own));
    for (output, role) in outputs.iter().zip(["server 0", "server 1", "trainer 0", "trainer 1"]) {
        let first = output.stderr.lines().next().unwrap();
        assert!(first.starts_with(&format!("role: {role} of 2, from ")) && first.contains(source), "{first}");
    }
}

#[test]
fn fleet_scripts() {
    for trainers in ["2", "127.0.0.1,127.0.0.1"] {
        let ports = format!("{},{}", free_port(), free_port());
        two_and_two(
            &format!("PADDLE_TRAINERS={trainers} PADDLE_PSERVER_IP=127.0.0.1 PADDLE_PSERVER_PORTS={ports}"),
            [
                "PADDLE_TRAINING_ROLE=PSERVER PADDLE_TRAINER_ID=0",
                "PADDLE_TRAINING_ROLE=PSERVER PADDLE_TRAINER_ID=1",
                "PADDLE_TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=0",
                "PADDLE_TRAINING_ROLE=trainer PADDLE_TRAINER_ID=1",
            ],
            "PADDLE_PSERVER_PORTS",
        );
    }
}

#[test]
fn early_paddle_cloud() {
    for (hosts, port, own) in [
        ("PADDLE_PSERVERS", "PADDLE_PORT", "POD_IP"),
        ("PADDLE_PSERVER_IPS", "PADDLE_PSERVER_PORT", "PADDLE_CURRENT_IP"),
    ] {
        let number = free_port();
        two_and_two(
            &format!("--cloud_train 1 {hosts}=127.0.0.1,127.0.0.2 {port}={number} PADDLE_TRAINERS_NUM=2"),
            [
                &format!("TRAINING_ROLE=PSERVER CURRENT_ENDPOINT=127.0.0.1:{number}"),
                &format!("TRAINING_ROLE=PSERVER {own}=127.0.0.2"),
                "TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=0",
                "TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=1",
            ],
            hosts,
        );
    }
}

#[test]
fn fleetrun() {
    let (first, second) = (free_port(), free_port());
    two_and_two(
        &format!(
            "PADDLE_PSERVERS_IP_PORT_LIST=127.0.0.1:{first},localhost:{second} PADDLE_TRAINERS_NUM=2 \
             PADDLE_TRAINER_NUM=1"
        ),
        [
            &format!("TRAINING_ROLE=PSERVER POD_IP=127.0.0.1 PADDLE_PORT={first}"),
            &format!("TRAINING_ROLE=PSERVER POD_IP=localhost PADDLE_PORT={second}"),
            "TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=0",
            "TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=1",
        ],
        "PADDLE_PSERVERS_IP_PORT_LIST",
    );
}

#[test]
fn flags_win_over_the_environment() {
    let (first, second) = (free_endpoint(), free_endpoint());
    two_and_two(
        &format!(
            "--is_local 0 --endpoints {first},{second} --trainers 2 TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=7 \
             PADDLE_TRAINERS_NUM=9 PADDLE_PSERVERS_IP_PORT_LIST={second} CURRENT_ENDPOINT={second}"
        ),
        [
            &format!("--role PServer --current_endpoint {first}"),
            &format!("--role pserver --current_endpoint {second}"),
            "--role TRAINER --trainer_id 0",
            "--trainer_id 1",
        ],
        "the flags",
    );
}

#[test]
fn is_local_trains_alone_whatever_the_environment_says() {
    let job = Job::short(1);
    job.finish(
        job.start_all("--is_local 1", &["TRAINING_ROLE=PSERVER PADDLE_TRAINERS=2 PMI_RANK=1 PMI_SIZE=2"]),
    );
}

#[test]
fn paddles_flags_mean_what_ours_do() {
    let folder = Folder::new();
    folder.synth("train.txt", "criteo", 200, 1);
    folder.synth("test.txt", "criteo", 100, 2);
    let theirs = folder
        .run(
            "train --train_data_path train.txt --test_data_path test.txt --num_passes 2 --model_output_dir theirs \
             --cpu_count 1 --embedding_size 3 --sparse_feature_dim 50 --no_split_var --enable_ce --cloud_train 0 --json",
        )
        .ok()
        .logged("--no_split_var has no effect")
        .logged("--enable_ce has no effect")
        .json();
    assert_eq!((theirs["examples"].as_u64(), theirs["test"]["examples"].as_u64()), (Some(400), Some(100)));

    folder.copy_net("ctr-dnn.net");
    folder.write(
        "ours.net",
        folder.text("ctr-dnn.net").replace("C1..C26), dim=10", "C1..C26, buckets=50), dim=3"),
    );
    folder.run("train --net ours.net --train-data train.txt --passes 2 --out ours").ok();
    let scores =
        |out| folder.run(&format!("predict --model {out}/model.sculler --data test.txt")).ok().stdout;
    assert_eq!(scores("theirs"), scores("ours"));
}

#[test]
fn async_mode_and_cpu_num_are_read() {
    let job = Job::short(1);
    job.start("--staleness 2").wait().refused("--mode async");
    job.start("--staleness 2 --async_mode").wait().ok();

    let with_cpu_num = |value, flags| {
        let line = format!("train --net small.net --train-data train.tsv {flags}");
        job.folder.sculler(&line).env("CPU_NUM", value).run()
    };
    with_cpu_num("many", "").refused("CPU_NUM");
    with_cpu_num("many", "--cpu_count 2").ok();
    with_cpu_num("3", "").ok();
    job.assert_local_model("sculler-out");
}

#[test]
fn half_a_configuration_is_never_a_local_run() {
    let job = Job::short(1);
    let at = free_endpoint();
    for (line, missing) in [
        ("--is_local 0".into(), "--endpoints"),
        ("--cloud_train 1".into(), "--endpoints"),
        ("TRAINING_ROLE=TRAINER".into(), "PADDLE_PSERVERS_IP_PORT_LIST"),
        ("PADDLE_PSERVER_IP=127.0.0.1".into(), "PADDLE_PSERVER_PORTS"),
        (format!("PADDLE_PSERVERS_IP_PORT_LIST={at}"), "TRAINING_ROLE"),
        (format!("PADDLE_PSERVERS_IP_PORT_LIST={at} TRAINING_ROLE=TRAINER"), "PADDLE_TRAINERS_NUM"),
        (format!("--endpoints {at} --role trainer --trainers 2"), "--trainer-id"),
        (format!("PADDLE_MASTER={at}"), "PADDLE_NNODES"),
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2".into(), "--coordinator"),
        (format!("--coordinator {at}"), "mpirun"),
    ] {
        job.start(&line).wait().refused("half a cluster configuration").logged(missing);
    }
    assert!(!job.folder.path("sculler-out").exists());
}

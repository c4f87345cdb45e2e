//! A cluster never starts afresh, or mixes two jobs, because a server lost or was offered other state.

use std::fs;
use std::io::Write;
use std::process::ChildStdin;

use wire::protocol::{Attach, Message};

use crate::bad_peers::request;
use crate::support::{Cluster, Folder, Process, all_ok, free_endpoint};

const FLAGS: &str =
    "--net ctr-lr.net --batch-size 50 --shuffle-buffer 0 --train-data - --checkpoint-every 10";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.copy_net("ctr-lr.net");
    folder.synth("rows.tsv", "criteo", 1250, 1);
    folder
}

/// Starts a trainer, and keeps its job open after the checkpoint of this step.
fn train_until(folder: &Folder, line: &str, step: u64) -> (Process, ChildStdin) {
    let mut trainer = folder.start(line);
    let mut input = trainer.take_stdin();
    input.write_all(&folder.read("rows.tsv")).unwrap();
    trainer.wait_for_log(&format!("checkpoint of step {step} is saved"));
    (trainer, input)
}

#[test]
fn a_sole_server_with_an_empty_disk_is_refused_also_after_every_process_restarts() {
    let (folder, cluster) = (folder(), Cluster::new(1, 1, FLAGS));
    let (serve, train) = (cluster.server(0) + " --out s", cluster.trainer(0) + " --out t");
    let mut server = folder.start(&serve);
    let (trainer, _input) = train_until(&folder, &train, 20);
    server.kill();
    fs::rename(folder.path("s"), folder.path("backup")).unwrap();
    let server = folder.start(&serve);
    trainer.wait().refused("has no record of");
    server.wait().failed("has no record of");

    let server = folder.start(&format!("{serve} --fresh"));
    folder.run(&format!("{train} --fresh")).refused("trainer-0");
    server.wait().failed("has no record of");

    fs::remove_dir_all(folder.path("s")).unwrap();
    fs::rename(folder.path("backup"), folder.path("s")).unwrap();
    let server = folder.start(&serve);
    folder.run(&train).ok().logged("resumes from the checkpoint of step 20");
    server.wait().ok();
    assert!(!folder.path("t/checkpoints").exists(), "the note outlives its job");
}

#[test]
fn a_trainer_that_does_not_lead_notices_a_server_with_an_older_disk() {
    let (folder, cluster) = (folder(), Cluster::new(1, 2, FLAGS));
    let serve = cluster.server(0) + " --out s";
    let mut server = folder.start(&serve);
    let mut other = folder.start(&(cluster.trainer(1) + " --out t1"));
    let _other_input = other.take_stdin();
    let (mut lead, mut input) = train_until(&folder, &(cluster.trainer(0) + " --out t0"), 20);
    let files = folder.list("s/checkpoints/server-0").into_iter().filter(|name| name != "lock");
    files.for_each(|name| {
        folder.write(
            &format!("old/checkpoints/server-0/{name}"),
            folder.read(&format!("s/checkpoints/server-0/{name}")),
        );
    });
    input.write_all(&folder.read("rows.tsv")).unwrap();

    lead.wait_for_log("checkpoint of step 40 is saved");
    lead.kill();
    server.kill();

    let _server = folder.start(&(cluster.server(0) + " --out old"));
    let mut lead = folder.start(&(cluster.trainer(0) + " --out elsewhere"));
    let _input = lead.take_stdin();
    other.wait().refused("has no record of");
}

#[test]
fn a_second_copy_of_a_job_cannot_take_a_server_from_the_first() {
    let flags = format!("{FLAGS} --timeout 8s");
    let (folder, first, mut second) = (folder(), Cluster::new(2, 1, &flags), Cluster::new(2, 1, &flags));
    second.endpoints = vec![free_endpoint(), first.endpoints[1].clone()];
    let servers = [0, 1].map(|index| folder.start(&first.server(index)));
    let (trainer, input) = train_until(&folder, &first.trainer(0), 20);

    let _other_server = folder.start(&(second.server(0) + " --out second"));
    folder.run(&(second.trainer(0) + " --out second")).refused("a running copy of this job");
    drop(input);
    assert!(!trainer.wait().ok().stderr.contains("lost"));
    all_ok(servers);
}

#[test]
fn an_unsound_attach_changes_nothing_on_a_server_that_awaits_its_job() {
    let (folder, cluster) = (folder(), Cluster::new(2, 1, FLAGS));
    let mut servers = [0, 1].map(|index| folder.start(&cluster.server(index)));
    let (mut trainer, _input) = train_until(&folder, &cluster.trainer(0), 20);
    trainer.kill();
    servers[1].kill();
    servers[1] = folder.start(&cluster.server(1));
    servers[1].wait_for_log("listens on");

    let other = Attach { job: [1; 32], generation: 9, trainers: 1, fresh: true, ..Attach::default() };
    for (attach, reason) in
        [(Attach { trainer: 1, ..other.clone() }, "no trainer 1 of 1"), (other, "malformed")]
    {
        let greeting = Message::ExpectServer { server: 1, servers: 2 };
        let answer = request(&cluster.endpoints[1], &[greeting, Message::Attach(attach)]);
        assert!(
            matches!(&answer, Message::Refused { reason: given } if given.contains(reason)),
            "{answer:?}"
        );
    }
    folder.run(&cluster.trainer(0)).ok().logged("resumes from the checkpoint of step 20");
    all_ok(servers);
}

#[test]
fn dense_weights_too_large_for_a_message_are_refused_before_any_server_is_dialed() {
    let folder = Folder::new();
    folder.write("rows.tsv", "1\t0.5\n");
    let net = "data(format=tsv, columns=[y, x])
p = sigmoid(fc(fc(fc(numbers(x), size=24000), size=24000), size=1))
output(p)
minimize(log_loss(p, label(y)), sgd(lr=0.1))
";
    folder.write("wide.net", net);
    let cluster = Cluster::new(1, 1, "--net wide.net --train-data rows.tsv --batch-size 1");
    folder.run(&cluster.trainer(0)).refused("run at least 2 servers");
}

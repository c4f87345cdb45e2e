//! Roles from the variables of a TFJob, a PyTorchJob and torchrun.

use std::net::TcpListener;

use serde_json::json;

use super::Job;
use crate::support::{free_endpoint, free_port};

#[test]
fn a_tfjob_trains_one_model_with_or_without_ps_tasks() {
    for servers in [2, 0] {
        let job = Job::short(3);
        let counts = [("ps", servers), ("chief", 1), ("worker", 2)];
        let addresses = |count| (0..count).map(|_| free_endpoint()).collect::<Vec<_>>();
        let cluster: serde_json::Value =
            counts.iter().map(|&(kind, count)| (kind, addresses(count))).collect();
        let tasks = counts.iter().flat_map(|&(kind, count)| (0..count).map(move |index| (kind, index)));
        let variable = |(kind, index)| {
            format!(
                "TF_CONFIG={}",
                json!({"cluster": cluster, "task": {"type": kind, "index": index}, "environment": "cloud"})
            )
        };
        let mut outputs = job.finish(job.start_all("", &tasks.map(variable).collect::<Vec<_>>()));
        outputs.remove(servers).logged("trainer 0 of 3").logged("from TF_CONFIG");
    }
}

#[test]
fn the_ranks_of_a_pytorchjob_or_of_torchrun_train_one_model() {
    let job = Job::short(2);
    let ranks = ["RANK=0", "RANK=1"];
    job.finish(
        job.start_all(&format!("WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT={}", free_port()), &ranks),
    );

    // torchrun's store holds the port that it names.
    let port = std::iter::repeat_with(|| [free_port(), free_port()]).find(|[a, b]| a + 1 == *b).unwrap()[0];
    let _store = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let shared =
        format!("WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT={port} TORCHELASTIC_USE_AGENT_STORE=True");
    job.finish(job.start_all(&shared, &ranks)).remove(1).logged("trainer 1 reads");
}

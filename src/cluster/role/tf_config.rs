//! `TF_CONFIG`, by which a TFJob tells each task the whole cluster and its own place in it.

use serde_json::Value;

use super::endpoint::{endpoint, endpoints};
use super::types::RoleKind;
use crate::error::{Error, Result};

/// The kinds of task that train, in the order of their trainer ids. `master` is an older name for `chief`.
const TRAINER_TYPES: [&str; 3] = ["chief", "master", "worker"];

/// A task's place in sculler's terms. The `ps` tasks are the servers; without any, each trainer is a server too.
pub(super) struct TfTask {
    pub endpoints: Vec<String>,
    pub kind: RoleKind,
    pub trainers: usize,
    pub trainer: Option<usize>,
    pub own_endpoint: Option<String>,
}

/// Gives nothing for a task that is the whole job.
pub(super) fn parse(text: &str) -> Result<Option<TfTask>> {
    let config: Value =
        serde_json::from_str(text).map_err(|error| Error::input(format!("it is not JSON: {error}")))?;
    if !config.is_object() {
        return Err(Error::input("it is not a JSON object"));
    }
    if config.get("sparseCluster").is_some() {
        return Err(Error::input(
            "it does not tell the number of workers; drop enableDynamicWorker from the TFJob",
        ));
    }
    let (cluster, task) = (&config["cluster"], &config["task"]);
    let own_type = task["type"].as_str().unwrap_or_default();
    if own_type == "evaluator" {
        return Err(Error::input(
            "sculler has no evaluator task; give --test-data, or run `sculler eval` in it",
        ));
    }
    let servers = tasks(cluster, "ps")?;
    let trainers = TRAINER_TYPES.iter().map(|name| tasks(cluster, name)).collect::<Result<Vec<_>>>()?;
    let count = trainers.iter().map(Vec::len).sum();
    let is_known = |name: &String| TRAINER_TYPES.contains(&&**name) || ["ps", "evaluator"].contains(&&**name);
    if let Some(name) =
        cluster.as_object().into_iter().flat_map(|all| all.keys()).find(|name| !is_known(name))
    {
        return Err(Error::input(format!(
            "sculler has no role for {name:?} tasks; use ps, chief and worker"
        )));
    }
    // Some schedulers write the index as text.
    let index = task["index"].as_u64().or_else(|| task["index"].as_str()?.parse().ok());
    if servers.is_empty() && count <= 1 && own_type != "ps" && index.unwrap_or(0) == 0 {
        return Ok(None);
    }
    let own_place = TRAINER_TYPES.iter().position(|name| *name == own_type);
    let peers = own_place.map(|place| &trainers[place]).or((own_type == "ps").then_some(&servers));
    let Some((index, own)) = index.and_then(|index| Some((index as usize, peers?.get(index as usize)?)))
    else {
        return Err(Error::input(format!("its task {task} is not among those of its cluster")));
    };
    let trainer = own_place.map(|place| trainers[..place].iter().map(Vec::len).sum::<usize>() + index);
    let (kind, serving) = match trainer {
        None => (RoleKind::Server, servers.clone()),
        Some(_) if servers.is_empty() => (RoleKind::Both, trainers.concat()),
        Some(_) => (RoleKind::Trainer, servers.clone()),
    };
    let own_endpoint = kind.serves().then(|| endpoint(own)).transpose()?;
    Ok(Some(TfTask {
        endpoints: endpoints(&serving.join(","))?,
        kind,
        trainers: count,
        trainer,
        own_endpoint,
    }))
}

/// The addresses of one kind of task.
fn tasks(cluster: &Value, name: &str) -> Result<Vec<String>> {
    let addresses = match cluster.as_object().map(|all| all.get(name)) {
        Some(Some(list)) => {
            list.as_array().and_then(|list| list.iter().map(|it| it.as_str().map(String::from)).collect())
        }
        Some(None) => Some(Vec::new()),
        None => cluster.is_null().then(Vec::new),
    };
    addresses.ok_or_else(|| Error::input(format!("its cluster's {name:?} is not a list of HOST:PORT")))
}

//! Works out this process's role, from its flags and its launcher's environment. Flags win.

mod endpoint;
mod environment;
#[cfg(test)]
mod tests;
mod tf_config;
mod types;

use std::collections::BTreeMap;
use std::ops::Range;

use crate::error::{Error, Result};
use endpoint::{address, endpoint};
pub(crate) use endpoint::{endpoints, join, listen_address, split};
use environment::{Environment, incomplete};
use tf_config::TfTask;
pub(crate) use types::{
    ListedServer, MAX_SERVERS, MAX_TRAINERS, Rendezvous, Role, RoleKind, count, trainer_ids,
};

/// The flags of `train` that bear on the role.
#[derive(Clone, Debug, Default)]
pub(crate) struct RoleFlags {
    pub role: Option<RoleKind>,
    pub endpoints: Option<String>,
    pub current_endpoint: Option<String>,
    pub trainer_id: Option<Range<usize>>,
    pub trainers: Option<usize>,
    pub listen: Option<String>,
    pub coordinator: Option<String>,
    pub servers: Option<usize>,
    /// Paddle's `--is_local`, or the opposite of its `--cloud_train`.
    pub local: Option<bool>,
}

impl RoleFlags {
    /// The first flag that makes sense only in a cluster.
    fn cluster_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--role", self.role.is_some()),
            ("--endpoints", self.endpoints.is_some()),
            ("--coordinator", self.coordinator.is_some()),
            ("--current-endpoint", self.current_endpoint.is_some()),
            ("--trainer-id", self.trainer_id.is_some()),
            ("--listen", self.listen.is_some()),
            ("--servers", self.servers.is_some()),
        ];
        flags.into_iter().find(|(_, given)| *given).map(|(name, _)| name)
    }
}

/// The role, and where it came from, for the log.
pub(crate) fn resolve(flags: &RoleFlags, variables: &BTreeMap<String, String>) -> Result<(Role, String)> {
    let environment = Environment::new(variables);
    let role = choose(flags, &environment)?;
    let mut sources = environment.used();
    if flags.cluster_flag().is_some() || sources.is_empty() {
        sources.insert(0, "the flags");
    }
    Ok((role, sources.join(", ")))
}

/// The variable by which a launcher shows that it has started several processes like this one.
pub(crate) fn launcher_variable(variables: &BTreeMap<String, String>) -> Option<&'static str> {
    let environment = Environment::new(variables);
    environment
        .tf_task()
        .is_ok_and(|task| task.is_some())
        .then_some("TF_CONFIG")
        .or(environment.cluster_variable())
}

fn choose(flags: &RoleFlags, environment: &Environment) -> Result<Role> {
    let local =
        || Ok(Role::Local { trainers: count("trainers", flags.trainers.unwrap_or(1), MAX_TRAINERS)? });
    if flags.local == Some(true) {
        return match flags.cluster_flag() {
            Some(flag) => Err(Error::input(format!("--is_local 1 contradicts {flag}; drop one of them"))),
            None => local(),
        };
    }
    if flags.endpoints.is_some() && flags.coordinator.is_some() {
        return Err(Error::input("--endpoints and --coordinator are two ways to find the servers; give one"));
    }
    if let Some(list) = &flags.endpoints {
        return listed(flags, environment, endpoints(list).map_err(|e| e.at("--endpoints"))?);
    }
    if let Some(at) = &flags.coordinator {
        // Flags that number the processes win, and so does any other launcher but one that started torchrun.
        let has_no_other = environment.rank()?.is_none() && environment.pods()?.is_none();
        let is_by_hand = flags.trainers.is_some() && (flags.trainer_id.is_some() || flags.role.is_some());
        let asks_torch = !is_by_hand && (has_no_other || environment.is_under_torchrun());
        let rank = if asks_torch { environment.torch_rank()? } else { None };
        return rendezvous(flags, environment, endpoint(at).map_err(|e| e.at("--coordinator"))?, rank);
    }
    if let Some(endpoints) = environment.endpoints()? {
        return listed(flags, environment, endpoints);
    }
    if let Some(coordinator) = environment.coordinator()? {
        return rendezvous(flags, environment, coordinator, None);
    }
    if let Some(task) = environment.tf_task()? {
        return tf_job(flags, environment, task);
    }
    if let Some(rank) = environment.torch_rank()? {
        return rendezvous(flags, environment, environment.torch_coordinator()?, Some(rank));
    }
    let asks = (flags.local == Some(false)).then_some("--is_local 0 or --cloud_train 1");
    match flags.cluster_flag().or(asks).or(environment.cluster_variable()) {
        Some(sign) => Err(incomplete(format!(
            "{sign} makes this a process of a cluster, but no server is named. Give --endpoints (or set \
             PADDLE_PSERVERS_IP_PORT_LIST), or give --coordinator; `--is_local 1` trains alone"
        ))),
        None => local(),
    }
}

fn listed(flags: &RoleFlags, environment: &Environment, endpoints: Vec<String>) -> Result<Role> {
    if flags.servers.is_some_and(|servers| servers != endpoints.len()) {
        return Err(Error::input(format!(
            "--servers differs from the {} endpoints that are listed",
            endpoints.len()
        )));
    }
    let Some(kind) = flags.role.map_or_else(|| environment.role_kind(), |kind| Ok(Some(kind)))? else {
        return Err(incomplete(
            "the servers are listed, but this process has no role. Give --role or set TRAINING_ROLE",
        ));
    };
    // Ranks count trainers only when every rank trains.
    let rank = || if kind.trains() { environment.rank() } else { Ok(None) };
    let trainers = match flags.trainers.map_or_else(|| environment.trainers(), |given| Ok(Some(given)))? {
        Some(trainers) => trainers,
        None => match rank()? {
            Some((_, ranks)) => ranks,
            None if flags.role.is_some() => 1,
            None => {
                return Err(incomplete(
                    "the number of trainers is missing. Set PADDLE_TRAINERS_NUM or give --trainers",
                ));
            }
        },
    };
    count("trainers", trainers, MAX_TRAINERS)?;
    let trainer_ids = if kind.trains() { own_trainers(flags, environment, trainers)? } else { 0..0 };
    let own_index = (trainer_ids.len() == 1 && trainers == endpoints.len()).then_some(trainer_ids.start);
    let server = kind.serves().then(|| listen(flags, environment, &endpoints, own_index)).transpose()?;
    Ok(Role::Listed { endpoints, trainers, server, trainer_ids })
}

/// A TFJob's task is a listed process whose flags come from `TF_CONFIG`.
fn tf_job(flags: &RoleFlags, environment: &Environment, task: TfTask) -> Result<Role> {
    if flags.trainers.is_some_and(|trainers| trainers != task.trainers) {
        let message =
            format!("--trainers differs from the {} that TF_CONFIG lists; leave it out", task.trainers);
        return Err(Error::input(message));
    }
    let current_endpoint = flags.current_endpoint.clone().or(task.own_endpoint);
    let flags = RoleFlags {
        role: flags.role.or(Some(task.kind)),
        trainers: Some(task.trainers),
        trainer_id: flags.trainer_id.clone().or(task.trainer.map(only)),
        listen: flags.listen.clone().or(current_endpoint.as_deref().map(listen_address)),
        current_endpoint,
        ..flags.clone()
    };
    listed(&flags, environment, task.endpoints)
}

fn only(id: usize) -> Range<usize> {
    id..id.saturating_add(1)
}

fn own_trainers(flags: &RoleFlags, environment: &Environment, trainers: usize) -> Result<Range<usize>> {
    let of_environment = || environment.trainer_id().map(|id| id.map(only));
    let ids = match flags.trainer_id.clone().map_or_else(of_environment, |ids| Ok(Some(ids)))? {
        Some(ids) => ids,
        None if trainers == 1 => only(0),
        None => environment.rank()?.map(|(rank, _)| only(rank)).ok_or_else(|| {
            incomplete(format!(
                "which of the {trainers} trainers is this? Give --trainer-id or set PADDLE_TRAINER_ID"
            ))
        })?,
    };
    if ids.end > trainers {
        let id = ids.start.max(ids.end - 1);
        return Err(Error::input(format!(
            "there is no trainer {id} among {trainers}: --trainer-id counts from 0, and --trainers gives their number"
        )));
    }
    Ok(ids)
}

/// `own_index` is the server's index when each process is one trainer and one server.
fn listen(
    flags: &RoleFlags,
    environment: &Environment,
    endpoints: &[String],
    own_index: Option<usize>,
) -> Result<ListedServer> {
    let place =
        |current: &str| endpoints.iter().position(|listed| listed.eq_ignore_ascii_case(current.trim()));
    let current = match &flags.current_endpoint {
        Some(current) => Some((current.clone(), "--current-endpoint")),
        None => environment.current_endpoint(endpoints)?,
    };
    let index = match current {
        Some((current, source)) => place(&current).ok_or_else(|| {
            Error::input(format!(
                "{source} makes this server {current}, which is not among the endpoints {}. Spell it as the list \
                 does; --listen binds another address",
                endpoints.join(",")
            ))
        })?,
        None if endpoints.len() == 1 => 0,
        None => flags.listen.as_deref().and_then(place).or(own_index).ok_or_else(|| {
            incomplete("which of the listed servers is this? Give --current-endpoint, or set POD_IP and PADDLE_PORT")
        })?,
    };
    let address = flags.listen.as_deref().map_or(Ok(endpoints[index].clone()), endpoint);
    Ok(ListedServer { index, address: address.map_err(|error| error.at("--listen"))? })
}

fn rendezvous(
    flags: &RoleFlags,
    environment: &Environment,
    coordinator: String,
    torch_rank: Option<(usize, usize)>,
) -> Result<Role> {
    let kind = flags.role.map_or_else(|| environment.role_kind(), |kind| Ok(Some(kind)))?;
    let servers = flags.servers.map(|servers| count("servers", servers, MAX_SERVERS)).transpose()?;
    let (rank, ranks) =
        match (torch_rank.map_or_else(|| environment.rank(), |it| Ok(Some(it)))?, environment.pods()?) {
            (Some((rank, ranks)), _) => (Some(rank), ranks),
            (None, Some(pods)) => (environment.pod_rank(), pods),
            (None, None) => ranks_from_flags(flags, kind)?,
        };
    count("processes", ranks, MAX_TRAINERS + MAX_SERVERS)?;
    if rank.is_some_and(|rank| rank >= ranks) || servers.is_some_and(|servers| servers > ranks) {
        return Err(Error::input(format!(
            "the job has {ranks} processes, too few for this rank or for --servers"
        )));
    }
    let (serves, trains) = match (kind, servers.filter(|&servers| servers < ranks), rank) {
        (Some(kind @ (RoleKind::Server | RoleKind::Trainer)), ..) => (kind.serves(), kind.trains()),
        (_, None, _) => (true, true),
        (_, Some(servers), Some(rank)) => {
            (rank < servers, rank >= servers || kind.is_some() || flags.trainers == Some(ranks))
        }
        (_, Some(_), None) => {
            return Err(incomplete(
                "--servers picks the first ranks, but this process has no rank. Give --role pserver or --role trainer",
            ));
        }
    };
    if rank == Some(0) && !serves {
        return Err(Error::input("rank 0 is the coordinator, so its role must be pserver or both"));
    }
    if flags.trainer_id.as_ref().is_some_and(|ids| ids.len() > 1) {
        return Err(Error::input(
            "with a coordinator, --trainers is spread over the ranks; a range in --trainer-id needs --endpoints",
        ));
    }
    let trainers = flags.trainers.map(|trainers| count("trainers", trainers, MAX_TRAINERS)).transpose()?;
    let training_ranks = match (kind, servers.filter(|&servers| servers < ranks)) {
        (Some(RoleKind::Server | RoleKind::Trainer), None) => 1,
        (Some(RoleKind::Both), _) | (None, None) => ranks,
        (_, Some(servers)) => ranks - servers,
    };
    if trainers.is_some_and(|trainers| trainers < training_ranks) {
        return Err(Error::input(format!(
            "--trainers is less than the {training_ranks} processes that train; start fewer, or have --servers of \
             them only serve"
        )));
    }
    let listen = flags.listen.as_deref().map(|text| address(text, 0)).transpose();
    let advertise = flags.current_endpoint.as_deref().map(endpoint).transpose();
    Ok(Role::Rendezvous(Rendezvous {
        coordinator,
        listen: listen.map_err(|e| e.at("--listen"))?,
        advertise: advertise.map_err(|e| e.at("--current-endpoint"))?,
        rank,
        ranks,
        servers,
        serves,
        trains,
        trainers,
        job: environment.job(),
    }))
}

/// The rank and the number of processes of a rendezvous that was started by hand.
fn ranks_from_flags(flags: &RoleFlags, kind: Option<RoleKind>) -> Result<(Option<usize>, usize)> {
    let Some(trainers) = flags.trainers else {
        return Err(incomplete(
            "--coordinator needs the number of processes. Start them with mpirun or srun, or give --trainers and --trainer-id",
        ));
    };
    count("trainers", trainers, MAX_TRAINERS)?;
    let id = flags.trainer_id.as_ref().map(|ids| ids.start);
    match (kind, flags.servers) {
        (Some(RoleKind::Both) | None, _) => Ok((id, trainers)),
        (Some(RoleKind::Server), Some(servers)) => Ok((None, servers + trainers)),
        (Some(RoleKind::Trainer), Some(servers)) => {
            Ok((id.map(|id| id.saturating_add(servers)), servers + trainers))
        }
        (Some(_), None) => Err(incomplete("--coordinator with --role pserver or trainer needs --servers")),
    }
}

//! The variables that Paddle's scripts, Kubeflow, torchrun, MPI and Slurm set.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::endpoint::{endpoint, endpoints, items, join};
use super::tf_config::{self, TfTask};
use super::types::RoleKind;
use crate::error::{Error, Result};

const ROLE: [&str; 2] = ["TRAINING_ROLE", "PADDLE_TRAINING_ROLE"];
const PORT: [&str; 2] = ["PADDLE_PORT", "PADDLE_PSERVER_PORT"];
const DEFAULT_PORT: &str = "6174";

/// Each launcher's rank and size. MPI comes first, since its ranks inherit Slurm's variables. A batch
/// script has `SLURM_NTASKS` while only one process runs, so the size is that of the step.
const RANKS: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// Besides the role, the variables that are set only for a process of a cluster.
const CLUSTER_VARIABLES: [&str; 11] = [
    "PADDLE_TRAINER_ID",
    "PADDLE_TRAINERS",
    "PADDLE_TRAINERS_NUM",
    "PADDLE_TRAINER_NUM",
    "PADDLE_SERVER_NUM",
    "PADDLE_NNODES",
    "PADDLE_PORT",
    "PADDLE_PSERVER_PORT",
    "PADDLE_CURRENT_IP",
    "CURRENT_ENDPOINT",
    "DMLC_ROLE",
];

pub(super) fn incomplete(what: impl std::fmt::Display) -> Error {
    Error::input(format!("half a cluster configuration: {what}"))
}

/// Reads variables, and remembers which ones decided something. An empty variable counts as unset.
pub(super) struct Environment<'a> {
    variables: &'a BTreeMap<String, String>,
    used: RefCell<Vec<&'static str>>,
}

impl<'a> Environment<'a> {
    pub fn new(variables: &'a BTreeMap<String, String>) -> Self {
        Self { variables, used: RefCell::default() }
    }

    pub fn used(self) -> Vec<&'static str> {
        self.used.into_inner()
    }

    pub fn role_kind(&self) -> Result<Option<RoleKind>> {
        if let Some((name, value)) = self.first(&ROLE) {
            let refuse = |why| Error::input(format!("{name} is {value:?}, but {why}"));
            return value.parse().map(Some).map_err(refuse);
        }
        // Kubeflow marks each pod with how many servers and trainers it runs.
        if self.peek("PADDLE_MASTER").is_none() {
            return Ok(None);
        }
        let count = |name| self.number(name).map(Option::unwrap_or_default);
        match (count("PADDLE_SERVER_NUM")?, count("PADDLE_TRAINER_NUM")?) {
            (0, 0) => Ok(None),
            (1, 0) => Ok(Some(RoleKind::Server)),
            (0, 1) => Ok(Some(RoleKind::Trainer)),
            (1, 1) => Ok(Some(RoleKind::Both)),
            _ => Err(Error::input(
                "PADDLE_SERVER_NUM and PADDLE_TRAINER_NUM are each 0 or 1: a process is at most one server and one trainer",
            )),
        }
    }

    pub fn endpoints(&self) -> Result<Option<Vec<String>>> {
        let (name, list) = if let Some((name, list)) = self.first(&["PADDLE_PSERVERS_IP_PORT_LIST"]) {
            (name, list.to_owned())
        } else if let Some((name, hosts)) = self.first(&["PADDLE_PSERVERS", "PADDLE_PSERVER_IPS"]) {
            (name, items(hosts).map(|host| join(host, self.port())).collect::<Vec<_>>().join(","))
        } else {
            match (self.first(&["PADDLE_PSERVER_IP"]), self.first(&["PADDLE_PSERVER_PORTS"])) {
                (Some((_, host)), Some((name, ports))) => {
                    (name, items(ports).map(|port| join(host, port)).collect::<Vec<_>>().join(","))
                }
                (Some(_), None) => {
                    return Err(incomplete("PADDLE_PSERVER_IP is set, but PADDLE_PSERVER_PORTS is not"));
                }
                (None, Some(_)) => {
                    return Err(incomplete("PADDLE_PSERVER_PORTS is set, but PADDLE_PSERVER_IP is not"));
                }
                (None, None) => return Ok(None),
            }
        };
        endpoints(&list).map(Some).map_err(|error| error.at(name))
    }

    /// The endpoint of this server, and the variable that gave it.
    pub fn current_endpoint(&self, endpoints: &[String]) -> Result<Option<(String, &'static str)>> {
        if let Some((name, value)) = self.first(&["CURRENT_ENDPOINT"]) {
            return Ok(Some((endpoint(value).unwrap_or_else(|_| join(value, self.port())), name)));
        }
        if let Some(host) = self.peek("PADDLE_PSERVER_IP") {
            if let Some((name, port)) = self.first(&PORT) {
                return Ok(Some((join(host, port), name)));
            }
            // Fleet's scripts number the servers of one host with the trainers' variable.
            let id = if endpoints.len() > 1 { self.trainer_id()? } else { None };
            return Ok(id.and_then(|id| endpoints.get(id)).map(|found| (found.clone(), "PADDLE_TRAINER_ID")));
        }
        // Many pods have `POD_IP`; it names a server only beside a list that Paddle's variables gave.
        if self.used.borrow().iter().any(|name| name.starts_with("PADDLE_PSERVER")) {
            let host = self.first(&["POD_IP", "PADDLE_CURRENT_IP"]);
            return Ok(host.map(|(name, host)| (join(host, self.port()), name)));
        }
        Ok(None)
    }

    pub fn trainers(&self) -> Result<Option<usize>> {
        if let Some(count) = self.number("PADDLE_TRAINERS_NUM")? {
            return Ok(Some(count));
        }
        match self.first(&["PADDLE_TRAINERS"]) {
            Some((_, hosts)) if hosts.parse::<f64>().is_err() => Ok(Some(items(hosts).count())),
            _ => self.number("PADDLE_TRAINERS"),
        }
    }

    pub fn trainer_id(&self) -> Result<Option<usize>> {
        self.number("PADDLE_TRAINER_ID")
    }

    pub fn coordinator(&self) -> Result<Option<String>> {
        let Some((name, value)) = self.first(&["PADDLE_MASTER"]) else { return Ok(None) };
        if self.peek("PADDLE_NNODES").is_none() {
            return Err(incomplete("PADDLE_MASTER is set, but PADDLE_NNODES is not"));
        }
        // Kubeflow writes a pod's IPv6 address without brackets.
        let bracketed = value.rsplit_once(':').map_or(value.to_owned(), |(host, port)| join(host, port));
        endpoint(&bracketed).map(Some).map_err(|error| error.at(name))
    }

    /// This process's rank, and the number of ranks.
    pub fn rank(&self) -> Result<Option<(usize, usize)>> {
        for (rank_name, size_name) in RANKS {
            if let Some(size) = self.number(size_name)? {
                let rank = self.number(rank_name)?;
                let rank =
                    rank.ok_or_else(|| incomplete(format!("{size_name} is set, but {rank_name} is not")))?;
                return Ok(Some((rank, size)));
            }
        }
        Ok(None)
    }

    pub fn pods(&self) -> Result<Option<usize>> {
        self.number("PADDLE_NNODES")
    }

    /// Kubeflow gives no rank, but it names pods `JOB-master-N` and `JOB-worker-N`, and the first of
    /// them coordinates. Workers that follow an unknown number of masters have no rank yet.
    pub fn pod_rank(&self) -> Option<usize> {
        let follows_masters = self.peek("PADDLE_TRAINER_NUM").is_some();
        let name = self.peek("HOSTNAME")?.strip_prefix(self.peek("PADDLE_JOB_ID")?)?;
        let index =
            name.strip_prefix("-master-").or(name.strip_prefix("-worker-").filter(|_| !follows_masters));
        index?.parse().ok()
    }

    pub fn job(&self) -> Option<String> {
        self.peek("PADDLE_JOB_ID").map(String::from)
    }

    pub fn tf_task(&self) -> Result<Option<TfTask>> {
        let Some((name, text)) = self.first(&["TF_CONFIG"]) else { return Ok(None) };
        tf_config::parse(text)
            .map_err(|error| Error::input(format!("{error}. `--is_local 1` trains alone")).at(name))
    }

    /// The rank and the number of ranks that torchrun or a PyTorchJob gives, if there are several.
    pub fn torch_rank(&self) -> Result<Option<(usize, usize)>> {
        if matches!(self.peek("WORLD_SIZE"), None | Some("1")) {
            return Ok(None);
        }
        let size = self.number("WORLD_SIZE")?.unwrap_or(1);
        // Under MPI and Slurm, scripts often export the size once, and leave the rank to the launcher.
        let inherited = || Ok(self.rank()?.filter(|(_, ranks)| *ranks == size).map(|(rank, _)| rank));
        let rank = self.number("RANK")?.map_or_else(inherited, |rank| Ok(Some(rank)))?;
        let missing = || incomplete("WORLD_SIZE is set, but RANK is not; `--is_local 1` trains alone");
        Ok(Some((rank.ok_or_else(missing)?, size)))
    }

    /// Whether torchrun started this process. It may itself be one rank of another launcher.
    pub fn is_under_torchrun(&self) -> bool {
        self.peek("TORCHELASTIC_RUN_ID").is_some()
    }

    pub fn torch_coordinator(&self) -> Result<String> {
        let (Some((name, host)), Some(port)) = (self.first(&["MASTER_ADDR"]), self.number("MASTER_PORT")?)
        else {
            return Err(incomplete(
                "WORLD_SIZE is set, but MASTER_ADDR or MASTER_PORT is not. Set them, or give --coordinator; \
                 `--is_local 1` trains alone",
            ));
        };
        // torchrun's own store then listens on that port.
        let is_taken = self.peek("TORCHELASTIC_USE_AGENT_STORE") == Some("True");
        endpoint(&join(host, port.saturating_add(is_taken.into()))).map_err(|error| error.at(name))
    }

    /// A variable which shows that this process was not meant to run alone.
    pub fn cluster_variable(&self) -> Option<&'static str> {
        if let Some(name) = ROLE.into_iter().chain(CLUSTER_VARIABLES).find(|name| self.peek(name).is_some()) {
            return Some(name);
        }
        // An elastic PyTorchJob sets only `PET_NNODES`, for torchrun to read.
        let mut sizes = RANKS.into_iter().map(|(_, size)| size).chain(["WORLD_SIZE", "PET_NNODES"]);
        let size = sizes.find(|size| self.peek(size).is_some());
        let is_later_rank =
            self.peek("RANK").is_some_and(|rank| rank.parse().is_ok_and(|rank: usize| rank > 0));
        size.filter(|size| !matches!(self.peek(size), Some("1" | "1:1"))).or(is_later_rank.then_some("RANK"))
    }

    fn port(&self) -> &'a str {
        self.first(&PORT).map_or(DEFAULT_PORT, |(_, port)| port)
    }

    fn peek(&self, name: &str) -> Option<&'a str> {
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn first(&self, names: &[&'static str]) -> Option<(&'static str, &'a str)> {
        let (name, value) = names.iter().find_map(|&name| Some((name, self.peek(name)?)))?;
        let mut used = self.used.borrow_mut();
        if !used.contains(&name) {
            used.push(name);
        }
        Some((name, value))
    }

    fn number(&self, name: &'static str) -> Result<Option<usize>> {
        let refuse = |value| Error::input(format!("{name} is {value:?}, which is not a whole number"));
        self.first(&[name]).map(|(_, value)| value.parse().map_err(|_| refuse(value))).transpose()
    }
}

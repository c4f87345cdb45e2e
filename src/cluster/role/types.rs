//! The roles that a process can have, and the limits on their numbers.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Each server holds at least one shard.
pub(crate) const MAX_SERVERS: usize = 256;
pub(crate) const MAX_TRAINERS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The whole job runs inside this process.
    Local {
        trainers: usize,
    },
    /// A process of a cluster whose servers are listed. It serves, trains, or does both.
    Listed {
        endpoints: Vec<String>,
        trainers: usize,
        server: Option<ListedServer>,
        /// Those that it runs.
        trainer_ids: Range<usize>,
    },
    Rendezvous(Rendezvous),
}

/// One of `ranks` processes that learn of each other at the coordinator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rendezvous {
    pub coordinator: String,
    pub listen: Option<String>,
    /// The endpoint that others dial, when it is not the one that this server binds.
    pub advertise: Option<String>,
    pub rank: Option<usize>,
    pub ranks: usize,
    pub servers: Option<usize>,
    pub serves: bool,
    pub trains: bool,
    /// The job's trainers, which are spread over the processes that train. By default, each runs one.
    pub trainers: Option<usize>,
    /// The launcher's name for the job.
    pub job: Option<String>,
}

/// Which of the listed servers this is, and the address that it binds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ListedServer {
    pub index: usize,
    pub address: String,
}

/// The value of `--role`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RoleKind {
    Server,
    Trainer,
    Both,
}

impl RoleKind {
    pub fn serves(self) -> bool {
        self != Self::Trainer
    }

    pub fn trains(self) -> bool {
        self != Self::Server
    }
}

impl FromStr for RoleKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "pserver" => Ok(Self::Server),
            "trainer" => Ok(Self::Trainer),
            "both" => Ok(Self::Both),
            _ => Err("a role is pserver, trainer or both".into()),
        }
    }
}

/// The value of `--trainer-id`: one id, or the first and the last, as in `0-3`.
pub(crate) fn trainer_ids(text: &str) -> Result<Range<usize>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match [first, last].map(|id| id.trim().parse::<usize>()) {
        [Ok(first), Ok(last)] if first <= last => Ok(first..last.saturating_add(1)),
        _ => Err("give a trainer's number, or the first and the last of several, as in 0-3".into()),
    }
}

pub(crate) fn count(what: &str, count: usize, limit: usize) -> Result<usize> {
    let refuse = || Error::input(format!("a job has 1 to {limit} {what}, not {count}"));
    Some(count).filter(|count| (1..=limit).contains(count)).ok_or_else(refuse)
}

impl Role {
    pub(crate) fn trains(&self) -> bool {
        match self {
            Self::Local { .. } => true,
            Self::Listed { trainer_ids, .. } => !trainer_ids.is_empty(),
            Self::Rendezvous(role) => role.trains,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local { trainers: 1 } => write!(f, "local"),
            Self::Local { trainers } => write!(f, "local, with {trainers} trainers"),
            Self::Listed { endpoints, trainers, server, trainer_ids } => {
                let server =
                    server.as_ref().map(|server| format!("server {} of {}", server.index, endpoints.len()));
                let trainer = match (trainer_ids.start, trainer_ids.len()) {
                    (_, 0) => None,
                    (id, 1) => Some(format!("trainer {id} of {trainers}")),
                    (first, _) => Some(format!("trainers {first}-{} of {trainers}", trainer_ids.end - 1)),
                };
                f.write_str(&server.into_iter().chain(trainer).collect::<Vec<_>>().join(" and "))
            }
            Self::Rendezvous(Rendezvous { coordinator, rank, ranks, serves, trains, .. }) => {
                let kind = match (serves, trains) {
                    (true, true) => "server and trainer",
                    (true, false) => "server",
                    (false, _) => "trainer",
                };
                let rank = rank.map_or("one".into(), |rank| format!("rank {rank}"));
                write!(f, "{kind}, {rank} of {ranks} that meet at {coordinator}")
            }
        }
    }
}

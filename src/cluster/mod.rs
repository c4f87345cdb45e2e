//! Servers, the coordinator, and the client through which a trainer reaches them.
//! docs/protocol.md tells what they say to each other.

mod access;
mod client;
mod clock;
mod coordinator;
mod disk;
mod floats;
mod in_process;
mod link;
pub(crate) mod rendezvous;
pub(crate) mod role;
mod server;
mod sockets;
pub(crate) mod status;
mod tcp;
mod tcp_server;
mod transport;
mod vault;

use std::time::Duration;

use crate::error::Error;
pub(crate) use access::Access;
pub(crate) use client::{Client, Interrupt, JobDone, Joined, Outcome};
pub(crate) use disk::{Disk, Folder, PendingFile};
pub(crate) use in_process::InProcess;
pub(crate) use server::{Server, ServerOptions};
pub(crate) use tcp::{EndpointMap, Tcp};
pub(crate) use tcp_server::TcpServer;
pub(crate) use transport::Transport;
#[cfg(test)]
pub(crate) use {
    link::{Link, Side},
    transport::{Disconnect, NetEvent, Outbox, Peer, Time},
};

/// A peer that lives but makes no progress is named at each timeout, and fails the job after this many.
const STALL_TIMEOUTS: u32 = 10;

pub(crate) fn malformed(why: wire::Malformed) -> Error {
    Error::failure(format!("a peer sent something malformed: {why}"))
}

fn missing(who: &str, timeout: Duration, why: &str) -> Error {
    Error::failure(format!(
        "{who} has been missing for {timeout:?}: {why}. Start every process again with the same command to \
         resume the job; --timeout sets how long they wait for each other"
    ))
}

fn stalled(who: &str, duration: Duration) -> Error {
    Error::failure(format!(
        "{who} is alive, but has made no progress for {duration:?}. Look at its input and its disk; \
         the job gives up after {STALL_TIMEOUTS} times --timeout"
    ))
}

/// Such as `trainer 1, trainer 4`, or the first few of many.
fn trainer_names(trainers: impl Iterator<Item = usize>) -> String {
    const NAMED: usize = 8;
    let names: Vec<_> = trainers.map(|trainer| format!("trainer {trainer}")).collect();
    let others = names.len().checked_sub(NAMED).filter(|others| *others > 0);
    names[..names.len().min(NAMED)].join(", ")
        + &others.map(|others| format!(" and {others} more")).unwrap_or_default()
}

//! Servers, the coordinator, and the client through which a trainer reaches them.
//! docs/protocol.md tells what they say to each other.

mod access;
mod checkpoint_store;
mod checksum;
mod client;
mod clock;
mod coordinator;
mod disk;
mod errors;
mod floats;
mod in_process;
mod limits;
mod link;
mod membership;
mod placement;
mod registry;
pub(crate) mod rendezvous;
pub(crate) mod role;
mod server;
mod sockets;
pub(crate) mod status;
mod tcp;
mod tcp_server;
mod transport;

pub(crate) use access::Access;
pub(crate) use client::{
    CheckpointRequest, CheckpointState, Client, Interrupt, JobDone, Joined, Outcome, StepReply,
    inherit_outage,
};
pub(crate) use coordinator::SERVERS_SETTING;
pub(crate) use disk::{Disk, Folder, PendingFile};
pub(crate) use errors::malformed;
pub(crate) use in_process::InProcess;
pub(crate) use limits::check_message_sizes;
pub(crate) use server::{Server, ServerOptions, Servers, StorageOptions};
pub(crate) use tcp::{EndpointMap, Tcp};
pub(crate) use tcp_server::TcpServer;
pub(crate) use transport::Transport;
#[cfg(test)]
pub(crate) use {
    disk::{BackgroundWork, DiskWork},
    link::{Link, LinkOptions, Side},
    transport::{Disconnect, NetEvent, Outbox, Peer, Time},
};

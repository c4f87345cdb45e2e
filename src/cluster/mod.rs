//! Servers, the coordinator, and the client through which a trainer reaches them.

mod access;
mod disk;
mod link;
pub(crate) mod rendezvous;
pub(crate) mod role;
mod sockets;
mod tcp;
mod transport;

pub(crate) use access::Access;

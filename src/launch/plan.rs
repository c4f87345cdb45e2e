//! Each process's name and flags.

use super::hosts::{Host, Placement};
use crate::cluster::role;
use crate::error::{Error, Result};

/// One process of the job, before it is known how to start it.
pub(super) struct ProcessSpec<'a> {
    pub name: String,
    pub host: Option<&'a Host>,
    /// Its own flags of `train`.
    pub args: Vec<String>,
}

pub(super) fn announce(endpoints: &[String], trainers: usize) {
    log::info!("starting {} servers at {} and {trainers} trainers", endpoints.len(), endpoints.join(","));
}

/// Every process of the job, servers first.
pub(super) fn plan<'a>(placement: &Placement<'a>, endpoints: &[String]) -> Vec<ProcessSpec<'a>> {
    let (list, trainers) = (endpoints.join(","), placement.trainers.len().to_string());
    // Servers work while trainers wait, so a process shares cores only with those of its own kind.
    let spec = |kind: &str, index: usize, hosts: &[Option<&'a Host>], own: &[&str]| {
        let host = hosts[index];
        let sharing = hosts.iter().filter(|other| other.map(Host::name) == host.map(Host::name)).count();
        let common = ["--endpoints", &list, "--trainers", &trainers, "--launched", &sharing.to_string()];
        let place = host.map_or(String::new(), |host| format!(" on {}", host.name()));
        let args = own.iter().chain(&common).map(|arg| arg.to_string()).collect();
        ProcessSpec { name: format!("{kind} {index}{place}"), host, args }
    };
    let mut specs = Vec::new();
    for (index, endpoint) in endpoints.iter().enumerate() {
        let listen = role::listen_address(endpoint);
        let own = ["--role", "pserver", "--current-endpoint", endpoint, "--listen", &listen];
        specs.push(spec("server", index, &placement.servers, &own));
    }
    for id in 0..placement.trainers.len() {
        let own = ["--role", "trainer", "--trainer-id", &id.to_string()];
        specs.push(spec("trainer", id, &placement.trainers, &own));
    }
    specs
}

pub(super) fn port_after(first: u16, offset: usize) -> Result<u16> {
    u16::try_from(usize::from(first) + offset)
        .map_err(|_| Error::input("--port leaves too few ports for the servers"))
}

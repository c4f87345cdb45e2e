//! How processes that know only the coordinator's address learn their ids, and where the servers are.
//!
//! Server 0 keeps a registry on its own port. Every other process registers there and stays connected, so that it
//! hears of a server that has moved, and so that a restarted server 0 learns the job again from its members.

use std::net::TcpListener;
use std::ops::Range;
use std::path::{self, Path};
use std::time::Duration;

use log::info;
use wire::protocol::{Assignment, Member, RoleIds};

use super::access::Access;
use super::disk;
use super::registry::{Registry, RegistryClient};
use super::role::{self, Rendezvous};
use super::tcp::{EndpointMap, Tcp};
use super::tcp_server::TcpServer;
use super::transport::{NetEvent, Outbox};
use crate::error::{Error, Result};
use crate::os;

/// What a process knows once everyone has come.
pub(crate) struct AssignedRole {
    pub endpoints: Vec<String>,
    /// From those endpoints to the ones that restarted servers have now.
    pub endpoint_map: EndpointMap,
    pub trainers: usize,
    /// Those that this process runs.
    pub trainer_ids: Range<usize>,
    pub server: Option<TcpServer>,
}

pub(crate) fn join(
    role: &Rendezvous,
    access: &Access,
    timeout: Duration,
    out: &Path,
) -> Result<AssignedRole> {
    let member = describe(role, out);
    if role.rank == Some(0) {
        return host(role, member, access, timeout);
    }
    // Without ranks, whichever server can bind the coordinator's address is server 0. One whose disk
    // holds another server's checkpoints leaves that to others for a while.
    let delay = if member.ids.server.is_some_and(|index| index > 0) { timeout / 2 } else { Duration::ZERO };
    let may_host = role.rank.is_none() && role.serves;
    let mut client = RegistryClient::new(role, member.clone(), access, timeout)?;
    loop {
        if may_host
            && !client.has_reached_registry()
            && client.waited() >= delay
            && access.listen(&role.coordinator).is_ok()
        {
            return host(role, member, access, timeout);
        }
        if let Some(assignment) = client.poll()? {
            let listener = client.take_listener();
            let network = listener.map(|listener| Tcp::new(Some(listener), access, timeout)).transpose()?;
            let membership = membership(role, assignment, network, None)?;
            client.follow(membership.endpoint_map.clone());
            return Ok(membership);
        }
        check_stop()?;
    }
}

fn describe(role: &Rendezvous, out: &Path) -> Member {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| os::host_name());
    let preferred = disk::only_server_in(out).filter(|_| role.serves && role.rank.is_none());
    Member {
        name: format!("{host}:{}", path::absolute(out).unwrap_or(out.into()).display()),
        job: role.job.clone(),
        rank: role.rank.map(|rank| rank as u32),
        ranks: role.ranks as u32,
        servers: role.servers.map(|servers| servers as u32),
        trains: role.trains,
        endpoint: None,
        ids: RoleIds { server: preferred, trainer: None },
        is_assigned: false,
    }
}

/// One `--listen HOST:0` serves every rank: for the coordinator, it means the port that the others dial.
fn listen_as_coordinator(role: &Rendezvous, access: &Access) -> Result<TcpListener> {
    let address = role.listen.as_deref().map(|listen| match role::split(listen) {
        (host, "0") => role::join(host, role::split(&role.coordinator).1),
        _ => listen.into(),
    });
    access.listen(address.as_deref().unwrap_or(&role.coordinator))
}

fn host(role: &Rendezvous, mut member: Member, access: &Access, timeout: Duration) -> Result<AssignedRole> {
    let listener = listen_as_coordinator(role, access)?;
    info!("waiting at {} until all {} processes have come", role.coordinator, role.ranks);
    member.endpoint = Some(role.coordinator.clone());
    let mut network = Tcp::new(Some(listener), access, timeout)?;
    let mut registry = Registry::new(member);
    if let Err(error) = wait_for_all(&mut registry, &mut network, timeout) {
        registry.abort(&error, &mut network);
        return Err(error);
    }
    membership(role, registry.assignment(), Some(network), Some(registry))
}

fn wait_for_all(registry: &mut Registry, network: &mut Tcp, timeout: Duration) -> Result<()> {
    // After a restart, trainers connect before the server is there to answer.
    let mut for_the_server: Vec<NetEvent> = Vec::new();
    while !registry.complete(network)? {
        check_stop()?;
        if network.now() >= timeout {
            return Err(Error::failure(format!(
                "{} within {timeout:?}; start the rest, or raise --timeout",
                registry.missing()
            )));
        }
        for_the_server.extend(network.next(timeout).and_then(|event| registry.filter(event, network)));
    }
    network.put_back(for_the_server);
    Ok(())
}

fn membership(
    role: &Rendezvous,
    mut assignment: Assignment,
    network: Option<Tcp>,
    registry: Option<Registry>,
) -> Result<AssignedRole> {
    // Server 0 may know itself by another address than this process reaches it by.
    assignment.endpoints.iter_mut().take(1).for_each(|first| first.clone_from(&role.coordinator));
    let Assignment { ids, trainers: processes, endpoints } = assignment;
    let (processes, trainers) = (processes as usize, role.trainers.unwrap_or(processes as usize));
    if trainers < processes {
        return Err(Error::input(format!(
            "--trainers is less than the {processes} processes that came to train"
        )));
    }
    let [index, place] = [ids.server, ids.trainer].map(|id| id.map(|id| id as usize));
    Ok(AssignedRole {
        endpoint_map: registry
            .as_ref()
            .map_or_else(|| EndpointMap::new(&endpoints), |registry| registry.endpoint_map.clone()),
        endpoints,
        trainers,
        trainer_ids: place
            .map_or(0..0, |place| place * trainers / processes..(place + 1) * trainers / processes),
        server: index.zip(network).map(|(index, network)| TcpServer { index, network, registry }),
    })
}

fn check_stop() -> Result<()> {
    if os::stop_requested() { Err(Error::failure("stopped before every process had come")) } else { Ok(()) }
}

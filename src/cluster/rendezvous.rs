//! How processes that know only the coordinator's address learn their places, and where the servers are.
//!
//! Server 0 keeps a desk on its own port. Every other process enrols there and stays connected, so that it
//! hears of a server that has moved, and so that a restarted server 0 learns the job again from its members.

mod desk;
mod member;
#[cfg(test)]
mod tests;

use std::net::TcpListener;
use std::path::{self, Path};
use std::time::Duration;

use log::info;
use wire::protocol::{Member, Place, Roster};

use super::access::Access;
use super::disk;
use super::role::{self, Rendezvous};
use super::serving::Serving;
use super::tcp::{Forwarding, Tcp};
use super::transport::{NetEvent, Outbox};
use crate::error::{Error, Result};
use crate::os;
pub(crate) use desk::Desk;
use member::Visitor;

/// What a process knows once everyone has come.
pub(crate) struct Membership {
    pub endpoints: Vec<String>,
    /// From those endpoints to the ones that restarted servers have now.
    pub forwarding: Forwarding,
    pub trainers: usize,
    pub trainer: Option<usize>,
    pub server: Option<Serving>,
}

pub(crate) fn meet(role: &Rendezvous, access: &Access, timeout: Duration, out: &Path) -> Result<Membership> {
    let member = introduce(role, out);
    if role.rank == Some(0) {
        return host(role, member, listen_as_coordinator(role, access)?, access, timeout);
    }
    // Without ranks, whichever server can bind the coordinator's address is server 0. One whose disk
    // holds another server's checkpoints leaves that to others for a while.
    let deference =
        if member.place.server.is_some_and(|index| index > 0) { timeout / 2 } else { Duration::ZERO };
    let may_host = role.rank.is_none() && role.serves;
    let mut visitor = Visitor::new(role, member.clone(), access, timeout)?;
    loop {
        if may_host
            && !visitor.has_met_the_desk()
            && visitor.waited() >= deference
            && access.listen(&role.coordinator).is_ok()
        {
            return host(role, member, listen_as_coordinator(role, access)?, access, timeout);
        }
        if let Some(roster) = visitor.wait_a_while()? {
            let listener = visitor.take_listener();
            let network = listener.map(|listener| Tcp::new(Some(listener), access, timeout)).transpose()?;
            let seating = seating(role, roster, network, None);
            visitor.stay(seating.forwarding.clone());
            return Ok(seating);
        }
        give_up_if_asked()?;
    }
}

fn introduce(role: &Rendezvous, out: &Path) -> Member {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| os::host_name());
    let wish = disk::only_server_in(out).filter(|_| role.serves && role.rank.is_none());
    Member {
        name: format!("{host}:{}", path::absolute(out).unwrap_or(out.into()).display()),
        job: role.job.clone(),
        rank: role.rank.map(|rank| rank as u32),
        ranks: role.ranks as u32,
        servers: role.servers.map(|servers| servers as u32),
        trains: role.trains,
        endpoint: None,
        place: Place { server: wish, trainer: None },
        is_placed: false,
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

fn host(
    role: &Rendezvous,
    mut member: Member,
    listener: TcpListener,
    access: &Access,
    timeout: Duration,
) -> Result<Membership> {
    info!("waiting at {} until all {} processes have come", role.coordinator, role.ranks);
    member.endpoint = Some(role.coordinator.clone());
    let mut network = Tcp::new(Some(listener), access, timeout)?;
    let mut desk = Desk::new(member);
    if let Err(error) = gather(&mut desk, &mut network, timeout) {
        desk.abort(&error, &mut network);
        return Err(error);
    }
    Ok(seating(role, desk.roster(), Some(network), Some(desk)))
}

fn gather(desk: &mut Desk, network: &mut Tcp, timeout: Duration) -> Result<()> {
    // After a restart, trainers knock before the server is there to answer.
    let mut for_the_server: Vec<NetEvent> = Vec::new();
    while !desk.complete(network)? {
        give_up_if_asked()?;
        if network.now() >= timeout {
            return Err(Error::failure(format!(
                "{} within {timeout:?}; start the rest, or raise --timeout",
                desk.absentees()
            )));
        }
        for_the_server.extend(network.next(timeout).and_then(|event| desk.filter(event, network)));
    }
    network.put_back(for_the_server);
    Ok(())
}

fn seating(role: &Rendezvous, mut roster: Roster, network: Option<Tcp>, desk: Option<Desk>) -> Membership {
    // Server 0 may know itself by another address than this process reaches it by.
    roster.endpoints.iter_mut().take(1).for_each(|first| first.clone_from(&role.coordinator));
    let Roster { place, trainers, endpoints } = roster;
    Membership {
        forwarding: desk.as_ref().map_or_else(|| Forwarding::new(&endpoints), |desk| desk.forwarding.clone()),
        endpoints,
        trainers: trainers as usize,
        trainer: place.trainer.map(|id| id as usize),
        server: place.server.zip(network).map(|(index, network)| Serving {
            index: index as usize,
            network,
            desk,
        }),
    }
}

fn give_up_if_asked() -> Result<()> {
    if os::stop_requested() { Err(Error::failure("stopped before every process had come")) } else { Ok(()) }
}

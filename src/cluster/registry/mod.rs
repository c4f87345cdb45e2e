//! Server 0's side of the rendezvous: who has come, and which ids each holds. It has no socket and no clock.

mod client;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use log::{info, warn};
use wire::protocol::{Assignment, JobStatus, Member, Message, Status};

use super::errors::printable;
use super::membership::{Members, Slot};
use super::role::{self, MAX_SERVERS, MAX_TRAINERS};
use super::tcp::EndpointMap;
use super::transport::{NetEvent, Outbox, Peer};
use crate::error::{Error, Result};
pub(super) use client::RegistryClient;

/// How many of the absent ranks, or of the present names, an error lists.
const LISTED: usize = 8;

pub(crate) struct Registry {
    /// This process has the first slot. A member's `ids` are a preference until everyone has come, and final then.
    members: Members<Member, Member>,
    is_complete: bool,
    /// For this process's own trainer.
    pub(super) endpoint_map: EndpointMap,
}

impl Registry {
    pub fn new(mut own: Member) -> Self {
        own.ids.server = Some(0);
        Self { members: Members::new([own]), is_complete: false, endpoint_map: EndpointMap::default() }
    }

    /// Deals with an event of the rendezvous, and hands any other on.
    pub fn filter(&mut self, event: NetEvent, out: &mut dyn Outbox) -> Option<NetEvent> {
        let passed_on = match event {
            NetEvent::Message(peer, message) => match *message {
                Message::Register(member) if !self.knows(peer) => {
                    self.register(peer, member, out);
                    None
                }
                Message::Alive if self.members.probed.remove(&peer) => None,
                Message::GetStatus if !self.is_complete => {
                    let job =
                        JobStatus { phase: format!("waiting: {}", self.missing()), ..Default::default() };
                    out.send_and_close(
                        peer,
                        Message::Status(Status { job: Some(job), ..Default::default() }),
                    );
                    None
                }
                // The server answers too, but only the registry knows where restarted servers are.
                Message::GetStatus => {
                    out.send(peer, Message::Assignment(self.assignment()));
                    return Some(NetEvent::Message(peer, message));
                }
                _ => return Some(NetEvent::Message(peer, message)),
            },
            NetEvent::Closed(peer, _) if self.knows(peer) => {
                if let Some(id) = self.members.disconnect(peer).filter(|_| !self.is_complete) {
                    self.members.slots.remove(id);
                }
                Some(event)
            }
            _ => return Some(event),
        };
        self.admit_newcomers(out);
        passed_on
    }

    /// Once everyone has come and lives, gives out the ids.
    pub fn complete(&mut self, out: &mut dyn Outbox) -> Result<bool> {
        if self.members.slots.len() < self.own().ranks as usize || !self.members.probed.is_empty() {
            return Ok(false);
        }
        // A process keeps the ids that it had. The rest follow rank, and then name, with 9 before 10.
        let slots = &mut self.members.slots;
        slots.sort_by_key(|Slot { state: it, .. }| {
            (it.rank.unwrap_or(u32::MAX), it.name.len(), it.name.clone())
        });
        let own = slots.iter().position(|slot| slot.peer.is_none()).unwrap_or(0);
        let members = slots.iter_mut().map(|slot| &mut slot.state);
        let trainers = number(members.filter(|it| it.trains).map(|it| &mut it.ids.trainer).collect());
        slots[..=own].rotate_right(1);
        let members = slots.iter_mut().map(|slot| &mut slot.state);
        let servers =
            number(members.filter(|it| it.endpoint.is_some()).map(|it| &mut it.ids.server).collect());
        role::count("trainers", trainers, MAX_TRAINERS)?;
        role::count("servers", servers, MAX_SERVERS)?;
        if self.own().servers.is_some_and(|wanted| wanted as usize != servers) {
            return Err(Error::input(format!(
                "{servers} processes came as servers, which is not what --servers says"
            )));
        }
        self.is_complete = true;
        self.endpoint_map = EndpointMap::new(&self.assignment().endpoints);
        self.announce(out);
        Ok(true)
    }

    /// What this process itself is told.
    pub fn assignment(&self) -> Assignment {
        let mut servers: Vec<_> =
            self.members.states().filter_map(|it| it.ids.server.zip(it.endpoint.clone())).collect();
        servers.sort();
        Assignment {
            ids: self.own().ids,
            trainers: self.members.states().filter(|it| it.trains).count() as u32,
            endpoints: servers.into_iter().map(|(_, endpoint)| endpoint).collect(),
        }
    }

    /// Says who is missing.
    pub fn missing(&self) -> String {
        let count = format!("only {} of {} processes came", self.members.slots.len(), self.own().ranks);
        match self.members.states().map(|member| member.rank).collect::<Option<BTreeSet<u32>>>() {
            Some(present) => {
                let absent = (0..self.own().ranks).filter(|rank| !present.contains(rank));
                format!("{count}; missing: {}", list(absent.map(|rank| format!("rank {rank}"))))
            }
            None => format!("{count}: {}", list(self.members.states().map(|member| printable(&member.name)))),
        }
    }

    /// Tells everyone who waits that the job will not begin.
    pub fn abort(&self, error: &Error, out: &mut dyn Outbox) {
        for (peer, _) in self.members.connected() {
            out.send(peer, Message::Abort { job: None, generation: 0, reason: error.to_string() });
        }
    }

    fn own(&self) -> &Member {
        &self.members.slots[0].state
    }

    fn knows(&self, peer: Peer) -> bool {
        self.members.id_of(peer).is_some()
            || self.members.newcomers.iter().any(|(newcomer, _)| *newcomer == peer)
    }

    fn register(&mut self, peer: Peer, member: Member, out: &mut dyn Outbox) {
        let own = self.own();
        if member.job != own.job {
            let name = own.job.as_deref().unwrap_or("with no name");
            let reason = format!("it belongs to another job, {name}; give this one another port");
            refuse(peer, &member, reason, out);
        } else if (member.ranks, member.servers) != (own.ranks, own.servers) {
            let servers = own.servers.map_or("no --servers".into(), |count| format!("--servers {count}"));
            let reason =
                format!("its job has {} processes and {servers}; start every process alike", own.ranks);
            refuse(peer, &member, reason, out);
        } else {
            // Whoever seems to stand in the newcomer's way may be its own dead predecessor.
            if self.free_slot(&member).is_none() {
                self.probe_all(out);
            }
            self.members.newcomers.push((peer, member));
        }
    }

    fn probe_all(&mut self, out: &mut dyn Outbox) {
        (0..self.members.slots.len()).for_each(|id| self.members.probe(id, out));
    }

    /// The slot that a newcomer may take, which is a new one until everyone has come.
    fn free_slot(&self, member: &Member) -> Option<usize> {
        let slots = &self.members.slots;
        if !self.is_complete {
            let is_twin = member.rank.is_some() && self.members.states().any(|it| it.rank == member.rank);
            return (!is_twin && slots.len() < member.ranks as usize).then_some(slots.len());
        }
        let kind = |it: &Member| (it.rank, it.trains, it.endpoint.is_some());
        // A process that has run under some ids, and only lost its connection, can take no others.
        let fits = |it: &Member| kind(it) == kind(member) && (!member.is_assigned || it.ids == member.ids);
        let distance = |it: &Member| (it.ids.server != member.ids.server, it.name != member.name);
        let free = (1..slots.len()).filter(|&id| slots[id].peer.is_none() && fits(&slots[id].state));
        free.min_by_key(|&id| distance(&slots[id].state))
    }

    fn admit_newcomers(&mut self, out: &mut dyn Outbox) {
        for (peer, member) in std::mem::take(&mut self.members.newcomers) {
            match self.free_slot(&member) {
                Some(id) if self.is_complete => {
                    info!("{} is back", printable(&member.name));
                    let state = Member { ids: self.members.slots[id].state.ids, ..member };
                    self.members.slots[id] = Slot { peer: Some(peer), state };
                    self.announce(out);
                }
                Some(id) => {
                    self.members.slots.push(Slot { peer: Some(peer), state: member });
                    // A process without a rank may have been counted twice, once dead and once alive.
                    if id + 1 == self.own().ranks as usize {
                        self.probe_all(out);
                    }
                }
                None if self.members.probed.is_empty() => {
                    let place = member.rank.map_or("every such place".into(), |rank| format!("rank {rank}"));
                    let reason = format!("{place} is held by a live process; is another job running there?");
                    refuse(peer, &member, reason, out);
                }
                None => self.members.newcomers.push((peer, member)),
            }
        }
    }

    fn announce(&self, out: &mut dyn Outbox) {
        let assignment = self.assignment();
        self.endpoint_map.update(&assignment.endpoints);
        for (peer, member) in self.members.connected() {
            out.send(peer, Message::Assignment(Assignment { ids: member.ids, ..assignment.clone() }));
        }
    }
}

/// Gives each a number of its own: the one that it prefers if that is free, or else the lowest left.
fn number(mut preferences: Vec<&mut Option<u32>>) -> usize {
    let mut free: BTreeSet<u32> = (0..preferences.len() as u32).collect();
    for preferred in &mut preferences {
        **preferred = preferred.filter(|number| free.remove(number));
    }
    for preferred in &mut preferences {
        **preferred = preferred.or_else(|| free.pop_first());
    }
    preferences.len()
}

fn refuse(peer: Peer, member: &Member, reason: String, out: &mut dyn Outbox) {
    warn!("refused {}: {reason}", printable(&member.name));
    // The newcomer disconnects, which tells the server behind this registry as well.
    out.send(peer, Message::Refused { reason });
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<_> = items.take(LISTED + 1).collect();
    items.iter_mut().skip(LISTED).for_each(|item| *item = "and more".into());
    items.join(", ")
}

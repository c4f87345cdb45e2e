//! Server 0's side of the rendezvous: who has come, and which place each holds. It has no socket and no clock.

use std::collections::BTreeSet;

use log::{info, warn};
use wire::protocol::{Assignment, JobStatus, Member, Message, Status};

use crate::cluster::link::printable;
use crate::cluster::role::{self, MAX_SERVERS, MAX_TRAINERS};
use crate::cluster::tcp::EndpointMap;
use crate::cluster::transport::{NetEvent, Outbox, Peer};
use crate::error::{Error, Result};

/// How many of the absent ranks, or of the present names, an error lists.
const LISTED: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    ThisProcess,
    Peer(Peer),
    Nobody,
}

struct Seat {
    holder: Holder,
    /// Its `place` is a wish until everyone has come, and final from then on.
    member: Member,
}

pub(crate) struct Desk {
    /// This process's seat is the first.
    seats: Vec<Seat>,
    is_complete: bool,
    /// Newcomers for whom no seat is free, unless a holder turns out to be dead.
    waiting: Vec<(Peer, Member)>,
    probed: BTreeSet<Peer>,
    /// For this process's own trainer.
    pub(super) endpoint_map: EndpointMap,
}

impl Desk {
    pub fn new(mut own: Member) -> Self {
        own.ids.server = Some(0);
        let seats = vec![Seat { holder: Holder::ThisProcess, member: own }];
        Self {
            seats,
            is_complete: false,
            waiting: Vec::new(),
            probed: BTreeSet::new(),
            endpoint_map: EndpointMap::default(),
        }
    }

    /// Deals with an event of the rendezvous, and hands any other on.
    pub fn filter(&mut self, event: NetEvent, out: &mut dyn Outbox) -> Option<NetEvent> {
        let passed_on = match event {
            NetEvent::Message(peer, message) => match *message {
                Message::Register(member) if !self.knows(peer) => {
                    self.enrol(peer, member, out);
                    None
                }
                Message::Alive if self.probed.remove(&peer) => None,
                Message::GetStatus if !self.is_complete => {
                    let job =
                        JobStatus { phase: format!("waiting: {}", self.absentees()), ..Default::default() };
                    out.dismiss(peer, Message::Status(Status { job: Some(job), ..Default::default() }));
                    None
                }
                // The server answers too, but only the desk knows where restarted servers are.
                Message::GetStatus => {
                    out.send(peer, Message::Assignment(self.assignment()));
                    return Some(NetEvent::Message(peer, message));
                }
                _ => return Some(NetEvent::Message(peer, message)),
            },
            NetEvent::Closed(peer, _) if self.knows(peer) => {
                self.forget(peer);
                Some(event)
            }
            _ => return Some(event),
        };
        self.seat_the_waiting(out);
        passed_on
    }

    /// Once everyone has come and lives, gives out the places.
    pub fn complete(&mut self, out: &mut dyn Outbox) -> Result<bool> {
        if self.seats.len() < self.own().ranks as usize || !self.probed.is_empty() {
            return Ok(false);
        }
        // A process keeps the place that it had. The rest follow rank, and then name, with 9 before 10.
        self.seats.sort_by_key(|Seat { member, .. }| {
            (member.rank.unwrap_or(u32::MAX), member.name.len(), member.name.clone())
        });
        let own = self.seats.iter().position(|seat| seat.holder == Holder::ThisProcess).unwrap_or(0);
        let members = self.seats.iter_mut().map(|seat| &mut seat.member);
        let trainers = number(members.filter(|it| it.trains).map(|it| &mut it.ids.trainer).collect());
        self.seats[..=own].rotate_right(1);
        let members = self.seats.iter_mut().map(|seat| &mut seat.member);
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
        let members = || self.seats.iter().map(|seat| &seat.member);
        let mut servers: Vec<_> = members().filter_map(|it| it.ids.server.zip(it.endpoint.clone())).collect();
        servers.sort();
        Assignment {
            ids: self.own().ids,
            trainers: members().filter(|it| it.trains).count() as u32,
            endpoints: servers.into_iter().map(|(_, endpoint)| endpoint).collect(),
        }
    }

    /// Says who is missing.
    pub fn absentees(&self) -> String {
        let members = || self.seats.iter().map(|seat| &seat.member);
        let count = format!("only {} of {} processes came", self.seats.len(), self.own().ranks);
        match members().map(|member| member.rank).collect::<Option<BTreeSet<u32>>>() {
            Some(present) => {
                let absent = (0..self.own().ranks).filter(|rank| !present.contains(rank));
                format!("{count}; missing: {}", list(absent.map(|rank| format!("rank {rank}"))))
            }
            None => format!("{count}: {}", list(members().map(|member| printable(&member.name)))),
        }
    }

    /// Tells everyone who waits that the job will not begin.
    pub fn abort(&self, error: &Error, out: &mut dyn Outbox) {
        for peer in self.holders() {
            out.send(peer, Message::Abort { job: None, generation: 0, reason: error.to_string() });
        }
    }

    fn own(&self) -> &Member {
        &self.seats[0].member
    }

    fn holders(&self) -> impl Iterator<Item = Peer> {
        self.seats
            .iter()
            .filter_map(|seat| if let Holder::Peer(peer) = seat.holder { Some(peer) } else { None })
    }

    fn knows(&self, peer: Peer) -> bool {
        self.holders().chain(self.waiting.iter().map(|(peer, _)| *peer)).any(|known| known == peer)
    }

    fn enrol(&mut self, peer: Peer, member: Member, out: &mut dyn Outbox) {
        let own = self.own();
        if member.job != own.job {
            let name = own.job.as_deref().unwrap_or("with no name");
            refuse(
                peer,
                &member,
                format!("it belongs to another job, {name}; give this one another port"),
                out,
            );
        } else if (member.ranks, member.servers) != (own.ranks, own.servers) {
            let servers = own.servers.map_or("no --servers".into(), |count| format!("--servers {count}"));
            let reason =
                format!("its job has {} processes and {servers}; start every process alike", own.ranks);
            refuse(peer, &member, reason, out);
        } else {
            // Whoever seems to stand in the newcomer's way may be its own dead predecessor.
            if self.free_seat(&member).is_none() {
                self.probe(out);
            }
            self.waiting.push((peer, member));
        }
    }

    fn probe(&mut self, out: &mut dyn Outbox) {
        for peer in self.holders().collect::<Vec<_>>() {
            if self.probed.insert(peer) {
                out.send(peer, Message::Probe);
            }
        }
    }

    fn forget(&mut self, peer: Peer) {
        self.probed.remove(&peer);
        self.waiting.retain(|(waiting, _)| *waiting != peer);
        if let Some(index) = self.seats.iter().position(|seat| seat.holder == Holder::Peer(peer)) {
            if self.is_complete {
                self.seats[index].holder = Holder::Nobody
            } else {
                drop(self.seats.remove(index))
            }
        }
    }

    /// The seat that a newcomer may take, which is a new one while the job gathers.
    fn free_seat(&self, member: &Member) -> Option<usize> {
        if !self.is_complete {
            let is_twin =
                member.rank.is_some() && self.seats.iter().any(|seat| seat.member.rank == member.rank);
            return (!is_twin && self.seats.len() < member.ranks as usize).then_some(self.seats.len());
        }
        let kind = |it: &Member| (it.rank, it.trains, it.endpoint.is_some());
        let fits = |seat: &Seat| seat.holder == Holder::Nobody && kind(&seat.member) == kind(member);
        // A process that has run in one place, and only lost its connection, can take no other.
        let keeps = |seat: &Seat| !member.is_assigned || seat.member.ids == member.ids;
        let free = self.seats.iter().enumerate().filter(|(_, seat)| fits(seat) && keeps(seat));
        let distance =
            |seat: &Seat| (seat.member.ids.server != member.ids.server, seat.member.name != member.name);
        free.min_by_key(|(_, seat)| distance(seat)).map(|(index, _)| index)
    }

    fn seat_the_waiting(&mut self, out: &mut dyn Outbox) {
        for (peer, mut member) in std::mem::take(&mut self.waiting) {
            let holder = Holder::Peer(peer);
            match self.free_seat(&member) {
                Some(index) if self.is_complete => {
                    info!("{} is back", printable(&member.name));
                    member.ids = self.seats[index].member.ids;
                    self.seats[index] = Seat { holder, member };
                    self.announce(out);
                }
                Some(_) => {
                    let ranks = member.ranks as usize;
                    self.seats.push(Seat { holder, member });
                    // A process without a rank may have been counted twice, once dead and once alive.
                    if self.seats.len() == ranks {
                        self.probe(out);
                    }
                }
                None if self.probed.is_empty() => {
                    let place = member.rank.map_or("every such place".into(), |rank| format!("rank {rank}"));
                    refuse(
                        peer,
                        &member,
                        format!("{place} is held by a live process; is another job running there?"),
                        out,
                    );
                }
                None => self.waiting.push((peer, member)),
            }
        }
    }

    fn announce(&self, out: &mut dyn Outbox) {
        let assignment = self.assignment();
        self.endpoint_map.update(&assignment.endpoints);
        for seat in &self.seats {
            if let Holder::Peer(peer) = seat.holder {
                out.send(
                    peer,
                    Message::Assignment(Assignment { ids: seat.member.ids, ..assignment.clone() }),
                );
            }
        }
    }
}

/// Gives each a number of its own: the one that it wishes for if that is free, or else the lowest left.
fn number(mut wishes: Vec<&mut Option<u32>>) -> usize {
    let mut free: BTreeSet<u32> = (0..wishes.len() as u32).collect();
    for wish in &mut wishes {
        **wish = wish.filter(|number| free.remove(number));
    }
    for wish in &mut wishes {
        **wish = wish.or_else(|| free.pop_first());
    }
    wishes.len()
}

fn refuse(peer: Peer, member: &Member, reason: String, out: &mut dyn Outbox) {
    warn!("refused {}: {reason}", printable(&member.name));
    // The newcomer hangs up, which tells the server behind this desk as well.
    out.send(peer, Message::Refused { reason });
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<_> = items.take(LISTED + 1).collect();
    items.iter_mut().skip(LISTED).for_each(|item| *item = "and more".into());
    items.join(", ")
}

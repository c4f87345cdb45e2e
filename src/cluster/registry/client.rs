//! The side of the rendezvous that every process but server 0 takes.

use std::net::{IpAddr, TcpListener, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use log::debug;
use wire::protocol::{Assignment, Member, Message};

use crate::cluster::access::Access;
use crate::cluster::errors::printable;
use crate::cluster::role::{self, Rendezvous};
use crate::cluster::tcp::{EndpointMap, Tcp};
use crate::cluster::transport::{Disconnect, NetEvent, Outbox, Peer, Time, Transport};
use crate::error::{Error, Result};

const REDIAL: Duration = Duration::from_millis(50);

pub(in crate::cluster) struct RegistryClient {
    role: Rendezvous,
    member: Member,
    access: Access,
    timeout: Duration,
    network: Tcp,
    listener: Option<TcpListener>,
    registry: Option<Peer>,
    is_registered: bool,
    /// When the registry was last in reach.
    seen_at: Option<Time>,
    last_error: String,
}

impl RegistryClient {
    pub fn new(role: &Rendezvous, member: Member, access: &Access, timeout: Duration) -> Result<Self> {
        Ok(Self {
            role: role.clone(),
            member,
            access: access.clone(),
            timeout,
            network: Tcp::new(None, access, timeout)?,
            listener: None,
            registry: None,
            is_registered: false,
            seen_at: None,
            last_error: "no answer".into(),
        })
    }

    pub fn has_reached_registry(&self) -> bool {
        self.seen_at.is_some()
    }

    pub fn waited(&self) -> Duration {
        self.network.now()
    }

    pub fn take_listener(&mut self) -> Option<TcpListener> {
        self.listener.take()
    }

    /// Returns the assignment when it comes. A registry that is in reach bounds the wait itself, and says why it ends.
    pub fn poll(&mut self) -> Result<Option<Assignment>> {
        let assignment = self
            .next_event()
            .map_err(|error| error.at(format_args!("the coordinator at {}", self.role.coordinator)))?;
        if self.network.now() >= self.seen_at.unwrap_or_default() + self.timeout {
            return Err(Error::failure(format!(
                "the coordinator at {} was out of reach for {:?} ({}); rank 0 must run on that host",
                self.role.coordinator, self.timeout, self.last_error
            )));
        }
        Ok(assignment)
    }

    /// Follows the registry for as long as the process lives. The job itself notices a coordinator that stays away.
    pub fn follow(mut self, endpoint_map: EndpointMap) {
        thread::spawn(move || {
            loop {
                match self.next_event() {
                    Ok(assignment) => {
                        assignment.iter().for_each(|assignment| endpoint_map.update(&assignment.endpoints))
                    }
                    Err(error) => {
                        debug!("the coordinator: {error}");
                        self.disconnect();
                    }
                }
            }
        });
    }

    fn next_event(&mut self) -> Result<Option<Assignment>> {
        let registry = *self.registry.get_or_insert_with(|| self.network.dial(&self.role.coordinator));
        let event = self.network.next(Time::MAX);
        if self.is_registered {
            self.seen_at = Some(self.network.now());
        }
        match event {
            Some(NetEvent::Opened(peer)) if peer == registry => self.register(peer)?,
            Some(NetEvent::Closed(peer, Disconnect::Refused(why))) if peer == registry => return Err(why),
            Some(NetEvent::Closed(peer, Disconnect::Broken { reason, .. })) if peer == registry => {
                self.last_error = reason;
                self.disconnect();
            }
            Some(NetEvent::Message(peer, message)) if peer == registry => match *message {
                Message::Assignment(assignment) => return self.accept(assignment).map(Some),
                Message::Refused { reason } => return Err(Error::input(printable(&reason))),
                Message::Abort { reason, .. } => return Err(Error::failure(printable(&reason))),
                _ => {}
            },
            _ => {}
        }
        Ok(None)
    }

    fn disconnect(&mut self) {
        self.registry.take().into_iter().for_each(|registry| self.network.close(registry));
        self.is_registered = false;
        thread::sleep(REDIAL);
    }

    fn register(&mut self, registry: Peer) -> Result<()> {
        if self.role.serves && self.member.endpoint.is_none() {
            // Without an address the connection is gone already, and its next event says so.
            let Some(own) = self.network.local_address(registry) else { return Ok(()) };
            self.member.endpoint = Some(self.listen(own.ip())?);
        }
        self.is_registered = true;
        self.network.send(registry, Message::Register(self.member.clone()));
        Ok(())
    }

    /// Binds this server's port, and returns the endpoint that the others should dial.
    fn listen(&mut self, own: IpAddr) -> Result<String> {
        let own_host = own.to_string();
        let address = self.role.listen.clone().unwrap_or_else(|| role::join(&own_host, 0));
        let listener = self.access.listen(&address)?;
        let bound = listener.local_addr().map_err(|error| Error::failure(error.to_string()))?;
        self.listener = Some(listener);
        // Copies go to other hosts, which are told apart by these names.
        let is_beside_coordinator = own.is_loopback()
            || self.role.coordinator.to_socket_addrs().is_ok_and(|mut all| all.any(|it| it.ip() == own));
        let host = match (bound.ip().is_unspecified(), is_beside_coordinator) {
            (false, true) if self.role.listen.is_none() && !own.is_loopback() => {
                role::split(&self.role.coordinator).0
            }
            (false, _) => role::split(&address).0,
            (true, false) => &own_host,
            // This is the coordinator's host, which the others know by that name.
            (true, true) => role::split(&self.role.coordinator).0,
        };
        Ok(self.role.advertise.clone().unwrap_or_else(|| role::join(host, bound.port())))
    }

    fn accept(&mut self, assignment: Assignment) -> Result<Assignment> {
        let Assignment { ids, trainers, endpoints } = &assignment;
        let fits = |index: Option<u32>, wanted: bool, count: usize| {
            index.map_or(!wanted, |index| wanted && (index as usize) < count)
        };
        let is_sound = fits(ids.server, self.role.serves, endpoints.len())
            && fits(ids.trainer, self.role.trains, *trainers as usize)
            && role::endpoints(&endpoints.join(",")).is_ok();
        if !is_sound || (self.member.is_assigned && *ids != self.member.ids) {
            return Err(Error::failure("it gave this process a place that it cannot take"));
        }
        (self.member.ids, self.member.is_assigned) = (*ids, true);
        Ok(assignment)
    }
}

//! Runs a server over TCP.

use super::checksum;
use super::disk::Folder;
use super::registry::Registry;
use super::server::{Server, ServerOptions};
use super::tcp::Tcp;
use super::transport::{Outbox, Time};
use crate::error::Result;
use crate::os;
use crate::team::Team;

pub(crate) struct TcpServer {
    pub index: usize,
    pub network: Tcp,
    /// Server 0's events pass through this first.
    pub registry: Option<Registry>,
}

impl TcpServer {
    /// Returns when the job has ended, or when the rest of this process has given up on it.
    pub fn run(
        mut self,
        options: ServerOptions,
        disk: Folder,
        team: Team,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<()> {
        let network = &mut self.network;
        network.set_checksum(checksum::on_team(team.clone()));
        let mut server = Server::new(options, Box::new(disk), team, network.now())?;
        loop {
            let event = match (network.next(Time::MAX), &mut self.registry) {
                (Some(event), Some(registry)) => registry.filter(event, network),
                (event, _) => event,
            };
            // The tick comes first, so that it sees who was awaited until this event.
            server.tick(os::stop_requested(), network);
            if let Some(event) = event {
                server.handle(event, network);
            }
            if let Some(outcome) = server.outcome(network.now()).or(is_abandoned().then_some(Ok(()))) {
                return outcome;
            }
        }
    }
}

//! Checkpoint files on their way between servers: copies of a new checkpoint, and what a generation needs to begin.

use wire::protocol::{Attach, CheckpointFile, CheckpointId, Message};

use super::fetcher::{Fetcher, Purpose, Servers};
use super::sending::Sending;
use crate::cluster::disk::Disk;
use crate::cluster::transport::{NetEvent, Outbox, Peer};
use crate::cluster::{checkpoint_store, placement};

#[derive(Default)]
pub(super) struct Transfers {
    pub sending: Sending,
    /// With the lead that asked for them.
    copying: Option<(Fetcher, CheckpointId, Peer)>,
    /// With the trainers that wait to attach.
    restoring: Option<(Fetcher, Vec<(Peer, Attach)>)>,
    /// The generation whose files are here.
    restored: Option<u64>,
}

impl Transfers {
    /// Deals with an event of a connection that this server has dialed, and hands any other on.
    pub fn filter(&mut self, event: NetEvent, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Option<NetEvent> {
        let (NetEvent::Opened(peer) | NetEvent::Message(peer, _) | NetEvent::Closed(peer, _)) = event;
        let mut fetchers =
            self.copying.iter_mut().map(|it| &mut it.0).chain(self.restoring.iter_mut().map(|it| &mut it.0));
        let Some(fetcher) = fetchers.find(|fetcher| fetcher.has_dialed(peer)) else { return Some(event) };
        fetcher.handle(event, disk, net);
        None
    }

    pub fn copy(
        &mut self,
        checkpoint: CheckpointId,
        lead: Peer,
        terms: &Attach,
        servers: &Servers,
        net: &mut dyn Outbox,
    ) {
        self.stop_copying(None, net);
        let mut files = placement::files(terms, checkpoint, servers.own);
        files.retain(|file| file.server != Some(servers.own.index as u32));
        self.copying = Some((Fetcher::new(terms, servers, Purpose::Copy, files), checkpoint, lead));
    }

    /// Of this checkpoint, or of any.
    pub fn stop_copying(&mut self, checkpoint: Option<CheckpointId>, net: &mut dyn Outbox) {
        let stopped = self.copying.take_if(|(_, copied, _)| checkpoint.is_none_or(|id| id == *copied));
        stopped.into_iter().for_each(|(fetcher, ..)| fetcher.give_up(net));
    }

    /// Those who wait for it must join again.
    pub fn stop_restoring(&mut self, net: &mut dyn Outbox) {
        if let Some((fetcher, waiting)) = self.restoring.take() {
            fetcher.give_up(net);
            waiting.into_iter().for_each(|(peer, _)| net.close(peer));
        }
    }

    /// The first `Attach` of the generation whose files are being fetched.
    pub fn awaited_terms(&self) -> Option<&Attach> {
        self.restoring.as_ref().map(|(fetcher, _)| &fetcher.terms)
    }

    pub fn is_waiting(&self, peer: Peer) -> bool {
        self.restoring.iter().flat_map(|(_, waiting)| waiting).any(|(waiting, _)| *waiting == peer)
    }

    pub fn wait(&mut self, peer: Peer, attach: &Attach) {
        self.restoring.iter_mut().for_each(|(_, waiting)| waiting.push((peer, attach.clone())));
    }

    /// Begins to check and fetch a new generation's files, unless it may load at once. Tells whether it did.
    pub fn restore(&mut self, attach: &Attach, servers: &Servers, disk: &dyn Disk) -> bool {
        let checkpoints =
            attach.checkpoint.into_iter().chain(attach.best.filter(|it| Some(*it) != attach.checkpoint));
        let files: Vec<_> = checkpoints.flat_map(|id| placement::files(attach, id, servers.own)).collect();
        // Without copies, a file that is in its place is the only one, and loading checks it.
        let (names, own) = (disk.names(), servers.own.index);
        let is_in_place = |file: &CheckpointFile| {
            attach.copies <= 1
                && file.server == Some(own as u32)
                && names.contains(&checkpoint_store::name(*file, own))
        };
        if self.restored != Some(attach.generation) && !files.iter().all(is_in_place) {
            self.restoring = Some((Fetcher::new(attach, servers, Purpose::Restore, files), Vec::new()));
        }
        self.restoring.is_some()
    }

    /// Moves the fetching on. Gives the trainers that may attach now.
    pub fn advance(&mut self, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Vec<(Peer, Attach)> {
        if let Some((fetcher, checkpoint, lead)) = &mut self.copying
            && let Some(outcome) = fetcher.advance(disk, net)
        {
            let failure = outcome.err().map(|error| format!("could not copy it: {error}"));
            net.send(*lead, Message::Written { checkpoint: *checkpoint, failure });
            self.copying = None;
        }
        let outcome = self.restoring.as_mut().and_then(|(fetcher, _)| fetcher.advance(disk, net));
        let Some((fetcher, waiting)) = self.restoring.take_if(|_| outcome.is_some()) else {
            return Vec::new();
        };
        if let Some(Err(error)) = outcome {
            waiting
                .into_iter()
                .for_each(|(peer, _)| net.send(peer, Message::Refused { reason: error.to_string() }));
            return Vec::new();
        }
        self.restored = Some(fetcher.terms.generation);
        waiting
    }
}

//! How a server takes a trainer's `Attach`, which may begin a generation.

use wire::Codec;
use wire::protocol::{Attach, Message};

use super::ServerState;
use super::partition::PartitionState;
use super::peers::TrackedOutbox;
use super::takeover::{Takeover, Verdict};
use crate::cluster::checkpoint_store;
use crate::cluster::errors::malformed;
use crate::cluster::role::{MAX_SERVERS, MAX_TRAINERS};
use crate::cluster::transport::{Outbox, Peer};
use crate::error::{Error, Result};
use crate::store::Spec;

impl ServerState {
    pub(super) fn request_attach(&mut self, peer: Peer, attach: Attach, net: &mut TrackedOutbox<'_>) {
        let is_member = self.coordinator.as_ref().is_none_or(|coordinator| coordinator.is_running(peer));
        if !is_member || self.transfers.is_waiting(peer) || self.takeovers.iter().any(|it| it.peer == peer) {
            return net.close(peer);
        }
        if attach.turn > 0 {
            // A server that has started again has nothing to hand over, and the job must roll back.
            if !self.weights.as_mut().is_some_and(|weights| weights.hand_over(&attach, peer, net)) {
                net.close(peer);
            }
            return;
        }
        let replaced = self
            .weights
            .as_ref()
            .filter(|it| it.agrees_with(&attach) && it.terms.generation < attach.generation);
        match replaced.and_then(|weights| weights.peer(attach.trainer as usize)) {
            Some(holder) if net.peers.is_open(holder) && self.coordinator.is_none() => {
                self.takeovers.push(Takeover::begin(peer, attach, holder, net));
            }
            _ => self.attach(peer, &attach, net),
        }
    }

    pub(super) fn decide_takeovers(&mut self, net: &mut TrackedOutbox<'_>) {
        for takeover in std::mem::take(&mut self.takeovers) {
            match takeover.verdict(
                net.peers.is_open(takeover.holder),
                self.options.servers.timeout,
                net.now(),
            ) {
                _ if !net.peers.is_open(takeover.peer) || self.outcome.is_some() => {}
                Verdict::Wait => self.takeovers.push(takeover),
                Verdict::Admit => self.attach(takeover.peer, &takeover.attach, net),
                Verdict::Refuse => {
                    let reason =
                        "it serves a running copy of this job; give this one servers of its own".into();
                    net.send(takeover.peer, Message::Refused { reason });
                }
            }
        }
    }

    pub(super) fn attach(&mut self, peer: Peer, attach: &Attach, net: &mut TrackedOutbox<'_>) {
        match self.enter_generation(attach, net) {
            Err(error) => net.send(peer, Message::Refused { reason: error.to_string() }),
            Ok(()) if self.transfers.awaited_terms().is_some_and(|it| it.generation == attach.generation) => {
                self.transfers.wait(peer, attach)
            }
            Ok(()) if self.weights.as_mut().is_some_and(|it| it.attach(attach, peer)) => {
                net.send(peer, Message::Ack)
            }
            // Its generation is over, so it must join again.
            Ok(()) => net.close(peer),
        }
    }

    /// Loads the weights of the attachment's generation, if that is a new one, or begins to fetch them.
    /// Every check comes before any change.
    fn enter_generation(&mut self, attach: &Attach, net: &mut TrackedOutbox<'_>) -> Result<()> {
        if attach.trainer >= attach.trainers || attach.trainers as usize > MAX_TRAINERS {
            return Err(Error::input(format!(
                "there is no trainer {} of {}",
                attach.trainer, attach.trainers
            )));
        }
        if [&attach.endpoints, &attach.saved_on, &attach.best_saved_on]
            .iter()
            .any(|it| it.len() > MAX_SERVERS)
        {
            return Err(Error::input(format!("a job has at most {MAX_SERVERS} servers")));
        }
        let spec = Spec::from_bytes(&attach.spec).map_err(malformed)?;
        spec.check()?;
        if let Some(weights) = self.weights.as_ref().filter(|weights| !weights.agrees_with(attach)) {
            if weights.has_stepped || weights.is_in_use(net.peers) {
                return Err(Error::input("it serves another job; give this job servers of its own"));
            }
            // A job that never began, and that nobody waits for, makes way.
            self.weights = None;
        }
        match self.transfers.awaited_terms() {
            Some(awaited) if awaited.job != attach.job => {
                return Err(Error::input("it serves another job; give this job servers of its own"));
            }
            Some(awaited) if awaited.generation >= attach.generation => return Ok(()),
            _ => {}
        }
        let generation = self.weights.as_ref().map(|weights| weights.terms.generation);
        if generation != Some(attach.generation) {
            checkpoint_store::claim(self.disk.as_mut(), attach, self.options.fresh)?;
        }
        if generation < Some(attach.generation) {
            self.stop_saving(net);
            self.weights.iter().flat_map(PartitionState::peers).for_each(|peer| net.close(peer));
            checkpoint_store::drop_leftovers(self.disk.as_mut(), attach);
            if let Some(checkpoint) = attach.checkpoint.filter(|_| attach.saved_on != attach.endpoints) {
                checkpoint_store::mark_beside(self.disk.as_ref(), attach.job, checkpoint);
            }
            if self.transfers.restore(attach, &self.options.servers, self.disk.as_ref()) {
                return Ok(());
            }
            let (old, disk) = (self.weights.take(), self.disk.as_ref());
            self.weights = Some(PartitionState::open(
                attach,
                spec,
                self.options.servers.own,
                &self.options.storage,
                old,
                disk,
                &self.team,
            )?);
            log::debug!("generation {} begins", attach.generation);
        }
        Ok(())
    }
}

//! A server's work on its checkpoint files that goes on while it serves steps.

use wire::protocol::{CheckpointId, JobId, Message};

use crate::cluster::checkpoint_store;
use crate::cluster::disk::{BackgroundWork, Disk, DiskWork};
use crate::cluster::transport::{Outbox, Peer};
use crate::store::{CutHandle, Store};

/// Dropping it gives up the write, and waits until the disk is left alone.
#[derive(Default)]
pub(super) struct Saving {
    writing: Option<Writing>,
    /// The checkpoint that was begun last. A lost lead's word on an earlier one may still arrive.
    latest: Option<CheckpointId>,
    /// Removes older files, which for large ones takes a while.
    tidying: Option<(CheckpointId, Box<dyn BackgroundWork>)>,
}

struct Writing {
    /// Declared first, so that the write fails before it is waited for.
    _cut: Option<CutHandle>,
    work: Box<dyn BackgroundWork>,
    checkpoint: CheckpointId,
    lead: Peer,
}

impl Saving {
    pub fn begin(
        &mut self,
        server: usize,
        checkpoint: CheckpointId,
        store: &Store,
        lead: Peer,
        disk: &dyn Disk,
    ) {
        self.make_way(checkpoint);
        let snapshot = store.snapshot();
        let _cut = Some(snapshot.handle());
        let work = disk
            .in_background(Box::new(move |disk| checkpoint_store::save(disk, server, checkpoint, snapshot)));
        self.writing = Some(Writing { _cut, work, checkpoint, lead });
    }

    pub fn is_superseded(&self, checkpoint: CheckpointId) -> bool {
        Some(checkpoint) < self.latest
    }

    pub fn mark(&mut self, job: JobId, checkpoint: CheckpointId, lead: Peer, disk: &dyn Disk) {
        self.give_up(None);
        // Pruning writes the marker too, with the checkpoint before.
        self.finish_tidying();
        let work = disk.in_background(Box::new(move |disk| checkpoint_store::mark(disk, job, checkpoint)));
        self.writing = Some(Writing { _cut: None, work, checkpoint, lead });
    }

    /// Stops writing this checkpoint, or any.
    pub fn give_up(&mut self, checkpoint: Option<CheckpointId>) {
        self.writing.take_if(|writing| checkpoint.is_none_or(|id| id == writing.checkpoint));
    }

    /// Comes before this checkpoint is saved. A lead's replacement may save one again that it has just discarded.
    pub fn make_way(&mut self, checkpoint: CheckpointId) {
        self.latest = self.latest.max(Some(checkpoint));
        self.give_up(None);
        if self.tidying.as_ref().is_some_and(|(tidied, _)| *tidied == checkpoint) {
            self.finish_tidying();
        }
    }

    pub fn tidy(&mut self, checkpoint: CheckpointId, disk: &dyn Disk, work: DiskWork) {
        self.finish_tidying();
        self.tidying = Some((checkpoint, disk.in_background(work)));
    }

    pub fn finish_tidying(&mut self) {
        self.tidying.take().into_iter().for_each(|(_, work)| drop(work.wait()));
    }

    /// Tells the lead of a write that has ended. With `waits`, it has by then.
    pub fn report(&mut self, waits: bool, net: &mut dyn Outbox) {
        self.tidying.take_if(|(_, work)| work.is_done());
        if let Some(writing) = self.writing.take_if(|writing| waits || writing.work.is_done()) {
            let failure = writing.work.wait().err().map(|error| error.to_string());
            net.send(writing.lead, Message::Written { checkpoint: writing.checkpoint, failure });
        }
    }
}

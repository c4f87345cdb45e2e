//! How a server 0 that has just started finds the job's last checkpoint, which its own disk may not know of.

use wire::Codec;
use wire::protocol::{Message, Records};

use super::record::JobRecord;
use super::trainers::Trainers;
use crate::cluster::transport::{Outbox, Peer, Time};

/// The lead asks the other servers, since only a job with copies needs them to reach each other.
pub(super) struct Survey {
    pub lead: Peer,
    pub since: Time,
    pub answers: Vec<Records>,
}

impl Survey {
    pub fn begin(lead: Peer, net: &mut dyn Outbox) -> Self {
        net.send(lead, Message::GetRecords);
        Self { lead, since: net.now(), answers: Vec::new() }
    }
}

/// The record of the job's last checkpoint that anyone knows to be committed, or of the end that followed it.
///
/// A record's copy is made before its commit, and so proves nothing. But nobody drops a checkpoint's files without
/// marking a later one as committed, so the files of the last marked one are all there.
pub(super) fn last_committed(found: &[Records], trainers: &Trainers) -> Option<JobRecord> {
    let marked = found.iter().flat_map(|it| &it.committed).copied().chain(trainers.known_commits());
    let marked: Vec<_> = marked.collect();
    let decode = |bytes: &Vec<u8>| JobRecord::from_bytes(bytes).ok().map(JobRecord::upgraded);
    let is_marked =
        |it: &JobRecord| it.checkpoint().is_some_and(|id| marked.contains(&(it.identity.id(), id)));
    let copies = found.iter().flat_map(|it| &it.copies).filter_map(decode).filter(is_marked);
    let records = found.iter().flat_map(|it| &it.originals).filter_map(decode).chain(copies);
    let of_this_job = records.filter(|it| trainers.identity(&it.identity).as_ref() == Some(&it.identity));
    // The end of an earlier run of the same job has no bearing on this one, whose marks are later.
    let ends_this_run = |it: &JobRecord| {
        let last =
            marked.iter().filter(|(job, _)| *job == it.identity.id()).map(|(_, id)| id.generation).max();
        it.done.is_some() && last.is_some_and(|generation| generation <= it.generation)
    };
    let usable = of_this_job.filter(|it| it.commit.is_some() || ends_this_run(it));
    usable.max_by_key(|it| (it.done.is_some(), it.checkpoint()))
}

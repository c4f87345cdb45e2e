//! One server's checkpoint files.

use std::io::{ErrorKind, Read};

use wire::Codec;
use wire::protocol::{Attach, Blob, CheckpointFile, CheckpointId, JobId, Records};

use super::disk::Disk;
use crate::error::{self, Error, Result};
use crate::file::{self, ArrayReader, FileKind};
use crate::store::{Partition, Snapshot, Spec, SpillOptions, Store};

/// Server 0's record of the job.
pub(super) const RECORD: &str = "job.sculler";
/// Names the last checkpoint that this process knows to be committed. It shows whose files these are,
/// and detects a server 0 that has lost its record.
const MARKER: &str = "committed.sculler";
const OWN_PREFIX: &str = "shard-";
const COPY_PREFIX: &str = "copy-";
const RECORD_COPY_PREFIX: &str = "copy-of-job-";

/// What a file is called in the folder of server `holder`.
pub(super) fn name(file: CheckpointFile, holder: usize) -> String {
    let prefix = match file.server {
        Some(server) if server as usize == holder => OWN_PREFIX.into(),
        Some(server) => format!("{COPY_PREFIX}of-server-{server}-"),
        None => RECORD_COPY_PREFIX.into(),
    };
    format!("{prefix}{}-{}.sculler", file.checkpoint.generation, file.checkpoint.barrier)
}

/// Partial files too.
fn is_of_a_checkpoint(name: &str) -> bool {
    name.contains(OWN_PREFIX) || name.contains(COPY_PREFIX)
}

fn checkpoint_of(name: &str) -> Option<CheckpointId> {
    let mut numbers = name.strip_suffix(".sculler").filter(|it| is_of_a_checkpoint(it))?.rsplit('-');
    Some(CheckpointId { barrier: numbers.next()?.parse().ok()?, generation: numbers.next()?.parse().ok()? })
}

/// Reads a small file that may be absent.
pub(super) fn read_record<T: Codec>(disk: &dyn Disk, name: &str) -> Result<Option<T>> {
    let read = match disk.open(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(Error::failure(error.to_string())),
        Ok(mut input) => file::read_record(&mut input).and_then(|bytes| {
            T::from_bytes(&bytes)
                .map_err(|why| Error::input(format!("it is damaged, or from a newer sculler: {why}")))
        }),
    };
    read.map(Some).map_err(|error| unusable(disk, name, &error))
}

pub(super) fn write_record(disk: &mut dyn Disk, name: &str, record: &impl Codec) -> Result<()> {
    disk.write(name, |out| file::write_record(out, &record.to_bytes()))
}

pub(super) fn read_marker(disk: &dyn Disk) -> Result<Option<(JobId, CheckpointId)>> {
    read_record(disk, MARKER)
}

/// A marker never goes back, even if a lost lead's word comes after the next one's.
pub(super) fn mark(disk: &mut dyn Disk, job: JobId, committed: CheckpointId) -> Result<()> {
    let known = read_marker(disk).ok().flatten().filter(|(owner, _)| *owner == job);
    write_record(disk, MARKER, &(job, known.map_or(committed, |(_, known)| known.max(committed))))
}

/// Tells whether the marker is on the disk.
pub(super) fn write_marker(disk: &mut dyn Disk, job: JobId, committed: CheckpointId) -> bool {
    mark(disk, job, committed).inspect_err(|error| log::warn!("{error}")).is_ok()
}

fn owner(disk: &dyn Disk) -> Option<JobId> {
    read_marker(disk).ok().flatten().map(|(job, _)| job)
}

fn may_hold(disk: &dyn Disk, job: &JobId) -> bool {
    owner(disk).is_none_or(|owner| owner == *job)
}

fn unusable(disk: &dyn Disk, name: &str, error: &Error) -> Error {
    Error::input(format!(
        "the checkpoint file {} cannot be used: {error}. Put back a good copy, or delete the checkpoints \
         folder of every server and trainer to train from the start",
        disk.display_path(name)
    ))
}

/// Checks that the files here belong with this attachment.
pub(super) fn claim(disk: &mut dyn Disk, attach: &Attach, fresh: bool) -> Result<()> {
    // With copies, server 0 has heard from the other servers all that a damaged marker could tell.
    match read_marker(disk).or_else(|error| if attach.copies > 1 { Ok(None) } else { Err(error) })? {
        Some((job, _)) if job != attach.job && (fresh || attach.fresh) => clear(disk),
        Some((job, _)) if job != attach.job => {
            return Err(Error::input(format!(
                "{} holds an unfinished run of another job; --fresh discards it",
                disk.display_path("")
            )));
        }
        Some((_, committed)) if Some(committed) > attach.checkpoint => {
            return Err(Error::input(format!(
                "{} holds a checkpoint that server 0 has no record of. Put back server 0's checkpoints folder, \
                 or delete that of every server and trainer to train from the start. With --copies 2, a job \
                 outlives a lost disk",
                disk.display_path("")
            )));
        }
        _ => {}
    }
    Ok(())
}

/// Drops the files that no restart can want, as this attachment's generation begins.
pub(super) fn drop_leftovers(disk: &mut dyn Disk, attach: &Attach) {
    let wanted = |id: CheckpointId| {
        id.generation >= attach.generation || [attach.checkpoint, attach.best].contains(&Some(id))
    };
    let is_marked = |id| read_marker(disk).is_ok_and(|marker| marker == Some((attach.job, id)));
    // As in `prune`, the marker comes first.
    if attach.checkpoint.filter(|id| !is_marked(*id)).is_none_or(|id| write_marker(disk, attach.job, id)) {
        // A name without a checkpoint is that of a partial file, which a crash left.
        disk.retain(&|name| !is_of_a_checkpoint(name) || checkpoint_of(name).is_some_and(wanted));
    }
}

/// Marks the folders on this host that hold the job's checkpoint and no marker, so that they are pruned in time.
pub(super) fn mark_beside(disk: &dyn Disk, job: JobId, committed: CheckpointId) {
    for (_, mut folder) in disk.neighbours() {
        let has_it = folder.names().iter().any(|name| checkpoint_of(name) == Some(committed));
        if has_it && owner(folder.as_ref()).is_none() {
            write_marker(folder.as_mut(), job, committed);
        }
    }
}

pub(super) fn save(
    disk: &mut dyn Disk,
    server: usize,
    checkpoint: CheckpointId,
    snapshot: Snapshot,
) -> Result<()> {
    let file = CheckpointFile { checkpoint, server: Some(server as u32) };
    disk.write(&name(file, server), |out| snapshot.write(out))
}

/// `servers` is how many the job had at that checkpoint.
pub(super) fn load(
    disk: &dyn Disk,
    (checkpoint, servers): (CheckpointId, usize),
    spec: &Spec,
    part: Partition,
    spill: Option<&SpillOptions>,
) -> Result<Store> {
    let name = |server: usize| name(CheckpointFile { checkpoint, server: Some(server as u32) }, part.index);
    let open = |server| disk.open(&name(server)).map_err(|error| Error::input(error.to_string()));
    let place = |server, error: Error| match error.kind() {
        // Memory or the disk for rows may have run out, which is no fault of the file.
        error::ErrorKind::Failure => {
            error.at(format_args!("cannot load {}", disk.display_path(&name(server))))
        }
        _ => unusable(disk, &name(server), &error),
    };
    let mut store = Store::new(spec, part, spill)?;
    store.load(servers, open, place).map(|()| store)
}

/// Reads a file through, and so checks its checksums.
pub(super) fn verify(disk: &dyn Disk, file: CheckpointFile, holder: usize) -> Result<()> {
    let mut input = disk.open(&name(file, holder)).map_err(|error| Error::input(error.to_string()))?;
    if file.server.is_none() {
        return file::read_record(&mut input).map(drop);
    }
    let mut reader = ArrayReader::new(input, &[FileKind::Checkpoint])?;
    while reader.next_of_checkpoint()?.is_some() {}
    Ok(())
}

pub(super) fn open_own(
    disk: &dyn Disk,
    job: &JobId,
    file: CheckpointFile,
    holder: usize,
) -> Option<Box<dyn Read>> {
    disk.open(&name(file, holder)).ok().filter(|_| may_hold(disk, job))
}

/// The file as other folders on this host have it.
pub(super) fn open_beside(
    disk: &dyn Disk,
    job: JobId,
    file: CheckpointFile,
) -> impl Iterator<Item = Box<dyn Read>> + use<> {
    let neighbours = disk.neighbours().into_iter();
    neighbours.filter_map(move |(holder, folder)| open_own(folder.as_ref(), &job, file, holder))
}

/// The markers and records of this host, without the damaged ones.
pub(super) fn records(disk: &dyn Disk) -> Records {
    let (mut found, neighbours) = (Records::default(), disk.neighbours());
    for folder in neighbours.iter().map(|(_, folder)| folder.as_ref()).chain([disk]) {
        let read = |name: &str| -> Option<Blob> { file::read_record(&mut folder.open(name).ok()?).ok() };
        found.committed.extend(read_marker(folder).ok().flatten());
        found.originals.extend(read(RECORD));
        let copies = folder.names().into_iter().filter(|name| name.starts_with(RECORD_COPY_PREFIX));
        found.copies.extend(copies.filter_map(|name| read(&name)));
    }
    found
}

/// The marker comes first: a server 0 that has lost its record goes by the markers.
pub(super) fn prune(disk: &mut dyn Disk, job: JobId, committed: CheckpointId, best: Option<CheckpointId>) {
    if write_marker(disk, job, committed) {
        drop_older(disk, committed, best);
    }
}

/// Prunes the folders of servers that this host may no longer run.
pub(super) fn prune_beside(disk: &dyn Disk, job: JobId, committed: CheckpointId, best: Option<CheckpointId>) {
    if read_marker(disk).is_ok_and(|marker| marker == Some((job, committed))) {
        neighbours_of(disk, job).for_each(|mut folder| drop_older(folder.as_mut(), committed, best));
    }
}

fn drop_older(disk: &mut dyn Disk, committed: CheckpointId, best: Option<CheckpointId>) {
    disk.retain(&|name| checkpoint_of(name).is_none_or(|id| id >= committed || Some(id) == best));
}

fn neighbours_of(disk: &dyn Disk, job: JobId) -> impl Iterator<Item = Box<dyn Disk>> + use<> {
    let folders = disk.neighbours().into_iter().map(|(_, folder)| folder);
    folders.filter(move |folder| owner(folder.as_ref()) == Some(job))
}

pub(super) fn discard(disk: &mut dyn Disk, checkpoint: CheckpointId) {
    disk.retain(&|name| checkpoint_of(name) != Some(checkpoint));
}

/// Drops the files of a job that is done, unless they are another's. The job's server 0 does so first, and so its
/// folder, which must keep the record, is then no longer marked as the job's.
pub(super) fn release(disk: &mut dyn Disk, job: &JobId) {
    if may_hold(disk, job) {
        clear(disk);
    }
    neighbours_of(disk, *job).for_each(|mut folder| clear_all(folder.as_mut()));
}

/// The record goes last: a checkpoint that outlived it would look like one whose record was lost.
pub(super) fn clear_all(disk: &mut dyn Disk) {
    clear(disk);
    disk.retain(&|_| false);
}

fn clear(disk: &mut dyn Disk) {
    disk.retain(&|name| !is_of_a_checkpoint(name) && !name.contains(MARKER));
}

//! One server's checkpoint files.

use std::io::ErrorKind;

use wire::Codec;
use wire::protocol::{Attach, CheckpointId, JobId};

use super::disk::Disk;
use crate::error::{self, Error, Result};
use crate::file;
use crate::store::{Partition, Snapshot, Spec, SpillOptions, Store};

/// Names the last checkpoint that this process knows to be committed. It shows whose files these are,
/// and detects a server 0 that has lost its record.
const MARKER: &str = "committed.sculler";
const PARTITION_PREFIX: &str = "shard-";

fn partition_name(checkpoint: CheckpointId) -> String {
    format!("{PARTITION_PREFIX}{}-{}.sculler", checkpoint.generation, checkpoint.barrier)
}

fn checkpoint_of(name: &str) -> Option<CheckpointId> {
    let (generation, barrier) =
        name.strip_prefix(PARTITION_PREFIX)?.strip_suffix(".sculler")?.split_once('-')?;
    Some(CheckpointId { generation: generation.parse().ok()?, barrier: barrier.parse().ok()? })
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

pub(super) fn write_marker(disk: &mut dyn Disk, job: JobId, committed: CheckpointId) {
    if let Err(error) = write_record(disk, MARKER, &(job, committed)) {
        log::warn!("{error}");
    }
}

fn unusable(disk: &dyn Disk, name: &str, error: &Error) -> Error {
    Error::input(format!(
        "the checkpoint file {} cannot be used: {error}. Put back a good copy, or delete every server's \
         checkpoints folder to train from the start",
        disk.display_path(name)
    ))
}

/// Checks that the files here belong with this attachment.
pub(super) fn claim(disk: &mut dyn Disk, attach: &Attach, fresh: bool) -> Result<()> {
    match read_marker(disk)? {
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
                 or delete every server's to train from the start",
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
    // What else bears the prefix is a partial file that a crash left.
    disk.retain(&|name| !name.contains(PARTITION_PREFIX) || checkpoint_of(name).is_some_and(wanted));
}

pub(super) fn save(disk: &mut dyn Disk, checkpoint: CheckpointId, snapshot: Snapshot) -> Result<()> {
    disk.write(&partition_name(checkpoint), |out| snapshot.write(out))
}

pub(super) fn load(
    disk: &dyn Disk,
    checkpoint: CheckpointId,
    spec: &Spec,
    part: Partition,
    spill: Option<&SpillOptions>,
) -> Result<Store> {
    let name = partition_name(checkpoint);
    let input = disk.open(&name).map_err(|error| Error::input(error.to_string()));
    let mut store = Store::new(spec, part, spill)?;
    match input.and_then(|mut input| store.load(&mut input)) {
        Ok(()) => Ok(store),
        // Memory or the disk for rows may have run out, which is no fault of the file.
        Err(error) if error.kind() == error::ErrorKind::Failure => {
            Err(error.at(format_args!("cannot load {}", disk.display_path(&name))))
        }
        Err(error) => Err(unusable(disk, &name, &error)),
    }
}

pub(super) fn prune(disk: &mut dyn Disk, job: JobId, committed: CheckpointId, best: Option<CheckpointId>) {
    write_marker(disk, job, committed);
    disk.retain(&|name| checkpoint_of(name).is_none_or(|id| id >= committed || Some(id) == best));
}

pub(super) fn discard(disk: &mut dyn Disk, checkpoint: CheckpointId) {
    disk.retain(&|name| checkpoint_of(name) != Some(checkpoint));
}

/// Drops the files of a job that is done, unless they are another's.
pub(super) fn release(disk: &mut dyn Disk, job: &JobId) {
    if !matches!(read_marker(disk), Ok(Some((owner, _))) if owner != *job) {
        clear(disk);
    }
}

/// The record goes last: a checkpoint that outlived it would look like one whose record was lost.
pub(super) fn clear_all(disk: &mut dyn Disk) {
    clear(disk);
    disk.retain(&|_| false);
}

fn clear(disk: &mut dyn Disk) {
    disk.retain(&|name| !name.contains(PARTITION_PREFIX) && !name.contains(MARKER));
}

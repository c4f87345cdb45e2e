//! What server 0 keeps on its disk. Only this record makes the servers' shard files a checkpoint.

use std::collections::BTreeMap;

use wire::Codec;
use wire::protocol::{Blob, CheckpointId, JobId, Settings};

use crate::cluster::disk::Disk;
use crate::cluster::link::printable;
use crate::cluster::vault;
use crate::error::Result;
use crate::metrics::MetricCounts;

const NAME: &str = "job.sculler";
const DIFFERENCES_NAMED: usize = 20;

wire::record! {
    #[derive(Clone, Default)]
    pub(super) struct Record {
        /// Rises whenever the job starts or rolls back.
        pub generation: u64,
        pub identity: Identity,
        pub commit: Option<Commit>,
        /// The lead trainer and its summary, once the job's files are written.
        pub done: Option<(u32, Blob)>,
    }

    #[derive(Clone, Default, PartialEq)]
    pub(super) struct Identity {
        pub settings: Settings,
        /// Each trainer's own settings and manifest.
        pub members: Vec<(Settings, Blob)>,
    }

    #[derive(Clone)]
    pub(super) struct Commit {
        pub checkpoint: CheckpointId,
        pub best: Option<CheckpointId>,
        pub shared: Blob,
        pub positions: Vec<Blob>,
        pub totals: Totals,
    }

    #[derive(Clone, Default)]
    pub(super) struct Totals {
        /// A sync step counts as one batch for each trainer.
        pub batches: u64,
        pub examples: u64,
        pub seconds: f64,
        /// The metrics of the pass in hand.
        pub counts: MetricCounts,
    }
}

impl Record {
    pub fn load(disk: &dyn Disk) -> Result<Self> {
        vault::read_record(disk, NAME).map(Option::unwrap_or_default)
    }

    /// Makes a change durable before it takes effect.
    pub fn amend(&mut self, disk: &mut dyn Disk, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut amended = self.clone();
        change(&mut amended);
        vault::write_record(disk, NAME, &amended).map(|()| *self = amended)
    }
}

impl Identity {
    pub fn id(&self) -> JobId {
        hmac_sha256::Hash::hash(&self.to_bytes())
    }

    /// How a trainer's settings differ from this job's.
    pub fn difference(&self, join: &wire::protocol::Join) -> Option<String> {
        let own = self.members.get(join.trainer as usize).map_or(&[][..], |(settings, _)| settings);
        difference(&self.settings, &join.settings).or_else(|| difference(own, &join.own_settings))
    }
}

/// An option that is not given has no fact, so that a release with more options resumes an earlier one's job.
pub(super) fn difference(known: &[(String, String)], offered: &[(String, String)]) -> Option<String> {
    let mut values = BTreeMap::<&str, [&str; 2]>::new();
    for (side, settings) in [known, offered].into_iter().enumerate() {
        for (name, value) in settings {
            values.entry(name).or_insert(["not given"; 2])[side] = value;
        }
    }
    let unlike = values.iter().filter(|(_, [there, here])| there != here).take(DIFFERENCES_NAMED);
    let lines: Vec<_> =
        unlike.map(|(name, [there, here])| format!("{name} is {there} there and {here} here")).collect();
    (known != offered)
        .then(|| if lines.is_empty() { "its options differ".into() } else { printable(&lines.join("; ")) })
}

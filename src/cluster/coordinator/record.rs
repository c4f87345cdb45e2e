//! What server 0 keeps on its disk. Only this record makes the servers' files a checkpoint.
//!
//! docs/file-format.md states the layout. A new field goes at the end of `JobRecord`, after `..`, and nowhere else.

use std::collections::{BTreeMap, BTreeSet};

use wire::Codec;
use wire::protocol::{Blob, CheckpointId, Incident, JobId, Join, Message, Settings, Start};

use crate::cluster::checkpoint_store::{self, RECORD};
use crate::cluster::disk::Disk;
use crate::cluster::errors::printable;
use crate::cluster::role::MAX_SERVERS;
use crate::error::Result;
use crate::metrics::MetricCounts;

/// Trainers give it for the sake of earlier releases, whose jobs it is a part of.
pub(crate) const SERVERS_SETTING: &str = "the number of servers";
const DIFFERENCES_NAMED: usize = 20;

wire::record! {
    #[derive(Clone, Default)]
    pub(super) struct JobRecord {
        /// Rises whenever the job starts or rolls back.
        pub generation: u64,
        pub identity: JobIdentity,
        pub commit: Option<CommittedCheckpoint>,
        /// The lead trainer and its summary, once the job's files are written.
        pub done: Option<(u32, Blob)>,
        ..
        /// Each trainer's `Join::data_version` at the commit. Empty if none had one.
        pub data_versions: Vec<Blob>,
        /// In pipelined mode, the weights that the trainers had pulled at the commit: the dense ones, and each one's rows.
        pub pulled_dense: Blob,
        pub pulled_rows: Vec<Blob>,
        /// The servers' endpoints at the commit, and at its best checkpoint.
        pub saved_on: Vec<String>,
        pub best_saved_on: Vec<String>,
        pub incidents: Vec<Incident>,
    }

    #[derive(Clone, Default, PartialEq)]
    pub(super) struct JobIdentity {
        pub settings: Settings,
        /// Each trainer's own settings and manifest.
        pub trainers: Vec<(Settings, Blob)>,
    }

    #[derive(Clone)]
    pub(super) struct CommittedCheckpoint {
        pub checkpoint: CheckpointId,
        pub best: Option<CheckpointId>,
        pub shared: Blob,
        pub positions: Vec<Blob>,
        pub totals: JobTotals,
    }

    #[derive(Clone, Default)]
    pub(super) struct JobTotals {
        /// A sync step counts as one batch for each trainer.
        pub batches: u64,
        pub examples: u64,
        pub seconds: f64,
        /// The metrics of the current pass.
        pub counts: MetricCounts,
    }
}

impl JobRecord {
    pub fn load(disk: &dyn Disk) -> Result<Self> {
        checkpoint_store::read_record(disk, RECORD)
            .map(|record| record.map(Self::upgraded).unwrap_or_default())
    }

    /// An earlier release recorded how many servers there were, and not where.
    pub fn upgraded(mut self) -> Self {
        let setting = self.identity.settings.iter().find(|(name, _)| name == SERVERS_SETTING);
        if let Some(count) = setting.and_then(|(_, count)| count.parse::<usize>().ok())
            && self.saved_on.is_empty()
        {
            self.saved_on = vec![String::new(); count.min(MAX_SERVERS)];
            self.best_saved_on = self.saved_on.clone();
        }
        self
    }

    pub fn checkpoint(&self) -> Option<CheckpointId> {
        self.commit.as_ref().map(|commit| commit.checkpoint)
    }

    /// Makes a change durable before it takes effect.
    pub fn update(&mut self, disk: &mut dyn Disk, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut updated = self.clone();
        change(&mut updated);
        updated.store(disk).map(|()| *self = updated)
    }

    pub fn store(&self, disk: &mut dyn Disk) -> Result<()> {
        checkpoint_store::write_record(disk, RECORD, self)
    }

    pub fn totals(&self) -> JobTotals {
        self.commit.as_ref().map(|commit| commit.totals.clone()).unwrap_or_default()
    }

    /// Gives each trainer's `Start` for the recorded generation. `terms` has what is not recorded.
    pub fn starts(&self, terms: Start) -> impl Fn(usize) -> Start {
        let (commit, own) =
            (self.commit.as_ref(), self.identity.trainers.iter().map(|(_, manifest)| manifest));
        let manifests: Vec<_> = own.clone().collect::<BTreeSet<_>>().into_iter().cloned().collect();
        let start = Start {
            job: self.identity.id(),
            generation: self.generation,
            manifest_indices: own.map(|own| manifests.partition_point(|other| other < own) as u32).collect(),
            manifests,
            checkpoint: commit.map(|commit| commit.checkpoint),
            best: commit.and_then(|commit| commit.best),
            shared: commit.map(|commit| commit.shared.clone()).unwrap_or_default(),
            saved_on: self.saved_on.clone(),
            best_saved_on: self.best_saved_on.clone(),
            pulled_dense: self.pulled_dense.clone(),
            ..terms
        };
        move |trainer| {
            let position = commit.and_then(|commit| commit.positions.get(trainer)).cloned();
            let [data_version, pulled_rows] = [&self.data_versions, &self.pulled_rows]
                .map(|all| all.get(trainer).cloned().unwrap_or_default());
            Start { position: position.unwrap_or_default(), data_version, pulled_rows, ..start.clone() }
        }
    }

    pub fn done_message(&self) -> Option<Message> {
        self.done.clone().map(|(lead, summary)| Message::Done { job: self.identity.id(), lead, summary })
    }
}

impl JobIdentity {
    pub fn id(&self) -> JobId {
        hmac_sha256::Hash::hash(&self.to_bytes())
    }

    /// How a trainer's settings differ from this job's.
    pub fn difference(&self, join: &Join) -> Option<String> {
        let own = self.trainers.get(join.trainer as usize).map_or(&[][..], |(settings, _)| settings);
        difference(&self.settings, &join.settings).or_else(|| difference(own, &join.own_settings))
    }
}

/// Those that make a job that job.
pub(super) fn lasting(settings: &[(String, String)]) -> Settings {
    settings.iter().filter(|(name, _)| name != SERVERS_SETTING).cloned().collect()
}

/// An option that is not given has no setting, so that a release with more options resumes an earlier one's job.
pub(super) fn difference(known: &[(String, String)], offered: &[(String, String)]) -> Option<String> {
    let (known, offered) = (&lasting(known), &lasting(offered));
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

#[test]
fn a_released_record_is_read_and_written_unchanged() {
    let file = include_bytes!("../../../tests/frozen/v1/unfinished/checkpoints/server-0/job.sculler");
    let bytes = crate::file::read_record(&mut &file[..]).unwrap();
    let record = JobRecord::from_bytes(&bytes).unwrap();
    assert!(record.totals().examples > 0 && record.to_bytes() == bytes);
}

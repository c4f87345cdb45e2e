//! Every message of the protocol. docs/protocol.md tells when each is sent, and how the protocol may grow.
//!
//! These types grow with it. Code outside sculler keeps compiling if it matches with `_` and `..`, and builds
//! records with `..Default::default()`. Below, the fields after a `;` or a line `..` are those that version 0.1.0
//! lacks: see `record!` and `choice!`.

pub use crate::array::Floats;
pub use crate::frame::put_message;
use crate::{choice, record};

/// Turns a stream's bytes back into messages.
pub type Decoder = crate::frame::Decoder<Message>;
/// Bytes that this crate does not look into.
pub type Blob = Vec<u8>;
/// A SHA-256 of everything that makes a job that job.
pub type JobId = [u8; 32];
/// Named values that two runs must share to be one job.
pub type Settings = Vec<(String, String)>;

choice! {
    #[derive(Clone, Debug, PartialEq)]
    #[non_exhaustive]
    pub enum Message {
        // The connection itself.
        1 => Hello { nonce: [u8; 16], has_token: bool, idle_timeout_ms: u64 },
        2 => Proof { mac: [u8; 32] },
        /// Says that the sender lives.
        3 => Heartbeat,
        4 => Probe,
        5 => Alive,
        /// The receiver is turned away. The sender's job goes on.
        6 => Refused { reason: String },
        /// The job has failed.
        7 => Abort { job: Option<JobId>, generation: u64, reason: String },

        // Membership.
        /// Opens a trainer's connection. It has no answer unless the receiver is not the expected server.
        10 => ExpectServer { server: u32, servers: u32 },
        11 => Join(join: Join),
        12 => Start(start: Start),
        13 => Attach(attach: Attach),
        /// Acknowledges a request that has no other answer.
        14 => Ack,
        /// The job is over, and its files are written.
        15 => Done { job: JobId, lead: u32, summary: Blob },
        /// Acknowledges `Done`. With `is_last`, every other server has acknowledged it and dropped its files.
        16 => Leave { job: JobId, is_last: bool },

        // Training and testing.
        20 => Step(step: Step),
        21 => Values(values: Values),
        /// Asks for weights to score with. Changes nothing.
        22 => Pull { keys: Vec<Vec<u64>>, with_dense: bool },

        // Barriers. Server 0 answers each request when every trainer has sent it.
        /// In pipelined mode it carries the weights of the batch at `position`, for a checkpoint to keep.
        30 => EnterBarrier { metrics: MetricUpdate, position: Blob; pulled_dense: Blob, pulled_rows: Blob },
        31 => BarrierEntered { lead: u32, checkpoint: CheckpointId, report: Report, absent: Vec<u32> },
        32 => TestCounts { counts: Blob },
        33 => TestFigures { figures: Blob, curves: Blob },
        34 => LeaveBarrier,
        35 => Finish { summary: Blob },
        /// Tells server 0 that long work on other servers goes on.
        36 => Working,

        // What the lead trainer asks for during a barrier.
        /// With `in_background`, a server may answer `Ack`, go on writing, and send `Written` in the end.
        40 => Save { checkpoint: CheckpointId; in_background: bool },
        41 => Saved { failure: Option<String> },
        42 => Commit { checkpoint: CheckpointId, best: Option<CheckpointId>, shared: Blob },
        /// Drops the checkpoint files that are older than a committed checkpoint, except for the best.
        /// Unless `job_continues`, a server that was asked to stop does so now.
        43 => Prune { committed: CheckpointId, best: Option<CheckpointId>; job_continues: bool },
        44 => Restore { checkpoint: CheckpointId },
        45 => Read { parameter: u32, from: u64, with_state: bool },
        46 => Piece { piece: Blob, next: Option<u64> },
        47 => Write { piece: Blob },
        /// Drops the file of a checkpoint that will never be committed.
        48 => Discard { checkpoint: CheckpointId; job_continues: bool },

        // `sculler status`.
        50 => GetStatus,
        51 => Status(status: Status),

        // The rendezvous.
        60 => Register(member: Member),
        /// Sent when everyone has come, and again whenever one is replaced.
        61 => Assignment(assignment: Assignment),

        // Publishing what has changed.
        /// The weights as they are now are published under this name. The server notes changes from here on.
        70 => MarkPublished { mark: Blob },
        71 => GetTableStatus,
        72 => TableStatus(status: TableStatus),
        /// As `Read` without state, of the rows that changed since the mark; for counters, of the deleted keys.
        73 => ReadChanges { parameter: u32, from: u64 },

        // Checkpoints that are written while training goes on.
        /// Has server 0 keep what `Commit` would store now.
        75 => PrepareCommit { checkpoint: CheckpointId, best: Option<CheckpointId>, shared: Blob },
        /// Has server 0 store it. It sends `Written` in the end.
        76 => BeginCommit { checkpoint: CheckpointId },
        77 => Written { checkpoint: CheckpointId, failure: Option<String> },
        /// Has the server do nothing else until it has sent the `Written` that it owes.
        78 => AwaitWritten,
        /// `Prune`, or else `Discard`, with no answer and no pause.
        79 => EndSave { checkpoint: CheckpointId, is_committed: bool, best: Option<CheckpointId> },

        // Finding checkpoints again, and copying them.
        /// From server 0 to the lead, which asks every other server and passes their answers on.
        80 => GetRecords,
        81 => Records(records: Records),
        /// Has a server fetch the copies that it is to hold. It sends `Written` in the end.
        82 => Copy { checkpoint: CheckpointId },
        /// From one server to another, which answers `Ack` or `Refused`. `skip` counts copies that proved damaged.
        83 => Fetch { job: JobId, file: CheckpointFile, skip: u32 },
        84 => FetchMore,
        /// Empty at the file's end.
        85 => Chunk { bytes: Blob },
        /// Has a server note on its disk that this checkpoint is committed. It sends `Written` in the end.
        86 => MarkCommitted { checkpoint: CheckpointId },

        // Replacing a trainer with no rollback.
        /// Comes before `LeaveBarrier`: what a replacement begins with once this barrier is over.
        90 => KeepState { state: Blob },
        /// Counts that stand for all `Step::scores` so far. It has no answer.
        91 => MergeCounts { counts: Blob },
        /// Follows the `Ack` of a replacement's `Attach`: the trainer's steps that have come in this generation,
        /// and how many have been answered. The last `kept` answers follow.
        92 => Replies { received: u64, answered: u64, kept: u32 },

        // From tag 128 on, messages that a reader may skip.
        /// From server 0 to every trainer.
        128 => Committed { job: JobId, checkpoint: CheckpointId },
        /// From server 0 to every trainer: those whose replacements the job waits for.
        129 => Awaiting { trainers: Vec<u32> },
        /// From server 0 to every trainer: the latest, oldest first.
        130 => Incidents { incidents: Vec<Incident> },
    }
}

choice! {
    /// When something recurs.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub enum Interval {
        #[default]
        0 => Never,
        /// By time, at an interval that server 0 fits to the job.
        1 => Auto,
        2 => Steps(steps: u64),
        3 => Millis(millis: u64),
    }
}

record! {
    /// Names a checkpoint. A later one is greater.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    pub struct CheckpointId {
        pub generation: u64,
        pub barrier: u64,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct CheckpointFile {
        pub checkpoint: CheckpointId,
        /// The server that saved it. Absent for the job's record.
        pub server: Option<u32>,
    }

    /// What one server knows of any job's last checkpoint.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Records {
        /// The one that it serves, or 0.
        pub generation: u64,
        pub committed: Vec<(JobId, CheckpointId)>,
        /// Records that a server 0 left on this host, and copies, whose checkpoints may never have been committed.
        pub originals: Vec<Blob>,
        pub copies: Vec<Blob>,
    }

    /// What server 0 has kept of a trainer, for its replacement.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Handover {
        /// Rises with each replacement in a generation, from 1.
        pub turn: u64,
        /// Of `KeepState`.
        pub state: Blob,
        /// Of its last few steps.
        pub positions: Vec<Blob>,
        /// Of its steps since its counts were last merged.
        pub scores: Vec<Blob>,
        /// For the lead: a checkpoint that was begun, and will never be committed.
        pub abandoned: Option<CheckpointId>,
    }

    /// A failure that the job has come through.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Incident {
        /// From which the job went on.
        pub step: u64,
        pub what: String,
        /// What it cost, where that is known.
        pub seconds: Option<f64>,
        pub repeated_steps: Option<u64>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Schedule {
        /// How many steps one trainer may run ahead of the slowest. Present only in async mode.
        pub staleness: Option<u64>,
        pub log: Interval,
        pub test: Interval,
        pub checkpoint: Interval,
        pub publish: Interval,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Join {
        pub trainer: u32,
        pub trainers: u32,
        /// When this process began, which tells it from another with the same id.
        pub incarnation: u64,
        pub endpoints: Vec<String>,
        /// What all trainers must agree on.
        pub settings: Settings,
        /// What this trainer must keep across restarts.
        pub own_settings: Settings,
        /// Handed to every trainer in `Start`.
        pub manifest: Blob,
        pub schedule: Schedule,
        pub fresh: bool,
        ..
        /// Stands for the contents of this trainer's data. Checkpoints keep it, but it is no part of the job's identity.
        pub data_version: Blob,
        /// Sync mode, but with two steps open.
        pub pipelined: bool,
        /// How many servers are to hold each checkpoint file. With 1 or more, this trainer answers `GetRecords`.
        pub copies: u32,
        /// Another process would read and compute just what this one does.
        pub replaceable: bool,
        /// Keeps generations from repeating when server 0 has lost its record.
        pub least_generation: u64,
        /// The last checkpoint that it knows of.
        pub committed: Option<(JobId, CheckpointId)>,
        /// After a lost generation: the step that it had reached, and what it lost.
        pub step: u64,
        pub lost: String,
        /// For how long the job has stood still. 0 if that is unknown.
        pub waited_millis: u64,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Start {
        pub job: JobId,
        pub generation: u64,
        /// The lowest trainer present.
        pub lead: u32,
        /// The distinct manifests, and for each trainer the index of its own among them.
        pub manifests: Vec<Blob>,
        pub manifest_indices: Vec<u32>,
        pub checkpoint: Option<CheckpointId>,
        pub best: Option<CheckpointId>,
        /// The trainers' common state that `Commit` stored, and this trainer's position then. Empty without a checkpoint.
        pub shared: Blob,
        pub position: Blob,
        pub fresh: bool,
        ..
        /// This trainer's `Join::data_version` when the checkpoint was made.
        pub data_version: Blob,
        /// Confirms `Join::pipelined`.
        pub pipelined: bool,
        /// What `EnterBarrier` carried when the checkpoint was made.
        pub pulled_dense: Blob,
        pub pulled_rows: Blob,
        /// The trainers that an async job goes on without.
        pub absent: Vec<u32>,
        /// Confirms `Join::copies`.
        pub copies: u32,
        /// The servers as they are now, and as they were at `checkpoint` and at `best`.
        pub endpoints: Vec<String>,
        pub saved_on: Vec<String>,
        pub best_saved_on: Vec<String>,
        /// Confirms `Join::replaceable`, if all trainers are.
        pub replaceable: bool,
        /// Present if the generation goes on, and the receiver replaces one of its trainers.
        pub handover: Option<Handover>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Attach {
        pub job: JobId,
        pub generation: u64,
        pub trainer: u32,
        pub trainers: u32,
        /// Also in pipelined mode.
        pub sync: bool,
        pub bf16: bool,
        pub spec: Blob,
        pub checkpoint: Option<CheckpointId>,
        pub best: Option<CheckpointId>,
        pub fresh: bool,
        ..
        /// As in `Start`.
        pub copies: u32,
        pub endpoints: Vec<String>,
        pub saved_on: Vec<String>,
        pub best_saved_on: Vec<String>,
        /// For how many of a trainer's last steps the answers are kept, for its replacement.
        pub kept_steps: u32,
        /// A replacement's `Handover::turn`.
        pub turn: u64,
    }

    /// One batch's gradients going out, with the keys of a later batch.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Step {
        /// For the oldest keys that have had no gradients yet.
        pub push: Option<Push>,
        /// Absent when the trainer has no batch.
        pub keys: Option<Vec<Vec<u64>>>,
        /// Asks for `Values::table_rows`.
        pub wants_table_rows: bool,
        /// For server 0 alone.
        pub progress: Option<TrainerProgress>,
        ..
        /// For server 0 to keep for a replacement: where the batch of `keys` was read, and what the metrics saw of
        /// the batch of `push`.
        pub position: Blob,
        pub scores: Blob,
    }

    /// Gradients, summed over a batch. It has no keys, since the server keeps those of the pull that it answers.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Push {
        /// Examples in the batch.
        pub rows: u32,
        pub dense: Floats,
        pub tables: Vec<Floats>,
        /// How often each key occurred, for the tables that admit ids by count.
        pub counts: Vec<Vec<u32>>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct TrainerProgress {
        /// The trainer has read all of its split in this pass.
        pub ended: bool,
        /// A process was asked to stop, and wants a checkpoint first.
        pub stopping: bool,
        pub fraction: Option<f64>,
        /// In async and pipelined mode, where the trainer would go on if it died now.
        pub position: Option<Blob>,
        pub metrics: Option<MetricUpdate>,
    }

    /// A trainer's metric counters.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct MetricUpdate {
        /// Since its last metric update.
        pub counts: Blob,
        /// Of its last few steps.
        pub window: Blob,
        /// In this pass.
        pub skipped_rows: u64,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Values {
        /// Updates that the weights have had. In pipelined mode, this counts the one that is on its way.
        pub updates: u64,
        pub dense: Floats,
        pub tables: Vec<Floats>,
        pub table_rows: Vec<u64>,
        /// How long the server worked on the step, as against waiting.
        pub work_seconds: f64,
        /// The server was asked to stop, and wants a checkpoint first.
        pub stopping: bool,
        /// From server 0 alone.
        pub job_progress: Option<JobProgress>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct JobProgress {
        pub step: u64,
        pub examples: u64,
        pub seconds: f64,
        /// The next `TrainerProgress` should carry a metric update.
        pub metrics_due: bool,
        pub report: Option<Report>,
        pub barrier: Option<BarrierRequest>,
    }

    /// Calls every trainer to a barrier, and says what for.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct BarrierRequest {
        pub pass_over: bool,
        pub test: bool,
        pub publish: bool,
        pub checkpoint: bool,
        /// Some process leaves after this barrier.
        pub stopping: bool,
    }

    /// The whole job's figures.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Report {
        pub step: u64,
        pub examples: u64,
        pub seconds: f64,
        pub skipped_rows: u64,
        pub figures: Blob,
        pub window: Blob,
        /// Absent trainers that had rows left in this pass, with the part of their split that they had read.
        pub unread: Vec<(u32, Option<f64>)>,
    }

    /// The lists have a number for each table.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct TableStatus {
        /// Of the last `MarkPublished`.
        pub mark: Option<Blob>,
        pub rows: Vec<u64>,
        /// Rows that were updated or added since the mark.
        pub changed: Vec<u64>,
        /// Keys that had rows then, and have none now.
        pub deleted: Vec<u64>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Status {
        pub server: u32,
        pub table_rows: Vec<(String, u64)>,
        pub store_bytes: u64,
        /// From server 0 alone, once a trainer has joined.
        pub job: Option<JobStatus>,
        ..
        pub incidents: Vec<Incident>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct JobStatus {
        pub phase: String,
        pub endpoints: Vec<String>,
        pub report: Report,
        pub steps_per_s: f64,
        pub examples_per_s: f64,
        /// The last checkpoint's step, and its age in seconds if this process made it.
        pub checkpoint: Option<(u64, Option<f64>)>,
        pub trainers: Vec<TrainerStatus>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct TrainerStatus {
        pub present: bool,
        pub batches: u64,
        /// Since it was last heard from.
        pub quiet_seconds: f64,
        /// Others wait for it now.
        pub awaited: bool,
        /// The part of recent time in which others waited for it.
        pub awaited_share: f64,
    }
}

record! {
    /// A process, as it introduces itself at the rendezvous.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Member {
        /// Stays the same when the process is restarted.
        pub name: String,
        /// The launcher's name for the job.
        pub job: Option<String>,
        pub rank: Option<u32>,
        pub ranks: u32,
        pub servers: Option<u32>,
        pub trains: bool,
        /// Where it serves, if it does.
        pub endpoint: Option<String>,
        /// The ids that it prefers.
        pub ids: RoleIds,
        /// It already works under those ids, and can take no others.
        pub is_assigned: bool,
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct RoleIds {
        pub server: Option<u32>,
        pub trainer: Option<u32>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Assignment {
        /// The receiver's.
        pub ids: RoleIds,
        pub trainers: u32,
        pub endpoints: Vec<String>,
    }
}

//! The messages as version 0.1.0 named them. Frozen: Rust has no alias for a field or a variant, so the old
//! names need their own types. They have the same bytes as those of `protocol`, which replaces them.
#![deprecated(note = "use the types of `sculler_wire::protocol`")]
#![allow(deprecated)]

use crate::{choice, record};

pub type Decoder = crate::frame::Decoder<Message>;

pub fn put_message(message: &Message, out: &mut Vec<u8>) {
    crate::frame::put_message(message, out);
}

pub type Blob = Vec<u8>;
pub type JobId = [u8; 32];
pub type Facts = Vec<(String, String)>;

choice! {
    #[derive(Clone, Debug, PartialEq)]
    pub enum Message {
        1 => Hello { nonce: [u8; 16], has_token: bool, patience_ms: u64 },
        2 => Proof { mac: [u8; 32] },
        3 => Beat,
        4 => Probe,
        5 => Alive,
        6 => Refused { reason: String },
        7 => Abort { job: Option<JobId>, epoch: u64, reason: String },

        10 => Greet { server: u32, servers: u32 },
        11 => Join(join: Join),
        12 => Start(start: Start),
        13 => Attach(attach: Attach),
        14 => Ready,
        15 => Done { job: JobId, lead: u32, summary: Blob },
        16 => Leave { job: JobId, is_last: bool },

        20 => Step(step: Step),
        21 => Values(values: Values),
        22 => Pull { keys: Vec<Vec<u64>>, with_dense: bool },

        30 => Pause { tally: Tally, position: Blob },
        31 => Paused { lead: u32, checkpoint: CheckpointId, report: Report, absent: Vec<u32> },
        32 => Score { sheet: Blob },
        33 => Scored { figures: Blob, curves: Blob },
        34 => Resume,
        35 => Finish { summary: Blob },
        36 => Working,

        40 => Save { checkpoint: CheckpointId },
        41 => Saved { failure: Option<String> },
        42 => Commit { checkpoint: CheckpointId, best: Option<CheckpointId>, shared: Blob },
        43 => Prune { committed: CheckpointId, best: Option<CheckpointId> },
        44 => Restore { checkpoint: CheckpointId },
        45 => Read { stream: u32, from: u64, with_state: bool },
        46 => Piece { piece: Blob, next: Option<u64> },
        47 => Write { piece: Blob },
        48 => Discard { checkpoint: CheckpointId },

        50 => Ask,
        51 => Status(status: Status),

        60 => Enrol(member: Member),
        61 => Roster(roster: Roster),
    }
}

choice! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub enum Every {
        #[default]
        0 => Never,
        1 => Auto,
        2 => Steps(steps: u64),
        3 => Millis(millis: u64),
    }
}

choice! {
    #[derive(Clone, Debug, PartialEq)]
    pub enum Floats {
        0 => F32(values: Vec<f32>),
        1 => Bf16(values: Vec<u16>),
    }
}

record! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    pub struct CheckpointId {
        pub epoch: u64,
        pub meeting: u64,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Schedule {
        pub staleness: Option<u64>,
        pub log: Every,
        pub test: Every,
        pub checkpoint: Every,
        pub publish: Every,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Join {
        pub trainer: u32,
        pub trainers: u32,
        pub incarnation: u64,
        pub endpoints: Vec<String>,
        pub facts: Facts,
        pub own_facts: Facts,
        pub holdings: Blob,
        pub schedule: Schedule,
        pub fresh: bool,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct Start {
        pub job: JobId,
        pub epoch: u64,
        pub lead: u32,
        pub holdings: Vec<Blob>,
        pub holders: Vec<u32>,
        pub checkpoint: Option<CheckpointId>,
        pub best: Option<CheckpointId>,
        pub shared: Blob,
        pub position: Blob,
        pub fresh: bool,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct Attach {
        pub job: JobId,
        pub epoch: u64,
        pub trainer: u32,
        pub trainers: u32,
        pub sync: bool,
        pub bf16: bool,
        pub spec: Blob,
        pub checkpoint: Option<CheckpointId>,
        pub best: Option<CheckpointId>,
        pub fresh: bool,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct Step {
        pub push: Option<Push>,
        pub keys: Option<Vec<Vec<u64>>>,
        pub census: bool,
        pub note: Option<Note>,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct Push {
        pub rows: u32,
        pub dense: Floats,
        pub tables: Vec<Floats>,
        pub counts: Vec<Vec<u32>>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Note {
        pub ended: bool,
        pub stopping: bool,
        pub fraction: Option<f64>,
        pub position: Option<Blob>,
        pub tally: Option<Tally>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Tally {
        pub sheet: Blob,
        pub window: Blob,
        pub skipped_rows: u64,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct Values {
        pub updates: u64,
        pub dense: Floats,
        pub tables: Vec<Floats>,
        pub table_rows: Vec<u64>,
        pub work_seconds: f64,
        pub stopping: bool,
        pub turn: Option<Turn>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Turn {
        pub step: u64,
        pub examples: u64,
        pub seconds: f64,
        pub tally_due: bool,
        pub report: Option<Report>,
        pub call: Option<Call>,
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Call {
        pub pass_over: bool,
        pub test: bool,
        pub publish: bool,
        pub checkpoint: bool,
        pub stopping: bool,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Report {
        pub step: u64,
        pub examples: u64,
        pub seconds: f64,
        pub skipped_rows: u64,
        pub figures: Blob,
        pub window: Blob,
        pub unread: Vec<(u32, Option<f64>)>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Status {
        pub server: u32,
        pub table_rows: Vec<(String, u64)>,
        pub store_bytes: u64,
        pub job: Option<JobStatus>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct JobStatus {
        pub phase: String,
        pub endpoints: Vec<String>,
        pub report: Report,
        pub steps_per_s: f64,
        pub examples_per_s: f64,
        pub checkpoint: Option<(u64, Option<f64>)>,
        pub trainers: Vec<TrainerStatus>,
    }

    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct TrainerStatus {
        pub present: bool,
        pub batches: u64,
        pub quiet_seconds: f64,
        pub awaited: bool,
        pub awaited_share: f64,
    }
}

record! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Member {
        pub name: String,
        pub job: Option<String>,
        pub rank: Option<u32>,
        pub ranks: u32,
        pub servers: Option<u32>,
        pub trains: bool,
        pub endpoint: Option<String>,
        pub place: Place,
        pub is_placed: bool,
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Place {
        pub server: Option<u32>,
        pub trainer: Option<u32>,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct Roster {
        pub place: Place,
        pub trainers: u32,
        pub endpoints: Vec<String>,
    }
}

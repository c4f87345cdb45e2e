//! The options of a training job. A field of `Options` is all that a new one needs: it is the flag, its help and
//! its default. Name it in `NET_DEFAULTS` too if a net may set it, and in `settings` if it bears on the result.

pub(crate) mod values;

use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use wire::protocol::Interval;

use crate::data::{DataSource, FileSharing, Join};
use crate::math::Precision;
use crate::ops::{ArgumentKind, Arguments, Bounds, Parameter};

/// What a trainer is asked to do.
#[derive(Clone, Debug, PartialEq, FromArgs, ArgsInfo)]
pub(crate) struct Options {
    /// the rows to learn from
    #[argh(option, arg_name = "DATA")]
    pub train_data: Vec<String>,
    /// rows to test on (default: none)
    #[argh(option, arg_name = "DATA")]
    pub test_data: Vec<String>,
    /// rows that decide which model is the best (default: none)
    #[argh(option, arg_name = "DATA")]
    pub valid_data: Vec<String>,
    /// instead of --valid-data: the part of the training rows to set aside (default: the net's, or none)
    #[argh(option, arg_name = "FRACTION", from_str_fn(values::fraction))]
    pub holdout: Option<f64>,
    /// the metric whose best model is kept (default: the net's)
    #[argh(option, arg_name = "METRIC")]
    pub early_stop: Option<String>,
    /// how many validations without a better model end the run (default: the net's)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    pub patience: Option<u64>,
    /// auto splits a file among the trainers that hold it; split and own say that all share the files, or
    /// that each has its own (default: auto)
    #[argh(option, arg_name = "HOW", default = "FileSharing::Auto", from_str_fn(values::sharing))]
    pub shard: FileSharing,
    /// the folder for the model, checkpoints and report (default: sculler-out)
    #[argh(option, arg_name = "DIR", default = "PathBuf::from(\"sculler-out\")")]
    pub out: PathBuf,

    /// passes over the data; 0 saves the initial weights (default: the net's)
    #[argh(option, arg_name = "N")]
    pub passes: Option<u64>,
    /// rows in a step, for each trainer (default: the net's)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    pub batch_size: Option<usize>,
    /// rows that are shuffled together; 0 keeps their order (default: the net's)
    #[argh(option, arg_name = "N")]
    pub shuffle_buffer: Option<usize>,
    /// steps between tests; 0 tests after each pass (default: the net's, or 0)
    #[argh(option, arg_name = "STEPS")]
    pub test_every: Option<u64>,
    /// steps between log lines; 0 logs by time (default: the net's, or 0)
    #[argh(option, arg_name = "STEPS")]
    pub log_every: Option<u64>,
    /// picks the first weights and the order of rows (default: the net's, or 0)
    #[argh(option, arg_name = "N")]
    pub seed: Option<u64>,
    /// changes speed, never results (default: CPU_NUM, or all cores)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    pub threads: Option<usize>,
    /// write each thread's tasks in the first 250 steps, for Perfetto
    #[argh(option, arg_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// of the products in dense layers: f32 or bf16 (default: f32)
    #[argh(option, arg_name = "TYPE", default = "Precision::F32", from_str_fn(values::precision))]
    pub precision: Precision,

    /// sync, pipelined or async (default: sync)
    #[argh(option, arg_name = "MODE", from_str_fn(mode))]
    pub mode: Option<UpdateMode>,
    /// in async mode, how many steps a trainer may run ahead of the slowest (default: 8)
    #[argh(option, arg_name = "K")]
    pub staleness: Option<u64>,
    /// of weights and gradients on the network: f32 or bf16 (default: f32)
    #[argh(option, arg_name = "TYPE", default = "Precision::F32", from_str_fn(values::precision))]
    pub wire: Precision,
    /// how long a peer may be silent or missing before the job fails (default: 2m)
    #[argh(option, arg_name = "TIME", default = "Duration::from_secs(120)", from_str_fn(values::duration))]
    pub timeout: Duration,
    /// a file with the job's shared secret (default: SCULLER_TOKEN, or none)
    #[argh(option, arg_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// listen beyond loopback without a token (default: off)
    #[argh(switch)]
    pub insecure: bool,

    /// a folder on a fast local disk, for the rows that exceed --table-memory (default: none)
    #[argh(option, arg_name = "DIR")]
    pub table_dir: Option<PathBuf>,
    /// how much of its tables' rows each server keeps in memory, such as 500MB or 64GB (default: all)
    #[argh(option, arg_name = "SIZE", from_str_fn(values::size))]
    pub table_memory: Option<u64>,

    /// steps or time between checkpoints; 0 for only those of a stop and of the best model (default: by time)
    #[argh(option, arg_name = "STEPS|TIME", default = "Interval::Auto", from_str_fn(values::interval))]
    pub checkpoint_every: Interval,
    /// how many servers hold each checkpoint file, so that the job outlives lost disks (default: 1)
    #[argh(option, arg_name = "N", default = "1", from_str_fn(values::positive))]
    pub copies: u32,
    /// discard the unfinished run of another job in --out (default: off)
    #[argh(switch)]
    pub fresh: bool,
    /// continue from the state of the run in this folder (default: none)
    #[argh(option, arg_name = "DIR")]
    pub init_from: Option<PathBuf>,
    /// with --init-from: layers, tables and inputs that it lacks start fresh (default: off)
    #[argh(switch)]
    pub allow_new: bool,
    /// layers that do not learn (default: none)
    #[argh(option, arg_name = "A,B")]
    pub freeze: Vec<String>,
    /// start a table's rows from lines of an id, a tab and a vector; repeat the flag for more (default: none)
    #[argh(option, arg_name = "NAME=FILE", from_str_fn(values::named_file))]
    pub load_table: Vec<(String, String)>,
    /// keep training as files arrive in the folder of --train-data (default: off)
    #[argh(switch)]
    pub follow: bool,
    /// steps or time between the models and deltas in OUT/published (default: none)
    #[argh(option, arg_name = "STEPS|TIME", default = "Interval::Never", from_str_fn(values::interval))]
    pub export_every: Interval,
}

/// How every command that reads rows reads them.
#[derive(Clone, Debug, Default, FromArgs, ArgsInfo)]
pub(crate) struct InputOptions {
    /// a shell command that gets each file on stdin and prints its rows (default: none)
    #[argh(option, arg_name = "COMMAND")]
    pub pipe_command: Option<String>,
    /// how many bad rows to skip before stopping (default: 0)
    #[argh(option, arg_name = "N", default = "0")]
    pub max_bad_rows: u64,
    /// add FILE's other columns to each row with the same COLUMN; repeat the flag for more (default: none)
    #[argh(option, arg_name = "COLUMN=FILE")]
    pub join: Vec<Join>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum UpdateMode {
    Sync,
    Pipelined,
    Async,
}

fn mode(text: &str) -> Result<UpdateMode, String> {
    values::one_of(
        text,
        &[("sync", UpdateMode::Sync), ("pipelined", UpdateMode::Pipelined), ("async", UpdateMode::Async)],
    )
}

/// The arguments of a net's `defaults(...)`, in the order of its canonical text.
pub(crate) static NET_DEFAULTS: &[Parameter] = &[
    count("batch_size", 1, 1 << 20),
    count("passes", 0, u64::MAX),
    count("shuffle_buffer", 0, u64::MAX),
    count("test_every", 0, u64::MAX),
    count("log_every", 0, u64::MAX),
    count("seed", 0, u64::MAX),
    Parameter::new("holdout", ArgumentKind::Number(Bounds::BelowOne)).optional(),
    Parameter::new("early_stop", ArgumentKind::Text).optional(),
    count("patience", 1, u64::MAX),
];

const fn count(name: &'static str, min: u64, max: u64) -> Parameter {
    Parameter::new(name, ArgumentKind::Whole(min, max)).optional()
}

impl Options {
    /// Takes what was not given from the arguments of a net's `defaults(...)`.
    pub fn or_net_defaults(self, net: &Arguments) -> Self {
        let whole = |name| net.get(name).whole();
        Self {
            batch_size: self.batch_size.or(whole("batch_size").map(|rows| rows as usize)),
            passes: self.passes.or(whole("passes")),
            shuffle_buffer: self.shuffle_buffer.or(whole("shuffle_buffer").map(|rows| rows as usize)),
            test_every: self.test_every.or(whole("test_every")),
            log_every: self.log_every.or(whole("log_every")),
            seed: self.seed.or(whole("seed")),
            holdout: self.holdout.or(net.get("holdout").number()),
            early_stop: self.early_stop.or(net.get("early_stop").text().map(String::from)),
            patience: self.patience.or(whole("patience")),
            ..self
        }
    }

    /// The part of a job's identity that its options make up. Checkpoints store it, so a new option goes last,
    /// and has no value here while it is at its default.
    pub fn settings(&self, input: &InputOptions) -> Vec<(&'static str, Option<String>)> {
        let text = |value: &dyn ToString| Some(value.to_string());
        let early_stop = |metric| format!("{metric} with patience {}", self.patience());
        // Hosts may keep a joined file under different paths. A checkpoint notes its contents.
        let keys: Vec<&str> = input.join.iter().map(|join| join.column.as_str()).collect();
        vec![
            ("--passes", text(&self.passes())),
            ("--batch-size", text(&self.batch_size())),
            ("--shuffle-buffer", text(&self.shuffle_buffer())),
            ("--seed", text(&self.seed())),
            ("--test-every", text(&self.test_every())),
            ("--shard", text(&format!("{:?}", self.shard).to_lowercase())),
            ("--holdout", self.holdout.map(|fraction| fraction.to_string())),
            ("--early-stop", self.early_stop.as_ref().map(early_stop)),
            ("--mode", self.is_pipelined().then(|| "pipelined".into())),
            ("--staleness", self.staleness().map(|steps| steps.to_string())),
            ("--precision", text(&self.precision.name())),
            ("--wire", text(&self.wire.name())),
            ("--pipe-command", input.pipe_command.clone()),
            ("--follow", self.follow.then(|| "given".into())),
            ("--freeze", (!self.freeze.is_empty()).then(|| self.freeze.join(","))),
            ("--join", (!keys.is_empty()).then(|| keys.join(","))),
        ]
    }

    pub fn passes(&self) -> u64 {
        self.passes.unwrap_or(1)
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size.unwrap_or(1024)
    }

    pub fn shuffle_buffer(&self) -> usize {
        self.shuffle_buffer.unwrap_or(100_000)
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    pub fn test_every(&self) -> u64 {
        self.test_every.unwrap_or(0)
    }

    pub fn patience(&self) -> u64 {
        self.patience.unwrap_or(3)
    }

    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(values::all_cores)
    }

    pub fn is_pipelined(&self) -> bool {
        self.mode == Some(UpdateMode::Pipelined)
    }

    /// Present only in async mode.
    pub fn staleness(&self) -> Option<u64> {
        (self.mode == Some(UpdateMode::Async)).then(|| self.staleness.unwrap_or(8))
    }
}

/// The options of a command line without flags.
impl Default for Options {
    fn default() -> Self {
        Self::from_args(&["train"], &[]).expect("no option is required")
    }
}

impl InputOptions {
    pub fn source(&self, patterns: &[String]) -> DataSource {
        let Self { pipe_command, max_bad_rows, join } = self.clone();
        DataSource { patterns: patterns.to_vec(), pipe_command, max_bad_rows, joins: join }
    }
}

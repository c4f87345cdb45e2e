use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use log::info;
use wire::protocol::Interval;

use super::values;
use crate::cluster::role::{self, Role, RoleKind};
use crate::data::{DataSource, FileSharing};
use crate::error::{Error, Result};
use crate::init::{self, Preset};
use crate::math::Precision;
use crate::train::{
    DEFAULT_OUT, DEFAULT_STALENESS, DEFAULT_TIMEOUT, NET_FILE, NetSource, Options, require_data,
};

/// Trains a model, alone or as one process of a cluster.
#[derive(argh::FromArgs, argh::ArgsInfo)]
#[argh(
    example = "{command_name} --train-data clicks.csv --label clicked",
    example = "{command_name} --net ctr-dnn.net --train-data 'day-1/*.tsv' --test-data day-2.tsv",
    note = "DATA is a file, a folder, a glob or - for standard input; repeat the flag for more. {{id}} in it\n\
            stands for the trainer's id. A TIME has a unit, as in 30s or 5m.\n\n\
            Paddle's --train_data_path, --test_data_path, --num_passes, --model_output_dir and --cpu_count\n\
            are accepted too, and so are its environment variables."
)]
pub(super) struct Args {
    /// the net file (default: that of --init-from, or the built-in ctr-dnn for data in Criteo's layout)
    #[argh(option, arg_name = "FILE")]
    pub net: Option<PathBuf>,
    /// instead of --net: the column to predict. A net is written as by `init`, and saved in --out
    #[argh(option, arg_name = "COLUMN")]
    label: Option<String>,
    /// with --label: lr, fm, dnn, wide-deep, deepfm, dcn or two-tower (default: wide-deep)
    #[argh(option, arg_name = "NAME", from_str_fn(values::preset))]
    preset: Option<Preset>,
    /// with --label: the names of the columns (default: those of the header)
    #[argh(option, arg_name = "A,B")]
    columns: Vec<String>,
    /// with --label: columns that hold ids, though they look like numbers (default: guessed)
    #[argh(option, arg_name = "A,B")]
    ids: Vec<String>,
    /// with --label: columns to leave out (default: none)
    #[argh(option, arg_name = "A,B")]
    ignore: Vec<String>,

    /// the rows to learn from
    #[argh(option, arg_name = "DATA")]
    train_data: Vec<String>,
    /// rows to test on (default: none)
    #[argh(option, arg_name = "DATA")]
    test_data: Vec<String>,
    /// rows that decide which model is the best (default: none)
    #[argh(option, arg_name = "DATA")]
    valid_data: Vec<String>,
    /// instead of --valid-data: the part of the training rows to set aside (default: the net's, or none)
    #[argh(option, arg_name = "FRACTION", from_str_fn(fraction))]
    holdout: Option<f64>,
    /// the metric whose best model is kept (default: the net's)
    #[argh(option, arg_name = "METRIC")]
    early_stop: Option<String>,
    /// how many validations without a better model end the run (default: the net's)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    patience: Option<u64>,
    /// auto splits a file among the trainers that hold it; split and own say that all share the files, or
    /// that each has its own (default: auto)
    #[argh(option, arg_name = "HOW", default = "FileSharing::Auto", from_str_fn(sharing))]
    shard: FileSharing,
    /// a shell command that gets each file on stdin and prints its rows (default: none)
    #[argh(option, arg_name = "COMMAND")]
    pipe_command: Option<String>,
    /// how many bad rows to skip before stopping (default: 0)
    #[argh(option, arg_name = "N", default = "0")]
    max_bad_rows: u64,
    /// the folder for the model, checkpoints and report (default: sculler-out)
    #[argh(option, arg_name = "DIR", default = "DEFAULT_OUT.into()")]
    pub out: PathBuf,

    /// passes over the data; 0 saves the initial weights (default: the net's)
    #[argh(option, arg_name = "N")]
    passes: Option<u64>,
    /// rows in a step, for each trainer (default: the net's)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    batch_size: Option<usize>,
    /// rows that are shuffled together; 0 keeps their order (default: the net's)
    #[argh(option, arg_name = "N")]
    shuffle_buffer: Option<usize>,
    /// steps between tests; 0 tests after each pass (default: the net's, or 0)
    #[argh(option, arg_name = "STEPS")]
    test_every: Option<u64>,
    /// steps between log lines; 0 logs by time (default: the net's, or 0)
    #[argh(option, arg_name = "STEPS")]
    log_every: Option<u64>,
    /// picks the first weights and the order of rows (default: the net's, or 0)
    #[argh(option, arg_name = "N")]
    seed: Option<u64>,
    /// changes speed, never results (default: CPU_NUM, or all cores)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    threads: Option<usize>,
    /// of the products in dense layers: f32 or bf16 (default: f32)
    #[argh(option, arg_name = "TYPE", default = "Precision::F32", from_str_fn(float_type))]
    precision: Precision,

    /// how many trainers the job has; without a role, they all run in this process (default: 1)
    #[argh(option, arg_name = "N")]
    trainers: Option<usize>,
    /// pserver, trainer or both (default: from the environment, or a local run)
    #[argh(option, arg_name = "ROLE")]
    role: Option<RoleKind>,
    /// every server, in the same order for every process (default: from the environment)
    #[argh(option, arg_name = "H:P,H:P")]
    endpoints: Option<String>,
    /// the endpoint by which the others know this server (default: from the environment, or the only one)
    #[argh(option, arg_name = "H:P")]
    current_endpoint: Option<String>,
    /// which trainer this is, from 0 (default: from the environment, or the only one)
    #[argh(option, arg_name = "I")]
    trainer_id: Option<usize>,
    /// the address that this server binds (default: its endpoint)
    #[argh(option, arg_name = "H:P")]
    listen: Option<String>,
    /// instead of --endpoints: where rank 0 listens for the others (default: PADDLE_MASTER)
    #[argh(option, arg_name = "H:P")]
    coordinator: Option<String>,
    /// with --coordinator: the first N ranks serve and the others train (default: every rank does both)
    #[argh(option, arg_name = "N")]
    servers: Option<usize>,
    /// sync or async (default: sync)
    #[argh(option, arg_name = "MODE", from_str_fn(is_async))]
    mode: Option<bool>,
    /// in async mode, how many steps a trainer may run ahead of the slowest (default: 8)
    #[argh(option, arg_name = "K")]
    staleness: Option<u64>,
    /// of weights and gradients on the network: f32 or bf16 (default: f32)
    #[argh(option, arg_name = "TYPE", default = "Precision::F32", from_str_fn(float_type))]
    wire: Precision,
    /// how long a peer may be silent or missing before the job fails (default: 2m)
    #[argh(option, arg_name = "TIME", default = "DEFAULT_TIMEOUT", from_str_fn(values::duration))]
    timeout: Duration,
    /// a file with the job's shared secret (default: SCULLER_TOKEN, or none)
    #[argh(option, arg_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// listen beyond loopback without a token (default: off)
    #[argh(switch)]
    pub insecure: bool,

    /// steps or time between checkpoints; 0 for only those of a stop and of the best model (default: by time)
    #[argh(option, arg_name = "STEPS|TIME", from_str_fn(every))]
    checkpoint_every: Option<Interval>,
    /// discard the unfinished run of another job in --out (default: off)
    #[argh(switch)]
    fresh: bool,
    /// continue from the state of the run in this folder (default: none)
    #[argh(option, arg_name = "DIR")]
    init_from: Option<PathBuf>,
    /// keep training as files arrive in the folder of --train-data (default: off)
    #[argh(switch)]
    follow: bool,
    /// steps or time between the models and deltas in OUT/published (default: none)
    #[argh(option, arg_name = "STEPS|TIME", from_str_fn(every))]
    export_every: Option<Interval>,
    /// end stdout with the summary as a line of JSON (default: off)
    #[argh(switch)]
    json: bool,

    /// from Paddle: 1 trains alone, and 0 demands a role (default: as the role says)
    #[argh(option, arg_name = "0|1", from_str_fn(bit))]
    is_local: Option<bool>,
    /// from Paddle: 1 demands a role (default: 0)
    #[argh(option, arg_name = "0|1", default = "false", from_str_fn(bit))]
    cloud_train: bool,
    /// from Paddle: --mode async (default: off)
    #[argh(switch)]
    async_mode: bool,
    /// from Paddle: the built-in net's `dim` (default: 10)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    embedding_size: Option<usize>,
    /// from Paddle: the built-in net's `buckets` (default: none, so that the table grows)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    sparse_feature_dim: Option<u64>,
    /// from Paddle: has no effect
    #[argh(switch)]
    no_split_var: bool,
    /// from Paddle: has no effect
    #[argh(switch)]
    enable_ce: bool,

    /// set by `launch`: standard input is its lifeline, and so many processes share the cores
    #[argh(option, hidden_help, from_str_fn(values::positive))]
    launched: Option<usize>,
}

fn fraction(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|part| (0.0..1.0).contains(part))
        .ok_or("expected a number between 0 and 1".into())
}

fn sharing(text: &str) -> Result<FileSharing, String> {
    values::one_of(
        text,
        &[("auto", FileSharing::Auto), ("split", FileSharing::Split), ("own", FileSharing::Own)],
    )
}

fn float_type(text: &str) -> Result<Precision, String> {
    values::one_of(text, &[("f32", Precision::F32), ("bf16", Precision::Bf16)])
}

fn is_async(text: &str) -> Result<bool, String> {
    values::one_of(text, &[("sync", false), ("async", true)])
}

fn bit(text: &str) -> Result<bool, String> {
    values::one_of(text, &[("0", false), ("1", true)])
}

fn every(text: &str) -> Result<Interval, String> {
    match text.parse() {
        Ok(0) => Ok(Interval::Never),
        Ok(steps) => Ok(Interval::Steps(steps)),
        Err(_) => values::duration(text).map(|time| Interval::Millis(time.as_millis() as u64)),
    }
}

pub(super) fn run(args: Args) -> Result<()> {
    if args.launched.is_some() {
        crate::launch::obey_control_pipe()?;
    }
    let (role, json) = (args.role()?, args.json);
    let options = args.options(&role)?;
    crate::os::catch_stop_signals();
    let mut views = crate::train::Views::with_bar();
    match crate::train::run(options, &role, &mut |trainer, event| views.show(trainer, event))? {
        Some(progress) if json => super::terminal::print(progress.summary()),
        _ => Ok(()),
    }
}

impl Args {
    pub fn reads_stdin(&self) -> bool {
        [&self.train_data, &self.test_data, &self.valid_data].into_iter().flatten().any(|data| data == "-")
    }

    fn role(&self) -> Result<Role> {
        let flags = role::RoleFlags {
            role: self.role,
            endpoints: self.endpoints.clone(),
            current_endpoint: self.current_endpoint.clone(),
            trainer_id: self.trainer_id,
            trainers: self.trainers,
            listen: self.listen.clone(),
            coordinator: self.coordinator.clone(),
            servers: self.servers,
            local: if self.cloud_train { Some(false) } else { self.is_local },
        };
        let text = |word: OsString| word.to_string_lossy().into_owned();
        let (role, origin) =
            role::resolve(&flags, &env::vars_os().map(|(name, value)| (text(name), text(value))).collect())?;
        info!("role: {role}, from {origin}");
        Ok(role)
    }

    fn threads(&self) -> Result<usize> {
        let threads = match (self.threads, env::var("CPU_NUM").ok().filter(|text| !text.is_empty())) {
            (Some(threads), _) => threads,
            (None, Some(text)) => {
                values::positive(&text).map_err(|why| Error::input(format!("CPU_NUM is {text:?}: {why}")))?
            }
            (None, None) => {
                (thread::available_parallelism().map_or(1, usize::from) / self.launched.unwrap_or(1)).max(1)
            }
        };
        Ok(threads)
    }

    fn staleness(&self) -> Result<Option<u64>> {
        match (self.mode.unwrap_or(self.async_mode), self.async_mode, self.staleness) {
            (true, _, staleness) => Ok(Some(staleness.unwrap_or(DEFAULT_STALENESS))),
            (false, true, _) => Err(Error::input("--async_mode contradicts --mode sync; drop one of them")),
            (false, false, Some(_)) => Err(Error::input("--staleness needs --mode async")),
            (false, false, None) => Ok(None),
        }
    }

    fn net(&self, role: &Role) -> Result<NetSource> {
        let (dim, buckets) = (self.embedding_size, self.sparse_feature_dim);
        if (dim.is_some() || buckets.is_some()) && (self.net.is_some() || self.label.is_some()) {
            return Err(Error::input(
                "--embedding_size and --sparse_feature_dim shape only the built-in net; in a net file, set dim= and buckets=",
            ));
        }
        let guides_init = self.preset.is_some()
            || [&self.columns, &self.ids, &self.ignore].iter().any(|flag| !flag.is_empty());
        match (&self.net, &self.label) {
            (Some(_), Some(_)) => {
                Err(Error::input("--net and --label are two ways to give the model; drop one of them"))
            }
            (_, None) if guides_init => {
                Err(Error::input("--preset, --columns, --ids and --ignore need --label"))
            }
            (Some(path), None) => Ok(NetSource::File(path.clone())),
            (None, None) => Ok(NetSource::Default { dim, buckets }),
            (None, Some(label)) => self.guess_net(label, role),
        }
    }

    fn guess_net(&self, label: &str, role: &Role) -> Result<NetSource> {
        if !role.trains() {
            return Ok(NetSource::Default { dim: None, buckets: None });
        }
        require_data(&self.train_data)?;
        if self.init_from.is_some() {
            return Err(Error::input(
                "--label would guess a new net, whose scales and ranges do not fit the weights of --init-from; \
                 drop it to go on with that run's net",
            ));
        }
        // A followed folder changes, and a restart must find the same job.
        let earlier = self.out.join(NET_FILE);
        if self.follow && !self.fresh && earlier.exists() {
            info!("going on with {}; --fresh guesses a net again", earlier.display());
            return Ok(NetSource::File(earlier));
        }
        let request = init::Request {
            label: label.into(),
            preset: self.preset,
            columns: values::names(&self.columns)?,
            ids: values::names(&self.ids)?,
            ignore: values::names(&self.ignore)?,
        };
        Ok(NetSource::Text { text: init::write_net(&self.source(&self.train_data), &request)?, save: true })
    }

    fn source(&self, patterns: &[String]) -> DataSource {
        DataSource {
            patterns: patterns.to_vec(),
            pipe_command: self.pipe_command.clone(),
            max_bad_rows: self.max_bad_rows,
        }
    }

    fn options(self, role: &Role) -> Result<Options> {
        for (flag, given) in [("--no_split_var", self.no_split_var), ("--enable_ce", self.enable_ce)] {
            if given {
                info!("{flag} has no effect in sculler");
            }
        }
        Ok(Options {
            net: self.net(role)?,
            train_data: self.source(&self.train_data),
            test_data: self.source(&self.test_data),
            valid_data: self.source(&self.valid_data),
            threads: self.threads()?,
            staleness: self.staleness()?,
            shard: self.shard,
            holdout: self.holdout,
            early_stop: self.early_stop,
            patience: self.patience,
            out: self.out,
            passes: self.passes,
            batch_size: self.batch_size,
            shuffle_buffer: self.shuffle_buffer,
            test_every: self.test_every,
            log_every: self.log_every,
            seed: self.seed,
            precision: self.precision,
            wire: self.wire,
            checkpoint_every: self.checkpoint_every.unwrap_or(Interval::Auto),
            fresh: self.fresh,
            init_from: self.init_from,
            follow: self.follow,
            export_every: self.export_every.unwrap_or(Interval::Never),
            timeout: self.timeout,
            token_file: self.token_file,
            insecure: self.insecure,
        })
    }
}

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use log::info;

use super::flags::And;
use super::init::GuessFlags;
use super::values;
use crate::cluster::role::{self, Role, RoleFlags, RoleKind};
use crate::error::{Error, Result};
use crate::init;
use crate::options::{InputOptions, Options, UpdateMode};
use crate::train::{self, JobConfig, NET_FILE, NetSource, Views, require_data};

pub(super) type TrainFlags = And<And<Args, GuessFlags>, And<And<Options, InputOptions>, ProcessFlags>>;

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
}

/// What one process does in the job, and Paddle's flags.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct ProcessFlags {
    /// end stdout with the summary as a line of JSON (default: off)
    #[argh(switch)]
    json: bool,
    /// the exit status after a stop by a signal, for schedulers that read 0 as done (default: 0)
    #[argh(option, default = "0", arg_name = "N")]
    pub stop_status: u8,

    /// how many trainers the job has; they all run in this process, or are spread over its ranks (default: 1)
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
    /// which trainer this is, from 0; or several, as in 0-3 (default: from the environment, or the only one)
    #[argh(option, arg_name = "I", from_str_fn(role::trainer_ids))]
    trainer_id: Option<Range<usize>>,
    /// the address that this server binds (default: its endpoint)
    #[argh(option, arg_name = "H:P")]
    listen: Option<String>,
    /// instead of --endpoints: where rank 0 listens for the others (default: from the environment)
    #[argh(option, arg_name = "H:P")]
    coordinator: Option<String>,
    /// with --coordinator: the first N ranks serve and the others train (default: every rank does both)
    #[argh(option, arg_name = "N")]
    servers: Option<usize>,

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

    /// set by `launch`: standard input is its control pipe, and so many processes share the cores
    #[argh(option, hidden_help, from_str_fn(values::positive))]
    launched: Option<usize>,
}

fn bit(text: &str) -> Result<bool, String> {
    values::one_of(text, &[("0", false), ("1", true)])
}

pub(super) fn run(flags: TrainFlags) -> Result<ExitCode> {
    let And(And(Args { net }, guess), And(And(mut options, input), args)) = flags;
    if args.launched.is_some() {
        crate::launch::obey_control_pipe()?;
    }
    let role = args.role()?;
    for (flag, given) in [("--no_split_var", args.no_split_var), ("--enable_ce", args.enable_ce)] {
        if given {
            info!("{flag} has no effect in sculler");
        }
    }
    let request = guess.request()?;
    let mut net = args.net(net, request.is_some())?;
    if let Some(request) = request.filter(|_| role.trains()) {
        net = guess_net(&request, &options, &input)?;
    }
    options.threads = options.threads.map_or_else(|| args.default_threads(), Ok).map(Some)?;
    options.mode = Some(args.mode(&options)?);
    crate::os::catch_stop_signals();
    let mut views = Views::for_terminal(args.launched.is_some());
    let config = JobConfig { net, options, input };
    let progress = train::run(config, &role, &mut |trainer, job, event| views.show(trainer, job, event))?;
    if let Some(progress) = progress.as_ref().filter(|_| args.json) {
        super::terminal::print(train::json_line(&progress.summary()))?;
    }
    let is_stopped = progress.map_or_else(crate::os::stop_requested, |progress| progress.stopped);
    Ok(if is_stopped { args.stop_status.into() } else { ExitCode::SUCCESS })
}

pub(super) fn variables() -> BTreeMap<String, String> {
    let text = |word: OsString| word.to_string_lossy().into_owned();
    env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

impl ProcessFlags {
    fn role(&self) -> Result<Role> {
        let flags = RoleFlags {
            role: self.role,
            endpoints: self.endpoints.clone(),
            current_endpoint: self.current_endpoint.clone(),
            trainer_id: self.trainer_id.clone(),
            trainers: self.trainers,
            listen: self.listen.clone(),
            coordinator: self.coordinator.clone(),
            servers: self.servers,
            local: if self.cloud_train { Some(false) } else { self.is_local },
        };
        let (role, origin) = role::resolve(&flags, &variables())?;
        info!("role: {role}, from {origin}");
        Ok(role)
    }

    fn default_threads(&self) -> Result<usize> {
        match env::var("CPU_NUM").ok().filter(|text| !text.is_empty()) {
            Some(text) => {
                values::positive(&text).map_err(|why| Error::input(format!("CPU_NUM is {text:?}: {why}")))
            }
            None => Ok((values::all_cores() / self.launched.unwrap_or(1)).max(1)),
        }
    }

    fn mode(&self, options: &Options) -> Result<UpdateMode> {
        match options.mode.unwrap_or(if self.async_mode { UpdateMode::Async } else { UpdateMode::Sync }) {
            UpdateMode::Async => Ok(UpdateMode::Async),
            mode if self.async_mode => {
                let name = if mode == UpdateMode::Sync { "sync" } else { "pipelined" };
                Err(Error::input(format!("--async_mode contradicts --mode {name}; drop one of them")))
            }
            _ if options.staleness.is_some() => Err(Error::input("--staleness needs --mode async")),
            mode => Ok(mode),
        }
    }

    /// The net that the flags name, unless it is to be guessed.
    fn net(&self, file: Option<PathBuf>, is_guessed: bool) -> Result<NetSource> {
        let (dim, buckets) = (self.embedding_size, self.sparse_feature_dim);
        if (dim.is_some() || buckets.is_some()) && (file.is_some() || is_guessed) {
            return Err(Error::input(
                "--embedding_size and --sparse_feature_dim shape only the built-in net; in a net file, set dim= and buckets=",
            ));
        }
        if file.is_some() && is_guessed {
            return Err(Error::input("--net and --label are two ways to give the model; drop one of them"));
        }
        Ok(file.map_or(NetSource::Default { dim, buckets }, NetSource::File))
    }
}

fn guess_net(request: &init::Request, options: &Options, input: &InputOptions) -> Result<NetSource> {
    require_data(&options.train_data)?;
    if options.init_from.is_some() {
        return Err(Error::input(
            "--label would guess a new net, whose scales and ranges do not fit the weights of --init-from; \
                 drop it to go on with that run's net",
        ));
    }
    // A followed folder changes, and a restart must find the same job.
    let earlier = options.out.join(NET_FILE);
    if options.follow && !options.fresh && earlier.exists() {
        info!("going on with {}; --fresh guesses a net again", earlier.display());
        return Ok(NetSource::File(earlier));
    }
    Ok(NetSource::Text { text: init::write_net(&input.source(&options.train_data), request)?, save: true })
}

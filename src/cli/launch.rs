use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::flags::{self, And};
use super::train::TrainFlags;
use super::values;
use crate::cluster::{Access, role};
use crate::error::{Error, Result};
use crate::launch::{self, LaunchOptions, Remote};

/// Starts, watches and restarts a cluster, here or over ssh.
#[derive(argh::FromArgs, argh::ArgsInfo)]
#[argh(example = "{command_name} --servers 2 --trainers 2 -- --net ctr-dnn.net --train-data train.tsv")]
pub(super) struct Args {
    /// how many servers (default: 1, or one on each host that may serve)
    #[argh(option, arg_name = "n")]
    servers: Option<usize>,
    /// how many trainers (default: 1, or one on each host that may train)
    #[argh(option, arg_name = "n")]
    trainers: Option<usize>,
    /// a file with `HOST [pserver|trainer|both] [spare]` on each line (default: this machine)
    #[argh(option, arg_name = "file")]
    hosts: Option<PathBuf>,
    /// the port of each host's first server (default: 6174 with --hosts, else any that are free)
    #[argh(option, from_str_fn(values::positive))]
    port: Option<u16>,
    /// how often each process may be started again after it dies (default: 5)
    #[argh(option, default = "5", arg_name = "n")]
    max_restarts: u32,
    /// how long a host may allow no login before its processes move to a spare or to the others (default: 10s)
    #[argh(option, arg_name = "time", default = "Duration::from_secs(10)", from_str_fn(values::duration))]
    move_after: Duration,
    /// the configuration file of ssh and scp (default: their own)
    #[argh(option, arg_name = "file")]
    ssh_config: Option<PathBuf>,
    /// the sculler binary to copy to the hosts (default: this one)
    #[argh(option, arg_name = "file")]
    binary: Option<PathBuf>,
    /// the folder to work in on the hosts (default: this one where they have it, else the login folder)
    #[argh(option, arg_name = "dir")]
    workdir: Option<String>,
    /// the flags of `sculler train`, after `--`
    #[argh(positional)]
    train_flags: Vec<String>,
}

/// The flags of `train` that `launch` sets itself.
const ROLE_FLAGS: [&str; 9] = [
    "--role",
    "--endpoints",
    "--current-endpoint",
    "--trainer-id",
    "--trainers",
    "--listen",
    "--coordinator",
    "--servers",
    "--launched",
];

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let And(And(train, _), And(And(options, _), process)) =
        match flags::parse::<TrainFlags>("train", &args.train_flags)? {
            flags::ParsedFlags::Args(train) => train,
            flags::ParsedFlags::Help(text) => {
                return super::print(text.trim_end()).map(|()| ExitCode::SUCCESS);
            }
        };
    if [&options.train_data, &options.test_data, &options.valid_data]
        .into_iter()
        .flatten()
        .any(|data| data == "-")
    {
        return Err(Error::input(
            "launch cannot hand standard input to its trainers; name files, or use --pipe-command",
        ));
    }
    let Args { servers, trainers, port, max_restarts, ssh_config, binary, workdir, move_after, .. } = args;
    let remote = match args.hosts {
        Some(hosts) => Some(Remote { hosts, ssh_config, binary, workdir, move_after }),
        None if ssh_config.is_none() && binary.is_none() && workdir.is_none() => None,
        None => return Err(Error::input("--ssh-config, --binary and --workdir need --hosts")),
    };
    let mut train_args = passed_on(&args.train_flags)?;
    if process.stop_status != 0 {
        // The user's status may be one that means an error, or a lost ssh connection.
        train_args.push(format!("--stop-status={}", launch::STOPPED_STATUS));
    }
    if let Some(name) = role::launcher_variable(&super::train::variables()) {
        log::warn!(
            "{name} is set, but each `launch` starts a whole job of its own. To train together, run `train` itself"
        );
    }
    let token = Access::new(options.token_file.as_deref(), options.insecure)?.token().map(String::from);
    let (net, out, insecure) = (train.net, options.out, options.insecure);
    let is_stopped = launch::run(&LaunchOptions {
        servers,
        trainers,
        port,
        max_restarts,
        remote,
        train_args,
        net,
        out,
        token,
        insecure,
    })?;
    Ok(if is_stopped { process.stop_status.into() } else { ExitCode::SUCCESS })
}

/// The words that every process gets. The net, the token and the stop status travel in other ways.
fn passed_on(words: &[String]) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    for (name, value) in flags::sort_out::<TrainFlags>("train", words)?.flags {
        match value {
            _ if ROLE_FLAGS.contains(&name) => {
                return Err(Error::input(format!(
                    "launch gives each process its role; drop {name} after `--`"
                )));
            }
            _ if matches!(name, "--net" | "--token-file" | "--stop-status") => {}
            Some(value) => kept.push(format!("{name}={value}")),
            None => kept.push(name.into()),
        }
    }
    Ok(kept)
}

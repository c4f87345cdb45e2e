//! Starts a cluster, here or over ssh, and supervises it until it ends.

mod control;
mod hosts;
mod logins;
mod plan;
mod process;
mod remote_job;
mod ssh;
mod supervisor;

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use log::info;

use crate::cluster::role::{self, MAX_SERVERS, MAX_TRAINERS};
use crate::error::{Error, Result};
use crate::os::{self, AtomicFile, FolderLock};
pub(crate) use control::obey_control_pipe;
use hosts::Placement;
use plan::{ProcessSpec, plan, port_after};
use process::Process;
pub(crate) use process::STOPPED_STATUS;
use remote_job::{JobTerms, RemoteJob};
pub(crate) use ssh::Remote;

/// Paddle's default port, which firewalls of its users already let through.
const FIRST_REMOTE_PORT: u16 = 6174;

pub(crate) struct LaunchOptions {
    pub servers: Option<usize>,
    pub trainers: Option<usize>,
    /// The port of a host's first server.
    pub port: Option<u16>,
    pub max_restarts: u32,
    pub remote: Option<Remote>,
    /// The flags of `train`, without the net and the token.
    pub train_args: Vec<String>,
    pub net: Option<PathBuf>,
    pub out: PathBuf,
    pub token: Option<String>,
    pub insecure: bool,
}

/// Tells whether the job was stopped before its end.
pub(crate) fn run(options: &LaunchOptions) -> Result<bool> {
    let Some(remote) = &options.remote else {
        let (processes, servers) = local(options)?;
        os::catch_stop_signals();
        return supervisor::run(processes, servers, options.max_restarts, None);
    };
    let hosts = hosts::read(&remote.hosts)?;
    let placement = hosts::place(&hosts, options.servers, options.trainers)?;
    let binary = remote.binary.clone().map_or_else(own_binary, Ok)?;
    let used = placement.servers.iter().chain(&placement.trainers).flatten().copied();
    let uploads = remote.copy_to(used, &binary, options.net.as_deref())?;
    let (token, _lock) = match &options.token {
        None if !options.insecure => Some(new_token(&options.out)?).unzip(),
        token => (token.clone(), None),
    };
    let (train_args, out, first_port) =
        (&options.train_args, &options.out, options.port.unwrap_or(FIRST_REMOTE_PORT));
    let terms = JobTerms { remote, hosts: &hosts, uploads, token, train_args, out, first_port };
    let mut job = RemoteJob::new(terms, placement)?;
    os::catch_stop_signals();
    supervisor::run(job.processes(), job.servers(), options.max_restarts, Some(&mut job))
}

/// The processes, servers first, and the number of servers.
fn local(options: &LaunchOptions) -> Result<(Vec<Process>, usize)> {
    let servers = role::count("servers", options.servers.unwrap_or(1), MAX_SERVERS)?;
    let trainers = role::count("trainers", options.trainers.unwrap_or(1), MAX_TRAINERS)?;
    let ports = match options.port {
        Some(first) => (0..servers).map(|index| port_after(first, index)).collect(),
        None => free_ports(servers),
    }?;
    let endpoints: Vec<String> = ports.iter().map(|port| role::join("127.0.0.1", port)).collect();
    let binary = own_binary()?;
    let placement = Placement { servers: vec![None; servers], trainers: vec![None; trainers] };
    plan::announce(&endpoints, trainers);
    let start = |spec: ProcessSpec| {
        let mut command = Command::new(&binary);
        command.arg("train").args(spec.args).args(&options.train_args);
        if let Some(net) = &options.net {
            command.arg("--net").arg(net);
        }
        Process::new(spec.name, None, command, options.token.clone())
    };
    Ok((plan(&placement, &endpoints).into_iter().map(start).collect(), servers))
}

fn free_ports(count: usize) -> Result<Vec<u16>> {
    // All are held at once, so that they differ.
    let held: io::Result<Vec<_>> = (0..count).map(|_| TcpListener::bind("127.0.0.1:0")).collect();
    let ports = held.and_then(|held| held.iter().map(|listener| Ok(listener.local_addr()?.port())).collect());
    ports.map_err(|error| Error::failure(format!("cannot find a free port on 127.0.0.1: {error}")))
}

fn own_binary() -> Result<PathBuf> {
    env::current_exe().map_err(|error| Error::failure(format!("cannot find this program's file: {error}")))
}

/// Makes a token, and leaves it where its owner alone can read it, for `status`.
/// The lock keeps a second `launch` from replacing the token of a job that runs.
fn new_token(out: &Path) -> Result<(String, FolderLock)> {
    // The hosts take `~` for their home, and so must this machine.
    let in_home = out.strip_prefix("~").ok().zip(env::home_dir()).map(|(rest, home)| home.join(rest));
    let out = in_home.as_deref().unwrap_or(out);
    let path = out.join("token");
    let failed = |error| Error::failure(format!("cannot write {}: {error}", path.display()));
    let token = ssh::hex(&os::random_bytes::<32>().map_err(failed)?);
    os::create_folders(out).map_err(failed)?;
    let holder = os::random_bytes::<8>().map_err(failed)?;
    let lock = FolderLock::take(out, "launch", &holder).map_err(failed)?.ok_or_else(|| {
        Error::input(format!(
            "another running job keeps its token in {}; wait for it, or give another --out",
            out.display()
        ))
    })?;
    let mut file = AtomicFile::create_private(&path).map_err(failed)?;
    writeln!(file, "{token}").and_then(|()| file.commit()).map_err(failed)?;
    info!("the job's token is in {}", path.display());
    Ok((token, lock))
}

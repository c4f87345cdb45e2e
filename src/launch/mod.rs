//! Starts a cluster, here or over ssh, and supervises it until it ends.

mod control;
mod hosts;
mod logins;
mod process;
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
use hosts::{Host, Placement};
use process::Process;
pub(crate) use process::STOPPED_STATUS;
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

/// One process of the job, before it is known how to start it.
struct ProcessSpec<'a> {
    name: String,
    host: Option<&'a Host>,
    /// Its own flags of `train`.
    args: Vec<String>,
}

/// Tells whether the job was stopped before its end.
pub(crate) fn run(options: &LaunchOptions) -> Result<bool> {
    let mut token_lock = None;
    let (processes, servers) = match &options.remote {
        None => local(options)?,
        Some(remote) => over_ssh(options, remote, &mut token_lock)?,
    };
    os::catch_stop_signals();
    supervisor::run(processes, servers, options.max_restarts)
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

fn over_ssh(
    options: &LaunchOptions,
    remote: &Remote,
    token_lock: &mut Option<FolderLock>,
) -> Result<(Vec<Process>, usize)> {
    let hosts = hosts::read(&remote.hosts)?;
    let placement = hosts::place(&hosts, options.servers, options.trainers)?;
    let servers: Vec<&str> = placement.servers.iter().flatten().map(|host| host.name()).collect();
    let mut endpoints = Vec::new();
    for (index, host) in servers.iter().enumerate() {
        let before = servers[..index].iter().filter(|other| *other == host).count();
        endpoints.push(role::join(host, port_after(options.port.unwrap_or(FIRST_REMOTE_PORT), before)?));
    }
    let binary = remote.binary.clone().map_or_else(own_binary, Ok)?;
    let specs = plan(&placement, &endpoints);
    let uploads =
        remote.copy_to(specs.iter().filter_map(|spec| spec.host), &binary, options.net.as_deref())?;
    let token = match &options.token {
        None if !options.insecure => {
            let (token, lock) = new_token(&options.out)?;
            *token_lock = Some(lock);
            Some(token)
        }
        token => token.clone(),
    };
    if let Some(host) = placement.trainers[0] {
        info!("the model will be in {} on {}", options.out.display(), host.name());
    }
    let start = |spec: ProcessSpec| {
        let args = [spec.args, options.train_args.clone()].concat();
        let host = spec.host?;
        Some(Process::new(
            spec.name,
            Some(host.name().into()),
            remote.train(host, &uploads, &args),
            token.clone(),
        ))
    };
    Ok((specs.into_iter().filter_map(start).collect(), endpoints.len()))
}

/// Every process of the job, servers first.
fn plan<'a>(placement: &Placement<'a>, endpoints: &[String]) -> Vec<ProcessSpec<'a>> {
    let (list, trainers) = (endpoints.join(","), placement.trainers.len().to_string());
    info!("starting {} servers at {list} and {trainers} trainers", endpoints.len());
    // Servers work while trainers wait, so a process shares cores only with those of its own kind.
    let spec = |kind: &str, index: usize, hosts: &[Option<&'a Host>], own: &[&str]| {
        let host = hosts[index];
        let sharing = hosts.iter().filter(|other| other.map(Host::name) == host.map(Host::name)).count();
        let common = ["--endpoints", &list, "--trainers", &trainers, "--launched", &sharing.to_string()];
        let place = host.map_or(String::new(), |host| format!(" on {}", host.name()));
        let args = own.iter().chain(&common).map(|arg| arg.to_string()).collect();
        ProcessSpec { name: format!("{kind} {index}{place}"), host, args }
    };
    let mut specs = Vec::new();
    for (index, endpoint) in endpoints.iter().enumerate() {
        let listen = role::listen_address(endpoint);
        let own = ["--role", "pserver", "--current-endpoint", endpoint, "--listen", &listen];
        specs.push(spec("server", index, &placement.servers, &own));
    }
    for id in 0..placement.trainers.len() {
        let own = ["--role", "trainer", "--trainer-id", &id.to_string()];
        specs.push(spec("trainer", id, &placement.trainers, &own));
    }
    specs
}

fn port_after(first: u16, offset: usize) -> Result<u16> {
    u16::try_from(usize::from(first) + offset)
        .map_err(|_| Error::input("--port leaves too few ports for the servers"))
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

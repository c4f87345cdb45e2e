//! Starts a cluster, here or over ssh, and sees it to its end.

mod hosts;
pub(crate) mod lifeline;
mod process;
mod ssh;
mod watch;

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use log::info;

use crate::cluster::role::{self, MAX_SERVERS, MAX_TRAINERS};
use crate::error::{Error, Result};
use crate::os;
use hosts::{Host, Placement};
use process::Process;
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
    pub train_words: Vec<String>,
    pub net: Option<PathBuf>,
    pub out: PathBuf,
    pub token: Option<String>,
    pub insecure: bool,
}

/// One process of the job, before it is known how to start it.
struct Seat<'a> {
    name: String,
    host: Option<&'a Host>,
    /// Its own flags of `train`.
    words: Vec<String>,
}

pub(crate) fn run(options: &LaunchOptions) -> Result<()> {
    let (processes, servers) = match &options.remote {
        None => local(options)?,
        Some(remote) => over_ssh(options, remote)?,
    };
    os::catch_stop_signals();
    watch::run(processes, servers, options.max_restarts)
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
    let start = |seat: Seat| {
        let mut command = Command::new(&binary);
        command.arg("train").args(seat.words).args(&options.train_words);
        if let Some(net) = &options.net {
            command.arg("--net").arg(net);
        }
        Process::new(seat.name, command, options.token.clone())
    };
    Ok((seats(&placement, &endpoints).into_iter().map(start).collect(), servers))
}

fn over_ssh(options: &LaunchOptions, remote: &Remote) -> Result<(Vec<Process>, usize)> {
    let hosts = hosts::read(&remote.hosts)?;
    let placement = hosts::place(&hosts, options.servers, options.trainers)?;
    let mut endpoints = Vec::new();
    for (index, host) in placement.servers.iter().flatten().enumerate() {
        let before =
            placement.servers[..index].iter().flatten().filter(|other| other.name() == host.name()).count();
        endpoints
            .push(role::join(host.name(), port_after(options.port.unwrap_or(FIRST_REMOTE_PORT), before)?));
    }
    let binary = remote.binary.clone().map_or_else(own_binary, Ok)?;
    let seats = seats(&placement, &endpoints);
    let files = remote.copy_to(seats.iter().filter_map(|seat| seat.host), &binary, options.net.as_deref())?;
    let token = match &options.token {
        None if !options.insecure => Some(new_token(&options.out)?),
        token => token.clone(),
    };
    if let Some(host) = placement.trainers[0] {
        info!("the model will be in {} on {}", options.out.display(), host.name());
    }
    let start = |seat: Seat| {
        let words = [seat.words, options.train_words.clone()].concat();
        Some(Process::new(seat.name, remote.train(seat.host?, &files, &words), token.clone()))
    };
    Ok((seats.into_iter().filter_map(start).collect(), endpoints.len()))
}

fn seats<'a>(placement: &Placement<'a>, endpoints: &[String]) -> Vec<Seat<'a>> {
    let list = endpoints.join(",");
    let trainers = placement.trainers.len().to_string();
    info!("starting {} servers at {list} and {trainers} trainers", endpoints.len());
    // Servers work while trainers wait, so a process shares cores only with those of its own kind.
    let seat = |kind: &str, index: usize, kin: &[Option<&'a Host>], own: &[&str]| {
        let host = kin[index];
        let sharing =
            kin.iter().filter(|other| other.map(Host::name) == host.map(Host::name)).count().to_string();
        let common = ["--endpoints", &list, "--trainers", &trainers, "--launched", &sharing];
        let name =
            host.map_or(format!("{kind} {index}"), |host| format!("{kind} {index} on {}", host.name()));
        Seat { name, host, words: own.iter().chain(&common).map(|word| word.to_string()).collect() }
    };
    let mut seats = Vec::new();
    for (index, endpoint) in endpoints.iter().enumerate() {
        let listen = placement.servers[index].map_or(endpoint.clone(), |host| host.listen_address(endpoint));
        let own = ["--role", "pserver", "--current-endpoint", endpoint, "--listen", &listen];
        seats.push(seat("server", index, &placement.servers, &own));
    }
    for id in 0..placement.trainers.len() {
        seats.push(seat(
            "trainer",
            id,
            &placement.trainers,
            &["--role", "trainer", "--trainer-id", &id.to_string()],
        ));
    }
    seats
}

fn port_after(first: u16, offset: usize) -> Result<u16> {
    u16::try_from(usize::from(first) + offset)
        .map_err(|_| Error::input("--port leaves too few ports for the servers"))
}

fn free_ports(count: usize) -> Result<Vec<u16>> {
    // All are held at once, so that they differ.
    let held: std::io::Result<Vec<_>> = (0..count).map(|_| TcpListener::bind("127.0.0.1:0")).collect();
    let ports = held.and_then(|held| held.iter().map(|listener| Ok(listener.local_addr()?.port())).collect());
    ports.map_err(|error| Error::failure(format!("cannot find a free port on 127.0.0.1: {error}")))
}

fn own_binary() -> Result<PathBuf> {
    env::current_exe().map_err(|error| Error::failure(format!("cannot find this program's file: {error}")))
}

/// Makes a token, and leaves it where its owner alone can read it, for `status`.
fn new_token(out: &Path) -> Result<String> {
    let path = out.join("token");
    let make = || -> std::io::Result<String> {
        let token = hex(&os::random_bytes::<32>()?);
        fs::create_dir_all(out)?;
        let _ = fs::remove_file(&path);
        let mut file = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        writeln!(file.write(true).create_new(true).open(&path)?, "{token}")?;
        Ok(token)
    };
    let token =
        make().map_err(|error| Error::failure(format!("cannot write {}: {error}", path.display())))?;
    info!("the job's token is in {}", path.display());
    Ok(token)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

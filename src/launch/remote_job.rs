//! A job across hosts: where each process runs, and where it goes when its host stays away.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use log::{info, warn};

use super::hosts::{Host, Placement};
use super::plan::{ProcessSpec, announce, plan, port_after};
use super::process::Process;
use super::ssh::{Remote, Uploads};
use crate::cluster::role::{self, RoleKind};
use crate::error::{Error, Result};

/// What stays the same wherever the processes run.
pub(super) struct JobTerms<'a> {
    pub remote: &'a Remote,
    pub hosts: &'a [Host],
    pub uploads: Uploads,
    pub token: Option<String>,
    pub train_args: &'a [String],
    pub out: &'a Path,
    pub first_port: u16,
}

pub(super) struct RemoteJob<'a> {
    terms: JobTerms<'a>,
    placement: Placement<'a>,
    endpoints: Vec<String>,
    /// The names of the hosts that were given up.
    gone: BTreeSet<String>,
}

impl<'a> RemoteJob<'a> {
    pub fn new(terms: JobTerms<'a>, placement: Placement<'a>) -> Result<Self> {
        let mut job = Self { terms, placement, endpoints: Vec::new(), gone: BTreeSet::new() };
        for host in job.placement.servers.clone().into_iter().flatten() {
            job.endpoints.push(job.next_endpoint(host)?);
        }
        announce(&job.endpoints, job.placement.trainers.len());
        job.say_where_the_model_goes();
        Ok(job)
    }

    pub fn servers(&self) -> usize {
        self.endpoints.len()
    }

    pub fn move_after(&self) -> Duration {
        self.terms.remote.move_after
    }

    /// Servers first.
    pub fn processes(&self) -> Vec<Process> {
        let JobTerms { remote, uploads, token, train_args, .. } = &self.terms;
        let process = |ProcessSpec { name, host, args }: ProcessSpec<'_>| {
            let command = remote.train(host?, uploads, &[&args[..], train_args].concat());
            Some(Process::new(name, Some(host?.name().into()), command, token.clone()))
        };
        plan(&self.placement, &self.endpoints).into_iter().filter_map(process).collect()
    }

    /// The names of the job's hosts that allow no login now.
    pub fn hosts_out_of_reach(&self) -> BTreeSet<String> {
        let used = self.placement.servers.iter().chain(&self.placement.trainers).flatten().copied();
        self.terms.remote.out_of_reach(used).into_iter().map(|host| host.name().into()).collect()
    }

    /// Gives these hosts up, and finds others for their processes. Tells whether a server has moved.
    pub fn leave(&mut self, hosts: &BTreeSet<String>) -> Result<bool> {
        self.gone.extend(hosts.iter().cloned());
        let (mut has_moved_server, lead) = (false, self.placement.trainers[0]);
        // A host that is tried may turn out to be gone too, with processes of its own.
        loop {
            let stranded = |placed: &[Option<&'a Host>]| {
                placed.iter().flatten().copied().enumerate().find(|(_, host)| self.gone.contains(host.name()))
            };
            if let Some((index, from)) = stranded(&self.placement.servers) {
                let to = self.find_host(RoleKind::Server, index, from)?;
                self.endpoints[index] = self.next_endpoint(to)?;
                (self.placement.servers[index], has_moved_server) = (Some(to), true);
            } else if let Some((id, from)) = stranded(&self.placement.trainers) {
                self.placement.trainers[id] = Some(self.find_host(RoleKind::Trainer, id, from)?);
            } else {
                break;
            }
        }
        if has_moved_server {
            announce(&self.endpoints, self.placement.trainers.len());
        }
        if self.placement.trainers[0] != lead {
            self.say_where_the_model_goes();
        }
        Ok(has_moved_server)
    }

    /// The host with the fewest processes of this kind that answers, made ready. Spares come before others.
    fn find_host(&mut self, kind: RoleKind, number: usize, from: &Host) -> Result<&'a Host> {
        let (what, placed) = match kind {
            RoleKind::Server => ("server", &self.placement.servers),
            _ => ("trainer", &self.placement.trainers),
        };
        let mut hosts: Vec<_> = self.terms.hosts.iter().filter(|host| host.may_run(kind)).collect();
        hosts.sort_by_key(|host| {
            (placed.iter().flatten().filter(|it| it.name() == host.name()).count(), !host.is_spare)
        });
        for host in hosts {
            if self.gone.contains(host.name()) {
                continue;
            }
            match self.terms.remote.prepare(host, &self.terms.uploads) {
                Ok(()) => {
                    warn!("{} stays away, so {what} {number} moves to {}", from.name(), host.name());
                    return Ok(host);
                }
                Err(error) => warn!("{}: {error}", host.login),
            }
            self.gone.insert(host.name().into());
        }
        Err(Error::failure(format!(
            "{} stays away, and no host is left that may run {what} {number}. Add one to the hosts file; with the \
             same --trainers, the job goes on from its last checkpoint",
            from.name()
        )))
    }

    fn next_endpoint(&self, host: &Host) -> Result<String> {
        let prefix = role::join(host.name(), "");
        let taken = self.endpoints.iter().filter(|endpoint| endpoint.starts_with(&prefix)).count();
        port_after(self.terms.first_port, taken).map(|port| role::join(host.name(), port))
    }

    fn say_where_the_model_goes(&self) {
        if let Some(host) = self.placement.trainers[0] {
            info!("the model will be in {} on {}", self.terms.out.display(), host.name());
        }
    }
}

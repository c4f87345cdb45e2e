//! Runs the processes until the job ends, restarting or moving those that die, and leaves none behind.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use log::{info, warn};

use super::logins::LoginLimit;
use super::process::{Process, ProcessExit};
use super::remote_job::RemoteJob;
use crate::error::{Error, ErrorKind, Result};
use crate::os;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const RESTART_DELAY: Duration = Duration::from_millis(100);
const LOGIN_DELAY: Duration = Duration::from_millis(500);
/// For the servers to remove their checkpoints once the job is done.
const AFTER_SUCCESS: Duration = Duration::from_secs(30);
/// For the process that caused a failure to say so, when another one exits first.
const AFTER_FAILURE: Duration = Duration::from_secs(1);
/// For a closed control pipe to be noticed, before the process is killed.
const AFTER_CLOSE: Duration = Duration::from_secs(5);

/// Trainer 0 is `processes[lead]`. Tells whether the job was stopped before its end.
pub(super) fn run(
    mut processes: Vec<Process>,
    lead: usize,
    max_restarts: u32,
    mut remote: Option<&mut RemoteJob<'_>>,
) -> Result<bool> {
    let move_after = remote.as_ref().map_or(Duration::MAX, |job| job.move_after());
    let outcome = loop {
        processes[lead].share_stdout();
        let moved = match (supervise(&mut processes, lead, max_restarts, move_after), &mut remote) {
            (Ok(Interruption::HostAway(host)), Some(job)) => {
                leave(&mut processes, job, &[host].into(), false)
            }
            (Ok(interruption), _) => break Ok(interruption == Interruption::Stopped),
            // The job's own --timeout may run out before ssh notices a dead host.
            (Err(error), Some(job)) if error.kind() != ErrorKind::Input && !os::stop_requested() => {
                let hosts = job.hosts_out_of_reach();
                if hosts.is_empty() { Err(error) } else { leave(&mut processes, job, &hosts, true) }
            }
            (Err(error), _) => Err(error),
        };
        if let Err(error) = moved {
            break Err(error);
        }
    };
    let result = match outcome {
        Ok(is_stopped) => {
            wait_for_all(&mut processes, AFTER_SUCCESS).iter().for_each(|error| warn!("{error}"));
            Ok(is_stopped)
        }
        Err(first) => {
            // The others fail because of a wrong input, never the other way round.
            let cause = wait_for_all(&mut processes, AFTER_FAILURE)
                .into_iter()
                .find(|error| error.kind() == ErrorKind::Input);
            Err(cause.filter(|_| first.kind() != ErrorKind::Input).unwrap_or(first))
        }
    };
    processes.iter_mut().for_each(Process::close_control_pipe);
    wait_for_all(&mut processes, AFTER_CLOSE);
    result
}

/// Moves the processes of these hosts. The others start again too if the job has failed, or has new endpoints.
fn leave(
    processes: &mut [Process],
    job: &mut RemoteJob<'_>,
    hosts: &BTreeSet<String>,
    has_failed: bool,
) -> Result<()> {
    let is_stranded = |process: &&Process| process.host.as_ref().is_some_and(|host| hosts.contains(host));
    let lost = processes.iter().filter(is_stranded).filter(|it| it.restarts > 0 && !has_failed);
    let outage_since = lost.map(|process| process.locked_out_since).min();
    let restarts_all = job.leave(hosts)? || has_failed;
    let mut staying = Vec::new();
    for (process, mut new) in processes.iter_mut().zip(job.processes()) {
        new.outage_since = outage_since;
        if process.host != new.host {
            *process = new;
        } else if restarts_all {
            staying.push(std::mem::replace(process, new));
        }
    }
    // Their ports and folders must be free before their successors start.
    staying.iter_mut().for_each(Process::close_control_pipe);
    wait_for_all(&mut staying, AFTER_CLOSE);
    Ok(())
}

#[derive(PartialEq)]
enum Interruption {
    /// Of trainer 0.
    Finished,
    Stopped,
    HostAway(String),
}

/// An error is the reason why trainer 0 will not finish.
fn supervise(
    processes: &mut [Process],
    lead: usize,
    max_restarts: u32,
    move_after: Duration,
) -> Result<Interruption> {
    let (mut logins, mut stopping) = (LoginLimit::new(), false);
    loop {
        if !stopping && os::stop_requested() {
            stopping = true;
            info!(
                "stopping: the job checkpoints, and the same command resumes it. Interrupt again to quit at once"
            );
            processes.iter_mut().for_each(Process::ask_to_stop);
        }
        let is_due = |index: &usize| processes[*index].start_at.is_some_and(|at| at <= Instant::now());
        for index in logins.admit(processes, (0..processes.len()).filter(is_due).collect()) {
            processes[index].start()?;
            if stopping {
                processes[index].ask_to_stop();
            }
        }
        for (index, process) in processes.iter_mut().enumerate() {
            match process.poll() {
                Some(ProcessExit::Done) if index == lead => return Ok(Interruption::Finished),
                Some(ProcessExit::Stopped) if index == lead => return Ok(Interruption::Stopped),
                None | Some(ProcessExit::Done | ProcessExit::Stopped) => {}
                Some(ProcessExit::Failed(error)) => return Err(error),
                Some(ProcessExit::LoginFailed(_)) if !stopping && logins.blames_others(index) => {
                    info!("{} could not log in; trying again, with fewer logins at once", process.name);
                    process.start_at = Some(Instant::now() + RESTART_DELAY);
                }
                Some(ProcessExit::LoginFailed(_)) if !stopping => {
                    process.start_at = Some(Instant::now() + LOGIN_DELAY);
                    if process.locked_out_since.elapsed() >= move_after {
                        return Ok(Interruption::HostAway(process.host.clone().unwrap_or_default()));
                    }
                }
                Some(ProcessExit::Died(status) | ProcessExit::LoginFailed(status)) => {
                    if stopping || process.restarts == max_restarts {
                        return Err(Error::failure(format!(
                            "{} died ({status}) after {} restarts; the same command resumes from the last checkpoint",
                            process.name, process.restarts
                        )));
                    }
                    process.restarts += 1;
                    warn!("{} died ({status}); restart {} of {max_restarts}", process.name, process.restarts);
                    // A host that is short of memory needs time, and a lone crash does not.
                    process.start_at = Some(Instant::now() + RESTART_DELAY * process.restarts.min(10).pow(2));
                }
            }
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Waits at most so long for the processes to end, and returns their errors.
fn wait_for_all(processes: &mut [Process], limit: Duration) -> Vec<Error> {
    let start = Instant::now();
    let mut errors = Vec::new();
    while processes.iter().any(Process::is_running) && start.elapsed() < limit {
        thread::sleep(POLL_INTERVAL);
        for process in processes.iter_mut() {
            if let Some(ProcessExit::Failed(error)) = process.poll() {
                errors.push(error);
            }
        }
    }
    errors
}

//! Sets a process up for its role: its server, its trainers, and the network between them.

use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use wire::protocol::Join;

use super::config::JobConfig;
use super::job::Job;
use super::job_net::in_the_jobs_reading;
use super::output_lock::lock_output;
use super::progress::{Event, Progress};
use super::tracing::with_team;
use super::trainer::Trainer;
use crate::cluster::rendezvous::{self, AssignedRole};
use crate::cluster::role::Role;
use crate::cluster::{
    Access, Client, EndpointMap, Folder, InProcess, Server, ServerOptions, Servers, StorageOptions, Tcp,
    TcpServer, Transport,
};
use crate::error::{Error, ErrorKind, Result};
use crate::math::Precision;
use crate::options::Options;
use crate::os;
use crate::store::{Partition, SpillOptions};
use crate::team::Team;

/// Inside one process nobody goes missing.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 86400);
/// When a process's trainer has failed, its server has this long to tell the others.
const SERVER_GRACE: Duration = Duration::from_secs(1);

/// Gets the events of this process's lowest trainer, with its id.
pub(crate) type EventHandler<'a> = &'a mut dyn FnMut(usize, &Job, &Event<'_>);

/// Gives the job's result, unless this process only serves.
pub(crate) fn run(config: JobConfig, role: &Role, handler: EventHandler<'_>) -> Result<Option<Progress>> {
    let options = &config.options;
    storage(options)?;
    let access = || Access::new(options.token_file.as_deref(), options.insecure);
    let (assigned, access) = match role {
        Role::Local { trainers } => {
            let train = |team: Team| {
                in_the_jobs_reading(&config, |config| {
                    run_in_process(config, *trainers, team.clone(), handler)
                })
            };
            return with_team(options.threads(), options.trace.as_deref(), train).map(Some);
        }
        Role::Rendezvous(role) => {
            let access = access()?;
            (rendezvous::join(role, &access, options.timeout, &options.out)?, access)
        }
        Role::Listed { endpoints, trainers, server, trainer_ids } => {
            let access = access()?;
            let listen = |index, address| {
                let network = Tcp::new(Some(access.listen(address)?), &access, options.timeout)?;
                log::info!("server {index} listens on {address}");
                Ok(TcpServer { index, network, registry: None })
            };
            let server = server.as_ref().map(|server| listen(server.index, &server.address)).transpose()?;
            let endpoint_map = EndpointMap::new(endpoints);
            (
                AssignedRole {
                    endpoints: endpoints.clone(),
                    endpoint_map,
                    trainers: *trainers,
                    trainer_ids: trainer_ids.clone(),
                    server,
                },
                access,
            )
        }
    };
    // The processes of a job may share their flags and a disk, so only one writes the trace.
    let trace = options.trace.as_deref().filter(|_| assigned.trainer_ids.contains(&0));
    with_team(options.threads(), trace, |team| {
        run_in_cluster(&config, role, assigned, &access, team, handler)
    })
}

fn run_in_process(
    config: JobConfig,
    trainers: usize,
    team: Team,
    handler: EventHandler<'_>,
) -> Result<Progress> {
    let mut job = Job::new(config, 0)?;
    job.local_trainers = trainers;
    job.read_options.saves_memory = trainers > 1;
    let endpoints = [String::new()];
    let joins = (0..trainers).map(|id| job.join(id, trainers, &endpoints, 0)).collect::<Result<Vec<_>>>()?;
    job.check_memory(trainers, true)?;
    let options = ServerOptions {
        servers: Servers { own: Partition::WHOLE, endpoints: endpoints.into(), timeout: NO_TIMEOUT },
        fresh: false,
        storage: storage(&job.options)?,
    };
    let disk = Box::new(Folder::checkpoints(&job.options.out, 0)?);
    let _lock = lock_output(&job.options.out, &Role::Local { trainers })?;
    let server = Server::new(options, disk, team.clone(), Duration::ZERO)?;

    let mut lead_handler = |event: &Event<'_>| handler(0, &job, event);
    let mut no_handlers = vec![|_: &Event<'_>| {}; trainers - 1];
    let others = no_handlers.iter_mut().map(|handler| handler as &mut dyn FnMut(&Event<'_>));
    let handlers = std::iter::once(&mut lead_handler as &mut dyn FnMut(&Event<'_>)).chain(others);
    let mut running = Vec::new();
    for ((network, join), handler) in
        InProcess::connect(server, trainers).into_iter().zip(joins).zip(handlers)
    {
        running.push(Box::pin(trainer(&job, Box::new(network), join, NO_TIMEOUT, &team, handler)?.run()));
    }
    run_round_robin(running)
}

fn run_in_cluster(
    config: &JobConfig,
    role: &Role,
    assigned: AssignedRole,
    access: &Access,
    team: Team,
    handler: EventHandler<'_>,
) -> Result<Option<Progress>> {
    let AssignedRole { endpoints, endpoint_map, trainers, trainer_ids: ids, server } = assigned;
    let options = &config.options;
    let gave_up_at = OnceLock::<Instant>::new();
    let serve = |mut serving: TcpServer| {
        serving.network.endpoint_map = endpoint_map.clone();
        let part = Partition { index: serving.index, count: endpoints.len() };
        let disk = Folder::checkpoints(&options.out, part.index)?;
        let options = ServerOptions {
            servers: Servers { own: part, endpoints: endpoints.clone(), timeout: options.timeout },
            fresh: options.fresh,
            storage: storage(options)?,
        };
        serving.run(options, disk, team.clone(), || {
            gave_up_at.get().is_some_and(|at| at.elapsed() > SERVER_GRACE)
        })
    };
    if ids.is_empty() {
        return server.map_or(Ok(()), serve).map(|()| None);
    }
    let train = |config| {
        let mut job = Job::new(config, ids.start)?;
        (job.local_trainers, job.read_options.saves_memory) = (ids.len(), ids.len() > 1);
        let incarnation = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64);
        let joins = ids.clone().map(|id| job.join(id, trainers, &endpoints, incarnation));
        let joins = joins.collect::<Result<Vec<_>>>()?;
        job.check_memory(ids.len(), false)?;
        let _lock = may_lead(&job, ids.start).then(|| lock_output(&options.out, role)).transpose()?;
        let run = |join, handler: &mut dyn FnMut(&Event<'_>)| {
            let mut network = Tcp::new(None, access, options.timeout)?;
            network.endpoint_map = endpoint_map.clone();
            let trainer = trainer(&job, Box::new(network), join, options.timeout, &team, handler)?;
            run_round_robin(vec![Box::pin(trainer.run())])
        };
        run_on_threads(joins, run, &mut |event| handler(ids.start, &job, event))
    };
    thread::scope(|scope| {
        // Said at once, since this process's trainer may go on waiting for the server that has failed.
        let serve = |serving| {
            serve(serving).inspect_err(|error| log::error!("this process's server failed: {error}"))
        };
        let serving = server.map(|serving| scope.spawn(move || serve(serving)));
        let trained = in_the_jobs_reading(config, train).inspect_err(|_| _ = gave_up_at.set(Instant::now()));
        let served = serving
            .map_or(Ok(()), |thread| thread.join().unwrap_or(Err(Error::failure("the server crashed"))));
        trained.and_then(|progress| served.map(|()| Some(progress)))
    })
}

/// A wait on the network blocks, so each trainer has a thread. Gives the first one's result, or else an error.
/// One of input comes before any other, since the other trainers may hear of it and fail sooner.
fn run_on_threads(
    mut joins: Vec<Join>,
    run: impl Fn(Join, &mut dyn FnMut(&Event<'_>)) -> Result<Progress> + Sync,
    handler: &mut dyn FnMut(&Event<'_>),
) -> Result<Progress> {
    let (first, failure) = (joins.remove(0), OnceLock::new());
    let wrong_input = OnceLock::new();
    let fail = |error: &Error| {
        if error.kind() == ErrorKind::Input {
            _ = wrong_input.set(error.clone());
        }
        // A process that has been replaced must not stay on for the sake of one trainer.
        _ = failure.set(error.clone()).map(|()| os::request_stop());
    };
    if joins.is_empty() {
        return run(first, handler);
    }
    let result = thread::scope(|scope| {
        for join in joins {
            let work = || run(join, &mut |_| {}).inspect_err(fail);
            let spawned = thread::Builder::new().name("trainer".into()).spawn_scoped(scope, work);
            spawned
                .map_err(|error| Error::failure(format!("cannot start a thread: {error}")))
                .inspect_err(fail)?;
        }
        run(first, handler).inspect_err(fail)
    });
    wrong_input.into_inner().or(failure.into_inner()).map_or(result, Err)
}

fn storage(options: &Options) -> Result<StorageOptions> {
    let spill = match (options.table_dir.clone(), options.table_memory) {
        (Some(folder), Some(memory_bytes)) => Some(SpillOptions { folder, memory_bytes }),
        (None, None) => None,
        (Some(_), None) => return Err(Error::input("--table-dir needs --table-memory, such as 8GB")),
        (None, Some(_)) => return Err(Error::input("--table-memory needs --table-dir, for the other rows")),
    };
    Ok(StorageOptions { spill, ..StorageOptions::default() })
}

fn trainer<'a>(
    job: &'a Job,
    network: Box<dyn Transport>,
    join: Join,
    timeout: Duration,
    team: &Team,
    handler: &'a mut dyn FnMut(&Event<'_>),
) -> Result<Trainer<'a>> {
    let id = join.trainer as usize;
    let out = Box::new(Folder::output(&job.options.out, may_lead(job, id))?);
    let mut client =
        Client::new(network, join, job.spec.clone(), job.options.wire == Precision::Bf16, timeout);
    if !client.is_in_process() {
        client.note_checkpoints_on(Box::new(Folder::of_trainer(&job.options.out, id)))?;
    }
    Ok(Trainer::new(job, id, client, team.clone(), out, handler))
}

/// In async mode any trainer may become the one that exports.
fn may_lead(job: &Job, trainer: usize) -> bool {
    trainer == 0 || job.options.staleness().is_some()
}

/// Runs trainers on this thread, each until it waits for another. Gives the first one's result, or the first error.
fn run_round_robin(trainers: Vec<Pin<Box<impl Future<Output = Result<Progress>>>>>) -> Result<Progress> {
    let mut running: Vec<_> = trainers.into_iter().map(Some).collect();
    let (mut context, mut result) = (Context::from_waker(Waker::noop()), Progress::default());
    while running.iter().any(Option::is_some) {
        for (id, slot) in running.iter_mut().enumerate() {
            let Some(Poll::Ready(outcome)) = slot.as_mut().map(|it| it.as_mut().poll(&mut context)) else {
                continue;
            };
            let progress = outcome?;
            // The others would wait for a trainer that has stopped.
            if progress.stopped {
                return Ok(progress);
            }
            (*slot, result) = (None, if id == 0 { progress } else { result });
        }
    }
    Ok(result)
}

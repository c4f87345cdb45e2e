//! A deterministic simulator: the product's own servers, coordinator, links and trainers, on simulated hosts in
//! virtual time. One seed picks a job and its faults. When the faults are over, the job must end as a local run does.
//!
//! `SCULLER_SEEDS=N` sets how many seeds run. `SCULLER_SEED=S` replays one, and tells all that happens in it.

mod disk;
mod faults;
mod jobs;
mod monitor;
mod network;
mod outcome;
mod published;
mod reshape;
mod rng;
mod simulation;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{env, thread};

use wire::protocol::Interval;

use faults::{Fault, FaultKind, Trigger};
use jobs::JobKind;
use network::{Host, TIMEOUT};
use rng::Rng;
use simulation::{FOREVER, Simulation};

const DEFAULT_SEEDS: u64 = 1000;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn each_seed(count: u64, simulate: impl FnMut(&mut Rng)) {
    run_seeds(0..count, simulate);
}

/// Runs these seeds, or else the one that is asked for, and names the first few that fail.
fn run_seeds(seeds: impl Iterator<Item = u64>, mut simulate: impl FnMut(&mut Rng)) {
    let test = thread::current().name().unwrap_or("simulator").to_owned();
    let seeds = setting("SCULLER_SEED").map_or(seeds.collect(), |seed| vec![seed]);
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| simulate(&mut Rng::new(seed)))).is_err();
    let name = |seed: &u64| {
        eprintln!("seed {seed} failed. To replay it: SCULLER_SEED={seed} cargo test --lib {test}")
    };
    let failed: Vec<u64> = seeds.into_iter().filter(fails).inspect(name).take(20).collect();
    assert!(failed.is_empty(), "the seeds {failed:?} failed");
}

fn simulation(job: JobKind, servers: usize, rng: &mut Rng) -> Simulation {
    let checkpoints = rng.pick(&[
        Interval::Auto,
        Interval::Steps(1),
        Interval::Steps(2),
        Interval::Steps(5),
        Interval::Millis(40),
    ]);
    let simulation = Simulation::new(job.prepared(), servers, checkpoints, rng);
    if setting("SCULLER_SEED").is_some() {
        eprintln!(
            "{job:?} on {servers} servers, with checkpoints {checkpoints:?} in {} copies",
            simulation.copies
        );
        simulation.network.borrow_mut().monitor.is_verbose = true;
    }
    simulation
}

fn run_with_faults(job: JobKind, servers: usize, rng: &mut Rng) -> Simulation {
    let mut simulation = simulation(job, servers, rng);
    let faults = faults::draw(rng, &simulation.hosts(), 60 * servers * job.trainers);
    simulation.run(faults);
    simulation
}

#[test]
fn any_faults_end_in_the_undisturbed_model() {
    let (mut seeds, mut faults, mut rollbacks, mut failures) = (0, 0, 0, 0);
    let (mut deltas, mut largest_lead, mut background_commits) = (0, 0, 0);
    let (mut replacements, mut lost_disks, mut fetches) = (0, 0, 0);
    each_seed(setting("SCULLER_SEEDS").unwrap_or(DEFAULT_SEEDS), |rng| {
        let mut simulation = run_with_faults(JobKind::draw(rng), 1 + rng.below(3), rng);
        (seeds, faults) = (seeds + 1, faults + simulation.injected.len());
        rollbacks += simulation.network.borrow().monitor.rollbacks;
        background_commits += simulation.network.borrow().monitor.background_commits;
        replacements += simulation.network.borrow().monitor.replacements;
        fetches += simulation.network.borrow().monitor.fetches;
        lost_disks += simulation.lost_disks as u64;
        failures += simulation.exits.iter().filter(|exit| exit.result.is_err()).count();
        deltas += simulation.published.deltas();
        largest_lead = largest_lead.max(simulation.network.borrow().monitor.largest_lead);
        outcome::check(&mut simulation);
    });
    eprintln!(
        "{seeds} seeds: {faults} faults, {rollbacks} rollbacks to a checkpoint, {failures} processes gave up, \
         {deltas} deltas published, {background_commits} checkpoints written in the background, \
         {replacements} trainers replaced, {lost_disks} disks lost or damaged, {fetches} files fetched"
    );
    assert!(
        seeds < DEFAULT_SEEDS || replacements.min(lost_disks).min(fetches) > seeds / 20,
        "hosts hardly go away"
    );
    assert!(seeds < DEFAULT_SEEDS || (rollbacks > seeds / 2 && failures > 0), "the faults are too mild");
    assert!(
        seeds < DEFAULT_SEEDS || (deltas > 0 && largest_lead == 2 && background_commits > seeds / 2),
        "the jobs miss what is to be checked"
    );
}

/// Faults that come together too seldom for the default seeds. Another way of drawing them would give other ones.
#[test]
fn rare_coincidences_end_in_the_undisturbed_model() {
    let seeds = [
        7937,   // An async trainer's last gradients reach only server 0.
        14_716, // The hosts change just after the job's end is recorded.
        28_057, // A rollback makes the copy of the best model fail, before the lead has heard of it.
        40_042, // An async trainer dies just before the last test.
        93_021, // Server 0 loses its disk before any trainer has heard of a new generation.
    ];
    run_seeds(seeds.into_iter(), |rng| {
        outcome::check(&mut run_with_faults(JobKind::draw(rng), 1 + rng.below(3), rng));
    });
}

#[test]
fn trainers_that_die_are_replaced_with_no_rollback() {
    let mut replacements = 0;
    let seeds = setting("SCULLER_SEEDS").unwrap_or(DEFAULT_SEEDS) / 4;
    each_seed(seeds, |rng| {
        let job = JobKind { staleness: None, ..JobKind::draw(rng) };
        let mut simulation = simulation(job, 1 + rng.below(3), rng);
        simulation.replaces = true;
        let faults = faults::draw_for_trainers(rng, job, simulation.most_servers);
        simulation.run(faults);
        let monitor = |simulation: &Simulation| {
            let monitor = &simulation.network.borrow().monitor;
            (monitor.generations, monitor.replacements)
        };
        assert_eq!(monitor(&simulation).0, 1, "the job rolled back");
        replacements += monitor(&simulation).1;
        outcome::check(&mut simulation);
    });
    eprintln!("{seeds} seeds: {replacements} trainers replaced");
    assert!(replacements > seeds || setting("SCULLER_SEED").is_some(), "the faults are too mild");
}

#[test]
fn a_replacement_that_freezes_as_it_attaches_and_wakes_after_the_next_changes_nothing() {
    each_seed(200, |rng| {
        let mut simulation = simulation(JobKind { trainers: 2, ..JobKind::default() }, 3, rng);
        simulation.replaces = true;
        let fault = |kind, ids: &[usize], duration, trigger| Fault {
            kind,
            hosts: ids.iter().copied().map(Host::Trainer).collect(),
            duration,
            trigger,
        };
        let (start, freeze) = (Trigger::Tagged(faults::START_TAG, 1), TIMEOUT * 4 / 10);
        simulation.run(vec![
            fault(FaultKind::Kill, &[1], TIMEOUT / 50, Trigger::Tagged(faults::VALUES_TAG, 12)),
            // This hits nobody. The next fault's messages are counted from it.
            fault(FaultKind::Kill, &[], Duration::ZERO, start),
            // It outlasts the probe, and its connections outlast it.
            fault(FaultKind::Freeze, &[1], freeze, Trigger::Messages(rng.below(12))),
            fault(FaultKind::Zombie, &[1], TIMEOUT / 100, Trigger::Time(Duration::ZERO)),
            // So the job is still running at the thaw.
            fault(FaultKind::Freeze, &[0], TIMEOUT / 5, start),
        ]);
        assert_eq!(simulation.network.borrow().monitor.generations, 1, "the job rolled back");
        outcome::check(&mut simulation);
    });
}

#[test]
fn a_job_outlives_as_many_disks_as_it_has_spare_copies() {
    let mut lost_disks = 0;
    let seeds = setting("SCULLER_SEEDS").unwrap_or(DEFAULT_SEEDS) / 5;
    each_seed(seeds, |rng| {
        let mut simulation = simulation(JobKind::draw(rng), 2 + rng.below(3), rng);
        let faults = faults::draw_for_disks(rng, simulation.most_servers);
        simulation.run(faults);
        lost_disks += simulation.lost_disks as u64;
        outcome::check(&mut simulation);
    });
    eprintln!("{seeds} seeds: {lost_disks} disks lost or damaged");
    assert!(lost_disks > seeds / 2 || setting("SCULLER_SEED").is_some(), "the faults are too mild");
}

#[test]
fn a_followed_folder_is_trained_on_once_and_published_whatever_fails() {
    const THREADS: u64 = 10;
    let count = setting("SCULLER_SEEDS").unwrap_or(DEFAULT_SEEDS) / 20;
    let simulate = |rng: &mut Rng| {
        let job = JobKind { follows: true, publishes: true, stops_early: false, ..JobKind::draw(rng) };
        outcome::check_following(&mut run_with_faults(job, 1 + rng.below(3), rng));
    };
    // A trainer that has read all files sleeps in real time, so seeds run side by side.
    thread::scope(|scope| {
        for first in 0..setting("SCULLER_SEED").map_or(THREADS, |_| 1) {
            let named = thread::Builder::new().name(thread::current().name().unwrap_or_default().into());
            named
                .spawn_scoped(scope, move || run_seeds((first..count).step_by(THREADS as usize), simulate))
                .unwrap();
        }
    });
}

#[test]
fn a_hundred_trainers_and_twenty_servers_recover() {
    each_seed(2, |rng| {
        let mut simulation =
            simulation(JobKind { trainers: 100, tests: true, ..JobKind::default() }, 20, rng);
        let fault = |(kind, host)| {
            let trigger = Trigger::Messages(20_000 + rng.below(10_000));
            Fault { kind, hosts: vec![host], duration: TIMEOUT / 4, trigger }
        };
        let faults = [
            (FaultKind::Kill, Host::Trainer(57)),
            (FaultKind::PowerLoss, Host::Server(13)),
            (FaultKind::Kill, Host::Server(0)),
        ];
        simulation.run(faults.map(fault).into());
        assert_eq!(simulation.injected.len(), faults.len());
        outcome::check(&mut simulation);
    });
}

#[test]
fn a_loss_of_power_while_the_files_are_cleared_spoils_no_later_run() {
    each_seed(300, |rng| {
        let mut simulation = simulation(JobKind { trainers: 1, ..JobKind::default() }, 1, rng);
        let fault = |kind, hosts, trigger| Fault { kind, hosts, duration: TIMEOUT / 4, trigger };
        simulation.run(vec![
            fault(FaultKind::TornWrite, vec![Host::Server(0)], Trigger::Tagged(faults::FINISH_TAG, 0)),
            fault(FaultKind::PowerLoss, simulation.hosts(), Trigger::Messages(3 + rng.below(8))),
        ]);
        outcome::check(&mut simulation);
    });
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| {
        let rng = &mut Rng::new(seed);
        let simulation = run_with_faults(JobKind::draw(rng), 2, rng);
        (
            simulation.now(),
            simulation.injected.clone(),
            simulation.exits.iter().map(|exit| exit.host).collect::<Vec<_>>(),
        )
    };
    (0..30).for_each(|seed| assert_eq!(trace(seed), trace(seed), "seed {seed}"));
}

/// Takes one host away forever, once training is under way, and starts nothing again.
fn lose_forever(job: JobKind, kind: FaultKind, host: Host, rng: &mut Rng) -> Simulation {
    let mut simulation = simulation(job, 2, rng);
    simulation.restarts = false;
    let trigger = Trigger::Tagged(faults::VALUES_TAG, 7 + rng.below(40));
    // A stalled process wakes in the end, or the simulation would not.
    let duration = if kind == FaultKind::Stall { 20 * TIMEOUT } else { FOREVER };
    simulation.run(vec![Fault { kind, hosts: vec![host], duration, trigger }]);
    simulation
}

#[test]
fn a_host_that_is_lost_or_stalled_is_named_by_all_the_others_in_time() {
    each_seed(200, |rng| {
        let (kind, index) =
            (rng.pick(&[FaultKind::Kill, FaultKind::PowerLoss, FaultKind::Stall]), rng.below(2));
        let (host, name) = rng.pick(&[(Host::Server(index), "server"), (Host::Trainer(index), "trainer")]);
        let simulation =
            lose_forever(JobKind { trainers: 3, tests: true, ..JobKind::default() }, kind, host, rng);
        let limit = if kind == FaultKind::Stall { 11 * TIMEOUT } else { TIMEOUT } + Duration::from_secs(2);
        let others: Vec<_> = simulation.exits.iter().filter(|exit| exit.host != host).collect();
        assert_eq!(others.len(), 4);
        for exit in others {
            let error = exit.result.as_ref().expect_err("it has no reason to end well").to_string();
            let blamed = error.rsplit("failed: ").next().unwrap();
            assert!(blamed.starts_with(&format!("{name} {index} ")), "{:?} says: {error}", exit.host);
            assert!(exit.since_last_fault <= limit, "{:?} took {:?}", exit.host, exit.since_last_fault);
        }
    });
}

#[test]
fn an_async_job_goes_on_without_a_trainer() {
    each_seed(200, |rng| {
        let job = JobKind { trainers: 3, staleness: Some(2), tests: rng.one_in(2), ..JobKind::default() };
        let (kind, lost) = (rng.pick(&[FaultKind::Kill, FaultKind::PowerLoss]), rng.below(3));
        let simulation = lose_forever(job, kind, Host::Trainer(lost), rng);
        simulation
            .exits
            .iter()
            .for_each(|exit| assert!(exit.result.is_ok(), "{:?}: {:?}", exit.host, exit.result));
        let monitor = &simulation.network.borrow().monitor;
        assert_eq!(monitor.lead, Some(usize::from(lost == 0)));
        assert_eq!(monitor.rows.unread, [Host::Trainer(lost)].into());
        outcome::check_run(&simulation);
    });
}

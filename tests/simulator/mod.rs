//! A deterministic simulator: the product's own servers, coordinator, links and trainers, on simulated hosts in
//! virtual time. One seed picks a job and its faults. When the faults are over, the job must end as a local run does.
//!
//! `SCULLER_SEEDS=N` sets how many seeds run. `SCULLER_SEED=S` replays one, and tells all that happens in it.

mod dice;
mod disk;
mod faults;
mod network;
mod recipe;
mod verdict;
mod witness;
mod world;

use std::time::Duration;
use std::{env, thread};

use wire::protocol::Interval;

use dice::Dice;
use faults::{Cue, Fault, Harm};
use network::{Host, TIMEOUT};
use recipe::Recipe;
use world::{FOR_GOOD, World};

const DEFAULT_SEEDS: u64 = 1000;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Runs the first `count` seeds, or the one that is asked for, and names the one that fails.
fn each_seed(count: u64, mut simulate: impl FnMut(&mut Dice)) {
    struct Running(u64);
    impl Drop for Running {
        fn drop(&mut self) {
            if thread::panicking() {
                let test = thread::current().name().unwrap_or("simulator").to_owned();
                eprintln!("seed {0} failed. To replay it: SCULLER_SEED={0} cargo test --lib {test}", self.0);
            }
        }
    }
    for seed in setting("SCULLER_SEED").map_or(0..count, |seed| seed..seed + 1) {
        let _running = Running(seed);
        simulate(&mut Dice::new(seed));
    }
}

fn world(recipe: Recipe, servers: usize, dice: &mut Dice) -> World {
    let checkpoints = dice.pick(&[
        Interval::Auto,
        Interval::Steps(1),
        Interval::Steps(2),
        Interval::Steps(5),
        Interval::Millis(40),
    ]);
    let world = World::new(recipe.prepared(), servers, checkpoints, dice);
    if setting("SCULLER_SEED").is_some() {
        eprintln!("{recipe:?} on {servers} servers, with checkpoints {checkpoints:?}");
        world.network.borrow_mut().witness.narrates = true;
    }
    world
}

fn run_with_faults(recipe: Recipe, servers: usize, dice: &mut Dice) -> World {
    let mut world = world(recipe, servers, dice);
    let faults = faults::draw(dice, &world.hosts(), 60 * servers * recipe.trainers);
    world.run(faults);
    world
}

#[test]
fn any_faults_end_in_the_undisturbed_model() {
    let (mut seeds, mut faults, mut rollbacks, mut failures) = (0, 0, 0, 0);
    each_seed(setting("SCULLER_SEEDS").unwrap_or(DEFAULT_SEEDS), |dice| {
        let mut world = run_with_faults(Recipe::draw(dice), 1 + dice.below(3), dice);
        (seeds, faults) = (seeds + 1, faults + world.harms.len());
        rollbacks += world.network.borrow().witness.rollbacks;
        failures += world.exits.iter().filter(|exit| exit.result.is_err()).count();
        verdict::judge(&mut world);
    });
    eprintln!(
        "{seeds} seeds: {faults} faults, {rollbacks} rollbacks to a checkpoint, {failures} processes gave up"
    );
    assert!(seeds < DEFAULT_SEEDS || (rollbacks > seeds / 2 && failures > 0), "the faults are too mild");
}

#[test]
fn a_hundred_trainers_and_twenty_servers_recover() {
    each_seed(2, |dice| {
        let mut world = world(Recipe { trainers: 100, tests: true, ..Recipe::default() }, 20, dice);
        let fault = |(harm, host)| {
            let cue = Cue::Messages(20_000 + dice.below(10_000));
            Fault { harm, hosts: vec![host], duration: TIMEOUT / 4, cue }
        };
        let harms = [
            (Harm::Kill, Host::Trainer(57)),
            (Harm::PowerLoss, Host::Server(13)),
            (Harm::Kill, Host::Server(0)),
        ];
        world.run(harms.map(fault).into());
        assert_eq!(world.harms.len(), harms.len());
        verdict::judge(&mut world);
    });
}

#[test]
fn a_loss_of_power_while_the_files_are_cleared_spoils_no_later_run() {
    each_seed(300, |dice| {
        let mut world = world(Recipe { trainers: 1, ..Recipe::default() }, 1, dice);
        let fault = |harm, hosts, cue| Fault { harm, hosts, duration: TIMEOUT / 4, cue };
        world.run(vec![
            fault(Harm::TornWrite, vec![Host::Server(0)], Cue::Tagged(faults::FINISH_TAG, 0)),
            fault(Harm::PowerLoss, world.hosts(), Cue::Messages(3 + dice.below(8))),
        ]);
        verdict::judge(&mut world);
    });
}

#[test]
fn a_seed_replays_exactly() {
    let story = |seed| {
        let dice = &mut Dice::new(seed);
        let world = run_with_faults(Recipe::draw(dice), 2, dice);
        (world.now(), world.harms.clone(), world.exits.iter().map(|exit| exit.host).collect::<Vec<_>>())
    };
    (0..30).for_each(|seed| assert_eq!(story(seed), story(seed), "seed {seed}"));
}

/// Harms one host for good, once training is under way, and starts nothing again.
fn lose_for_good(recipe: Recipe, harm: Harm, host: Host, dice: &mut Dice) -> World {
    let mut world = world(recipe, 2, dice);
    world.restarts = false;
    let cue = Cue::Tagged(faults::VALUES_TAG, 7 + dice.below(40));
    // A stalled process wakes in the end, or the simulation would not.
    let duration = if harm == Harm::Stall { 20 * TIMEOUT } else { FOR_GOOD };
    world.run(vec![Fault { harm, hosts: vec![host], duration, cue }]);
    world
}

#[test]
fn a_host_that_is_lost_or_stalled_is_named_by_all_the_others_in_time() {
    each_seed(200, |dice| {
        let (harm, index) = (dice.pick(&[Harm::Kill, Harm::PowerLoss, Harm::Stall]), dice.below(2));
        let (host, name) = dice.pick(&[(Host::Server(index), "server"), (Host::Trainer(index), "trainer")]);
        let world = lose_for_good(Recipe { trainers: 3, tests: true, ..Recipe::default() }, harm, host, dice);
        let limit = if harm == Harm::Stall { 11 * TIMEOUT } else { TIMEOUT } + Duration::from_secs(2);
        let others: Vec<_> = world.exits.iter().filter(|exit| exit.host != host).collect();
        assert_eq!(others.len(), 4);
        for exit in others {
            let error = exit.result.as_ref().expect_err("it has no reason to end well").to_string();
            let blamed = error.rsplit("failed: ").next().unwrap();
            assert!(blamed.starts_with(&format!("{name} {index} ")), "{:?} says: {error}", exit.host);
            assert!(exit.since_last_harm <= limit, "{:?} took {:?}", exit.host, exit.since_last_harm);
        }
    });
}

#[test]
fn an_async_job_goes_on_without_a_trainer() {
    each_seed(200, |dice| {
        let recipe = Recipe { trainers: 3, staleness: Some(2), tests: dice.one_in(2), ..Recipe::default() };
        let (harm, lost) = (dice.pick(&[Harm::Kill, Harm::PowerLoss]), dice.below(3));
        let world = lose_for_good(recipe, harm, Host::Trainer(lost), dice);
        world
            .exits
            .iter()
            .for_each(|exit| assert!(exit.result.is_ok(), "{:?}: {:?}", exit.host, exit.result));
        let witness = &world.network.borrow().witness;
        assert_eq!((witness.lead, witness.rows_went_unread), (Some(usize::from(lost == 0)), true));
    });
}

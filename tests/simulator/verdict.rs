//! What must be true when every process of a simulation has ended.

use std::time::Duration;

use super::disk::FAILURE;
use super::faults::Harm;
use super::network::{Host, TIMEOUT};
use super::recipe::FILES;
use super::world::{Exit, GATHERING, World};
use crate::train::Progress;

pub fn judge(world: &mut World) {
    judge_run(world);
    if has_leftovers(world) {
        assert!(!world.harms.is_empty(), "an undisturbed job left files on a server");
        // A crash at the very end may leave files behind. The same command must then still work.
        world.calm_down();
        world.run(Vec::new());
        judge_run(world);
        assert!(!has_leftovers(world), "a second run left files on a server");
    }
}

fn has_leftovers(world: &World) -> bool {
    world.disks.iter().any(|(host, disk)| matches!(host, Host::Server(_)) && !disk.borrow().files.is_empty())
}

fn judge_run(world: &World) {
    for exit in &world.exits {
        match &exit.result {
            Ok(Some(progress)) if !progress.stopped => judge_figures(world, progress),
            Ok(_) => {}
            Err(error) => {
                assert!(is_excused(world, exit, &error.to_string()), "{:?} failed: {error}", exit.host)
            }
        }
    }
    let witness = &world.network.borrow().witness;
    let out = world.disks[&Host::Trainer(witness.lead.expect("the job was never done"))].borrow();
    let staleness = world.prepared.job.options.staleness;
    for (name, local) in FILES.iter().zip(&world.prepared.files) {
        let file = out.files.get(*name).unwrap_or_else(|| panic!("there is no {name}"));
        assert!(staleness.is_some() || file == local, "{name} differs from the local run's");
    }
    // A trainer may be `staleness` batches ahead when it begins one, so one more when it has finished it.
    let allowed = staleness.map_or(1, |staleness| staleness.max(1) + 1);
    assert!(witness.largest_lead <= allowed, "a trainer was {} batches ahead", witness.largest_lead);
}

fn judge_figures(world: &World, progress: &Progress) {
    let local = &world.prepared.progress;
    if world.prepared.job.options.staleness.is_none() {
        let figures = |it: &Progress| {
            (it.step, it.examples, it.best_step, it.train.clone(), it.test.clone(), it.valid.clone())
        };
        assert_eq!(figures(progress), figures(local));
    } else if progress.valid.is_none() {
        assert!(progress.examples <= local.examples, "rows were trained on twice");
        let is_reported = world.network.borrow().witness.rows_went_unread;
        assert!(progress.examples == local.examples || is_reported, "rows went unread, and nobody said so");
    }
}

/// A process may give up only for a cause that is real.
fn is_excused(world: &World, exit: &Exit, error: &str) -> bool {
    let is_late = exit.job_was_done && !world.harms.is_empty();
    // A frozen process cannot notice a dead connection, so those two outages add up even where they overlap.
    let add_up = world.harms.contains(&Harm::Freeze) && world.harms.contains(&Harm::Silence);
    let unnoticed = if add_up { TIMEOUT / 2 } else { Duration::ZERO };
    let is_long = exit.longest_outage + unnoticed + GATHERING >= TIMEOUT;
    let is_twin = error.contains("has replaced this one") || error.contains("is already running");
    let may_lack_rows = world.prepared.job.options.staleness.is_some() && !world.harms.is_empty();
    error.contains(FAILURE)
        || (may_lack_rows && error.contains("no trainer that is left has any rows"))
        || (error.contains("missing") && (is_late || is_long))
        || (is_twin && world.harms.contains(&Harm::Zombie))
}

//! What must be true when every process of a simulation has ended.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::disk::FAILURE;
use super::faults::FaultKind;
use super::jobs::{BATCH_SIZE, FILES, TEST_ROWS, USES_TABLE};
use super::network::{Host, TIMEOUT};
use super::published::scores;
use super::simulation::{Exit, REJOIN_TIME, Simulation};
use crate::file::{ArrayReader, FileKind};
use crate::metrics::Figures;
use crate::model::{MODEL_FILE, PUBLISHED_FOLDER};
use crate::train::Progress;

pub fn check(simulation: &mut Simulation) {
    check_run(simulation);
    if has_leftovers(simulation) {
        assert!(!simulation.injected.is_empty(), "an undisturbed job left files on a server");
        // A crash at the very end may leave files behind. The same command must then still work.
        simulation.heal();
        simulation.run(Vec::new());
        check_run(simulation);
        assert!(!has_leftovers(simulation), "a second run left files on a server");
    }
}

fn has_leftovers(simulation: &Simulation) -> bool {
    simulation
        .disks
        .iter()
        .any(|(host, disk)| matches!(host, Host::Server(_)) && !disk.borrow().files.is_empty())
}

/// A job that follows a folder is stopped once it has had every row. Then one more file comes, and it runs again.
pub fn check_following(simulation: &mut Simulation) {
    check_exits(simulation);
    simulation.heal();
    simulation.prepared.add_file(2 * BATCH_SIZE + 1);
    simulation.run(Vec::new());
    for exit in &simulation.exits {
        let progress = exit.result.as_ref().unwrap_or_else(|error| panic!("{:?} failed: {error}", exit.host));
        if let Some(progress) = progress {
            assert_eq!(progress.examples, simulation.prepared.rows());
        }
    }
    check_row_uses(simulation, 0, 1..=1);
    check_published(simulation, 0);
}

pub fn check_run(simulation: &Simulation) {
    check_exits(simulation);
    let (job, monitor) = (simulation.prepared.kind, &simulation.network.borrow().monitor);
    let (local, local_files) = simulation.prepared.local.as_ref().unwrap();
    let lead = monitor.lead.expect("the job was never done");
    for (name, local) in FILES.iter().zip(local_files) {
        assert!(
            job.staleness.is_some() || file(simulation, lead, name) == *local,
            "{name} is not the local run's"
        );
    }
    let finished =
        simulation.exits.iter().flat_map(|exit| exit.result.iter().flatten()).filter(|it| !it.stopped);
    let figures = |it: &Progress| {
        (it.step, it.examples, it.best_step, it.train.clone(), it.test.clone(), it.valid.clone())
    };
    for progress in finished {
        if job.staleness.is_none() {
            assert_eq!(figures(progress), figures(local));
        }
        let (rows, passes) = (simulation.prepared.rows(), progress.passes_done);
        let most = rows * (passes + u64::from(job.may_stop_within_a_pass()));
        assert!(progress.examples <= most, "rows were trained on twice");
        assert!(
            progress.examples >= rows * passes || !monitor.rows.unread.is_empty(),
            "rows went unread in silence"
        );
        let tested = progress.test.as_ref().map(Figures::examples);
        assert_eq!(tested, job.tests.then_some(TEST_ROWS as u64), "the test has other rows");
    }
    if job.stops_early {
        check_row_uses(simulation, lead, 0..=local.most_passes);
    } else {
        check_row_uses(simulation, lead, local.most_passes..=local.most_passes);
    }
    check_published(simulation, lead);

    // A pipelined trainer gets a batch's values before the gradients of the one before have come.
    let staleness = job.staleness.unwrap_or(job.pipelined.into());
    assert!(monitor.largest_lead <= staleness, "a trainer was {} batches ahead", monitor.largest_lead);
    // A trainer may be `staleness` batches ahead when it begins one, so one more when it has finished it.
    // In async mode it has asked for two batches by the time that it hears of a barrier, and gets both.
    let (lead, allowed) =
        (monitor.largest_finished_lead, job.staleness.map_or(staleness, |it| it.max(1)) + 1);
    assert!(lead <= allowed, "a trainer had finished {lead} batches more than another");
}

fn check_exits(simulation: &Simulation) {
    for exit in simulation.exits.iter().filter(|exit| !exit.was_stopped) {
        if let Err(error) = &exit.result {
            assert!(has_real_cause(simulation, exit, &error.to_string()), "{:?} failed: {error}", exit.host);
        }
    }
}

fn file(simulation: &Simulation, trainer: usize, name: &str) -> Vec<u8> {
    let disk = simulation.disks[&Host::Trainer(trainer)].borrow();
    disk.files.get(name).unwrap_or_else(|| panic!("there is no {name}")).clone()
}

/// Holds the model to this: each pass trains on each row once, unless its trainer was reported as absent.
/// `passes` are those that the model may have had. With early stopping, it may be from the middle of one.
fn check_row_uses(simulation: &Simulation, lead: usize, passes: RangeInclusive<u64>) {
    let (job, history) = (simulation.prepared.kind, &simulation.network.borrow().monitor.rows);
    let uses = row_uses(&file(simulation, lead, MODEL_FILE));
    let unread_rows = simulation.prepared.rows() as usize - history.readers.len();
    let is_partial = job.may_stop_within_a_pass();
    let wrong_rows = |passes: u64| {
        let is_wrong = |(key, reader): &(&u64, &Host)| {
            let least =
                if history.unread.contains(reader) { 0 } else { passes.saturating_sub(is_partial.into()) };
            !(least..=passes).contains(uses.get(key).unwrap_or(&0))
        };
        let may_be_unread = !history.unread.is_empty() || passes <= is_partial.into();
        history.readers.iter().filter(is_wrong).count() + if may_be_unread { 0 } else { unread_rows }
    };
    // An async trainer that is lost may have sent its last two batches' gradients to only some of the servers.
    let may_tear = job.staleness.is_some() && simulation.most_servers > 1;
    let allowed = if may_tear { 2 * BATCH_SIZE * history.lost_in_flight } else { 0 };
    let wrong = passes.map(wrong_rows).min().unwrap();
    assert!(wrong <= allowed, "{wrong} rows were not used once a pass: {:?}", uses.values());
}

/// How often each row was trained on, by its key.
fn row_uses(model: &[u8]) -> BTreeMap<u64, u64> {
    let mut reader = ArrayReader::new(model, &[FileKind::Model]).unwrap();
    let mut uses = BTreeMap::new();
    while let Some(block) = reader.next().unwrap() {
        if reader.head().arrays[block.array].name == USES_TABLE {
            uses.extend(block.keys.iter().zip(&block.weights).map(|(key, uses)| (*key, uses.round() as u64)));
        }
    }
    uses
}

fn check_published(simulation: &Simulation, lead: usize) {
    if let Some(out) = &simulation.disks[&Host::Trainer(lead)].borrow().folder {
        let [published, model] = [PUBLISHED_FOLDER, MODEL_FILE].map(|name| scores(&out.path().join(name)));
        assert!(published == model, "the published model is not the final one");
    }
}

/// A process may give up only for a cause that is real.
fn has_real_cause(simulation: &Simulation, exit: &Exit, error: &str) -> bool {
    let is_late = exit.job_was_done && !simulation.injected.is_empty();
    // A frozen process cannot notice a dead connection, so those two outages add up even where they overlap.
    let add_up =
        simulation.injected.contains(&FaultKind::Freeze) && simulation.injected.contains(&FaultKind::Silence);
    let unnoticed = if add_up { TIMEOUT / 2 } else { Duration::ZERO };
    let is_long = exit.longest_outage + unnoticed + REJOIN_TIME >= TIMEOUT;
    let is_duplicate = error.contains("has replaced this one") || error.contains("is already running");
    let may_lack_rows =
        simulation.prepared.kind.uneven_splits && !simulation.network.borrow().monitor.rows.unread.is_empty();
    error.contains(FAILURE)
        || (may_lack_rows && error.contains("no trainer that is left has any rows"))
        || (error.contains("missing") && (is_late || is_long))
        || (is_duplicate && simulation.injected.contains(&FaultKind::Zombie))
}

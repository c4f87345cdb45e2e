//! Which checkpoint files each server holds.

use std::collections::{BTreeMap, BTreeSet};

use wire::protocol::{Attach, CheckpointFile, CheckpointId};

use super::role;
use crate::store::Partition;

/// The other servers that hold copies of `owner`'s files: on as many hosts as there are, and spread evenly.
pub(super) fn holders(owner: usize, endpoints: &[String], copies: usize) -> Vec<usize> {
    let host = |server: usize| role::split(&endpoints[server]).0;
    // A ring of every host's first server, then of every host's second, and so on.
    let (mut ring, mut seen) = (Vec::from_iter(0..endpoints.len()), BTreeMap::<&str, usize>::new());
    let mut turn = |server| *seen.entry(host(server)).and_modify(|turn| *turn += 1).or_default();
    let turns: Vec<_> = (0..endpoints.len()).map(&mut turn).collect();
    ring.sort_by_key(|&server| turns[server]);
    let Some(place) = ring.iter().position(|&server| server == owner) else { return Vec::new() };
    ring.rotate_left(place);
    let mut hosts = BTreeSet::from([host(owner)]);
    let (apart, rest): (Vec<_>, Vec<_>) = ring[1..].iter().partition(|&&server| hosts.insert(host(server)));
    apart.into_iter().chain(rest).take(copies.saturating_sub(1)).collect()
}

/// The servers as they were when this checkpoint was saved. A trainer of version 0.1.0 names none.
pub(super) fn saved_on(terms: &Attach, checkpoint: CheckpointId) -> &[String] {
    match Some(checkpoint) {
        id if id == terms.checkpoint => &terms.saved_on,
        id if id == terms.best => &terms.best_saved_on,
        _ => &[],
    }
}

/// How many servers saved this checkpoint.
pub(super) fn servers_at(terms: &Attach, checkpoint: CheckpointId, now: Partition) -> usize {
    Some(saved_on(terms, checkpoint).len()).filter(|&count| count > 0).unwrap_or(now.count)
}

/// The files of a checkpoint that a server needs for its own partition, and for those that it keeps copies of.
pub(super) fn files(terms: &Attach, checkpoint: CheckpointId, own: Partition) -> Vec<CheckpointFile> {
    let is_held = |owner: &usize| {
        *owner == own.index
            || (terms.copies > 1
                && holders(*owner, &terms.endpoints, terms.copies as usize).contains(&own.index))
    };
    let (owners, count) =
        (Vec::from_iter((0..own.count).filter(is_held)), servers_at(terms, checkpoint, own));
    let parts = owners.iter().flat_map(|&index| Partition { index, ..own }.overlapping(count));
    let mut servers: BTreeSet<_> = parts.map(|part| Some(part.index as u32)).collect();
    // Nothing resumes from the best checkpoint unless it is also the last.
    let needs_record = Some(checkpoint) >= terms.checkpoint;
    servers.extend((needs_record && own.index > 0 && owners.contains(&0)).then_some(None));
    servers.into_iter().map(|server| CheckpointFile { checkpoint, server }).collect()
}

#[test]
fn copies_go_to_other_hosts_while_there_are_any_and_spread_evenly() {
    let all = |list: &str, copies| {
        let endpoints: Vec<_> = list.split(' ').map(String::from).collect();
        Vec::from_iter((0..endpoints.len()).map(|owner| holders(owner, &endpoints, copies)))
    };
    assert_eq!(all("a:1 a:2 b:1 b:2", 2), [[2], [3], [1], [0]]);
    assert_eq!(all("a:1 a:2 a:3", 2), [[1], [2], [0]]);
    assert_eq!(all("a:1 a:2 b:1", 3), [[2, 1], [2, 0], [1, 0]]);
    assert_eq!(all("a:1 b:1", 9), [[1], [0]]);
}

//! The failures that a job has come through, for `status` and the report.

use wire::protocol::Incident;

use crate::cluster::errors::printable;
use crate::cluster::role;
use crate::cluster::transport::Time;

const KEPT: usize = 100;

/// A generation that has ended before the job.
pub(super) struct Outage {
    pub since: Time,
    pub step: u64,
    pub cause: String,
}

pub(super) fn add(incidents: &mut Vec<Incident>, incident: Incident) {
    incidents.push(Incident { what: printable(&incident.what), ..incident });
    incidents.drain(..incidents.len().saturating_sub(KEPT));
}

/// How the servers differ from those that saved the checkpoint. Ports may change with every start.
pub(super) fn moves(before: &[String], now: &[String]) -> Option<String> {
    if !before.is_empty() && before.len() != now.len() {
        return Some(format!("the number of servers went from {} to {}", before.len(), now.len()));
    }
    let hosts = before.iter().zip(now).map(|(before, now)| (role::split(before).0, role::split(now).0));
    let mut moved =
        hosts.enumerate().filter(|(_, (from, to))| from != to && !from.is_empty() && !to.is_empty());
    let (server, (from, to)) = moved.next()?;
    let others =
        Some(moved.count()).filter(|&count| count > 0).map(|count| format!(", and {count} more moved too"));
    Some(format!("server {server} moved from {from} to {to}{}", others.unwrap_or_default()))
}

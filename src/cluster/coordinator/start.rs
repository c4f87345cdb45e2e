//! How a generation starts: from which record, with which trainers, and on what terms.

use std::time::Duration;

use wire::protocol::{Incident, Message, Start};

use super::generation::Generation;
use super::metrics::JobMetrics;
use super::record::JobRecord;
use super::survey::{self, Survey};
use super::trainers::Trainers;
use super::{Coordinator, Phase, incidents};
use crate::cluster::checkpoint_store;
use crate::cluster::disk::Disk;
use crate::cluster::transport::{Outbox, Time};
use crate::error::Result;

impl Coordinator {
    /// Starts a generation from the last checkpoint, if enough trainers have joined.
    pub(super) fn start_generation(&mut self, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        self.end_commit(true, net);
        let (now, may_lack) = (net.now(), self.may_lack_trainers());
        let Some(trainers) = &mut self.trainers else { return Ok(()) };
        let is_whole = trainers.members.slots.iter().all(|slot| slot.peer.is_some());
        let is_enough = is_whole || (may_lack && trainers.are_settled(self.timeout, now));
        let lead = trainers.members.slots.iter().position(|slot| slot.peer.is_some());
        let Some(lead) = lead.filter(|_| is_enough) else { return Ok(()) };
        if matches!(self.phase, Phase::Starting) && !self.find_record(lead, disk, net)? {
            return Ok(());
        }
        let Some(trainers) = &self.trainers else { return Ok(()) };
        let identity =
            trainers.identity(&self.record.identity).filter(|it| is_whole || *it == self.record.identity);
        let Some(identity) = identity else { return Ok(()) };
        let slots = (0..).zip(&trainers.members.slots);
        let terms = Start {
            lead: lead as u32,
            absent: slots.filter(|(_, slot)| slot.peer.is_none()).map(|(trainer, _)| trainer).collect(),
            fresh: trainers.job.fresh || self.fresh || self.record.done.is_some(),
            pipelined: trainers.job.pipelined,
            copies: trainers.job.copies.max(1),
            endpoints: trainers.job.endpoints.clone(),
            replaceable: trainers.job.schedule.staleness.is_none()
                && trainers.joins().all(|it| it.replaceable),
            ..Start::default()
        };
        let least = trainers.joins().map(|join| join.least_generation).max().unwrap_or(0);
        let incident = self.incident(trainers, now).filter(|_| self.record.identity == identity);
        let follows_incident = incident.is_some();
        self.record.update(disk, |record| {
            record.generation = record.generation.saturating_add(1).max(least);
            if record.identity != identity {
                *record = JobRecord { generation: record.generation, identity, ..JobRecord::default() };
            } else if let Some(incident) = incident {
                incidents::add(&mut record.incidents, incident);
            }
        })?;
        let Some(trainers) = &mut self.trainers else { return Ok(()) };
        trainers.members.slots.iter_mut().for_each(|slot| slot.state.is_running = slot.peer.is_some());
        if !self.record.incidents.is_empty() {
            trainers.tell_running(&Message::Incidents { incidents: self.record.incidents.clone() }, net);
        }
        let start = self.record.starts(terms.clone());
        trainers.running().for_each(|(trainer, peer)| net.send(peer, Message::Start(start(trainer))));
        self.phase =
            Phase::Running(Box::new(Generation::new(&self.record, trainers, terms, follows_incident, now)));
        self.survey = None;
        Ok(())
    }

    /// Takes a later record of the job than this disk's, if any host has one. Tells whether a generation may start.
    fn find_record(&mut self, lead: usize, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<bool> {
        let Some(trainers) = &self.trainers else { return Ok(false) };
        let slot = &trainers.members.slots[lead];
        self.survey.take_if(|survey| trainers.members.id_of(survey.lead).is_none());
        if let Some(lead) = slot.peer.filter(|_| slot.state.join.copies > 0 && self.servers > 1) {
            self.survey.get_or_insert_with(|| Survey::begin(lead, net));
        }
        if self.survey.as_ref().is_some_and(|survey| survey.answers.len() + 1 < self.servers) {
            return Ok(false);
        }
        let mut found = self.survey.as_ref().map(|survey| survey.answers.clone()).unwrap_or_default();
        found.push(checkpoint_store::records(disk));
        let is_own = trainers.identity(&self.record.identity).as_ref() == Some(&self.record.identity);
        let own = self.record.checkpoint().filter(|_| is_own);
        let mut generation = found.iter().map(|it| it.generation).fold(self.record.generation, u64::max);
        let is_later = |it: &JobRecord| match it.done {
            Some(_) => own.is_none_or(|own| own.generation <= it.generation),
            None => it.checkpoint() > own,
        };
        if let Some(record) = survey::last_committed(&found, trainers).filter(is_later) {
            log::info!("server 0 takes the job's record from a copy");
            generation = generation.max(record.generation);
            (self.record, self.damage) = (record, None);
            if let Some(done) = self.record.done.clone() {
                return self.finish(done, disk, net).map(|()| false);
            }
        }
        self.record.generation = generation;
        // With copies, any commit would be known elsewhere too.
        let is_unmarked =
            found.iter().all(|it| it.committed.is_empty()) && trainers.known_commits().next().is_none();
        if self.damage.take_if(|_| trainers.job.copies > 1 && is_unmarked).is_some() {
            log::warn!(
                "server 0's record is damaged, and no host knows of a checkpoint, so the job begins again"
            );
        }
        self.damage.clone().map_or(Ok(true), Err)
    }

    /// The job waits on until every server is back and has its checkpoint, which the opening barrier shows.
    pub(super) fn end_incident(&mut self, opening: Duration, net: &mut dyn Outbox) {
        let timed = self.record.incidents.last_mut();
        if let (Some(Incident { seconds: Some(seconds), .. }), Some(trainers)) = (timed, &self.trainers) {
            *seconds += opening.as_secs_f64();
            trainers.tell_running(&Message::Incidents { incidents: self.record.incidents.clone() }, net);
        }
    }

    /// What the next generation follows, unless it is the job's first.
    fn incident(&self, trainers: &Trainers, now: Time) -> Option<Incident> {
        let outage = if let Phase::RollingBack(outage) = &self.phase { Some(outage) } else { None };
        let reached = trainers.joins().map(|join| join.step).chain(outage.map(|it| it.step)).max();
        let reached = reached.filter(|&step| step > 0);
        let step = JobMetrics::new(self.record.totals(), trainers.members.slots.len()).step();
        // Trainers hang up on server 0 when they lose another server.
        let lost_server = trainers.joins().map(|join| join.lost.as_str()).find(|lost| !lost.is_empty());
        let restarted =
            if reached.is_some() { "server 0 was started again" } else { "the job was started again" };
        let cause = outage.map_or(restarted, |outage| lost_server.unwrap_or(&outage.cause));
        let moves = incidents::moves(&self.record.saved_on, &trainers.job.endpoints);
        let told = trainers.members.connected().filter(|(_, state)| state.join.waited_millis > 0);
        let told = told.map(|(_, state)| {
            Duration::from_millis(state.join.waited_millis) + now.saturating_sub(state.joined_at)
        });
        let waited = told.chain(outage.map(|outage| now.saturating_sub(outage.since))).max();
        (step > 0 || reached.is_some()).then(|| Incident {
            step,
            what: moves.map_or(cause.into(), |moves| format!("{cause}; {moves}")),
            seconds: waited.map(|waited| waited.as_secs_f64()),
            repeated_steps: reached.map(|reached| reached.saturating_sub(step)),
        })
    }
}

//! What `status` shows of the job.

use wire::protocol::{JobStatus, TrainerStatus};

use super::metrics::JobMetrics;
use super::{Coordinator, Phase};
use crate::cluster::transport::Time;

impl Coordinator {
    pub fn status(&self, now: Time) -> Option<JobStatus> {
        let (trainers, slots) = self.trainers.as_ref().map(|it| (it, &it.members.slots))?;
        let (phase, generation) = match &self.phase {
            Phase::Starting | Phase::RollingBack(_) => ("waiting for trainers", None),
            Phase::Running(generation)
                if generation.terms.replaceable && trainers.away().next().is_some() =>
            {
                ("waiting for trainers", Some(generation))
            }
            Phase::Running(generation) if generation.opening_since.is_some() => {
                ("waiting for servers", Some(generation))
            }
            Phase::Running(generation) if generation.in_barrier => ("testing or saving", Some(generation)),
            Phase::Running(generation) => ("training", Some(generation)),
            Phase::Finishing { .. } | Phase::Exited { .. } => ("done", None),
        };
        let trainer = |id: usize| {
            let lag = generation.filter(|_| slots[id].state.is_running).map(|it| it.monitor.lags[id]);
            TrainerStatus {
                present: slots[id].peer.is_some(),
                batches: generation.map_or(0, |generation| generation.steps.trainers[id].pushed),
                quiet_seconds: now.saturating_sub(slots[id].state.heard_at).as_secs_f64(),
                awaited: lag.unwrap_or_default().awaited,
                awaited_share: lag.unwrap_or_default().awaited_share,
            }
        };
        let (steps_per_s, examples_per_s) = generation.map(|it| it.monitor.rates()).unwrap_or_default();
        let committed = JobMetrics::new(self.record.totals(), slots.len());
        let age = self.committed_at.map(|at| (now - at).as_secs_f64());
        let mut report = generation.map_or(&committed, |it| &it.metrics).latest_report(now);
        report.unread = generation.map(|it| it.steps.unread()).unwrap_or_default();
        Some(JobStatus {
            phase: phase.into(),
            endpoints: trainers.job.endpoints.clone(),
            report,
            steps_per_s,
            examples_per_s,
            checkpoint: self.record.commit.as_ref().map(|_| (committed.step(), age)),
            trainers: (0..slots.len()).map(trainer).collect(),
        })
    }
}

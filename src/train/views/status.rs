//! What `sculler status` prints, for people and as JSON.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};
use wire::Codec;
use wire::protocol::{JobStatus, TrainerStatus};

use super::incidents;
use super::units::{amount, duration, spaced};
use crate::cluster::status::{JobSnapshot, ServerReply, ServerStatus};
use crate::metrics::Figures;
use crate::net::aligned;
use crate::store::size_text;

/// A trainer is slow when others have waited for it for this part of recent time, or for this long at a stretch.
const SLOW_SHARE: f64 = 0.5;
const SLOW_WAIT: Duration = Duration::from_secs(2);
/// Of more trainers than this, the view lists only those with something wrong.
const LISTED_TRAINERS: usize = 16;
const LISTED_INCIDENTS: usize = 10;

pub(crate) struct StatusView(pub JobSnapshot);

impl StatusView {
    fn phase(&self) -> &str {
        match self.0.job() {
            Some(job) => &job.phase,
            None if self.0.has_coordinator() => "waiting for trainers",
            None => "unknown without server 0",
        }
    }

    pub fn json(&self) -> Value {
        let job = self.0.job();
        let checkpoint = |(step, age)| json!({"step": step, "age_seconds": age});
        let trainer = |(id, (trainer, state)): (usize, (&TrainerStatus, &str))| {
            json!({
                "trainer": id,
                "state": state,
                "batches": trainer.batches,
                "quiet_seconds": trainer.quiet_seconds,
                "awaited_share": trainer.awaited_share,
            })
        };
        json!({
            "phase": self.phase(),
            "step": job.map(|job| job.report.step),
            "examples": job.map(|job| job.report.examples),
            "seconds": job.map(|job| job.report.seconds),
            "steps_per_s": job.map(|job| job.steps_per_s),
            "examples_per_s": job.map(|job| job.examples_per_s),
            "train": job.and_then(|job| figures(&job.report.figures)).map(|it| it.json()),
            "recent": job.and_then(|job| figures(&job.report.window)).map(|it| Value::from_iter(it.metrics())),
            "checkpoint": job.and_then(|job| job.checkpoint).map(checkpoint),
            "servers": Value::from_iter((0..self.0.0.len()).map(|place| self.server_json(place))),
            "trainers": Value::from_iter(job.into_iter().flat_map(trainers).enumerate().map(trainer)),
            "incidents": incidents::json(self.0.incidents()),
        })
    }

    fn server_json(&self, place: usize) -> Value {
        let asked = &self.0.0[place];
        let answer = asked.answer.as_ref().ok();
        json!({
            "server": self.0.index(place),
            "endpoint": asked.endpoint,
            "state": server_state(asked),
            "error": asked.answer.as_ref().err().map(ToString::to_string),
            "answer_seconds": answer.map(|it| it.delay.as_secs_f64()),
            "rows": answer.map(rows),
            "memory_bytes": answer.map(|it| it.status.store_bytes),
            "table_rows": answer.map(|it| Value::from_iter(it.status.table_rows.iter().cloned())),
        })
    }

    fn server_cells(&self, place: usize) -> Vec<String> {
        let asked = &self.0.0[place];
        let index = self.0.index(place).map_or("?".into(), |index| index.to_string());
        let mut cells = vec![index, asked.endpoint.clone(), server_state(asked).into()];
        match &asked.answer {
            Ok(answer) => cells.extend([rows(answer).to_string(), size_text(answer.status.store_bytes)]),
            Err(error) => cells.push(error.to_string()),
        }
        cells
    }

    /// Each table's rows on the servers that answered.
    fn table_cells(&self) -> Vec<Vec<String>> {
        let mut tables: Vec<(&str, u64)> = Vec::new();
        for answer in self.0.0.iter().flat_map(|asked| &asked.answer) {
            for (place, (name, rows)) in answer.status.table_rows.iter().enumerate() {
                match tables.get_mut(place) {
                    Some(table) => table.1 = table.1.saturating_add(*rows),
                    None => tables.push((name, *rows)),
                }
            }
        }
        tables.into_iter().map(|(name, rows)| vec![name.into(), rows.to_string()]).collect()
    }
}

impl fmt::Display for StatusView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "phase       {}", self.phase().escape_debug())?;
        let job = self.0.job().filter(|job| !job.trainers.is_empty());
        job.map_or(Ok(()), |job| write_progress(f, job))?;
        let servers = (0..self.0.0.len()).map(|place| self.server_cells(place)).collect();
        write_table(f, &["server", "endpoint", "state", "rows", "memory"], servers)?;
        job.map_or(Ok(()), |job| write_trainers(f, job))?;
        write_table(f, &["table", "rows"], self.table_cells())?;
        let all = self.0.incidents();
        let latest = &all[all.len().saturating_sub(LISTED_INCIDENTS)..];
        write_table(f, &incidents::HEADER, latest.iter().map(incidents::cells).collect())
    }
}

fn write_progress(f: &mut fmt::Formatter<'_>, job: &JobStatus) -> fmt::Result {
    let JobStatus { report, steps_per_s, examples_per_s, checkpoint, .. } = job;
    writeln!(
        f,
        "step        {}, with {} examples in {}",
        report.step,
        report.examples,
        duration(report.seconds)
    )?;
    writeln!(f, "rate        {} examples/s  {} steps/s", amount(*examples_per_s), amount(*steps_per_s))?;
    if let Some(train) = figures(&report.figures).filter(|train| train.examples() > 0) {
        let sliding = figures(&report.window).unwrap_or_default();
        writeln!(f, "train       {}", spaced([train.to_string(), sliding.to_string()]))?;
    }
    match checkpoint {
        Some((step, Some(age))) => writeln!(f, "checkpoint  step {step}, {} ago", duration(*age)),
        Some((step, None)) => writeln!(f, "checkpoint  step {step}"),
        None => writeln!(f, "checkpoint  none"),
    }
}

fn write_trainers(f: &mut fmt::Formatter<'_>, job: &JobStatus) -> fmt::Result {
    let is_listed = |state| job.trainers.len() <= LISTED_TRAINERS || state != "up";
    let cells = |(id, (trainer, state)): (usize, (&TrainerStatus, &str))| {
        let (heard, awaited) = (duration(trainer.quiet_seconds), 100.0 * trainer.awaited_share);
        vec![id.to_string(), state.into(), trainer.batches.to_string(), heard, format!("{awaited:.0}%")]
    };
    let listed: Vec<_> =
        trainers(job).enumerate().filter(|(_, (_, state))| is_listed(*state)).map(cells).collect();
    let unlisted = job.trainers.len() - listed.len();
    write_table(f, &["trainer", "state", "batches", "quiet for", "others wait"], listed)?;
    if unlisted > 0 { writeln!(f, "\n{unlisted} of {} trainers are up", job.trainers.len()) } else { Ok(()) }
}

fn write_table(f: &mut fmt::Formatter<'_>, header: &[&str], mut rows: Vec<Vec<String>>) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(0, header.iter().map(ToString::to_string).collect());
    write!(f, "\n{}", aligned(&rows))
}

fn figures(bytes: &[u8]) -> Option<Figures> {
    Figures::from_bytes(bytes).ok()
}

fn rows(answer: &ServerStatus) -> u64 {
    answer.status.table_rows.iter().map(|(_, rows)| *rows).fold(0, u64::saturating_add)
}

fn server_state(asked: &ServerReply) -> &'static str {
    match &asked.answer {
        Ok(answer) if answer.delay >= SLOW_WAIT => "slow",
        Ok(_) => "up",
        Err(_) => "missing",
    }
}

fn trainers(job: &JobStatus) -> impl Iterator<Item = (&TrainerStatus, &'static str)> {
    let someone_is_awaited = job.trainers.iter().any(|trainer| trainer.awaited || !trainer.present);
    job.trainers.iter().map(move |trainer| {
        let is_quiet = trainer.quiet_seconds >= SLOW_WAIT.as_secs_f64();
        let state = match trainer {
            TrainerStatus { present: false, .. } => "missing",
            _ if trainer.awaited_share >= SLOW_SHARE || (trainer.awaited && is_quiet) => "slow",
            // A trainer that waits for another is quiet too, but for a known reason.
            _ if is_quiet && !someone_is_awaited => "quiet",
            _ => "up",
        };
        (trainer, state)
    })
}

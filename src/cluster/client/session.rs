//! A trainer's way into a generation, and out of the job.

use std::collections::VecDeque;
use std::mem::take;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use wire::Codec;
use wire::protocol::{
    Attach, Blob, CheckpointId, Incident, JobId, JobProgress, Join, Message, Start, Values,
};

use super::committed::LastCommit;
use super::connections::{Connections, Interrupt, OnDisconnect, Outcome};
use super::pulled::PulledWeights;
use super::replay::Replay;
use crate::cluster::disk::Disk;
use crate::cluster::floats::Packer;
use crate::cluster::transport::Transport;
use crate::error::{Error, Result};
use crate::store::{Partition, Spec};

/// A job that loses this many generations in a row before one step is through will never get anywhere.
const FAILED_GENERATION_LIMIT: u32 = 100;
/// After a crash at the very end a server may have left already, so it is not awaited for long.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(10);

static OUTAGE_BEFORE_START: OnceLock<Duration> = OnceLock::new();

/// Takes from `launch` how long the job had stood still when this process began.
pub(crate) fn inherit_outage(outage: Duration) {
    OUTAGE_BEFORE_START.get_or_init(|| outage);
}

/// The job is over, and its files are written.
pub(crate) struct JobDone {
    job: JobId,
    pub lead: usize,
    pub summary: Blob,
}

pub(crate) enum Joined {
    /// A replacement may get the job's progress too, where that is ahead of `Start::shared`.
    Start(Box<Start>, Option<Box<JobProgress>>),
    Done(JobDone),
}

/// A checkpoint that has outlasted its barrier.
#[derive(Clone)]
pub(super) struct PendingCheckpoint {
    pub checkpoint: CheckpointId,
    pub best: Option<CheckpointId>,
    pub stage: CheckpointStage,
    /// The servers that are still writing in this stage.
    pub awaited: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CheckpointStage {
    Saving,
    Copying,
    Committing,
    /// The other servers note the commit, without which a copy of the record is not used.
    Marking,
}

impl PendingCheckpoint {
    /// Whether server 0's record may name it, so that its files must stay.
    pub fn may_be_committed(&self) -> bool {
        matches!(self.stage, CheckpointStage::Committing | CheckpointStage::Marking)
    }
}

pub(crate) struct Client {
    pub(super) servers: Connections,
    pub(super) join: Join,
    pub(super) spec: Spec,
    pub(super) bf16: bool,
    pub(super) packer: Packer,
    /// The job and the generation that it last attached to.
    attached: Option<(JobId, u64)>,
    pub(super) failed_generations: u32,
    /// Steps whose answers are still to come, and answers that came before a barrier: one from each server.
    pub(super) open_steps: usize,
    pub(super) drained: VecDeque<Vec<Values>>,
    pub(super) server_is_stopping: bool,
    /// Some process leaves after the barrier that was requested last.
    pub(super) barrier_is_for_stop: bool,
    /// In pipelined mode: the weights for the next barrier to keep, and those that the checkpoint kept.
    pub(super) to_keep: PulledWeights,
    pub(super) kept: PulledWeights,
    pub(super) pending: Option<PendingCheckpoint>,
    /// Of this generation, as in its `Attach`.
    pub(super) copies: u32,
    pub(super) kept_steps: u32,
    pub(super) replay: Replay,
}

impl Client {
    pub fn new(net: Box<dyn Transport>, join: Join, spec: Spec, bf16: bool, timeout: Duration) -> Self {
        Self {
            servers: Connections::new(net, &join.endpoints, timeout),
            join,
            spec,
            bf16,
            packer: Packer::default(),
            attached: None,
            failed_generations: 0,
            open_steps: 0,
            drained: VecDeque::new(),
            server_is_stopping: false,
            barrier_is_for_stop: false,
            to_keep: PulledWeights::default(),
            kept: PulledWeights::default(),
            pending: None,
            copies: 1,
            kept_steps: 0,
            replay: Replay::default(),
        }
    }

    /// Keeps a note of the job's last checkpoint on this disk, and not only in memory.
    pub fn note_checkpoints_on(&mut self, disk: Box<dyn Disk>) -> Result<()> {
        LastCommit::load(disk).map(|note| self.servers.last_commit = note)
    }

    pub fn is_in_process(&self) -> bool {
        self.join.endpoints.iter().all(String::is_empty)
    }

    pub fn stop_requested(&self) -> bool {
        self.servers.stop_requested()
    }

    /// Fails with `Interrupt::Lost` if server 0 has ended this generation.
    pub async fn probe(&mut self) -> Outcome<()> {
        self.servers.probe().await
    }

    pub fn incidents(&self) -> &[Incident] {
        &self.servers.incidents
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = Partition> + use<> {
        let count = self.servers.count();
        (0..count).map(move |index| Partition { index, count })
    }

    /// Waits for the next generation, and attaches to every server at its checkpoint.
    pub async fn join(&mut self) -> Outcome<Joined> {
        self.servers.close_all();
        (self.servers.defers_stop, self.server_is_stopping, self.open_steps) = (false, false, 0);
        self.drained.clear();
        (self.to_keep, self.pending, self.replay) = Default::default();
        self.servers.connect(0).await?;
        self.failed_generations += 1;
        if self.failed_generations > FAILED_GENERATION_LIMIT {
            return Err(Interrupt::Failed(Error::failure(format!(
                "the job lost a connection {FAILED_GENERATION_LIMIT} times without taking a step; \
                 look for a process that keeps crashing, or a faulty link"
            ))));
        }
        let (committed, lost) = (self.servers.last_commit.known(), self.servers.lost.clone());
        let waited_millis = self.waited().map_or(0, |waited| waited.as_millis() as u64);
        self.servers.send(0, Message::Join(Join { committed, lost, waited_millis, ..self.join.clone() }));
        let mut answer = self.servers.receive(0, true).await?;
        if answer == Message::GetRecords {
            self.pass_on_records().await?;
            answer = self.servers.receive(0, true).await?;
        }
        let lacks = |what: &str| {
            let server = self.servers.name(0);
            Err(Error::input(format!(
                "{server} runs a sculler that has no {what}; run the same release on every host"
            ))
            .into())
        };
        match answer {
            Message::Start(start) if start.pipelined != self.join.pipelined => lacks("--mode pipelined"),
            Message::Start(start) if start.copies == 0 && self.join.copies > 1 => lacks("--copies"),
            Message::Start(mut start) => {
                self.kept = PulledWeights {
                    dense: take(&mut start.pulled_dense),
                    rows: take(&mut start.pulled_rows),
                };
                self.attach(&start).await?;
                let progress = self.take_over(&mut start).await?;
                Ok(Joined::Start(start.into(), progress.map(Box::new)))
            }
            answer => self.done(answer).map(Joined::Done),
        }
    }

    fn waited(&self) -> Option<Duration> {
        let now = self.servers.now();
        let before_start = OUTAGE_BEFORE_START.get().filter(|_| self.attached.is_none());
        before_start.map(|&outage| outage + now).or(self.servers.lost_at.map(|at| now.saturating_sub(at)))
    }

    /// Tells a server 0 that has just started what the other servers know of checkpoints.
    async fn pass_on_records(&mut self) -> Outcome<()> {
        for server in 1..self.servers.count() {
            self.servers.connect(server).await?;
            self.servers.send(server, Message::GetRecords);
        }
        for server in 1..self.servers.count() {
            match self.servers.receive(server, false).await? {
                records @ Message::Records(_) => self.servers.send(0, records),
                _ => return Err(self.servers.unexpected(server)),
            }
        }
        Ok(())
    }

    fn done(&mut self, answer: Message) -> Outcome<JobDone> {
        let Message::Done { job, lead, summary } = answer else { return Err(self.servers.unexpected(0)) };
        self.servers.last_commit.forget();
        Ok(JobDone { job, lead: lead as usize, summary })
    }

    async fn attach(&mut self, start: &Start) -> Outcome<()> {
        let coordinator = self.servers.name(0);
        self.servers.last_commit.check(start, &coordinator)?;
        let &Start { job, generation, checkpoint, best, fresh, .. } = start;
        self.attached = Some((job, generation));
        (self.join.least_generation, self.join.step) = (generation.saturating_add(1), 0);
        (self.servers.lost, self.servers.lost_at) = Default::default();
        let open_steps = 1 + u32::from(start.pipelined);
        (self.copies, self.kept_steps) = (start.copies, if start.replaceable { 2 * open_steps } else { 0 });
        let attach = Attach {
            job,
            generation,
            trainer: self.join.trainer,
            trainers: self.join.trainers,
            sync: self.join.schedule.staleness.is_none(),
            bf16: self.bf16,
            spec: self.spec.to_bytes(),
            checkpoint,
            best,
            fresh,
            copies: self.copies,
            endpoints: start.endpoints.clone(),
            saved_on: start.saved_on.clone(),
            best_saved_on: start.best_saved_on.clone(),
            kept_steps: self.kept_steps,
            turn: start.handover.as_ref().map_or(0, |handover| handover.turn),
        };
        for server in 0..self.servers.count() {
            self.servers.connect(server).await?;
        }
        self.servers.defers_stop = true;
        self.servers.broadcast(&Message::Attach(attach));
        for server in 0..self.servers.count() {
            match self.servers.receive(server, false).await? {
                Message::Ack => {}
                Message::Refused { reason } => {
                    // The refusal stands only if this generation is still the job's.
                    self.servers.probe().await?;
                    return Err(self.servers.refusal(server, &reason).into());
                }
                _ => return Err(self.servers.unexpected(server)),
            }
        }
        Ok(())
    }

    /// Sends server 0 a request that it answers when every trainer has sent it.
    pub(super) async fn collective(&mut self, request: Message) -> Outcome<Message> {
        self.servers.send(0, request);
        self.servers.receive(0, true).await
    }

    /// Waits for all trainers to finish. The lead's summary is the job's.
    pub async fn finish(&mut self, summary: Blob) -> Outcome<JobDone> {
        self.servers.on_disconnect(1..self.servers.count(), OnDisconnect::Ignore);
        // After this, the job may end without this trainer hearing of it.
        self.servers.last_commit.forget();
        let answer = self.collective(Message::Finish { summary }).await?;
        self.done(answer)
    }

    /// Lets the servers go. Server 0 goes last, since it alone can tell a restarted trainer that the job is done.
    pub async fn leave(&mut self, done: &JobDone) {
        let servers = self.servers.count();
        self.servers.on_disconnect(0..servers, OnDisconnect::Ignore);
        let is_lead = done.lead == self.join.trainer as usize;
        let others = if is_lead { 1..servers } else { 0..0 };
        let have_left = self.send_leave(others, Message::Leave { job: done.job, is_last: false }).await;
        self.send_leave(0..1, Message::Leave { job: done.job, is_last: is_lead && have_left }).await;
    }

    /// Tells whether all of these servers acknowledged it.
    async fn send_leave(&mut self, servers: Range<usize>, leave: Message) -> bool {
        let deadline = self.servers.now() + (self.servers.timeout / 2).min(LEAVE_TIMEOUT);
        self.servers.on_disconnect(servers.clone(), OnDisconnect::Redial);
        let mut waiting: Vec<_> = servers.clone().map(|server| (server, false)).collect();
        loop {
            waiting.retain_mut(|(server, is_told)| {
                if self.servers.take(*server) == Some(Message::Ack) {
                    self.servers.on_disconnect(*server..*server + 1, OnDisconnect::Ignore);
                    return false;
                }
                if !std::mem::replace(is_told, self.servers.is_open(*server)) {
                    self.servers.send(*server, leave.clone());
                }
                true
            });
            if waiting.is_empty() || self.servers.now() >= deadline || self.servers.poll(0).await.is_err() {
                self.servers.on_disconnect(servers, OnDisconnect::Ignore);
                return waiting.is_empty();
            }
        }
    }

    /// Tells every server in reach that the job has failed.
    pub fn abort(&mut self, reason: String) {
        let (job, generation) = self.attached.unzip();
        self.servers.broadcast(&Message::Abort { job, generation: generation.unwrap_or(0), reason });
    }
}

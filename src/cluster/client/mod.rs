//! The servers as a trainer sees them.
//!
//! Waits are `async` so that many trainers can share one thread, in-process and in the simulator.
//! Over TCP a wait simply blocks, and there is no runtime.

mod barrier;
mod lines;
mod steps;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use wire::Codec;
use wire::protocol::{Attach, Blob, JobId, Join, Message, Start};

use super::transport::Transport;
use crate::error::Error;
use crate::store::{Partition, Spec};
pub(crate) use lines::{Interrupt, Outcome};
use lines::{Lines, Need};

/// A job that loses this many generations in a row before one step is through will never get anywhere.
const FRUITLESS_GENERATION_LIMIT: u32 = 100;
/// After a crash at the very end a server may have left already, so it is not awaited for long.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(10);

/// The job is over, and its files are written.
pub(crate) struct JobDone {
    job: JobId,
    pub lead: usize,
    pub summary: Blob,
}

pub(crate) enum Joined {
    Start(Start),
    Done(JobDone),
}

pub(crate) struct Client {
    lines: Lines,
    join: Join,
    spec: Spec,
    bf16: bool,
    job: Option<JobId>,
    generation: u64,
    fruitless_generations: u32,
    /// Steps whose answers are still to come, and answers that came before a barrier: one from each server.
    open_steps: usize,
    early: VecDeque<Vec<wire::protocol::Values>>,
    server_is_stopping: bool,
}

impl Client {
    pub fn new(net: Box<dyn Transport>, join: Join, spec: Spec, bf16: bool, timeout: Duration) -> Self {
        Self {
            lines: Lines::new(net, &join.endpoints, timeout),
            join,
            spec,
            bf16,
            job: None,
            generation: 0,
            fruitless_generations: 0,
            open_steps: 0,
            early: VecDeque::new(),
            server_is_stopping: false,
        }
    }

    pub fn stop_requested(&self) -> bool {
        self.lines.stop_requested()
    }

    fn parts(&self) -> impl Iterator<Item = Partition> + use<> {
        let count = self.lines.count();
        (0..count).map(move |index| Partition { index, count })
    }

    fn unexpected(&self, server: usize) -> Interrupt {
        Error::failure(format!("{} gave an answer that does not fit the request", self.lines.name(server)))
            .into()
    }

    /// Waits for the next generation, and attaches to every server at its checkpoint.
    pub async fn join(&mut self) -> Outcome<Joined> {
        self.lines.hang_up();
        (self.lines.defers_stop, self.server_is_stopping, self.open_steps) = (false, false, 0);
        self.early.clear();
        self.lines.connect(0).await?;
        self.fruitless_generations += 1;
        if self.fruitless_generations > FRUITLESS_GENERATION_LIMIT {
            let message =
                format!("the job lost a connection {FRUITLESS_GENERATION_LIMIT} times without taking a step");
            return Err(Error::failure(
                message + "; look for a process that keeps crashing, or a faulty link",
            )
            .into());
        }
        self.lines.send(0, Message::Join(self.join.clone()));
        match self.lines.receive(0, true).await? {
            Message::Start(start) => self.attach(&start).await.map(|()| Joined::Start(start)),
            answer => self.done(answer).map(Joined::Done),
        }
    }

    fn done(&self, answer: Message) -> Outcome<JobDone> {
        let Message::Done { job, lead, summary } = answer else { return Err(self.unexpected(0)) };
        Ok(JobDone { job, lead: lead as usize, summary })
    }

    async fn attach(&mut self, start: &Start) -> Outcome<()> {
        let &Start { job, generation, checkpoint, best, fresh, .. } = start;
        (self.job, self.generation) = (Some(job), generation);
        let (Join { trainer, trainers, .. }, sync) = (&self.join, self.join.schedule.staleness.is_none());
        let (trainer, trainers, bf16, spec) = (*trainer, *trainers, self.bf16, self.spec.to_bytes());
        let attach = Attach { job, generation, trainer, trainers, sync, bf16, spec, checkpoint, best, fresh };
        for server in 0..self.lines.count() {
            self.lines.connect(server).await?;
        }
        self.lines.defers_stop = true;
        self.broadcast(&Message::Attach(attach));
        for server in 0..self.lines.count() {
            match self.lines.receive(server, false).await? {
                Message::Ack => {}
                Message::Refused { reason } => {
                    // The refusal stands only if this generation is still the job's.
                    self.lines.probe().await?;
                    return Err(self.lines.refusal(server, &reason).into());
                }
                _ => return Err(self.unexpected(server)),
            }
        }
        Ok(())
    }

    fn broadcast(&mut self, message: &Message) {
        (0..self.lines.count()).for_each(|server| self.lines.send(server, message.clone()));
    }

    /// Waits for all trainers to finish. The lead's summary is the job's.
    pub async fn finish(&mut self, summary: Blob) -> Outcome<JobDone> {
        (1..self.lines.count()).for_each(|server| self.lines.set_need(server, Need::Unneeded));
        let answer = self.meet(Message::Finish { summary }).await?;
        self.done(answer)
    }

    /// Lets the servers go. Server 0 goes last, since it alone can tell a restarted trainer that the job is done.
    pub async fn leave(&mut self, done: &JobDone) {
        let servers = self.lines.count();
        (0..servers).for_each(|server| self.lines.set_need(server, Need::Unneeded));
        let is_lead = done.lead == self.join.trainer as usize;
        let others = if is_lead { 1..servers } else { 0..0 };
        let have_left = self.dismiss(others, Message::Leave { job: done.job, is_last: false }).await;
        self.dismiss(0..1, Message::Leave { job: done.job, is_last: is_lead && have_left }).await;
    }

    /// Tells whether all of these servers acknowledged the farewell.
    async fn dismiss(&mut self, servers: Range<usize>, farewell: Message) -> bool {
        let deadline = self.lines.now() + (self.lines.timeout / 2).min(FAREWELL_PATIENCE);
        servers.clone().for_each(|server| self.lines.set_need(server, Need::Wanted));
        let mut waiting: Vec<_> = servers.clone().map(|server| (server, false)).collect();
        loop {
            waiting.retain_mut(|(server, is_told)| {
                if self.lines.take(*server) == Some(Message::Ack) {
                    self.lines.set_need(*server, Need::Unneeded);
                    return false;
                }
                if !std::mem::replace(is_told, self.lines.is_open(*server)) {
                    self.lines.send(*server, farewell.clone());
                }
                true
            });
            if waiting.is_empty() || self.lines.now() >= deadline || self.lines.turn(0).await.is_err() {
                servers.for_each(|server| self.lines.set_need(server, Need::Unneeded));
                return waiting.is_empty();
            }
        }
    }

    /// Tells every server in reach that the job has failed.
    pub fn abort(&mut self, reason: String) {
        self.broadcast(&Message::Abort { job: self.job, generation: self.generation, reason });
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.lines.hang_up();
    }
}

//! `--pipe-command`. Each stage of a pipeline is a process of ours, since a shell reports only the last one's status.

use std::io::{self, Read};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::shell;
use crate::data::lock::lock;

/// A stage that has this much more to write when the next one has ended was cut off, as by `head`.
const MAX_UNREAD_BYTES: usize = 1 << 20;
/// So was one that is still writing after this long.
const MAX_UNREAD_TIME: Duration = Duration::from_secs(1);

struct PipeStage {
    line: String,
    process: Child,
    /// Its output was no longer wanted, so its status means nothing.
    is_cut_off: bool,
}

impl PipeStage {
    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

pub(super) struct PipeCommand {
    line: String,
    stages: Mutex<Vec<PipeStage>>,
}

impl PipeCommand {
    pub fn new(line: &str) -> Arc<Self> {
        Arc::new(Self { line: line.into(), stages: Mutex::default() })
    }

    pub fn start(self: &Arc<Self>, mut input: Stdio) -> io::Result<CommandOutput> {
        let (mut stages, mut pipes) = (lock(&self.stages), Vec::new());
        stages.clear();
        for line in shell::stages(&self.line) {
            let (reader, writer) = io::pipe()?;
            let process = shell::command(line).stdin(input).stdout(writer).spawn().map_err(|error| {
                io::Error::other(format!("the pipe command `{}` did not start: {error}", self.line))
            })?;
            stages.push(PipeStage { line: line.trim().into(), process, is_cut_off: false });
            input = reader.try_clone()?.into();
            pipes.push(reader);
        }
        Ok(CommandOutput { command: self.clone(), pipes })
    }

    /// The failure of the first stage that has failed, or does within this time.
    pub fn failure(&self, patience: Duration) -> Option<io::Error> {
        self.wait_until(patience, |stages| !stages.iter_mut().any(PipeStage::is_running));
        let mut stages = lock(&self.stages);
        let is_pipeline = stages.len() > 1;
        stages.iter_mut().filter(|stage| !stage.is_cut_off).find_map(|stage| {
            let status = stage.process.try_wait().ok()?.filter(|&it| shell::has_failed(&stage.line, it))?;
            let how = status.code().map_or(status.to_string(), |code| format!("exit status {code}"));
            let culprit =
                if is_pipeline { format!(", in its stage `{}`", stage.line) } else { String::new() };
            Some(io::Error::other(format!("the pipe command `{}` failed with {how}{culprit}", self.line)))
        })
    }

    /// Polls, so that another thread can stop the stages meanwhile.
    fn wait_until(&self, patience: Duration, is_done: impl Fn(&mut [PipeStage]) -> bool) {
        let (began, mut pause) = (Instant::now(), Duration::from_micros(100));
        while !is_done(&mut lock(&self.stages)) && began.elapsed() < patience {
            thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(20));
        }
    }

    /// A stage that has ended by itself keeps its status, which may yet explain an error.
    pub fn stop(&self) {
        let mut stages = lock(&self.stages);
        // All are marked first, since the end of one stage may make the next one fail.
        stages.iter_mut().for_each(|stage| stage.is_cut_off |= stage.is_running());
        for stage in stages.iter_mut().filter(|stage| stage.is_cut_off) {
            // Either fails only when the stage has ended already.
            let _ = stage.process.kill();
            let _ = stage.process.wait();
        }
    }
}

/// What the last stage prints. It ends in an error if any stage has failed.
pub(super) struct CommandOutput {
    command: Arc<PipeCommand>,
    /// Each stage's output. While we hold it open, the stage cannot fail for lack of a reader.
    pipes: Vec<io::PipeReader>,
}

impl Read for CommandOutput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.pipes.last_mut().map_or(Ok(0), |last| last.read(buffer))?;
        if count > 0 || buffer.is_empty() {
            return Ok(count);
        }
        while let Some(pipe) = self.pipes.pop() {
            let stage = self.pipes.len();
            if !ends_soon(&pipe) {
                lock(&self.command.stages)[stage].is_cut_off = true;
            }
            drop(pipe);
            self.command.wait_until(Duration::MAX, |stages| !stages[stage].is_running());
        }
        self.command.failure(Duration::ZERO).map_or(Ok(0), Err)
    }
}

/// Reads off what the next stage has left, and tells whether that is the whole rest of the output.
fn ends_soon(mut pipe: &io::PipeReader) -> bool {
    let (began, mut unread, mut buffer) = (Instant::now(), 0, [0; 16 << 10]);
    while unread <= MAX_UNREAD_BYTES && began.elapsed() < MAX_UNREAD_TIME {
        match pipe.read(&mut buffer) {
            Ok(0) => return true,
            count => unread += count.unwrap_or(0),
        }
    }
    false
}

//! One child process: starting it, relaying its log, and telling how it ended.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::control::ControlPipe;
use crate::error::{Error, Result};

/// The `--stop-status` of the children, when a stop must be told from an end.
pub(crate) const STOPPED_STATUS: u8 = 3;
/// The line that a remote shell prints first, to say that ssh has logged in.
pub(super) const LOGGED_IN: &str = "sculler-logged-in";
/// A longer line is relayed in pieces.
const MAX_LINE_BYTES: u64 = 1 << 16;
/// A grandchild may hold the log open after the process has gone.
const LOG_LINGER: Duration = Duration::from_secs(1);

pub(super) enum ProcessExit {
    Done,
    Stopped,
    /// It failed with an error message. Starting it again would not help.
    Failed(Error),
    /// It was killed, crashed, or lost its ssh connection.
    Died(ExitStatus),
    /// ssh never logged in.
    LoginFailed(ExitStatus),
}

pub(super) struct Process {
    pub name: String,
    /// Absent on this machine.
    pub host: Option<String>,
    pub restarts: u32,
    /// When to start it, while it waits for that.
    pub start_at: Option<Instant>,
    /// Since when it has tried to log in, and never has.
    pub locked_out_since: Instant,
    /// If it takes the place of another: when the job came to a halt.
    pub outage_since: Option<Instant>,
    command: Command,
    token: Option<String>,
    running: Option<RunningChild>,
}

struct RunningChild {
    child: Child,
    control: Option<ControlPipe>,
    /// The `error:` lines of its log.
    errors: Receiver<String>,
    is_logging_in: Arc<AtomicBool>,
}

impl Process {
    pub fn new(name: String, host: Option<String>, mut command: Command, token: Option<String>) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        // Ctrl-C must reach launch alone: it would kill ssh before the job could checkpoint.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        {
            const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
            std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NEW_PROCESS_GROUP);
        }
        let now = Instant::now();
        Self {
            name,
            host,
            restarts: 0,
            start_at: Some(now),
            locked_out_since: now,
            outage_since: None,
            command,
            token,
            running: None,
        }
    }

    pub fn share_stdout(&mut self) {
        self.command.stdout(Stdio::inherit());
    }

    pub fn start(&mut self) -> Result<()> {
        let mut child = self.command.spawn().map_err(|error| {
            let program = self.command.get_program().display();
            Error::failure(format!("cannot start {program} as {}: {error}", self.name))
        })?;
        log::debug!("{} is process {}", self.name, child.id());
        let outage = self.outage_since.map(|since| since.elapsed()).unwrap_or_default();
        let control = child.stdin.take().map(|pipe| ControlPipe::new(pipe, self.token.as_deref(), outage));
        let (sender, errors) = mpsc::channel();
        let is_logging_in = Arc::new(AtomicBool::new(self.host.is_some()));
        if let Some(log) = child.stderr.take() {
            let (name, is_logging_in) = (self.name.clone(), is_logging_in.clone());
            thread::spawn(move || relay(log, &name, &sender, &is_logging_in));
        }
        self.running = Some(RunningChild { child, control, errors, is_logging_in });
        self.start_at = None;
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn is_logging_in(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.is_logging_in.load(Ordering::Relaxed))
    }

    pub fn ask_to_stop(&mut self) {
        self.running.iter_mut().flat_map(|running| &mut running.control).for_each(ControlPipe::ask_to_stop);
    }

    pub fn close_control_pipe(&mut self) {
        self.running.iter_mut().for_each(|running| running.control = None);
    }

    /// How it ended, once, when it has.
    pub fn poll(&mut self) -> Option<ProcessExit> {
        let status = self.running.as_mut()?.child.try_wait().ok()??;
        let RunningChild { errors, is_logging_in, .. } = self.running.take()?;
        let last_error = std::iter::from_fn(|| errors.recv_timeout(LOG_LINGER).ok()).last();
        // Windows gives status 1 to a killed process too, so only its `error:` line tells the two apart.
        Some(match (status.code(), last_error) {
            (Some(0), _) => ProcessExit::Done,
            (Some(code), _) if code == i32::from(STOPPED_STATUS) => ProcessExit::Stopped,
            (Some(1), Some(why)) => ProcessExit::Failed(Error::failure(why).at(&self.name)),
            (Some(2), why) => {
                ProcessExit::Failed(Error::input(why.unwrap_or(status.to_string())).at(&self.name))
            }
            _ if is_logging_in.load(Ordering::Relaxed) => ProcessExit::LoginFailed(status),
            _ => {
                (self.locked_out_since, self.outage_since) = (Instant::now(), None);
                ProcessExit::Died(status)
            }
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(RunningChild { mut child, .. }) = self.running.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

fn relay(log: ChildStderr, name: &str, errors: &Sender<String>, is_logging_in: &AtomicBool) {
    let mut log = BufReader::new(log);
    let mut bytes = Vec::new();
    while log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|count| count > 0) {
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim_end();
        // A login script may have printed something without a line end.
        if line.ends_with(LOGGED_IN) {
            is_logging_in.store(false, Ordering::Relaxed);
        } else {
            let _ = io::stderr().write_all(format!("[{name}] {line}\n").as_bytes());
        }
        if let Some(why) = line.strip_prefix("error: ") {
            let _ = errors.send(why.to_owned());
        }
        bytes.clear();
    }
}

//! Where text comes from: a file, a pipe or standard input, perhaps through a pipe command.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, thread};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::error::Error;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Location {
    File(PathBuf),
    /// A named pipe or a device, which can be read only once.
    Pipe(PathBuf),
    Stdin,
}

impl Location {
    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    pub fn path(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) | Self::Pipe(path) => Some(path),
            Self::Stdin => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) => path.display().fmt(f),
            None => f.write_str("standard input"),
        }
    }
}

/// Whether bytes that start so are their own text, so that an offset in one is an offset in the other.
pub(super) fn is_plain(start: &[u8]) -> bool {
    !start.starts_with(&GZIP_MAGIC) && start.first().is_none_or(|&byte| byte < 0xef)
}

pub(super) fn decode(mut bytes: impl Read + Send + 'static) -> io::Result<impl Read + Send> {
    let mut magic = Vec::new();
    bytes.by_ref().take(2).read_to_end(&mut magic)?;
    let gzip = magic == GZIP_MAGIC;
    let bytes = io::Cursor::new(magic).chain(bytes);
    let bytes: Box<dyn Read + Send> =
        if gzip { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// What an error about some text needs to know of where the text came from.
pub(crate) struct Origin {
    pub location: Location,
    pub(super) command: Option<String>,
    child: Mutex<Option<Child>>,
}

impl Origin {
    pub(super) fn new(location: &Location, command: Option<&str>) -> Arc<Self> {
        Arc::new(Self {
            location: location.clone(),
            command: command.map(Into::into),
            child: Mutex::default(),
        })
    }

    pub fn cannot_read(&self, error: io::Error) -> Error {
        let damaged = matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput);
        let advice = if damaged { "; it is cut short or damaged, so copy it again" } else { "" };
        Error::input(format!("cannot read {}: {error}{advice}", self.location))
    }

    /// A failing command often prints nonsense first. Its failure is then the real cause.
    pub fn explain(&self, error: Error) -> Error {
        self.command_failure(Duration::from_secs(1)).map_or(error, |failure| self.cannot_read(failure))
    }

    pub(super) fn command_failure(&self, patience: Duration) -> Option<io::Error> {
        let status = self.exit_status(patience).filter(|status| !status.success())?;
        let how = status.code().map_or(status.to_string(), |code| format!("exit status {code}"));
        Some(io::Error::other(format!("the pipe command `{}` failed with {how}", self.command.as_ref()?)))
    }

    fn exit_status(&self, patience: Duration) -> Option<ExitStatus> {
        let (mut waited, mut pause) = (Duration::ZERO, Duration::from_micros(100));
        loop {
            let status = lock(&self.child).as_mut()?.try_wait().ok()?;
            if status.is_some() || waited >= patience {
                return status;
            }
            thread::sleep(pause);
            waited += pause;
            pause = (2 * pause).min(Duration::from_millis(20));
        }
    }

    /// The bytes before they are decoded. Opening a named pipe waits for its writer.
    pub(super) fn bytes(&self) -> io::Result<Box<dyn Read + Send>> {
        let file = self.location.path().map(File::open).transpose()?;
        let Some(command) = &self.command else {
            return Ok(file.map_or_else(|| Box::new(io::stdin()) as _, |file| Box::new(file) as _));
        };
        let stdin = file.map_or_else(Stdio::inherit, Stdio::from);
        let mut child = shell(command).stdin(stdin).stdout(Stdio::piped()).spawn().map_err(|error| {
            io::Error::other(format!("the pipe command `{command}` did not start: {error}"))
        })?;
        let output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        *lock(&self.child) = Some(child);
        Ok(Box::new(output))
    }

    pub(super) fn stop_command(&self) {
        // One that has ended by itself stays, since its status may yet explain an error.
        if let Some(mut child) = lock(&self.child).take_if(|child| !matches!(child.try_wait(), Ok(Some(_)))) {
            // Either fails only when the command has ended already.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            self.location,
            if self.command.is_some() { " (after the pipe command)" } else { "" }
        )
    }
}

#[cfg(unix)]
fn shell(command: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]);
    shell
}

#[cfg(windows)]
fn shell(command: &str) -> Command {
    use std::os::windows::process::CommandExt;
    let mut shell = Command::new("cmd");
    // cmd has its own quoting: with /S it drops the outer quotes and takes the rest as typed.
    shell.raw_arg(format!("/D /S /C \"{command}\""));
    shell
}

/// For locks whose data stay usable after a panic, which reaches the caller by another way.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

//! A file's bytes as UTF-8 text: through gzip, a byte-order mark or a pipe command.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, thread};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::lock;
use super::stream::{self, Pump};
use crate::error::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Where rows come from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    File(PathBuf),
    /// A named pipe or a device, which can be read only once.
    Pipe(PathBuf),
    Stdin,
}

impl Place {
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

impl fmt::Display for Place {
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
    pub place: Place,
    pub(super) command: Option<String>,
    child: Mutex<Option<Child>>,
}

impl Origin {
    pub(super) fn new(place: &Place, command: Option<&str>) -> Arc<Self> {
        Arc::new(Self { place: place.clone(), command: command.map(Into::into), child: Mutex::default() })
    }

    pub fn cannot_read(&self, error: io::Error) -> Error {
        let damaged = matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput);
        let advice = if damaged { "; it is cut short or damaged, so copy it again" } else { "" };
        Error::input(format!("cannot read {}: {error}{advice}", self.place))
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
        let file = self.place.path().map(File::open).transpose()?;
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
        write!(f, "{}{}", self.place, if self.command.is_some() { " (after the pipe command)" } else { "" })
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

/// Text to read. A stream that has nothing at the moment gives `WouldBlock`.
pub(crate) struct Input {
    pub origin: Arc<Origin>,
    text: Text,
}

enum Text {
    Plain(File),
    Decoded(Box<dyn Read + Send>, File),
    Piped(Pump),
    Stream(Arc<Mutex<Pump>>),
    Copy(io::Cursor<Vec<u8>>),
}

impl Input {
    pub fn open(place: &Place, command: Option<&str>) -> Result<Self> {
        let Place::File(path) = place else {
            let pump = stream::shared(place, command)?;
            let origin = lock(&pump).origin.clone();
            return Ok(Self { origin, text: Text::Stream(pump) });
        };
        let origin = Origin::new(place, command);
        let open = || {
            if command.is_some() {
                return Pump::start(origin.clone()).map(Text::Piped);
            }
            let (mut file, mut start) = (File::open(path)?, [0; 2]);
            let count = file.read(&mut start)?;
            file.rewind()?;
            if is_plain(&start[..count]) {
                return Ok(Text::Plain(file));
            }
            Ok(Text::Decoded(Box::new(decode(file.try_clone()?)?), file))
        };
        let text = open().map_err(|error| origin.cannot_read(error))?;
        Ok(Self { origin, text })
    }

    pub(super) fn copy(origin: Arc<Origin>, text: Vec<u8>) -> Self {
        Self { origin, text: Text::Copy(io::Cursor::new(text)) }
    }

    /// Goes to an offset in the text, if that can be done without reading up to it.
    pub fn seek(&mut self, offset: u64) -> io::Result<bool> {
        let Text::Plain(file) = &mut self.text else { return Ok(false) };
        file.seek(SeekFrom::Start(offset)).map(|_| true)
    }

    /// How far into the stored file this offset in the text roughly is.
    pub fn stored_offset(&self, offset: u64) -> u64 {
        match &self.text {
            Text::Plain(_) => offset,
            Text::Decoded(_, file) => { file }.stream_position().unwrap_or(0),
            _ => 0,
        }
    }

    /// Appends up to `count` bytes, fewer only at the end or with an error.
    pub fn append(&mut self, count: usize, out: &mut Vec<u8>) -> io::Result<usize> {
        let count = count as u64;
        match &mut self.text {
            Text::Plain(file) => file.take(count).read_to_end(out),
            Text::Decoded(text, _) => text.take(count).read_to_end(out),
            Text::Piped(pump) => pump.append(count as usize, Duration::MAX, out),
            Text::Stream(pump) => lock(pump).append(count as usize, Duration::ZERO, out),
            Text::Copy(text) => text.take(count).read_to_end(out),
        }
    }
}

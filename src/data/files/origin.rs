//! Where text comes from: a file, a pipe or standard input, perhaps through a pipe command.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use super::command::PipeCommand;
use crate::error::Error;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

/// What an error about some text needs to know of where the text came from.
pub(crate) struct Origin {
    pub location: Location,
    pub(super) command: Option<Arc<PipeCommand>>,
}

impl Origin {
    pub(super) fn new(location: &Location, command: Option<&str>) -> Arc<Self> {
        Arc::new(Self { location: location.clone(), command: command.map(PipeCommand::new) })
    }

    pub fn cannot_read(&self, error: io::Error) -> Error {
        let damaged = matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput);
        let advice = if damaged { "; it is cut short or damaged, so copy it again" } else { "" };
        Error::input(format!("cannot read {}: {error}{advice}", self.location))
    }

    /// A failing command often prints nonsense first. Its failure is then the real cause.
    pub fn explain(&self, error: Error) -> Error {
        self.command_failure().map_or(error, |failure| self.cannot_read(failure))
    }

    pub(super) fn command_failure(&self) -> Option<io::Error> {
        self.command.as_ref()?.failure(Duration::from_secs(1))
    }

    /// The bytes before they are decoded. Opening a named pipe waits for its writer.
    pub(super) fn bytes(&self) -> io::Result<Box<dyn Read + Send>> {
        let file = self.location.path().map(File::open).transpose()?;
        let Some(command) = &self.command else {
            return Ok(file.map_or_else(|| Box::new(io::stdin()) as _, |file| Box::new(file) as _));
        };
        Ok(Box::new(command.start(file.map_or_else(Stdio::inherit, Stdio::from))?))
    }

    pub(super) fn stop_command(&self) {
        self.command.iter().for_each(|command| command.stop());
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

pub(super) fn cannot_read(path: &Path, error: io::Error) -> Error {
    let advice = if error.kind() == io::ErrorKind::NotFound { "; check the path" } else { "" };
    Error::input(format!("cannot read {}: {error}{advice}", path.display()))
}

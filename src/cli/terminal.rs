//! Results go to stdout; logs and errors go to stderr, where users' text cannot drive the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use log::Level;

use crate::error::{Error, Result};

/// Prints a result and a line break.
pub(super) fn print(text: impl Display) -> Result<()> {
    printed(writeln!(io::stdout(), "{text}"))
}

/// Judges a write to stdout. A reader that has left, as `head` does, is no error.
pub(super) fn printed(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failure(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Plain lines at level `info`, unless `RUST_LOG` says otherwise.
pub(super) fn start_logging() {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info"))
        .format(|out, record| {
            let label = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                Level::Info => "",
                Level::Debug | Level::Trace => "debug: ",
            };
            out.write_all(line(label, record.args()).as_bytes())
        })
        .target(env_logger::Target::Pipe(Box::new(AboveBar)))
        .init();
}

/// Standard error, where a progress bar may stand. The logger writes each record in one call.
struct AboveBar;

impl Write for AboveBar {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        crate::train::write_above_bar(lines).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Says why the command failed, whatever the log level.
pub(super) fn report(error: &Error) {
    let _ = io::stderr().write_all(line("error: ", error).as_bytes());
}

fn line(label: &str, message: impl Display) -> String {
    let mut line = String::from(label);
    for c in message.to_string().chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            line.extend(c.escape_default())
        } else {
            line.push(c)
        }
    }
    line + "\n"
}

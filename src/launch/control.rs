//! The control pipe: `launch` controls a process through its standard input, which also works over ssh.
//!
//! First come a line with the token's length and the token, which so appears on no command line. A further
//! line asks the process to checkpoint and stop. The end of input ends it at once, so that it cannot
//! outlive even a killed `launch`.

use std::io::{self, Read, Write};
use std::process::{self, ChildStdin};
use std::thread;

use crate::cluster::Access;
use crate::error::{Error, Result};
use crate::os;

/// The end that `launch` holds. Dropping it ends the process.
pub(super) struct ControlPipe(ChildStdin);

// A write fails only when the process has died, which the supervisor learns from its exit status.
impl ControlPipe {
    pub fn new(mut pipe: ChildStdin, token: Option<&str>) -> Self {
        let token = token.unwrap_or_default();
        let _ = pipe.write_all(format!("{}\n{token}", token.len()).as_bytes());
        Self(pipe)
    }

    pub fn ask_to_stop(&mut self) {
        let _ = self.0.write_all(b"stop\n");
    }
}

/// In a launched process: reads the job's token, and from then on obeys the pipe.
pub(crate) fn obey_control_pipe() -> Result<()> {
    let length = io::stdin().lines().next().and_then(|line| line.ok()?.parse().ok());
    let Some(token) = length.and_then(|length| io::read_to_string(io::stdin().take(length)).ok()) else {
        return Err(Error::failure("launch has gone before this process could start"));
    };
    Access::inherit(token);
    thread::spawn(|| {
        io::stdin().lines().map_while(io::Result::ok).for_each(|_| os::request_stop());
        process::exit(1);
    });
    Ok(())
}

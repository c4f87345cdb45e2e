//! The control pipe: `launch` controls a process through its standard input, which also works over ssh.
//!
//! The first line has the token's length, and the milliseconds for which the job has stood still. The token
//! follows, and so appears on no command line. A further line asks the process to checkpoint and stop.
//! The end of input ends it at once, so that it cannot outlive even a killed `launch`.

use std::io::{self, Read, Write};
use std::process::{self, ChildStdin};
use std::thread;
use std::time::Duration;

use crate::cluster::{Access, inherit_outage};
use crate::error::{Error, Result};
use crate::os;

/// The end that `launch` holds. Dropping it ends the process.
pub(super) struct ControlPipe(ChildStdin);

// A write fails only when the process has died, which the supervisor learns from its exit status.
impl ControlPipe {
    pub fn new(mut pipe: ChildStdin, token: Option<&str>, outage: Duration) -> Self {
        let token = token.unwrap_or_default();
        let _ = pipe.write_all(format!("{} {}\n{token}", token.len(), outage.as_millis()).as_bytes());
        Self(pipe)
    }

    pub fn ask_to_stop(&mut self) {
        let _ = self.0.write_all(b"stop\n");
    }
}

/// In a launched process: reads the job's token, and from then on obeys the pipe.
pub(crate) fn obey_control_pipe() -> Result<()> {
    let line = io::stdin().lines().next().and_then(io::Result::ok).unwrap_or_default();
    let mut numbers = line.split(' ').map(|number| number.parse::<u64>().ok());
    let (length, outage) = (numbers.next().flatten(), numbers.next().flatten());
    let Some(token) = length.and_then(|length| io::read_to_string(io::stdin().take(length)).ok()) else {
        return Err(Error::failure("launch has gone before this process could start"));
    };
    Access::inherit(token);
    if let Some(millis @ 1..) = outage {
        inherit_outage(Duration::from_millis(millis));
    }
    thread::spawn(|| {
        io::stdin().lines().map_while(io::Result::ok).for_each(|_| os::request_stop());
        process::exit(1);
    });
    Ok(())
}

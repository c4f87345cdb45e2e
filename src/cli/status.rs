use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use argh::{ArgsInfo, FromArgs};

use super::{terminal, values};
use crate::cluster::status::StatusClient;
use crate::cluster::{Access, role};
use crate::error::Result;
use crate::train::{StatusView, json_line};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

/// Shows a running job: step, rates, table sizes, and who is slow or missing.
#[derive(FromArgs, ArgsInfo)]
#[argh(example = "{command_name} --endpoints node1:6000 --watch")]
pub(super) struct Args {
    /// the job's servers. The first one, or the job's --coordinator, is enough while it lives (required)
    #[argh(option, arg_name = "H:P,H:P")]
    endpoints: String,
    /// print each look as one line of JSON (default: off)
    #[argh(switch)]
    json: bool,
    /// look every second, until no server has answered for --timeout (default: off)
    #[argh(switch)]
    watch: bool,
    /// how long to wait for a server's answer (default: 5s)
    #[argh(option, arg_name = "TIME", default = "Duration::from_secs(5)", from_str_fn(values::duration))]
    timeout: Duration,
    /// a file with the job's shared secret (default: SCULLER_TOKEN, or none)
    #[argh(option, arg_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<()> {
    let endpoints = role::endpoints(&args.endpoints).map_err(|error| error.at("--endpoints"))?;
    let mut client =
        StatusClient::new(endpoints, &Access::new(args.token_file.as_deref(), false)?, args.timeout)?;
    let mut snapshot = client.snapshot()?;
    loop {
        let view = StatusView(snapshot);
        let text = match (args.json, args.watch) {
            (true, _) => json_line(&view.json()) + "\n",
            (false, true) if io::stdout().is_terminal() => format!("{CLEAR_SCREEN}{view}"),
            (false, true) => format!("{view}\n"),
            (false, false) => view.to_string(),
        };
        let written = io::stdout().write_all(text.as_bytes());
        if written.is_err() || !args.watch {
            return terminal::printed(written);
        }
        let seen = Instant::now();
        snapshot = loop {
            thread::sleep(WATCH_INTERVAL);
            match client.snapshot() {
                Ok(snapshot) => break snapshot,
                Err(_) if seen.elapsed() < args.timeout + WATCH_INTERVAL => {}
                Err(_) => {
                    log::info!("no server answers any more: the job has ended, or is out of reach");
                    return Ok(());
                }
            }
        };
    }
}

use std::path::PathBuf;

use super::{terminal, values};
use crate::data::DataSource;
use crate::error::Result;
use crate::json::Json;
use crate::score;
use crate::team::Team;

/// Prints a model's loss and metrics on labelled rows.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// a model file, the --out folder of a finished run, or a published folder
    #[argh(option, arg_name = "MODEL")]
    model: PathBuf,
    /// a file, a folder, a glob or - for standard input; repeat the flag for more
    #[argh(option, arg_name = "DATA")]
    data: Vec<String>,
    /// a shell command that gets each file on stdin and prints its rows (default: none)
    #[argh(option, arg_name = "COMMAND")]
    pipe_command: Option<String>,
    /// how many bad rows to skip before stopping (default: 0)
    #[argh(option, arg_name = "N", default = "0")]
    max_bad_rows: u64,
    /// matters only to an in-batch loss (default: the net's, or 1024)
    #[argh(option, arg_name = "N", from_str_fn(values::positive))]
    batch_size: Option<usize>,
    /// changes speed, never results (default: all cores)
    #[argh(option, arg_name = "N", default = "values::all_cores()", from_str_fn(values::positive))]
    threads: usize,
    /// print one line of JSON (default: off)
    #[argh(switch)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    let source =
        DataSource { patterns: args.data, pipe_command: args.pipe_command, max_bad_rows: args.max_bad_rows };
    let figures = score::eval(&args.model, &source, args.batch_size, &Team::new(args.threads))?;
    terminal::print(if args.json {
        figures.json()
    } else {
        format!("examples {}  {figures}", figures.examples())
    })
}

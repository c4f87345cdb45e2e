use std::io;
use std::path::PathBuf;

use super::{terminal, values};
use crate::data::DataSource;
use crate::error::Result;
use crate::score;
use crate::team::Team;

/// Prints a model's scores, one line for each row, in order.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// a model file, the --out folder of a finished run, or a published folder
    #[argh(option, arg_name = "MODEL")]
    model: PathBuf,
    /// a file, a folder, a glob or - for standard input; repeat the flag for more
    #[argh(option, arg_name = "DATA")]
    data: Vec<String>,
    /// the layers to give (default: the net's outputs)
    #[argh(option, arg_name = "A,B")]
    target: Vec<String>,
    /// columns to print before the scores (default: none)
    #[argh(option, arg_name = "A,B")]
    keep: Vec<String>,
    /// a shell command that gets each file on stdin and prints its rows (default: none)
    #[argh(option, arg_name = "COMMAND")]
    pipe_command: Option<String>,
    /// how many bad rows to skip before stopping (default: 0)
    #[argh(option, arg_name = "N", default = "0")]
    max_bad_rows: u64,
    /// changes speed, never results (default: all cores)
    #[argh(option, arg_name = "N", default = "values::all_cores()", from_str_fn(values::positive))]
    threads: usize,
}

pub(super) fn run(args: Args) -> Result<()> {
    let source =
        DataSource { patterns: args.data, pipe_command: args.pipe_command, max_bad_rows: args.max_bad_rows };
    let (targets, keep) = (values::names(&args.target)?, values::names(&args.keep)?);
    let team = Team::new(args.threads);
    terminal::printed(score::predict(&args.model, &source, &targets, keep, &team, &mut io::stdout().lock())?)
}

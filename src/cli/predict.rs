use std::io;
use std::path::PathBuf;

use super::flags::And;
use super::{terminal, values};
use crate::error::Result;
use crate::options::InputOptions;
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
    /// changes speed, never results (default: all cores)
    #[argh(option, arg_name = "N", default = "values::all_cores()", from_str_fn(values::positive))]
    threads: usize,
}

pub(super) fn run(And(args, input): And<Args, InputOptions>) -> Result<()> {
    let source = input.source(&args.data);
    let (targets, keep) = (values::names(&args.target)?, values::names(&args.keep)?);
    let team = Team::new(args.threads);
    terminal::printed(score::predict(&args.model, &source, &targets, keep, &team, &mut io::stdout().lock())?)
}

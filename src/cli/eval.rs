use std::path::PathBuf;

use super::flags::And;
use super::{terminal, values};
use crate::error::Result;
use crate::options::InputOptions;
use crate::score;
use crate::team::Team;
use crate::train::json_line;

/// Prints a model's loss and metrics on labelled rows.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// a model file, the --out folder of a finished run, or a published folder
    #[argh(option, arg_name = "MODEL")]
    model: PathBuf,
    /// a file, a folder, a glob or - for standard input; repeat the flag for more
    #[argh(option, arg_name = "DATA")]
    data: Vec<String>,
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

pub(super) fn run(And(args, input): And<Args, InputOptions>) -> Result<()> {
    let source = input.source(&args.data);
    let figures = score::eval(&args.model, &source, args.batch_size, &Team::new(args.threads))?;
    terminal::print(if args.json {
        json_line(&figures.json())
    } else {
        format!("examples {}  {figures}", figures.examples())
    })
}

use std::path::PathBuf;

use super::flags::And;
use super::{terminal, values};
use crate::error::Result;
use crate::options::InputOptions;
use crate::score::{self, EvalRequest};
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
    /// also give the figures for each value of this column (default: none)
    #[argh(option, arg_name = "COLUMN")]
    by: Option<String>,
    /// also give each column's importance: the rise in loss when it is shuffled (default: off)
    #[argh(switch)]
    importance: bool,
    /// write an HTML page with ROC, calibration, slices and importances; implies --importance (default: none)
    #[argh(option, arg_name = "FILE")]
    report: Option<PathBuf>,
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
    let Args { model, data, by, importance, report, batch_size, threads, json } = args;
    let (source, report) = (&input.source(&data), report.as_deref());
    let request = EvalRequest { model: &model, source, batch_size, by, importance, report };
    let evaluation = score::eval(request, &Team::new(threads))?;
    terminal::print(if json { json_line(&evaluation.json()) } else { evaluation.to_string() })
}

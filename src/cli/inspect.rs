use std::path::PathBuf;

use super::terminal::print;
use crate::error::Result;
use crate::model;
use crate::train::json_line;

/// Verifies and describes a model, state, delta or checkpoint file.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// the file, or the --out folder of a finished run for its model
    #[argh(positional)]
    file: PathBuf,
    /// print one line of JSON
    #[argh(switch)]
    json: bool,
    /// write each tensor, and each table's keys and rows, to this folder as .npy files (default: none)
    #[argh(option)]
    dump: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<()> {
    let description = model::inspect(&args.file, args.dump.as_deref())?;
    if args.json { print(json_line(&description.json())) } else { print(description) }
}

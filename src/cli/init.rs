use super::{terminal, values};
use crate::data::DataSource;
use crate::error::{Error, Result};
use crate::init::{self, Preset};

/// Reads a sample of the data, and prints a commented net file for it.
#[derive(argh::FromArgs, argh::ArgsInfo)]
#[argh(
    example = "{command_name} clicks.csv --label clicked > clicks.net",
    example = "{command_name} day-1.tsv --columns label,I1..I13,C1..C26 --label label --preset deepfm"
)]
pub(super) struct Args {
    /// files, folders, globs or - for standard input
    #[argh(positional, arg_name = "DATA")]
    data: Vec<String>,
    /// the column to predict, or its position from 1
    #[argh(option, arg_name = "COLUMN")]
    label: String,
    /// lr, fm, dnn, wide-deep, deepfm, dcn or two-tower (default: wide-deep)
    #[argh(option, arg_name = "NAME", from_str_fn(values::preset))]
    preset: Option<Preset>,
    /// the names of the columns (default: those of the header)
    #[argh(option, arg_name = "A,B")]
    columns: Vec<String>,
    /// columns that hold ids, though they look like numbers (default: guessed)
    #[argh(option, arg_name = "A,B")]
    ids: Vec<String>,
    /// columns to leave out (default: none)
    #[argh(option, arg_name = "A,B")]
    ignore: Vec<String>,
    /// a shell command that gets each file on stdin and prints its rows (default: none)
    #[argh(option, arg_name = "COMMAND")]
    pipe_command: Option<String>,
    /// how many bad rows to skip before stopping (default: 0)
    #[argh(option, arg_name = "N", default = "0")]
    max_bad_rows: u64,
}

pub(super) fn run(args: Args) -> Result<()> {
    if args.data.is_empty() {
        return Err(Error::input("name the data, as in `sculler init clicks.csv --label clicked`"));
    }
    let request = init::Request {
        label: args.label,
        preset: args.preset,
        columns: values::names(&args.columns)?,
        ids: values::names(&args.ids)?,
        ignore: values::names(&args.ignore)?,
    };
    let source =
        DataSource { patterns: args.data, pipe_command: args.pipe_command, max_bad_rows: args.max_bad_rows };
    terminal::print(init::write_net(&source, &request)?.trim_end())
}

use super::flags::And;
use super::{terminal, values};
use crate::error::{Error, Result};
use crate::init::{self, Preset};
use crate::options::InputOptions;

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
}

/// The flags that guide the guess, which `train` takes too.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct GuessFlags {
    /// the column to predict, or its position from 1, or several as A,B: a net is guessed from the data
    #[argh(option, arg_name = "COLUMN")]
    label: Option<String>,
    /// with --label: lr, fm, dnn, wide-deep, deepfm, dcn, din, dlrm, mmoe, rank or two-tower (default: wide-deep, or mmoe for several labels, or rank for grades in queries). two-tower without --label takes each row as a match
    #[argh(option, arg_name = "NAME", from_str_fn(preset))]
    preset: Option<Preset>,
    /// with --label: the column that names each row's query, for ranking (default: guessed)
    #[argh(option, arg_name = "COLUMN")]
    group: Option<String>,
    /// with --label: the names of the columns (default: those of the header)
    #[argh(option, arg_name = "A,B")]
    columns: Vec<String>,
    /// with --label: columns that hold ids, though they look like numbers (default: guessed)
    #[argh(option, arg_name = "A,B")]
    ids: Vec<String>,
    /// with --label: columns to leave out (default: none)
    #[argh(option, arg_name = "A,B")]
    ignore: Vec<String>,
}

fn preset(text: &str) -> Result<Preset, String> {
    values::one_of(text, &Preset::NAMES)
}

impl GuessFlags {
    /// Absent without `--label`, which only `two-tower` does not need.
    pub fn request(self) -> Result<Option<init::Request>> {
        let Self { label, group, preset, columns, ids, ignore } = self;
        let (columns, ids, ignore) =
            (values::names(&columns)?, values::names(&ids)?, values::names(&ignore)?);
        if label.as_deref() == Some("") {
            return Err(Error::input("--label needs a column's name or position"));
        }
        let label = label.or((preset == Some(Preset::TwoTower)).then(String::new));
        if label.is_none() && (preset.is_some() || columns.len() + ids.len() + ignore.len() > 0) {
            return Err(Error::input(
                "--preset, --columns, --ids and --ignore need --label, unless --preset two-tower takes each row as a match",
            ));
        }
        if label.is_none() && group.is_some() {
            return Err(Error::input("--group needs --label"));
        }
        Ok(label.map(|label| init::Request { label, group, preset, columns, ids, ignore }))
    }
}

pub(super) fn run(And(args, And(guess, input)): And<Args, And<GuessFlags, InputOptions>>) -> Result<()> {
    let Some(request) = guess.request()?.filter(|_| !args.data.is_empty()) else {
        return Err(Error::input(
            "name the data and its label, as in `sculler init clicks.csv --label clicked`",
        ));
    };
    terminal::print(init::write_net(&input.source(&args.data), &request)?.trim_end())
}

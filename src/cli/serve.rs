use std::path::PathBuf;

use super::values;
use crate::cluster::Access;
use crate::error::Result;
use crate::score::{self, ServeOptions};
use crate::team::Team;

/// Scores over TCP: one line of data in, one line of scores out.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// a model file, the --out folder of a finished run, or a published folder
    #[argh(option, arg_name = "MODEL")]
    model: PathBuf,
    /// the address to bind; port 0 picks a free one, which is logged
    #[argh(option, arg_name = "H:P")]
    listen: String,
    /// the layers to give (default: the net's outputs)
    #[argh(option, arg_name = "A,B")]
    target: Vec<String>,
    /// the columns that each line holds, in order (default: the net's)
    #[argh(option, arg_name = "A,B")]
    columns: Vec<String>,
    /// take up the models that appear in this folder, such as OUT/published (default: none)
    #[argh(option, arg_name = "DIR")]
    reload: Option<PathBuf>,
    /// changes speed, never results (default: all cores)
    #[argh(option, arg_name = "N", default = "values::all_cores()", from_str_fn(values::positive))]
    threads: usize,
    /// a file with the secret that each client sends as its first line (default: SCULLER_TOKEN, or none)
    #[argh(option, arg_name = "FILE")]
    token_file: Option<PathBuf>,
    /// listen beyond loopback without a token (default: off)
    #[argh(switch)]
    insecure: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    let access = Access::new(args.token_file.as_deref(), args.insecure)?;
    let (targets, columns) = (values::names(&args.target)?, values::names(&args.columns)?);
    let options = ServeOptions { targets, columns, team: Team::new(args.threads) };
    score::serve(&args.model, options, access, &args.listen, args.reload.as_deref())
}

use std::io;
use std::path::PathBuf;

use super::flags::And;
use super::{terminal, values};
use crate::error::Result;
use crate::options::InputOptions;
use crate::score::{self, TopKRequest};
use crate::team::Team;

/// Prints each query's best items, by the inner product of their vectors.
#[derive(argh::FromArgs, argh::ArgsInfo)]
#[argh(
    example = "{command_name} --model run --data users.csv --items items.csv --id item --keep user --exclude plays.csv",
    note = "Each line has the kept columns, an item's id and its score. The best item comes first, and of\n\
            equal ones the earlier in --items. Each file needs only the columns that are read from it."
)]
pub(super) struct Args {
    /// a model file, the --out folder of a finished run, or a published folder
    #[argh(option, arg_name = "MODEL")]
    model: PathBuf,
    /// the queries: a file, a folder, a glob or - for standard input; repeat the flag for more
    #[argh(option, arg_name = "DATA")]
    data: Vec<String>,
    /// the items to choose from, given in the same way
    #[argh(option, arg_name = "DATA")]
    items: Vec<String>,
    /// the column that names an item
    #[argh(option, arg_name = "COLUMN")]
    id: String,
    /// how many items each query gets (default: 20)
    #[argh(option, arg_name = "N", default = "20", from_str_fn(values::positive))]
    k: usize,
    /// columns of the query to print before each item (default: none)
    #[argh(option, arg_name = "A,B")]
    keep: Vec<String>,
    /// rows of the --keep columns and --id, each an item that its query must not get (default: none)
    #[argh(option, arg_name = "DATA")]
    exclude: Vec<String>,
    /// the query's layer and the item's (default: the inputs of in_batch_softmax or recall)
    #[argh(option, arg_name = "U,V")]
    target: Vec<String>,
    /// changes speed, never results (default: all cores)
    #[argh(option, arg_name = "N", default = "values::all_cores()", from_str_fn(values::positive))]
    threads: usize,
}

pub(super) fn run(And(args, input): And<Args, InputOptions>) -> Result<()> {
    let request = TopKRequest {
        model: args.model,
        queries: input.source(&args.data),
        items: input.source(&args.items),
        excluded: input.source(&args.exclude),
        id: args.id,
        k: args.k,
        keep: values::names(&args.keep)?,
        targets: values::names(&args.target)?,
    };
    terminal::printed(score::print_topk(&request, &Team::new(args.threads), &mut io::stdout().lock())?)
}

use std::path::PathBuf;

use crate::error::Result;
use crate::model::{self, Encoding};
use crate::net;

/// Writes a model that is pruned to some targets or quantized, or a delta against an older model.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// the --out folder of a finished run, or a state or model file
    #[argh(option)]
    from: PathBuf,
    /// the file to write
    #[argh(option)]
    out: PathBuf,
    /// the inputs or columns that scoring will supply, as A,B (default: all that the targets need)
    #[argh(option)]
    feed: Vec<String>,
    /// the layers that the model is to output, as C,D (default: the net's outputs, with its loss and metrics)
    #[argh(option)]
    target: Vec<String>,
    /// write only what has changed since this model file or finished run (default: a whole model)
    #[argh(option)]
    since: Option<PathBuf>,
    /// make a smaller model: f16 for its tables, or int8 for its tables and dense layers (default: f32 throughout)
    #[argh(option)]
    quantize: Option<Encoding>,
}

pub(super) fn run(args: Args) -> Result<()> {
    let names =
        |lists: &[String]| (!lists.is_empty()).then(|| net::expand_names(&lists.join(","))).transpose();
    let (feeds, targets) = (names(&args.feed)?, names(&args.target)?.unwrap_or_default());
    let (since, quantize) = (args.since.as_deref(), args.quantize.unwrap_or_default());
    for note in model::export(&args.from, &args.out, feeds.as_deref(), &targets, since, quantize)? {
        log::info!("{note}");
    }
    Ok(())
}

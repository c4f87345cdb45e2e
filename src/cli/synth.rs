use super::{terminal, values};
use crate::data::{self, SynthLayout};
use crate::error::Result;

/// Prints learnable rows for the example nets.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// criteo (for ctr-dnn.net and ctr-lr.net), dense (fleet-sync.net) or pairs (two-tower.net)
    #[argh(option, from_str_fn(layout))]
    layout: SynthLayout,
    /// how many rows to print
    #[argh(option)]
    rows: u64,
    /// picks the rows, never the signal in them (default: 0)
    #[argh(option, default = "0")]
    seed: u64,
}

fn layout(text: &str) -> Result<SynthLayout, String> {
    use SynthLayout::{Criteo, Dense, Pairs};
    values::one_of(text, &[("criteo", Criteo), ("dense", Dense), ("pairs", Pairs)])
}

pub(super) fn run(args: Args) -> Result<()> {
    terminal::printed(data::synth(args.layout, args.rows, args.seed, &mut std::io::stdout().lock()))
}

use std::path::PathBuf;

use super::flags::And;
use super::{terminal, values};
use crate::error::Result;
use crate::init::check;
use crate::net::{self, Graph};
use crate::options::InputOptions;
use crate::team::Team;

/// Prints a net's shapes, weights and memory, and with data a profile of each column.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// the net file
    #[argh(option, arg_name = "FILE")]
    net: PathBuf,
    /// a file, a folder, a glob or - for standard input; repeat the flag for more (default: none)
    #[argh(option, arg_name = "DATA")]
    data: Vec<String>,
}

pub(super) fn run(And(args, input): And<Args, InputOptions>) -> Result<()> {
    let graph = Graph::parse(&net::read_text(&args.net)?, &args.net.display().to_string())?;
    graph.warnings().iter().for_each(|warning| log::warn!("{warning}"));
    terminal::print(check::net(&graph)?.trim_end())?;
    if args.data.is_empty() {
        return Ok(());
    }
    let source = input.source(&args.data);
    terminal::print(format!("\n{}", check::columns(&graph, &source)?))?;
    terminal::print(check::rows(&graph, &source, &Team::new(values::all_cores()))?.trim_end())
}

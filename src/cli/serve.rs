use std::path::PathBuf;

use super::values;
use crate::cluster::Access;
use crate::error::{Error, Result};
use crate::score::{self, ServeOptions};
use crate::team::Team;

/// Scores over HTTP, or over TCP with one line of data in and one line of scores out.
#[derive(argh::FromArgs, argh::ArgsInfo)]
pub(super) struct Args {
    /// a model file, the --out folder of a finished run, or a published folder
    #[argh(option, arg_name = "MODEL")]
    model: PathBuf,
    /// the address for the line protocol; port 0 picks a free one, which is logged (default: none)
    #[argh(option, arg_name = "H:P")]
    listen: Option<String>,
    /// the address for HTTP, beside or in place of --listen (default: none)
    #[argh(option, arg_name = "H:P")]
    http: Option<String>,
    /// the model's name in the route /v1/models/NAME:predict (default: default)
    #[argh(option, arg_name = "NAME", default = "\"default\".into()", from_str_fn(model_name))]
    name: String,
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
    /// a file with the secret that each client sends as its first line, or as a bearer token (default: SCULLER_TOKEN, or none)
    #[argh(option, arg_name = "FILE")]
    token_file: Option<PathBuf>,
    /// listen beyond loopback without a token (default: off)
    #[argh(switch)]
    insecure: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    if args.listen.is_none() && args.http.is_none() {
        return Err(Error::input("serve needs an address: give --http H:P, --listen H:P, or both"));
    }
    let access = Access::new(args.token_file.as_deref(), args.insecure)?;
    let (targets, columns) = (values::names(&args.target)?, values::names(&args.columns)?);
    let options = ServeOptions {
        listen: args.listen,
        http: args.http,
        name: args.name,
        targets,
        columns,
        team: Team::new(args.threads),
    };
    score::serve(&args.model, options, access, args.reload.as_deref())
}

/// A name that a URL can hold without escapes.
fn model_name(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        Ok(text.into())
    } else {
        Err("it must begin with a letter or digit, and hold only those, `.`, `_` and `-`".into())
    }
}

use argh::{ArgsInfo, FromArgs};

use crate::error::{Error, Result};

/// not built yet
#[derive(FromArgs, ArgsInfo)]
pub(super) struct Args {}

pub(super) fn run(_: Args) -> Result<()> {
    Err(Error::failure("`status` is not built yet"))
}

//! The start of the data, which shows its form.

use crate::data::files::{DataSource, Input, Location};
use crate::data::parquet::ParquetFile;
use crate::data::parse::{Records, check_text};
use crate::error::{Error, Result};

const HEAD_BYTES: usize = 64 << 10;

pub(crate) enum Head {
    /// The first whole lines, as UTF-8.
    Text(Vec<u8>),
    /// The names of the columns.
    Parquet(Vec<String>),
}

/// That of the first file that is not blank, and that file.
pub(super) fn first_head(source: &DataSource) -> Result<(Head, Location)> {
    for (location, _) in source.locations(0)? {
        if let Some(head) = head_of(&location, source.pipe_command.as_deref())? {
            return Ok((head, location));
        }
    }
    Err(Error::input(format!("{} holds no rows", source.patterns.join(", "))))
}

pub(crate) fn head(source: &DataSource) -> Result<Head> {
    first_head(source).map(|(head, _)| head)
}

/// `None` for a blank file.
pub(super) fn head_of(location: &Location, command: Option<&str>) -> Result<Option<Head>> {
    let mut records = Records::new(Input::peek(location, command, HEAD_BYTES)?);
    if let Some(file) = ParquetFile::open(&records.input)? {
        return Ok(Some(Head::Parquet(file.names())));
    }
    let (head, _) = records.head()?;
    check_text(head).map_err(|error| error.at(location))?;
    Ok((!head.trim_ascii().is_empty()).then(|| Head::Text(head.to_vec())))
}

//! The format under every file that sculler writes. docs/file-format.md specifies it.
//!
//! A file is a run of checksummed sections. In a file of parameters, the first section lists its arrays,
//! and each later one is a block of one array. A model ends in a directory, by which its tables are searched in place.

mod arrays;
mod block;
mod checkpoint;
mod encoding;
mod mapped;
#[cfg(test)]
mod mapped_tests;
mod model_blocks;
mod pages;
mod search;
mod sections;
#[cfg(test)]
mod tests;

use std::io::{self, Read, Write};

pub(crate) use arrays::{ArrayReader, ArrayWriter, Head};
pub(crate) use block::{Array, ArrayRole, Block};
pub(crate) use checkpoint::{CheckpointSection, CheckpointWriter, RowChange, RowRun};
pub(crate) use encoding::Encoding;
pub(crate) use mapped::MappedTables;
pub(crate) use sections::{FileKind, Fingerprint, damaged};
use sections::{MAX_SECTION_BYTES, SectionReader, SectionWriter};

use crate::error::Result;

/// Writes a whole file that holds only these bytes.
pub(crate) fn write_record(out: &mut dyn Write, record: &[u8]) -> io::Result<()> {
    let mut sections = SectionWriter::new(out, FileKind::Record, 1)?;
    record.chunks(MAX_SECTION_BYTES).try_for_each(|chunk| sections.put(chunk))?;
    sections.finish().map(drop)
}

/// Reads what `write_record` wrote. Nothing may follow it.
pub(crate) fn read_record(input: &mut dyn Read) -> Result<Vec<u8>> {
    let mut sections = SectionReader::new(input)?;
    sections.kind().expect(&[FileKind::Record])?;
    let mut record = Vec::new();
    while let Some(chunk) = sections.next()? {
        record.extend_from_slice(chunk);
    }
    Ok(record)
}

/// Reads only a file's first bytes.
pub(crate) fn kind_and_version(input: &mut dyn Read) -> Result<(FileKind, u32)> {
    SectionReader::new(input).map(|sections| (sections.kind(), sections.version()))
}

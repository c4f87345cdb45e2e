//! How a file holds its rows, which its first bytes tell.

use std::fs::File;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// How many bytes `Storage::of` needs.
pub(super) const MAGIC_BYTES: u64 = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storage {
    /// The bytes are their own text, so an offset in one is an offset in the other.
    Plain,
    /// Text that may start with a byte-order mark.
    Marked,
    Gzip,
    Zstd,
    Parquet,
}

impl Storage {
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            // A header of text may start with the same four letters, but does not go on with a control character.
            [b'P', b'A', b'R', b'1', ..=8 | 14..32, ..] => Self::Parquet,
            [0xef..=0xff, ..] => Self::Marked,
            _ => Self::Plain,
        }
    }
}

/// Text as UTF-8, from bytes that may be compressed.
pub(super) fn decode(mut bytes: impl Read + Send + 'static) -> io::Result<impl Read + Send> {
    let mut magic = Vec::new();
    bytes.by_ref().take(2).read_to_end(&mut magic)?;
    // A stream's first line may be shorter than zstd's magic, and its writer may wait for an answer.
    if matches!(magic[..], [0x28, 0xb5] | [0x50..=0x5f, 0x2a]) {
        bytes.by_ref().take(2).read_to_end(&mut magic)?;
    }
    let storage = Storage::of(&magic);
    let bytes = io::Cursor::new(magic).chain(bytes);
    let bytes: Box<dyn Read + Send> = match storage {
        Storage::Gzip => Box::new(MultiGzDecoder::new(bytes)),
        Storage::Zstd => unzstd(bytes)?,
        _ => Box::new(bytes),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

#[cfg(feature = "parquet")]
fn unzstd(bytes: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    /// As `zstd --long=31` writes. Only a file that was written so takes that much memory.
    const WINDOW_BITS: u32 = 31;
    let mut decoder = zstd::Decoder::new(bytes)?;
    decoder.window_log_max(WINDOW_BITS)?;
    Ok(Box::new(decoder))
}

#[cfg(not(feature = "parquet"))]
fn unzstd(_: impl Read) -> io::Result<Box<dyn Read + Send>> {
    Err(io::Error::other(
        "it is compressed with zstd, and this sculler was built without the feature `parquet`; \
         build it with --features parquet, or give --pipe-command 'zstd -dc'",
    ))
}

/// Reads at an offset, so that threads can share the file.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

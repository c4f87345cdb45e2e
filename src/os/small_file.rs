//! Reads a file that should be small, such as a net or a token, whatever a flag really names.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The file's text without a byte order mark, as UTF-8 unless it is neither that nor UTF-16.
/// More than `max_bytes` of it is an error of the kind `FileTooLarge`, also from a device or a pipe.
pub(crate) fn read_small_file(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let decoder =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?);
    let mut bytes = Vec::new();
    if decoder.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? > max_bytes {
        let message =
            format!("it holds more than {} KiB, which is the limit; is it the right file?", max_bytes >> 10);
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

pub(crate) fn read_small_text(path: &Path, max_bytes: usize) -> io::Result<String> {
    String::from_utf8(read_small_file(path, max_bytes)?)
        .map_err(|_| io::Error::new(ErrorKind::InvalidData, "it is not text; save it as UTF-8"))
}

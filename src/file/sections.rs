//! The container: a preamble, sections, and an end mark, under one running checksum.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom, Write};

use wire::Codec;

use crate::error::{Error, Result};

/// The first byte is not text, so no data file is taken for a model.
const MAGIC: [u8; 8] = *b"\x89SCULLER";
/// The highest. A file has the lowest version that can hold it.
pub(super) const VERSION: u32 = 2;
pub(super) const MAX_SECTION_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Model = 1,
    State = 2,
    Delta = 3,
    Checkpoint = 4,
    Record = 5,
}

impl FileKind {
    const ALL: [Self; 5] = [Self::Model, Self::State, Self::Delta, Self::Checkpoint, Self::Record];

    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::State => "state",
            Self::Delta => "delta",
            Self::Checkpoint => "checkpoint",
            Self::Record => "commit record",
        }
    }

    pub fn expect(self, wanted: &[Self]) -> Result<()> {
        if wanted.contains(&self) {
            return Ok(());
        }
        let wanted = wanted.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(" or ");
        Err(Error::input(format!("this is a {} file, but a {wanted} file is needed", self.name())))
    }
}

wire::record! {
    /// Tells one file's contents from another's.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Fingerprint {
        pub bytes: u64,
        /// The last checksum, which covers the whole file.
        pub checksum: u32,
    }
}

impl Fingerprint {
    /// Reads only the file's last bytes, so it verifies nothing. Leaves the file at its start.
    pub fn of(file: &mut (impl Read + Seek)) -> Result<Self> {
        let bytes = file.seek(SeekFrom::End(0)).map_err(unreadable)?;
        let mut last = [0; 4];
        if bytes >= 4 {
            file.seek(SeekFrom::End(-4)).and_then(|_| file.read_exact(&mut last)).map_err(unreadable)?;
        }
        file.rewind().map_err(unreadable)?;
        Ok(Self { bytes, checksum: u32::from_le_bytes(last) })
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}-{}", self.checksum, self.bytes)
    }
}

pub(crate) fn damaged(how: impl fmt::Display) -> Error {
    Error::input(format!("the file is damaged: {how}. Copy it again, or use an earlier one"))
}

fn unreadable(error: io::Error) -> Error {
    Error::failure(format!("cannot read it: {error}"))
}

/// Each checksum goes on from the one before, so a lost, repeated or moved section shows too.
fn continued(checksum: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(bytes);
    hasher.finalize()
}

/// Where the next section goes.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// Of its first byte, after its length.
    pub offset: u64,
    /// The last one before its length.
    pub checksum: u32,
}

/// A section's length with its checksum. The end mark is one too.
const LENGTH_BYTES: usize = 8;

/// The last section of a whole file, verified. That section must end in its own offset.
pub(super) fn last_section(file: &[u8]) -> Result<&[u8]> {
    let find = || {
        let (before, after) = file.split_last_chunk::<{ 4 + LENGTH_BYTES }>()?;
        let offset = usize::try_from(u64::from_le_bytes(*before.last_chunk()?)).ok()?;
        let (before, section) =
            before.split_at_checked(offset).filter(|(_, it)| it.len() <= MAX_SECTION_BYTES)?;
        let before = before.last_chunk::<{ 4 + LENGTH_BYTES }>()?;
        let mut checksum = word(before);
        let mut matches = |bytes: &[u8], stored: &[u8]| {
            checksum = continued(checksum, bytes);
            checksum == word(stored)
        };
        let is_sound = matches(&before[4..8], &before[8..]) && matches(section, after);
        let is_last = word(&after[4..]) == 0 && matches(&after[4..8], &after[8..]);
        (is_sound && is_last && word(&before[4..]) as usize == section.len()).then_some(section)
    };
    find().ok_or_else(|| damaged("it is cut short, or its last bytes do not match their checksum"))
}

pub(super) struct SectionWriter<W> {
    out: W,
    checksum: u32,
    /// How many bytes have been written.
    offset: u64,
}

impl<W: Write> SectionWriter<W> {
    pub fn new(out: W, kind: FileKind, version: u32) -> io::Result<Self> {
        let mut writer = Self { out, checksum: 0, offset: 0 };
        writer.checked(&(MAGIC, (version, kind as u32)).to_bytes())?;
        Ok(writer)
    }

    pub fn position(&self) -> Position {
        Position { offset: self.offset + LENGTH_BYTES as u64, checksum: self.checksum }
    }

    pub fn put(&mut self, section: &[u8]) -> io::Result<()> {
        if !(1..=MAX_SECTION_BYTES).contains(&section.len()) {
            return Err(io::Error::other("a section of a file must hold from 1 byte to 64 MiB"));
        }
        self.checked(&(section.len() as u32).to_le_bytes())?;
        self.checked(section)
    }

    /// The end mark is a length of zero.
    pub fn finish(mut self) -> io::Result<W> {
        self.checked(&[0; 4])?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn checked(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum = continued(self.checksum, bytes);
        self.offset += bytes.len() as u64 + 4;
        self.out.write_all(bytes)?;
        self.out.write_all(&self.checksum.to_le_bytes())
    }
}

pub(super) struct SectionReader<R> {
    input: R,
    kind: FileKind,
    version: u32,
    checksum: u32,
    /// How many bytes have been verified.
    offset: u64,
    buffer: Vec<u8>,
    ended: bool,
}

impl<R: Read> SectionReader<R> {
    pub fn new(input: R) -> Result<Self> {
        let mut reader = Self {
            input,
            kind: FileKind::Record,
            version: 0,
            checksum: 0,
            offset: 0,
            buffer: Vec::new(),
            ended: false,
        };
        let preamble = reader.checked(16).map(|bytes| (word(&bytes[8..]), word(&bytes[12..])));
        if reader.buffer.iter().zip(MAGIC).any(|(&found, magic)| found != magic) {
            return Err(Error::input(
                "this is not a file that sculler wrote, or its first bytes are damaged",
            ));
        }
        let (version, kind) = preamble?;
        if version > VERSION {
            return Err(Error::input(format!(
                "a newer sculler wrote this file, in format version {version}; \
                 this one reads up to version {VERSION}. Upgrade sculler"
            )));
        }
        let known = FileKind::ALL.into_iter().find(|&known| version > 0 && known as u32 == kind);
        reader.kind = known.ok_or_else(|| damaged(format!("version {version} has no kind {kind}")))?;
        reader.version = version;
        Ok(reader)
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    pub fn position(&self) -> Position {
        Position { offset: self.offset + LENGTH_BYTES as u64, checksum: self.checksum }
    }

    pub fn kind(&self) -> FileKind {
        self.kind
    }

    /// `None` only once the whole file has proved sound.
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        if self.ended {
            return Ok(None);
        }
        let len = word(self.checked(4)?) as usize;
        if len > MAX_SECTION_BYTES {
            return Err(damaged(format!("the section at byte {} claims {len} bytes", self.offset)));
        }
        if len > 0 {
            return self.checked(len).map(Some);
        }
        if self.fill(1)? > 0 {
            return Err(damaged(format!("more bytes follow its end, at byte {}", self.offset)));
        }
        self.ended = true;
        Ok(None)
    }

    fn checked(&mut self, len: usize) -> Result<&[u8]> {
        let found = self.fill(len + 4)?;
        let end = self.offset + found as u64;
        if found < len + 4 {
            return Err(damaged(format!("it is cut short after {end} bytes")));
        }
        let (bytes, checksum) = self.buffer.split_at(len);
        self.checksum = continued(self.checksum, bytes);
        if self.checksum != word(checksum) {
            return Err(damaged(format!("bytes {} to {end} do not match their checksum", self.offset)));
        }
        self.offset = end;
        Ok(bytes)
    }

    /// The buffer grows only with bytes that are really there.
    fn fill(&mut self, len: usize) -> Result<usize> {
        self.buffer.clear();
        self.input.by_ref().take(len as u64).read_to_end(&mut self.buffer).map_err(unreadable)
    }
}

fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

//! The files that a data argument names on one trainer, in a form that trainers can compare.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use super::origin::{Location, is_plain};
use super::pattern::Pattern;
use crate::error::{Error, Result};

const SAMPLE_BYTES: u64 = 16 << 10;

/// A data argument and the flags that go with it.
#[derive(Clone, Debug, Default)]
pub(crate) struct DataSource {
    pub patterns: Vec<String>,
    pub pipe_command: Option<String>,
    pub max_bad_rows: u64,
}

impl DataSource {
    /// Each pattern with the trainer's id filled in, and whether that makes it the trainer's own.
    pub(super) fn patterns_of(&self, trainer: usize) -> impl Iterator<Item = (String, bool)> {
        self.patterns
            .iter()
            .map(move |text| (text.replace("{id}", &trainer.to_string()), text.contains("{id}")))
    }

    /// What the patterns name on this machine, and whether each is the trainer's own.
    pub(in crate::data) fn locations(&self, trainer: usize) -> Result<Vec<(Location, bool)>> {
        let mut locations = Vec::new();
        for (text, private) in self.patterns_of(trainer) {
            if text == "-" {
                locations.push((Location::Stdin, true));
                continue;
            }
            let pattern = Pattern::new(&text);
            if !pattern.is_glob() {
                let kind = fs::metadata(&text).map_err(|error| cannot_read(Path::new(&text), error))?;
                if !kind.is_dir() && !kind.is_file() {
                    locations.push((Location::Pipe(text.into()), true));
                    continue;
                }
            }
            let files = pattern.files()?;
            if files.is_empty() && pattern.is_glob() && !private {
                return Err(Error::input(format!(
                    "no file matches {text}; check the folder and the pattern"
                )));
            }
            locations.extend(files.into_iter().map(|file| (Location::File(file), private)));
        }
        Ok(locations)
    }

    pub(super) fn require_files(&self, has_files: bool) -> Result<()> {
        if has_files || self.patterns.is_empty() {
            return Ok(());
        }
        let names = self.patterns.join(", ");
        Err(Error::input(format!(
            "{names} holds no data files (hidden files and markers such as _SUCCESS do not count)"
        )))
    }
}

pub(super) fn cannot_read(path: &Path, error: io::Error) -> Error {
    let advice = if error.kind() == io::ErrorKind::NotFound { "; check the path" } else { "" };
    Error::input(format!("cannot read {}: {error}{advice}", path.display()))
}

wire::record! {
    /// What makes files on two machines the same file.
    #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub(super) struct FileId {
        pub name: String,
        pub bytes: u64,
        crc: u32,
        /// Neither gzip nor marked with an encoding.
        pub plain: bool,
        /// Never shared, whatever other trainers hold.
        pub private: bool,
    }

    /// The identities of a trainer's files. Their paths never leave the machine.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct FileManifest {
        /// Shared, since most trainers of a job have the same ones.
        pub(super) files: Arc<Vec<FileId>>,
    }
}

impl FileId {
    pub fn of(location: &Location, private: bool) -> Result<Self> {
        let Location::File(path) = location else {
            return Ok(Self { name: "a stream".into(), private, ..Self::default() });
        };
        let (bytes, sample) = sample(path).map_err(|error| cannot_read(path, error))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, bytes, crc: crc32fast::hash(&sample), plain: is_plain(&sample), private })
    }
}

/// A file's size, and bytes from its start, middle and end.
fn sample(path: &Path) -> io::Result<(u64, Vec<u8>)> {
    let mut file = File::open(path)?;
    let bytes = file.metadata()?.len();
    let mut sample = Vec::with_capacity(bytes.min(3 * SAMPLE_BYTES) as usize + 1);
    if bytes <= 3 * SAMPLE_BYTES {
        file.take(bytes).read_to_end(&mut sample)?;
        return Ok((bytes, sample));
    }
    for start in [0, bytes / 2, bytes - SAMPLE_BYTES] {
        file.seek(SeekFrom::Start(start))?;
        (&file).take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    }
    Ok((bytes, sample))
}

impl FileManifest {
    pub(in crate::data) fn of(locations: &[(Location, bool)]) -> Result<Self> {
        let files = locations.iter().map(|(location, private)| FileId::of(location, *private));
        Ok(Self { files: Arc::new(files.collect::<Result<_>>()?) })
    }
}

/// Tells any two manifests apart, so that a message can show what changed.
impl fmt::Display for FileManifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(first) = self.files.first() else { return f.write_str("no files") };
        write!(f, "{}", first.name.escape_debug())?;
        if self.files.len() > 1 {
            write!(f, " and {} more", self.files.len() - 1)?;
        }
        let bytes = self.files.iter().fold(0u64, |sum, file| sum.saturating_add(file.bytes));
        write!(f, " ({bytes} bytes, checksum {:08x})", crc32fast::hash(&wire::Codec::to_bytes(self)))
    }
}

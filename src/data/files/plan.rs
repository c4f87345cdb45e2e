//! Who reads what. Every trainer works out the same division from everyone's holdings.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use super::follow::Watch;
use super::input::Place;
use super::manifest::{DataSource, FileManifest, Identity, cannot_read};
use crate::data::{DataLayout, Format};
use crate::error::{Error, Result};

/// A smaller file costs little to scan whole, and dealing its rows gives even, well-mixed shares.
const MIN_RANGE_FILE_BYTES: u64 = if cfg!(test) { 64 << 10 } else { 16 << 20 };
/// How far before each cut to look for a quoted line break.
const QUOTE_LOOKBACK_BYTES: u64 = MIN_RANGE_FILE_BYTES / 64;

/// `--shard`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FileSharing {
    /// Each file is divided among the trainers that hold it.
    #[default]
    Auto,
    /// Each file is divided among all trainers, as if all held it.
    Split,
    /// Each trainer reads all that it holds.
    Own,
}

impl FromStr for FileSharing {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "split" => Ok(Self::Split),
            "own" => Ok(Self::Own),
            _ => Err("expected auto, split or own".into()),
        }
    }
}

/// One of `count` equal shares of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Share {
    pub index: u64,
    pub count: u64,
    /// A range of bytes, rather than every `count`th row.
    pub by_range: bool,
}

impl Share {
    pub const WHOLE: Self = Self { index: 0, count: 1, by_range: false };

    pub fn rows(index: usize, count: usize) -> Self {
        Self { index: index as u64, count: count as u64, by_range: false }
    }

    /// Another of the shares. Turning each file's by another step spreads small files' rows evenly.
    pub fn turned(self, step: u64) -> Self {
        Self { index: (self.index + step % self.count) % self.count, ..self }
    }

    pub fn range(self, bytes: u64) -> std::ops::Range<u64> {
        let cut = |index: u64| (u128::from(bytes) * u128::from(index) / u128::from(self.count)) as u64;
        cut(self.index)..cut(self.index + 1)
    }
}

/// What a trainer reads of one file.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub place: Place,
    /// Which of the trainer's files this is. With a row's number, it identifies the row.
    pub number: u64,
    pub bytes: u64,
    pub share: Share,
}

/// What one trainer reads in a pass.
#[derive(Clone)]
pub(crate) struct ReadPlan {
    pub(in crate::data) parts: Arc<[Part]>,
    pub(in crate::data) watch: Option<Watch>,
    pub(in crate::data) pipe_command: Option<String>,
    pub(in crate::data) max_bad_rows: u64,
}

impl ReadPlan {
    pub(crate) fn new(
        source: &DataSource,
        layout: &DataLayout,
        everyone: &[FileManifest],
        me: usize,
        shard: FileSharing,
    ) -> Result<Self> {
        let places = source.places(me)?;
        if everyone.get(me) != Some(&FileManifest::of(&places)?) {
            let names = source.patterns.join(", ");
            return Err(Error::input(format!(
                "{names} changed while the job was starting; wait until it is written"
            )));
        }
        Self::divide(source, layout, places, everyone, me, shard)
    }

    /// All of the data, for one reader.
    pub(crate) fn alone(source: &DataSource, layout: &DataLayout) -> Result<Self> {
        let places = source.places(0)?;
        let holdings = FileManifest::of(&places)?;
        Self::divide(source, layout, places, &[holdings], 0, FileSharing::Own)
    }

    /// Whether a second pass gives the same rows.
    pub(crate) fn rereadable(&self) -> bool {
        self.watch.is_none() && self.parts.iter().all(|part| part.place.is_file())
    }

    fn of(source: &DataSource, parts: Vec<Part>) -> Self {
        let (pipe_command, max_bad_rows) = (source.pipe_command.clone(), source.max_bad_rows);
        Self { parts: parts.into(), watch: None, pipe_command, max_bad_rows }
    }

    fn divide(
        source: &DataSource,
        layout: &DataLayout,
        places: Vec<(Place, bool)>,
        everyone: &[FileManifest],
        me: usize,
        shard: FileSharing,
    ) -> Result<Self> {
        if everyone.iter().all(|holdings| holdings.files.is_empty()) && !source.patterns.is_empty() {
            return Err(Error::input(format!(
                "{} holds no data files (hidden files and markers such as _SUCCESS do not count)",
                source.patterns.join(", ")
            )));
        }
        let files = &everyone[me].files;
        let mut shares = vec![Some(Share::WHOLE); files.len()];
        for (holders, mut group) in groups(everyone, me, shard, &places) {
            let rows =
                Share::rows(holders.iter().position(|&holder| holder == me).unwrap_or(0), holders.len());
            // The same order on every holder, whatever the order of its arguments.
            group.sort_by(|&a, &b| (files[b].bytes, &files[a]).cmp(&(files[a].bytes, &files[b])));
            let mut uncut = Vec::new();
            for number in group {
                let large = files[number].plain && files[number].bytes >= MIN_RANGE_FILE_BYTES;
                let path = places[number].0.path().filter(|_| large && source.pipe_command.is_none());
                match path {
                    Some(path)
                        if can_cut(path, layout, files[number].bytes, rows)
                            .map_err(|error| cannot_read(path, error))? =>
                    {
                        shares[number] = Some(Share { by_range: true, ..rows });
                    }
                    _ => uncut.push(number),
                }
            }
            let sizes: Vec<u64> = uncut.iter().map(|&number| files[number].bytes).collect();
            for ((number, reader), step) in uncut.into_iter().zip(deal(&sizes, holders.len())).zip(0..) {
                shares[number] = reader.map_or(Some(rows.turned(step)), |reader| {
                    (holders[reader] == me).then_some(Share::WHOLE)
                });
            }
        }
        let parts = places.into_iter().zip(shares).zip(files).zip(0..).filter_map(
            |((((place, _), share), file), number)| {
                Some(Part { place, number, bytes: file.bytes, share: share? })
            },
        );
        Ok(Self::of(source, parts.collect()))
    }
}

/// This trainer's shared files, by the set of trainers that hold them.
fn groups(
    everyone: &[FileManifest],
    me: usize,
    shard: FileSharing,
    places: &[(Place, bool)],
) -> BTreeMap<Vec<usize>, Vec<usize>> {
    // A trainer may hold equal files, such as two days' `part-0`; the nth copy pairs with the others' nth.
    let mut holders: BTreeMap<(&Identity, usize), Vec<usize>> = BTreeMap::new();
    let mut mine = Vec::new();
    for (trainer, holdings) in everyone.iter().enumerate() {
        let mut copies = BTreeMap::new();
        for file in &holdings.files {
            let copy = (file, *copies.entry(file).and_modify(|count| *count += 1).or_insert(0));
            holders.entry(copy).or_default().push(trainer);
            mine.extend((trainer == me).then_some(copy));
        }
    }
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (number, copy) in mine.into_iter().enumerate() {
        let holders = match shard {
            FileSharing::Auto if !copy.0.private => holders[&copy].clone(),
            FileSharing::Split => (0..everyone.len()).collect(),
            _ => continue,
        };
        if holders.len() > 1 && (shard == FileSharing::Split || places[number].0.is_file()) {
            groups.entry(holders).or_default().push(number);
        }
    }
    groups
}

/// For files of falling size: who reads each one whole, or `None` where that would overload a reader.
fn deal(sizes: &[u64], readers: usize) -> Vec<Option<usize>> {
    let mut loads = vec![0; readers];
    let mut total: u64 = sizes.iter().sum();
    let deal_one = |&size: &u64| {
        let lightest = (0..readers).min_by_key(|&reader| loads[reader])?;
        let fair = total / readers as u64;
        if size == 0 || loads[lightest] + size > fair + fair / 8 {
            total -= size;
            return None;
        }
        loads[lightest] += size;
        Some(lightest)
    };
    sizes.iter().map(deal_one).collect()
}

/// Whether every cut is clear of quoted line breaks, as far back as is worth looking.
/// The reader whose last row runs over a cut reports the case that this misses.
fn can_cut(path: &Path, layout: &DataLayout, bytes: u64, share: Share) -> io::Result<bool> {
    if !matches!(layout.format, Format::Csv | Format::Tsv) {
        return Ok(true);
    }
    let (mut file, mut text) = (File::open(path)?, Vec::new());
    for index in 1..share.count {
        let cut = Share { index, ..share }.range(bytes).start;
        file.seek(SeekFrom::Start(cut.saturating_sub(QUOTE_LOOKBACK_BYTES)))?;
        text.clear();
        (&file).take(2 * QUOTE_LOOKBACK_BYTES).read_to_end(&mut text)?;
        let mut whole_lines = text.split(|byte| b"\r\n".contains(byte));
        whole_lines.next();
        whole_lines.next_back();
        if whole_lines.any(|line| line.iter().filter(|&&byte| byte == b'"').count() % 2 == 1) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl fmt::Display for ReadPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        if let Some(watch) = &self.watch {
            return watch.fmt(f);
        }
        if self.parts.is_empty() {
            return f.write_str("no files");
        }
        for (index, Part { place, share, bytes, .. }) in self.parts.iter().take(SHOWN).enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            let range = share.range(*bytes);
            match share.count {
                1 => write!(f, "all of {place}")?,
                _ if share.by_range => write!(f, "bytes {} to {} of {place}", range.start, range.end)?,
                count => write!(f, "1 row in {count} of {place}")?,
            }
        }
        let rest = self.parts.get(SHOWN..).unwrap_or_default();
        let whole = rest.iter().filter(|part| part.share.count == 1).count();
        if !rest.is_empty() {
            write!(f, " and {} more ({whole} whole, {} shared)", rest.len(), rest.len() - whole)?;
        }
        Ok(())
    }
}

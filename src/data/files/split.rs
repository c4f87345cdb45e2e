//! Who reads what. Every trainer works out the same splits from everyone's manifests.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::str::FromStr;

use super::manifest::{FileId, FileManifest, cannot_read};
use super::origin::Location;
use crate::data::schema::{DataLayout, Format};
use crate::error::Result;

/// A smaller file costs little to scan whole, and dealing its rows gives even, well-mixed splits.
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

/// One of `count` equal splits of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Split {
    pub index: u64,
    pub count: u64,
    /// A range of bytes, rather than every `count`th row.
    pub by_range: bool,
}

impl Split {
    pub const WHOLE: Self = Self { index: 0, count: 1, by_range: false };

    pub fn rows(index: usize, count: usize) -> Self {
        Self { index: index as u64, count: count as u64, by_range: false }
    }

    /// Another of the splits. Rotating each file's by another amount spreads small files' rows evenly.
    pub fn rotated(self, shift: u64) -> Self {
        Self { index: (self.index + shift % self.count) % self.count, ..self }
    }

    pub fn range(self, bytes: u64) -> std::ops::Range<u64> {
        let cut = |index: u64| (u128::from(bytes) * u128::from(index) / u128::from(self.count)) as u64;
        cut(self.index)..cut(self.index + 1)
    }
}

/// What a trainer reads of one file.
#[derive(Clone, Debug)]
pub(crate) struct FileSplit {
    pub location: Location,
    /// Which of the trainer's files this is. With a row's number, it identifies the row.
    pub number: u64,
    pub bytes: u64,
    pub split: Split,
}

/// A trainer's splits of its files, which are at `locations`. `is_piped` says that a command reads them.
pub(super) fn divide(
    locations: Vec<(Location, bool)>,
    layout: &DataLayout,
    is_piped: bool,
    everyone: &[&FileManifest],
    trainer: usize,
    sharing: FileSharing,
) -> Result<Vec<FileSplit>> {
    let files = &everyone[trainer].files;
    let mut splits = vec![Some(Split::WHOLE); files.len()];
    for (holders, mut group) in groups(everyone, trainer, sharing, &locations) {
        let rows =
            Split::rows(holders.iter().position(|&holder| holder == trainer).unwrap_or(0), holders.len());
        // The same order on every holder, whatever the order of its arguments.
        group.sort_by(|&a, &b| (files[b].bytes, &files[a]).cmp(&(files[a].bytes, &files[b])));
        let mut uncut = Vec::new();
        for number in group {
            let large = files[number].plain && files[number].bytes >= MIN_RANGE_FILE_BYTES;
            let can_cut = |path| {
                can_cut(path, layout, files[number].bytes, rows).map_err(|error| cannot_read(path, error))
            };
            match locations[number].0.path().filter(|_| large && !is_piped) {
                Some(path) if can_cut(path)? => splits[number] = Some(Split { by_range: true, ..rows }),
                _ => uncut.push(number),
            }
        }
        let sizes: Vec<u64> = uncut.iter().map(|&number| files[number].bytes).collect();
        for ((number, reader), shift) in uncut.into_iter().zip(deal(&sizes, holders.len())).zip(0..) {
            splits[number] = reader.map_or(Some(rows.rotated(shift)), |reader| {
                (holders[reader] == trainer).then_some(Split::WHOLE)
            });
        }
    }
    let own = locations.into_iter().zip(splits).zip(0..).filter_map(|(((location, _), split), number)| {
        Some(FileSplit { location, number, bytes: files[number as usize].bytes, split: split? })
    });
    Ok(own.collect())
}

/// This trainer's shared files, by the set of trainers that hold them.
fn groups(
    everyone: &[&FileManifest],
    trainer: usize,
    sharing: FileSharing,
    locations: &[(Location, bool)],
) -> BTreeMap<Vec<usize>, Vec<usize>> {
    // A trainer may hold equal files, such as two days' `part-0`; the nth copy pairs with the others' nth.
    let mut holders: BTreeMap<(&FileId, usize), Vec<usize>> = BTreeMap::new();
    let mut mine = Vec::new();
    for (holder, manifest) in everyone.iter().enumerate() {
        let mut copies = BTreeMap::new();
        for file in manifest.files.iter() {
            let copy = (file, *copies.entry(file).and_modify(|count| *count += 1).or_insert(0));
            holders.entry(copy).or_default().push(holder);
            mine.extend((holder == trainer).then_some(copy));
        }
    }
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (number, copy) in mine.into_iter().enumerate() {
        let holders = match sharing {
            FileSharing::Auto if !copy.0.private => holders[&copy].clone(),
            FileSharing::Split => (0..everyone.len()).collect(),
            _ => continue,
        };
        if holders.len() > 1 && (sharing == FileSharing::Split || locations[number].0.is_file()) {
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
fn can_cut(path: &Path, layout: &DataLayout, bytes: u64, split: Split) -> io::Result<bool> {
    if !matches!(layout.format, Format::Csv | Format::Tsv) {
        return Ok(true);
    }
    let (mut file, mut text) = (File::open(path)?, Vec::new());
    for index in 1..split.count {
        let cut = Split { index, ..split }.range(bytes).start;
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

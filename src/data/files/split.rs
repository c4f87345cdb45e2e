//! Who reads what. Every trainer works out the same splits from everyone's manifests.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use super::listing::{DataFile, Listing};
use super::manifest::{FileId, FileManifest};
use super::origin::cannot_read;
use super::storage::Storage;
use crate::data::schema::DataLayout;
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
    /// A range of bytes or, in Parquet, of rows, rather than every `count`th row.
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
#[derive(Clone)]
pub(crate) struct FileSplit {
    pub file: Arc<DataFile>,
    /// Which of the trainer's files this is. With a row's number, it identifies the row.
    pub number: u64,
    pub split: Split,
}

/// The manifests of all trainers. Equal ones are kept once, so that work on them does not grow with the trainers.
#[derive(PartialEq)]
pub(crate) struct Manifests {
    distinct: Vec<FileManifest>,
    /// For each trainer, which of those it has.
    indices: Vec<usize>,
}

impl Manifests {
    pub fn of<'a>(everyone: impl IntoIterator<Item = &'a FileManifest>) -> Self {
        let mut distinct: Vec<FileManifest> = Vec::new();
        let index = |manifest: &FileManifest| {
            distinct.iter().position(|known| known == manifest).unwrap_or_else(|| {
                distinct.push(manifest.clone());
                distinct.len() - 1
            })
        };
        Self { indices: everyone.into_iter().map(index).collect(), distinct }
    }

    pub fn get(&self, trainer: usize) -> Option<&FileManifest> {
        self.indices.get(trainer).map(|&index| &self.distinct[index])
    }

    pub fn has_files(&self) -> bool {
        self.distinct.iter().any(|manifest| !manifest.files.is_empty())
    }
}

/// Who reads a file. `group` names the trainers that share it.
#[derive(Clone, Copy)]
enum Readers {
    EveryHolder,
    One(usize),
    ByRows { group: usize, shift: u64 },
    ByRange { group: usize },
}

/// Who reads each file of a listing. It is the same for all trainers that have that listing.
pub(crate) struct Division {
    readers: Vec<Readers>,
    /// Sets of trainers, in rising order.
    groups: Vec<Vec<usize>>,
}

impl Division {
    /// `is_piped` says that a command reads the files.
    pub fn new(
        listing: &Listing,
        layout: &DataLayout,
        is_piped: bool,
        everyone: &Manifests,
        sharing: FileSharing,
    ) -> Result<Self> {
        let ids = &listing.manifest.files;
        let mut division = Self { readers: vec![Readers::EveryHolder; ids.len()], groups: Vec::new() };
        for (holders, mut numbers) in shared_files(ids, everyone, sharing) {
            let group = division.groups.len();
            // The same order on every holder, whatever the order of its arguments.
            numbers.sort_by_key(|&number| (Reverse(ids[number].bytes), &ids[number]));
            let mut uncut = Vec::new();
            let is_large = |number: usize, storage| {
                let is_stored_so = listing.files[number].storage() == Some(storage);
                is_stored_so && ids[number].can_cut && ids[number].bytes >= MIN_RANGE_FILE_BYTES && !is_piped
            };
            for number in numbers {
                let (id, split) = (&ids[number], Split::rows(0, holders.len()));
                let can_cut =
                    |path| can_cut(path, layout, id.bytes, split).map_err(|error| cannot_read(path, error));
                match listing.files[number].location.path().filter(|_| is_large(number, Storage::Plain)) {
                    Some(path) if can_cut(path)? => division.readers[number] = Readers::ByRange { group },
                    _ => uncut.push(number),
                }
            }
            let sizes: Vec<u64> = uncut.iter().map(|&number| ids[number].bytes).collect();
            for ((number, reader), shift) in uncut.into_iter().zip(deal(&sizes, holders.len())).zip(0..) {
                division.readers[number] = match reader {
                    Some(reader) => Readers::One(holders[reader]),
                    // It is dealt whole where it can be, since each range starts by decoding pages and dictionaries.
                    None if is_large(number, Storage::Parquet) => Readers::ByRange { group },
                    None => Readers::ByRows { group, shift },
                };
            }
            division.groups.push(holders);
        }
        Ok(division)
    }

    pub fn splits(&self, listing: &Listing, trainer: usize) -> Vec<FileSplit> {
        let rows = |group: usize| {
            let holders = &self.groups[group];
            Split::rows(holders.binary_search(&trainer).unwrap_or(0), holders.len())
        };
        let split = |((file, readers), number): ((&Arc<DataFile>, &Readers), u64)| {
            let split = match *readers {
                Readers::One(reader) if reader != trainer => return None,
                Readers::One(_) | Readers::EveryHolder => Split::WHOLE,
                Readers::ByRows { group, shift } => rows(group).rotated(shift),
                Readers::ByRange { group } => Split { by_range: true, ..rows(group) },
            };
            Some(FileSplit { file: file.clone(), number, split })
        };
        listing.files.iter().zip(&self.readers).zip(0..).filter_map(split).collect()
    }
}

/// The numbers of those files that several trainers share, by the set of these trainers.
fn shared_files(
    ids: &[FileId],
    everyone: &Manifests,
    sharing: FileSharing,
) -> BTreeMap<Vec<usize>, Vec<usize>> {
    let trainers = everyone.indices.len();
    if trainers == 1 || sharing == FileSharing::Own {
        return BTreeMap::new();
    }
    if sharing == FileSharing::Split {
        return BTreeMap::from([((0..trainers).collect(), (0..ids.len()).collect())]);
    }
    let numbers: HashMap<_, _> = copies(ids).collect();
    let mut holders = vec![Vec::new(); ids.len()];
    for (index, manifest) in everyone.distinct.iter().enumerate().filter(|_| !numbers.is_empty()) {
        copies(&manifest.files)
            .filter_map(|(copy, _)| numbers.get(&copy))
            .for_each(|&number| holders[number].push(index));
    }
    let mut by_manifests: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
    holders
        .into_iter()
        .enumerate()
        .for_each(|(number, holders)| by_manifests.entry(holders).or_default().push(number));
    let with_trainers = |(manifests, numbers): (Vec<usize>, Vec<usize>)| {
        let holds = |trainer: &usize| manifests.binary_search(&everyone.indices[*trainer]).is_ok();
        ((0..trainers).filter(holds).collect::<Vec<_>>(), numbers)
    };
    by_manifests.into_iter().map(with_trainers).filter(|(holders, _)| holders.len() > 1).collect()
}

/// Each file that is not private, with which copy it is, and its number.
/// A trainer may hold equal files, such as two days' `part-0`; its nth copy pairs with the others' nth.
fn copies(ids: &[FileId]) -> impl Iterator<Item = ((&FileId, usize), usize)> {
    let mut counts = HashMap::new();
    ids.iter().zip(0..).filter(|(id, _)| !id.private).map(move |(id, number)| {
        ((id, *counts.entry(id).and_modify(|count| *count += 1).or_insert(0)), number)
    })
}

/// For files of falling size: who reads each one whole, or `None` where that would overload a reader.
fn deal(sizes: &[u64], readers: usize) -> Vec<Option<usize>> {
    let mut loads: BinaryHeap<_> = (0..readers).map(|reader| Reverse((0, reader))).collect();
    let mut total: u64 = sizes.iter().sum();
    let deal_one = |&size: &u64| {
        let mut lightest = loads.peek_mut()?;
        let (Reverse((load, reader)), fair) = (*lightest, total / readers as u64);
        if size == 0 || load + size > fair + fair / 8 {
            total -= size;
            return None;
        }
        *lightest = Reverse((load + size, reader));
        Some(reader)
    };
    sizes.iter().map(deal_one).collect()
}

/// Whether every cut is clear of quoted line breaks, as far back as is worth looking.
/// The reader whose last row runs over a cut reports the case that this misses.
fn can_cut(path: &Path, layout: &DataLayout, bytes: u64, split: Split) -> io::Result<bool> {
    if !layout.format.is_table() {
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

//! The tables of a model file, used where they lie.

use std::io::Read;
use std::sync::{PoisonError, RwLock};

use wire::Codec;

use super::arrays::ArrayReader;
use super::block::{Array, ArrayRole};
use super::model_blocks::Directory;
use super::pages::PageLayout;
use super::search::MappedTable;
use super::sections::{damaged, last_section};
use crate::error::{Error, Result};
use crate::os::{FileStamp, MappedFile};

/// How often a lookup is made again because the file was written to meanwhile.
const ATTEMPTS: usize = 3;

pub(crate) struct MappedTables {
    file: MappedFile,
    tables: Vec<(Array, MappedTable)>,
    opened: FileStamp,
    /// The file as it was when the pages that count as checked were.
    checked: RwLock<FileStamp>,
}

impl MappedTables {
    /// `reader` has read the tensors of this very file, and no further. `opened` dates from before it began.
    pub fn new(file: MappedFile, opened: FileStamp, reader: &ArrayReader<impl Read>) -> Result<Self> {
        let wrong = || damaged("its directory does not fit its blocks");
        let directory = Directory::from_bytes(last_section(file.bytes())?).map_err(|_| wrong())?;
        if directory.dense_checksum != reader.position().checksum {
            return Err(wrong());
        }
        let arrays = &reader.head().arrays;
        let first = arrays.partition_point(|array| array.role == ArrayRole::Tensor);
        let table = |place| MappedTable::new(PageLayout::new(&arrays[place], reader.encoding(place)));
        let mut tables: Vec<_> =
            (first..arrays.len()).map(|place| (arrays[place].clone(), table(place))).collect();
        for entry in &directory.blocks {
            let table = (entry.array as usize).checked_sub(first).and_then(|table| tables.get_mut(table));
            table.and_then(|(_, table)| table.add(entry, file.bytes().len())).ok_or_else(wrong)?;
        }
        Ok(Self { file, tables, opened, checked: RwLock::new(opened) })
    }

    /// Runs `look_ups`, and again if the file has been written to since its pages were checked.
    /// The directory is in memory and names every index's checksum, so no page of another file passes.
    pub fn read(&self, mut look_ups: impl FnMut() -> Result<()>) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let checked = self.checked.read().unwrap_or_else(PoisonError::into_inner);
            let outcome = look_ups();
            let now = self.file.stamp();
            if self.file.has_faulted() {
                return Err(if now == self.opened { unreadable() } else { overwritten() });
            }
            if now == *checked {
                return outcome.map_err(|error| if now == self.opened { error } else { overwritten() });
            }
            drop(checked);
            let mut checked = self.checked.write().unwrap_or_else(PoisonError::into_inner);
            if std::mem::replace(&mut *checked, now) != now {
                self.tables.iter().for_each(|(_, table)| table.forget_checks());
            }
        }
        Err(overwritten())
    }

    /// For each key that is not known yet, writes its row and marks it known, or writes zeros.
    /// It is for use within `read`, whose outcome says whether the rows are true.
    pub fn look_up(
        &self,
        table: usize,
        keys: &[u64],
        weights: &mut [f32],
        is_known: &mut [bool],
    ) -> Result<()> {
        let (array, table) = &self.tables[table];
        let found = table.look_up(self.file.bytes(), keys, weights, is_known);
        found.map_err(|(offset, fault)| damaged(format!("in the block of {array} at byte {offset}, {fault}")))
    }
}

fn overwritten() -> Error {
    Error::input(
        "the file is damaged: it was cut short or written over while in use. Open it again; \
         and to replace a model, write it under another name and rename it",
    )
}

fn unreadable() -> Error {
    Error::failure("cannot read a part of it: its disk or network mount has failed. Open it again")
}

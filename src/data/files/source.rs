//! A data argument, and the files and streams that it names.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::origin::{Location, cannot_read};
use super::pattern::Pattern;
use super::side_paths::owners;
use crate::data::join::Join;
use crate::error::{Error, Result};

/// A data argument and the flags that go with it.
#[derive(Clone, Debug, Default)]
pub(crate) struct DataSource {
    pub patterns: Vec<String>,
    pub pipe_command: Option<String>,
    pub max_bad_rows: u64,
    pub joins: Vec<Join>,
}

impl DataSource {
    /// Each pattern with the trainer's id filled in, and whether that makes it the trainer's own.
    pub(super) fn patterns_of(&self, trainer: usize) -> impl Iterator<Item = (String, bool)> {
        self.patterns
            .iter()
            .map(move |text| (text.replace("{id}", &trainer.to_string()), text.contains("{id}")))
    }

    /// What the patterns name on this machine, and whether each is the trainer's own.
    /// A file such as `train.txt.query` is left out where its data file is named.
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
        let paths: HashSet<PathBuf> =
            locations.iter().filter_map(|(location, _)| location.path().cloned()).collect();
        let is_side_file =
            |path: &PathBuf| owners(path).into_iter().flatten().any(|owner| paths.contains(&owner));
        locations.retain(|(location, _)| !location.path().is_some_and(is_side_file));
        Ok(locations)
    }

    /// The size of the files that one process would read. A stream counts as nothing, and so does a wrong pattern.
    pub fn file_bytes(&self) -> u64 {
        let locations = self.locations(0).unwrap_or_default();
        locations
            .iter()
            .filter_map(|(location, _)| fs::metadata(location.path()?).ok())
            .map(|it| it.len())
            .sum()
    }

    /// Whether the patterns name the same files for every trainer of a process.
    pub(in crate::data) fn is_same_for_all(&self) -> bool {
        self.patterns_of(0).all(|(_, private)| !private)
    }

    pub(in crate::data) fn require_files(&self, has_files: bool) -> Result<()> {
        if has_files || self.patterns.is_empty() {
            return Ok(());
        }
        let names = self.patterns.join(", ");
        Err(Error::input(format!(
            "{names} holds no data files (hidden files and markers such as _SUCCESS do not count)"
        )))
    }
}

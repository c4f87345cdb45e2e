//! From a data argument to files: folders, globs and name order.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{fs, io};

use crate::error::{Error, Result};

/// Also what ends a loop of symbolic links.
const MAX_FOLDER_DEPTH: usize = 32;

/// A data argument: the path before its first wildcard, and the names from there on.
pub(super) struct Pattern {
    root: PathBuf,
    wild: Vec<String>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let mut pattern = Self { root: text.into(), wild: Vec::new() };
        // A name such as `data [old].csv` means itself when it exists.
        while !pattern.root.exists()
            && pattern.root.iter().skip(usize::from(pattern.root.is_absolute())).any(is_wild)
        {
            let Some(name) = pattern.root.file_name() else { break };
            pattern.wild.insert(0, name.to_string_lossy().into_owned());
            pattern.root.pop();
        }
        pattern
    }

    pub fn is_glob(&self) -> bool {
        !self.wild.is_empty()
    }

    pub fn root(&self) -> &Path {
        or_here(&self.root)
    }

    /// The path below the root, the same on every platform.
    pub fn name_of(&self, file: &Path) -> String {
        let below = file.strip_prefix(&self.root).unwrap_or(file);
        below.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/")
    }

    /// The files in name order.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        collect(&self.root, &self.wild, 0, &mut files)?;
        let mut named: Vec<_> = files.into_iter().map(|file| (self.name_of(&file), file)).collect();
        named.sort_by(|a, b| name_order(&a.0, &b.0));
        named.dedup();
        Ok(named.into_iter().map(|(_, file)| file).collect())
    }
}

fn or_here(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

fn is_wild(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

fn collect(path: &Path, wild: &[String], depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    let folder = or_here(path);
    if !folder.is_dir() {
        files.extend(wild.iter().all(|name| name == "**").then(|| path.to_owned()));
        return Ok(());
    }
    let failed = |error: io::Error| Error::input(format!("cannot list {}: {error}", folder.display()));
    if depth > MAX_FOLDER_DEPTH {
        return Err(failed(io::Error::other(format!("it lies over {MAX_FOLDER_DEPTH} folders deep"))));
    }
    let any_depth = wild.first().is_some_and(|name| name == "**");
    if any_depth {
        collect(path, &wild[1..], depth, files)?;
    }
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(failed)?,
    };
    for entry in entries {
        let file_name = entry.map_err(failed)?.file_name();
        let name = file_name.to_string_lossy();
        let (rest, wants_markers) = match wild.split_first() {
            Some((first, _)) if !any_depth && !matches(first, &name) => continue,
            // A pattern that itself looks like a marker, such as `*.tmp`, asks for such files.
            Some((first, rest)) if !any_depth => (rest, is_marker(first)),
            _ => (wild, false),
        };
        let path = path.join(&file_name);
        if wants_markers || !is_marker(&name) {
            collect(&path, rest, depth + 1, files)?;
        } else if name.contains('=') && !name.starts_with('.') && path.is_dir() {
            warn_of_skipped_partition(&path);
        }
    }
    Ok(())
}

/// `event=checkout.done` may be a value, and `dt=1.tmp` a folder that is being written.
fn warn_of_skipped_partition(folder: &Path) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        log::warn!(
            "{} is named like a hidden or unfinished folder, so it is read only where its own path is given",
            folder.display()
        );
    });
}

/// Hidden files, job markers, checksums, and the names that tools give to unfinished files.
fn is_marker(name: &str) -> bool {
    const ENDINGS: [&str; 11] = [
        ".crc",
        ".md5",
        ".sha256",
        ".done",
        ".tmp",
        ".partial",
        ".filepart",
        ".crdownload",
        ".inprogress",
        "._copying_",
        "~",
    ];
    let name = name.to_ascii_lowercase();
    name.starts_with(['.', '_', '~'])
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || ["thumbs.db", "desktop.ini"].contains(&name.as_str())
}

/// `*`, `?` and `[a-z]`, within one name. Letter case counts except on Windows.
fn matches(pattern: &str, name: &str) -> bool {
    let letters = |text: &str| -> Vec<char> {
        if cfg!(windows) { text.to_lowercase().chars().collect() } else { text.chars().collect() }
    };
    let (pattern, name) = (letters(pattern), letters(name));
    let (mut in_pattern, mut in_name, mut last_star) = (0, 0, None);
    while in_name < name.len() {
        if pattern.get(in_pattern) == Some(&'*') {
            in_pattern += 1;
            last_star = Some((in_pattern, in_name));
        } else if let Some(used) = match_letter(&pattern[in_pattern..], name[in_name]) {
            (in_pattern, in_name) = (in_pattern + used, in_name + 1);
        } else if let Some((after_star, tried)) = last_star {
            (in_pattern, in_name) = (after_star, tried + 1);
            last_star = Some((in_pattern, in_name));
        } else {
            return false;
        }
    }
    pattern[in_pattern..].iter().all(|&letter| letter == '*')
}

/// How much of the pattern's start matches the letter.
fn match_letter(pattern: &[char], letter: char) -> Option<usize> {
    let close = pattern.iter().skip(2).position(|&each| each == ']').map(|at| at + 2);
    let (Some('['), Some(close)) = (pattern.first(), close) else {
        return pattern.first().is_some_and(|&first| first == '?' || first == letter).then_some(1);
    };
    let negated = matches!(pattern[1], '!' | '^');
    let (mut set, mut found) = (&pattern[1 + usize::from(negated)..close], false);
    while let Some(&low) = set.first() {
        let (high, used) = if let [_, '-', high, ..] = set { (*high, 3) } else { (low, 1) };
        found |= (low..=high).contains(&letter);
        set = &set[used..];
    }
    (found != negated).then_some(close + 1)
}

/// Runs of digits compare as numbers, so `part-9` comes before `part-10`.
pub(crate) fn name_order(a: &str, b: &str) -> Ordering {
    fn pieces(name: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
            let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
            (if run[0].is_ascii_digit() { b'0' } else { run[0] }, digits.len(), digits)
        })
    }
    pieces(a).cmp(pieces(b)).then_with(|| a.cmp(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_within_a_name() {
        for (pattern, yes, no) in [
            ("*.csv", "a.b.csv", "a.csv.gz"),
            ("part-?", "part-点", "part-10"),
            ("day[0-3x]*", "dayx", "day4"),
            ("[!a]*a*b", "caab", "aaab"),
            ("a[", "a[", "a"),
        ] {
            assert!(matches(pattern, yes) && !matches(pattern, no), "{pattern}");
        }
    }

    #[test]
    fn numbers_in_names_sort_by_value() {
        let sorted = ["a", "a-0", "a-09", "a-9", "a-9/z", "a-10", "a-b", "b1"];
        let mut names = sorted;
        names.reverse();
        names.sort_by(|a, b| name_order(a, b));
        assert_eq!(names, sorted);
    }
}

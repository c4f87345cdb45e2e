//! `--follow`: which file of a growing folder comes next, and whether its writer is done.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, fs};

use super::listing::DataFile;
use super::origin::Location;
use super::pattern::{Pattern, name_order};
use super::side_paths::owners;
use super::source::DataSource;
use super::split::{FileSharing, FileSplit, Split};
use super::storage::{MAGIC_BYTES, Storage};
use crate::data::schema::DataLayout;
use crate::error::{Error, Result};
use crate::math::hash;

const LIST_EVERY: Duration = Duration::from_millis(100);
/// A file must stay unchanged for this long.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// A file that stops in the middle of a line is more likely to be unfinished.
const QUIET_TIME_WITHIN_A_LINE: Duration = Duration::from_secs(10);
/// How many files may overtake a slow writer's before its file is passed over.
const REMEMBERED_FILES: usize = 256;

wire::record! {
    /// The files that are done with: all names up to `up_to`, and `recent`.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct FinishedFiles {
        up_to: String,
        recent: Vec<String>,
    }
}

impl FinishedFiles {
    fn is_passed(&self, name: &str) -> bool {
        name_order(name, &self.up_to).is_le()
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.recent.binary_search_by(|known| name_order(known, name))
    }

    pub fn with(&self, name: &str) -> Self {
        let mut finished = self.clone();
        if let Err(at) = finished.find(name) {
            finished.recent.insert(at, name.into());
        }
        if finished.recent.len() > REMEMBERED_FILES {
            finished.up_to = finished.recent.remove(0);
        }
        finished
    }
}

#[derive(Clone)]
struct UnreadFile {
    name: String,
    path: PathBuf,
    split: Split,
    /// Its size and time of change, and since when they have been so.
    state: Option<(u64, Option<SystemTime>, Instant)>,
}

/// The folders that one trainer follows.
#[derive(Clone)]
pub(crate) struct FolderWatcher {
    patterns: Vec<(String, Arc<Pattern>, Split)>,
    /// The files not read yet, in name order.
    waiting: Vec<UnreadFile>,
    /// When to list the folders again, and the names that they held.
    listed: Option<(Instant, HashSet<String>)>,
}

/// A followed folder in a form that trainers can compare: its host, and what tells it from others there.
pub(crate) type FolderId = (String, String);

impl DataSource {
    /// Where each pattern leads for this trainer.
    pub(crate) fn followed_folders(&self, trainer: usize) -> Result<Vec<FolderId>> {
        let folder = |(text, _): (String, bool)| {
            let pattern = Pattern::new(&text);
            let root = pattern.root();
            let Some(real) = root.canonicalize().ok().filter(|real| real.is_dir()) else {
                let root = root.display();
                return Err(Error::input(format!(
                    "--follow needs a folder or a glob, and {root} is not a folder"
                )));
            };
            // Containers on one host may have different folders under one path.
            let created = fs::metadata(&real).and_then(|folder| folder.created()).ok();
            let created = created.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
            let path = real.join(pattern.name_of(Path::new(&text)));
            let created = created.unwrap_or_default().as_nanos();
            Ok((crate::os::host_name(), format!("{created} {}", path.display())))
        };
        self.patterns_of(trainer).map(folder).collect()
    }
}

impl FolderWatcher {
    /// `everyone` holds each trainer's `followed_folders`.
    pub fn new(
        source: &DataSource,
        everyone: &[Vec<FolderId>],
        trainer: usize,
        sharing: FileSharing,
    ) -> Result<Self> {
        let pattern = |((text, private), folder): ((String, bool), &FolderId)| {
            let split = match sharing {
                FileSharing::Split => Split::rows(trainer, everyone.len()),
                FileSharing::Auto if !private => {
                    split_among_followers(folder, everyone, trainer).map_err(|error| error.at(&text))?
                }
                FileSharing::Auto | FileSharing::Own => Split::WHOLE,
            };
            Ok((text.clone(), Arc::new(Pattern::new(&text)), split))
        };
        let folders = everyone.get(trainer).into_iter().flatten();
        let patterns = source.patterns_of(trainer).zip(folders).map(pattern).collect::<Result<_>>()?;
        Ok(Self { patterns, waiting: Vec::new(), listed: None })
    }

    /// The first unread file and its name, once it is whole.
    pub fn next(
        &mut self,
        finished: &FinishedFiles,
        layout: &DataLayout,
    ) -> Result<Option<(String, FileSplit)>> {
        if self.listed.as_ref().is_none_or(|(due, _)| Instant::now() >= *due) {
            self.list(finished)?;
        }
        for (index, file) in self.waiting.iter_mut().enumerate() {
            // An empty file may be a marker or about to be written; neither should hold up the others.
            let Some(metadata) = fs::metadata(&file.path).ok().filter(|it| it.len() > 0) else {
                continue;
            };
            if !file.is_whole(&metadata) {
                break;
            }
            let file = self.waiting.remove(index);
            return Ok(Some((file.name.clone(), file.into_split(metadata.len(), layout))));
        }
        Ok(None)
    }

    /// A file that was begun before a restart, if it is still there.
    pub fn resume(
        &mut self,
        name: &str,
        finished: &FinishedFiles,
        layout: &DataLayout,
    ) -> Result<Option<FileSplit>> {
        self.list(finished)?;
        let index = self.waiting.iter().position(|file| file.name == name);
        Ok(index.map(|index| self.waiting.remove(index).into_split(0, layout)))
    }

    fn list(&mut self, finished: &FinishedFiles) -> Result<()> {
        let (began, mut waiting, mut names) = (Instant::now(), Vec::new(), HashSet::new());
        for (index, (_, pattern, split)) in self.patterns.iter().enumerate() {
            // A side file may come before its data file.
            for path in pattern.files()?.into_iter().filter(|path| owners(path).is_none()) {
                // The index tells equal names in several folders apart, and leaves their order alone.
                let name = format!("{}\0{index}", pattern.name_of(&path));
                if finished.is_passed(&name) {
                    if self.listed.as_ref().is_some_and(|(_, known)| !known.contains(&name)) {
                        log::warn!(
                            "{} is not read: over {REMEMBERED_FILES} files with later names came before it; give it a later name",
                            path.display()
                        );
                    }
                } else if finished.find(&name).is_err() {
                    let known = self.waiting.binary_search_by(|file| name_order(&file.name, &name));
                    let state = known.ok().and_then(|at| self.waiting[at].state);
                    waiting.push(UnreadFile { name: name.clone(), path, split: *split, state });
                }
                names.insert(name);
            }
        }
        waiting.sort_by(|a, b| name_order(&a.name, &b.name));
        // A large or distant folder must not take much of the trainer's time.
        let due = Instant::now() + LIST_EVERY.max(20 * began.elapsed());
        (self.waiting, self.listed) = (waiting, Some((due, names)));
        Ok(())
    }
}

/// Divides a folder among the trainers that follow it.
fn split_among_followers(folder: &FolderId, everyone: &[Vec<FolderId>], trainer: usize) -> Result<Split> {
    // A wrong guess would silently drop most rows, or train on each many times.
    if let Some((other, _)) = everyone.iter().flatten().find(|(host, _)| *host != folder.0) {
        return Err(Error::input(format!(
            "--follow cannot tell whether the hosts {:?} and {other:?} will see the same files here. \
             Give --shard split if they share this folder, or --shard own if each has its own",
            folder.0
        )));
    }
    let sharers =
        |trainers: &[Vec<FolderId>]| trainers.iter().filter(|folders| folders.contains(folder)).count();
    Ok(Split::rows(sharers(&everyone[..trainer]), sharers(everyone)))
}

impl UnreadFile {
    fn is_whole(&mut self, file: &fs::Metadata) -> bool {
        let (bytes, changed) = (file.len(), file.modified().ok());
        let since = self
            .state
            .filter(|state| (state.0, state.1) == (bytes, changed))
            .map_or_else(Instant::now, |state| state.2);
        self.state = Some((bytes, changed, since));
        // A file server's clock may be ahead of ours, so time that we watched counts as well.
        let quiet = since.elapsed().max(changed.and_then(|time| time.elapsed().ok()).unwrap_or_default());
        (quiet >= QUIET_TIME_WITHIN_A_LINE || (quiet >= QUIET_TIME && !stops_within_a_line(&self.path)))
            && !crate::os::is_open_for_writing(&self.path)
    }

    fn into_split(self, bytes: u64, layout: &DataLayout) -> FileSplit {
        let number = hash::space(&self.name);
        let file = Arc::new(DataFile::unverified(Location::File(self.path), bytes, layout));
        FileSplit { file, number, split: self.split.rotated(number) }
    }
}

/// For Parquet, whether it lacks its footer.
fn stops_within_a_line(path: &Path) -> bool {
    use std::io::{Read, Seek, SeekFrom};
    let stops = || -> std::io::Result<bool> {
        let (mut file, mut start, mut end) = (fs::File::open(path)?, Vec::new(), Vec::new());
        (&file).take(MAGIC_BYTES).read_to_end(&mut start)?;
        file.seek(SeekFrom::End(-(start.len() as i64)))?;
        file.take(MAGIC_BYTES).read_to_end(&mut end)?;
        Ok(match Storage::of(&start) {
            Storage::Plain => start.len() > 1 && !matches!(end.last(), Some(b'\r' | b'\n')),
            Storage::Parquet => !end.ends_with(b"PAR1"),
            _ => false,
        })
    };
    stops().unwrap_or(false)
}

impl fmt::Display for FolderWatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.patterns.iter().map(|(text, _, split)| match split.count {
            1 => format!("each file that arrives in {text}"),
            count => {
                format!("1 row in {count} of each file that arrives in {text} (--shard own reads them whole)")
            }
        });
        f.write_str(&lines.collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_divided_among_its_followers_but_never_by_a_guess() {
        let at = |host: &str, folder: &str| vec![(host.to_owned(), folder.to_owned())];
        let plan = |pattern: &str, everyone: &[Vec<FolderId>], sharing| {
            let source = DataSource { patterns: vec![pattern.into()], ..DataSource::default() };
            FolderWatcher::new(&source, everyone, 2, sharing).map(|watcher| watcher.patterns[0].2)
        };
        let one_host = [at("a", "x"), at("a", "y"), at("a", "x")];
        assert_eq!(plan("in", &one_host, FileSharing::Auto), Ok(Split::rows(1, 2)));
        let two_hosts = [at("a", "x"), at("a", "x"), at("b", "x")];
        assert!(plan("in", &two_hosts, FileSharing::Auto).unwrap_err().to_string().contains("--shard split"));
        assert_eq!(plan("in", &two_hosts, FileSharing::Split), Ok(Split::rows(2, 3)));
        assert_eq!(plan("in", &two_hosts, FileSharing::Own), Ok(Split::WHOLE));
        assert_eq!(plan("in/{id}", &two_hosts, FileSharing::Auto), Ok(Split::WHOLE));
    }
}

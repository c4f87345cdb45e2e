//! `--follow`: which file of a growing folder comes next, and whether its writer is done.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, fs};

use super::input::Place;
use super::manifest::DataSource;
use super::paths::{Pattern, name_order};
use super::plan::{FileSharing, Part, ReadPlan, Share};
use crate::error::{Error, Result};
use crate::math::hash;

const LIST_EVERY: Duration = Duration::from_millis(100);
/// A file must stay unchanged for this long.
const SETTLE: Duration = Duration::from_secs(1);
/// A file that stops in the middle of a line is more likely to be unfinished.
const SETTLE_UNENDED: Duration = Duration::from_secs(10);
/// How many files may overtake a slow writer's before its file is passed over.
const REMEMBERED_FILES: usize = 256;

wire::record! {
    /// The files that are done with: all names up to `floor`, and `recent`.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct Seen {
        floor: String,
        recent: Vec<String>,
    }
}

impl Seen {
    fn is_below_floor(&self, name: &str) -> bool {
        name_order(name, &self.floor).is_le()
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.recent.binary_search_by(|known| name_order(known, name))
    }

    pub fn with(&self, name: &str) -> Self {
        let mut seen = self.clone();
        if let Err(at) = seen.find(name) {
            seen.recent.insert(at, name.into());
        }
        if seen.recent.len() > REMEMBERED_FILES {
            seen.floor = seen.recent.remove(0);
        }
        seen
    }
}

#[derive(Clone)]
struct Arrival {
    name: String,
    path: PathBuf,
    share: Share,
    /// Its size and time of change, and since when they have been so.
    state: Option<(u64, Option<SystemTime>, Instant)>,
}

/// The folders that one trainer follows.
#[derive(Clone)]
pub(crate) struct Watch {
    patterns: Vec<(String, Arc<Pattern>, Share)>,
    /// The files not read yet, in name order.
    waiting: Vec<Arrival>,
    /// When to list the folders again, and the names that they held.
    listed: Option<(Instant, HashSet<String>)>,
}

/// A followed folder in a form that trainers can compare: its host, and what tells it from others there.
type Site = (String, String);

impl DataSource {
    /// Where each pattern leads for this trainer.
    pub(crate) fn followed_sites(&self, trainer: usize) -> Result<Vec<Site>> {
        let site = |(text, _): (String, bool)| {
            let pattern = Pattern::new(&text);
            let root = pattern.root();
            let Some(real) = root.canonicalize().ok().filter(|real| real.is_dir()) else {
                let root = root.display();
                return Err(Error::input(format!(
                    "--follow needs a folder or a glob, and {root} is not a folder"
                )));
            };
            // Containers on one host may have different folders under one path.
            let born = fs::metadata(&real).and_then(|folder| folder.created()).ok();
            let born = born.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
            let path = real.join(pattern.name_of(Path::new(&text)));
            Ok((
                crate::os::host_name(),
                format!("{} {}", born.unwrap_or_default().as_nanos(), path.display()),
            ))
        };
        self.patterns_of(trainer).map(site).collect()
    }
}

impl ReadPlan {
    /// Files as they arrive, given every trainer's `followed_sites`.
    pub(crate) fn following(
        source: &DataSource,
        everyone: &[Vec<Site>],
        me: usize,
        shard: FileSharing,
    ) -> Result<Self> {
        let pattern = |((text, private), site): ((String, bool), &Site)| {
            let share = match shard {
                FileSharing::Split => Share::rows(me, everyone.len()),
                FileSharing::Auto if !private => {
                    share_by_site(site, everyone, me).map_err(|error| error.at(&text))?
                }
                FileSharing::Auto | FileSharing::Own => Share::WHOLE,
            };
            let pattern = Arc::new(Pattern::new(&text));
            Ok((text, pattern, share))
        };
        let sites = everyone.get(me).into_iter().flatten();
        let patterns = source.patterns_of(me).zip(sites).map(pattern).collect::<Result<_>>()?;
        let watch = Some(Watch { patterns, waiting: Vec::new(), listed: None });
        let (pipe_command, max_bad_rows) = (source.pipe_command.clone(), source.max_bad_rows);
        Ok(Self { parts: Arc::default(), watch, pipe_command, max_bad_rows })
    }
}

/// Divides a folder among the trainers that follow it.
fn share_by_site(site: &Site, everyone: &[Vec<Site>], me: usize) -> Result<Share> {
    // A wrong guess would silently drop most rows, or train on each many times.
    if let Some((other, _)) = everyone.iter().flatten().find(|(host, _)| *host != site.0) {
        return Err(Error::input(format!(
            "--follow cannot tell whether the hosts {:?} and {other:?} will see the same files here. \
             Give --shard split if they share this folder, or --shard own if each has its own",
            site.0
        )));
    }
    let sharers = |trainers: &[Vec<Site>]| trainers.iter().filter(|sites| sites.contains(site)).count();
    Ok(Share::rows(sharers(&everyone[..me]), sharers(everyone)))
}

impl Watch {
    /// The first unread file and its name, once it is whole.
    pub fn next(&mut self, seen: &Seen) -> Result<Option<(String, Part)>> {
        if self.listed.as_ref().is_none_or(|(due, _)| Instant::now() >= *due) {
            self.list(seen)?;
        }
        for (index, arrival) in self.waiting.iter_mut().enumerate() {
            // An empty file may be a marker or about to be written; neither should hold up the others.
            let Some(metadata) = fs::metadata(&arrival.path).ok().filter(|file| file.len() > 0) else {
                continue;
            };
            if !arrival.is_whole(&metadata) {
                break;
            }
            let arrival = self.waiting.remove(index);
            return Ok(Some((arrival.name.clone(), arrival.into_part(metadata.len()))));
        }
        Ok(None)
    }

    /// A file that was begun before a restart, if it is still there.
    pub fn resume(&mut self, name: &str, seen: &Seen) -> Result<Option<Part>> {
        self.list(seen)?;
        let index = self.waiting.iter().position(|arrival| arrival.name == name);
        Ok(index.map(|index| self.waiting.remove(index).into_part(0)))
    }

    fn list(&mut self, seen: &Seen) -> Result<()> {
        let (began, mut waiting, mut names) = (Instant::now(), Vec::new(), HashSet::new());
        for (index, (_, pattern, share)) in self.patterns.iter().enumerate() {
            for path in pattern.files()? {
                // The index tells equal names in several folders apart, and leaves their order alone.
                let name = format!("{}\0{index}", pattern.name_of(&path));
                if seen.is_below_floor(&name) {
                    if self.listed.as_ref().is_some_and(|(_, known)| !known.contains(&name)) {
                        log::warn!(
                            "{} is not read: over {REMEMBERED_FILES} files with later names came before it; give it a later name",
                            path.display()
                        );
                    }
                } else if seen.find(&name).is_err() {
                    let known = self.waiting.binary_search_by(|arrival| name_order(&arrival.name, &name));
                    let state = known.ok().and_then(|at| self.waiting[at].state);
                    waiting.push(Arrival { name: name.clone(), path, share: *share, state });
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

impl Arrival {
    fn is_whole(&mut self, file: &fs::Metadata) -> bool {
        let (bytes, changed) = (file.len(), file.modified().ok());
        let since = self
            .state
            .filter(|state| (state.0, state.1) == (bytes, changed))
            .map_or_else(Instant::now, |state| state.2);
        self.state = Some((bytes, changed, since));
        // A file server's clock may be ahead of ours, so time that we watched counts as well.
        let quiet = since.elapsed().max(changed.and_then(|time| time.elapsed().ok()).unwrap_or_default());
        (quiet >= SETTLE_UNENDED || (quiet >= SETTLE && !stops_within_a_line(&self.path)))
            && !crate::os::is_open_for_writing(&self.path)
    }

    fn into_part(self, bytes: u64) -> Part {
        let number = hash::space(&self.name);
        Part { place: Place::File(self.path), number, bytes, share: self.share.turned(number) }
    }
}

fn stops_within_a_line(path: &Path) -> bool {
    use std::io::{Read, Seek, SeekFrom};
    let ends = || -> std::io::Result<([u8; 2], [u8; 1])> {
        let (mut file, mut start, mut last) = (fs::File::open(path)?, [0; 2], [0]);
        file.read_exact(&mut start)?;
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
        Ok((start, last))
    };
    ends().is_ok_and(|(start, [last])| super::input::is_plain(&start) && !b"\r\n".contains(&last))
}

impl fmt::Display for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.patterns.iter().map(|(text, _, share)| match share.count {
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
        let plan = |pattern: &str, everyone: &[Vec<Site>], shard| {
            let source = DataSource { patterns: vec![pattern.into()], ..DataSource::default() };
            ReadPlan::following(&source, everyone, 2, shard).map(|plan| plan.watch.unwrap().patterns[0].2)
        };
        let one_host = [at("a", "x"), at("a", "y"), at("a", "x")];
        assert_eq!(plan("in", &one_host, FileSharing::Auto), Ok(Share::rows(1, 2)));
        let two_hosts = [at("a", "x"), at("a", "x"), at("b", "x")];
        assert!(plan("in", &two_hosts, FileSharing::Auto).unwrap_err().to_string().contains("--shard split"));
        assert_eq!(plan("in", &two_hosts, FileSharing::Split), Ok(Share::rows(2, 3)));
        assert_eq!(plan("in", &two_hosts, FileSharing::Own), Ok(Share::WHOLE));
        assert_eq!(plan("in/{id}", &two_hosts, FileSharing::Auto), Ok(Share::WHOLE));
    }
}

//! The lines of `metrics.jsonl`, and a file that takes them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::Path;

use super::recent::RecentLoss;
use crate::json::Object;
use crate::train::progress::{Event, Progress};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EntryKind {
    Log,
    Pass,
    Test,
    End,
}

const KINDS: [(EntryKind, &str); 4] =
    [(EntryKind::Log, "log"), (EntryKind::Pass, "pass"), (EntryKind::Test, "test"), (EntryKind::End, "end")];

/// What a line is about. No two lines of a file have the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EntryId {
    pub kind: EntryKind,
    pub step: u64,
    passes: u64,
}

impl EntryId {
    fn fields(self) -> Object {
        let name = KINDS[self.kind as usize].1;
        Object::default().with("event", name).with("step", self.step).with("passes", self.passes)
    }

    /// Reads back what `fields` wrote.
    fn of_line(line: &str) -> Option<Self> {
        let (name, rest) = line.strip_prefix("{\"event\": \"")?.split_once("\", \"step\": ")?;
        let (step, rest) = rest.split_once(", \"passes\": ")?;
        let kind = KINDS.iter().find(|known| known.1 == name)?.0;
        Some(Self { kind, step: step.parse().ok()?, passes: rest.split_once(',')?.0.parse().ok()? })
    }
}

/// Turns events into lines.
pub(super) struct LineEncoder(RecentLoss);

impl LineEncoder {
    pub fn new(progress: &Progress) -> Self {
        Self(RecentLoss::starting_at(progress))
    }

    pub fn line(&mut self, event: &Event<'_>) -> Option<(EntryId, String)> {
        let kind = match event {
            Event::Start(_) | Event::Step(_) => return None,
            Event::Log(_) => EntryKind::Log,
            Event::Pass(_) => EntryKind::Pass,
            Event::Test(_) => EntryKind::Test,
            Event::End(_) => EntryKind::End,
        };
        let progress = event.progress();
        let entry = EntryId { kind, step: progress.step, passes: progress.passes_done };
        let line = entry.fields().with("examples", progress.examples).with("seconds", progress.seconds);
        let scored = |line: Object| line.with("test", &progress.test).with("valid", &progress.valid);
        let tables =
            progress.table_rows.iter().fold(Object::default(), |all, (name, rows)| all.with(name, rows));
        let trained = |line: Object| {
            line.with("train", &progress.train)
                .with("table_rows", tables)
                .with("time", progress.times.object())
        };
        let line = match kind {
            EntryKind::Log | EntryKind::Pass => trained(line).with("recent", self.recent(progress, kind)),
            EntryKind::Test => scored(line),
            EntryKind::End => {
                scored(trained(line)).with("best_step", progress.best_step).with("stopped", progress.stopped)
            }
        };
        Some((entry, line.to_string()))
    }

    /// The loss since the last line, and the sliding metrics.
    fn recent(&mut self, progress: &Progress, kind: EntryKind) -> Object {
        let recent = Object::default().with("loss", self.0.take(progress));
        if kind == EntryKind::Pass {
            self.0 = RecentLoss::default();
        }
        progress.window.metrics().fold(recent, |recent, (name, value)| recent.with(name, value))
    }
}

pub(super) struct Journal {
    file: File,
    /// Of the whole lines.
    length: u64,
}

impl Journal {
    /// Cuts the file after the lines that lead up to `step`, and hands those to `kept`.
    pub fn open(path: &Path, step: u64, mut kept: impl FnMut(EntryId, &str)) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        let (mut reader, mut bytes, mut length) = (BufReader::new(&file), Vec::new(), 0);
        while step > 0 && reader.read_until(b'\n', &mut bytes)? > 0 {
            let Some(line) = str::from_utf8(&bytes).ok().and_then(|line| line.strip_suffix('\n')) else {
                break;
            };
            let Some(entry) =
                EntryId::of_line(line).filter(|it| it.step <= step && it.kind != EntryKind::End)
            else {
                break;
            };
            kept(entry, line);
            length += bytes.len() as u64;
            bytes.clear();
        }
        file.set_len(length)?;
        Ok(Self { file, length })
    }

    /// A line that does not fit on the disk leaves nothing behind.
    pub fn append(&mut self, line: &str) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.length))?;
        let written = self.file.write_all(format!("{line}\n").as_bytes());
        written.inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.length += line.len() as u64 + 1;
        Ok(())
    }

    pub fn close(self) -> io::Result<()> {
        self.file.sync_all()
    }
}

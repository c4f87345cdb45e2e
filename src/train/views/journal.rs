//! The lines of `metrics.jsonl`, and a file that takes them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::json_line::json_line;
use super::recent::RecentLoss;
use crate::metrics::Figures;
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
    fn fields(self) -> Value {
        json!({"event": KINDS[self.kind as usize].1, "step": self.step, "passes": self.passes})
    }

    /// Reads back what `fields` wrote.
    fn of_line(line: &str) -> Option<Self> {
        let line: Value = serde_json::from_str(line).ok()?;
        let kind = KINDS.iter().find(|known| line["event"] == known.1)?.0;
        Some(Self { kind, step: line["step"].as_u64()?, passes: line["passes"].as_u64()? })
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
        let mut line = entry.fields();
        line["examples"] = json!(progress.examples);
        line["seconds"] = json!(progress.seconds);
        if kind != EntryKind::Test {
            line["train"] = progress.train.json();
            line["table_rows"] = progress.table_rows.iter().cloned().collect();
            line["time"] = Value::from_iter(progress.times.named());
        }
        if matches!(kind, EntryKind::Log | EntryKind::Pass) {
            line["recent"] = self.recent(progress, kind);
        } else {
            line["test"] = progress.test.as_ref().map(Figures::json).into();
            line["valid"] = progress.valid.as_ref().map(Figures::json).into();
        }
        if kind == EntryKind::End {
            line["best_step"] = json!(progress.best_step);
            line["stopped"] = json!(progress.stopped);
        }
        Some((entry, json_line(&line)))
    }

    /// The loss since the last line, and the sliding metrics.
    fn recent(&mut self, progress: &Progress, kind: EntryKind) -> Value {
        let loss = ("loss", self.0.take(progress));
        if kind == EntryKind::Pass {
            self.0 = RecentLoss::default();
        }
        [loss].into_iter().chain(progress.window.metrics()).collect()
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
        // A trainer that wakes from a freeze must leave its replacement's lines alone.
        if self.file.metadata()?.len() != self.length {
            return Err(io::Error::other("another process has written to it"));
        }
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

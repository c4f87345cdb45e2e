//! Verifies a file to its last byte, and describes it.

use std::fmt;
use std::path::Path;

use serde_json::{Value, json};

use super::delta::Lineage;
use super::dump::dump;
use super::reader::{self, MODEL_FILE, ModelReader};
use crate::error::Result;
use crate::file::{self, Array, ArrayRole, Block, Encoding, FileKind, Fingerprint, Head, damaged};
use crate::store::{Partition, size_text};

/// What `inspect` found. It has a form for people and one in JSON.
pub(crate) struct Description {
    kind: FileKind,
    version: u32,
    fingerprint: Fingerprint,
    /// None for a commit record.
    contents: Option<Contents>,
}

struct Contents {
    head: Head,
    outputs: Vec<String>,
    lineage: Option<Lineage>,
    part: Option<Partition>,
    /// One for each array.
    stats: Vec<ArrayStats>,
}

#[derive(Clone, Default)]
struct ArrayStats {
    encoding: Encoding,
    items: usize,
    weights: usize,
    squares: f64,
    largest: f32,
    files: Vec<String>,
}

/// With `dump_to`, also writes the weights to that folder, once the whole file has proved sound.
pub(crate) fn inspect(path: &Path, dump_to: Option<&Path>) -> Result<Description> {
    let of_run = Some(path.join(MODEL_FILE)).filter(|model| model.exists());
    let path = of_run.as_deref().unwrap_or(path);
    let (mut input, fingerprint) = reader::open(path)?;
    let (kind, version) = file::kind_and_version(&mut input).map_err(|error| error.at(path.display()))?;
    if kind == FileKind::Record {
        file::read_record(&mut reader::open(path)?.0).map_err(|error| error.at(path.display()))?;
        return Ok(Description { kind, version, fingerprint, contents: None });
    }
    let mut reader = ModelReader::open(path, &[kind])?;
    let head = reader.head().clone();
    let (outputs, part) = if kind == FileKind::Checkpoint {
        let part = wire::Reader::new(&head.extra).take();
        (Vec::new(), Some(part.map_err(|_| reader.locate(damaged("it does not name its server")))?))
    } else {
        (reader.graph()?.outputs(), None)
    };
    let lineage = (kind == FileKind::Delta).then(|| Lineage::of(&reader)).transpose()?;
    let mut stats: Vec<_> = reader
        .encodings()
        .into_iter()
        .map(|encoding| ArrayStats { encoding, ..ArrayStats::default() })
        .collect();
    while let Some(block) = reader.next()? {
        stats[block.array].add(&block);
    }
    if let Some(folder) = dump_to {
        let items: Vec<_> = stats.iter().map(|stats| stats.items).collect();
        for (stats, files) in stats.iter_mut().zip(dump(reader.reopen()?, &items, folder)?) {
            stats.files = files;
        }
    }
    let contents = Some(Contents { head, outputs, lineage, part, stats });
    Ok(Description { kind, version, fingerprint: reader.fingerprint, contents })
}

impl ArrayStats {
    fn add(&mut self, block: &Block) {
        self.items += block.items();
        self.weights += block.weights.len();
        for &weight in &block.weights {
            self.squares += f64::from(weight) * f64::from(weight);
            self.largest = self.largest.max(weight.abs());
        }
    }

    fn rms(&self) -> f64 {
        (self.squares / self.weights.max(1) as f64).sqrt()
    }
}

/// A tensor, or a table with its counters or deletions.
struct ParameterStats<'a> {
    array: &'a Array,
    stats: &'a ArrayStats,
    /// The word for those, with their stats.
    beside: Option<(&'static str, &'a ArrayStats)>,
}

impl Contents {
    fn parameters(&self, role: ArrayRole) -> impl Iterator<Item = ParameterStats<'_>> {
        let arrays = self.head.arrays.iter().enumerate().filter(move |(_, array)| array.role == role);
        arrays.map(|(index, array)| {
            let word = match self.head.arrays.get(index + 1).map(|next| next.role) {
                Some(ArrayRole::Counters) => Some("awaiting"),
                Some(ArrayRole::Deletions) => Some("deleted"),
                _ => None,
            };
            ParameterStats {
                array,
                stats: &self.stats[index],
                beside: word.map(|word| (word, &self.stats[index + 1])),
            }
        })
    }

    fn weights(&self) -> usize {
        self.stats.iter().map(|stats| stats.weights).sum()
    }
}

impl ParameterStats<'_> {
    fn files(&self) -> Vec<&String> {
        self.stats.files.iter().chain(self.beside.iter().flat_map(|(_, stats)| &stats.files)).collect()
    }

    fn json(&self) -> Value {
        let Self { array, stats, beside } = *self;
        let mut object = match array.role {
            ArrayRole::Tensor => json!({"name": array.name, "shape": array.shape}),
            _ => json!({"name": array.name, "dim": array.dim(), "rows": stats.items}),
        };
        if let Some((word, stats)) = beside {
            object[word] = json!(stats.items);
        }
        object["weights"] = json!(stats.weights);
        object["encoding"] = json!(stats.encoding.name());
        object["rms"] = json!(stats.rms());
        object["max_abs"] = json!(f64::from(stats.largest));
        object["optimizer"] = json!(Some(&array.optimizer).filter(|name| !name.is_empty()));
        if !stats.files.is_empty() {
            object["files"] = json!(self.files());
        }
        object
    }

    fn cells(&self) -> [String; 6] {
        let Self { array, stats, beside } = *self;
        let mut size = match array.role {
            ArrayRole::Tensor => array.shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x "),
            _ => format!("{} rows x {}", stats.items, array.dim()),
        };
        if stats.encoding != Encoding::F32 {
            size += &format!(" in {}", stats.encoding.name());
        }
        if array.role == ArrayRole::Tensor && stats.items < array.tensor_len() {
            size += &format!(", {} here", stats.items);
        }
        size.extend(
            beside
                .filter(|(_, stats)| stats.items > 0)
                .map(|(word, stats)| format!(", {} {word}", stats.items)),
        );
        let files = self.files().into_iter().cloned().collect::<Vec<_>>().join(" ");
        let (rms, largest) = (format!("{:.2e}", stats.rms()), format!("{:.2e}", stats.largest));
        [escaped(&array.name), size, rms, largest, escaped(&array.optimizer), files]
    }
}

impl Description {
    pub fn json(&self) -> Value {
        let mut object = json!({
            "kind": self.kind.name(),
            "version": self.version,
            "bytes": self.fingerprint.bytes,
            "fingerprint": self.fingerprint.to_string(),
        });
        let Some(contents) = &self.contents else { return object };
        object["step"] = json!(contents.head.step);
        if let Some(Lineage { parent_step, parent, result }) = contents.lineage {
            object["parent_step"] = json!(parent_step);
            object["parent"] = json!(parent.to_string());
            object["result"] = json!(result.to_string());
        }
        if let Some(part) = contents.part {
            object["server"] = json!(part.index);
            object["servers"] = json!(part.count);
        } else {
            object["outputs"] = json!(contents.outputs);
            object["net"] = json!(contents.head.net);
        }
        object["weights"] = json!(contents.weights());
        for (key, role) in [("tensors", ArrayRole::Tensor), ("tables", ArrayRole::Table)] {
            object[key] = contents.parameters(role).map(|parameter| parameter.json()).collect();
        }
        object
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, version, size) = (self.kind.name(), self.version, size_text(self.fingerprint.bytes));
        write!(
            f,
            "a sound {kind} file, format version {version}, {size}\nfingerprint  {}",
            self.fingerprint
        )?;
        let Some(contents) = &self.contents else { return Ok(()) };
        write!(f, "\nstep         {}\nweights      {}", contents.head.step, contents.weights())?;
        if let Some(Lineage { parent_step, parent, result }) = contents.lineage {
            write!(f, "\nbuilds on    {parent}, of step {parent_step}\ngives        {result}")?;
        }
        match contents.part {
            Some(Partition { index, count }) => write!(f, "\nserver       {index} of {count}")?,
            None => write!(f, "\noutputs      {}", escaped(&contents.outputs.join(", ")))?,
        }
        for (role, titles) in
            [(ArrayRole::Tensor, ["tensor", "shape"]), (ArrayRole::Table, ["table", "size"])]
        {
            let titles = [titles[0], titles[1], "rms", "max abs", "optimizer", "written to"];
            write_columns(f, titles, contents.parameters(role).map(|parameter| parameter.cells()).collect())?;
        }
        let mut lines = contents.head.net.lines().enumerate();
        lines.try_for_each(|(index, line)| {
            write!(f, "{}\n{}", if index == 0 { "\n" } else { "" }, escaped(line))
        })
    }
}

/// Leaves out a column that is empty throughout.
fn write_columns(f: &mut fmt::Formatter<'_>, titles: [&str; 6], mut rows: Vec<[String; 6]>) -> fmt::Result {
    const MAX_WIDTH: usize = 60;
    let used: Vec<_> =
        (0..titles.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    if used.is_empty() {
        return Ok(());
    }
    rows.insert(0, titles.map(String::from));
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH);
    let columns: Vec<_> = used.into_iter().map(|column| (column, width(column))).collect();
    writeln!(f)?;
    rows.iter().try_for_each(|row| {
        let line: String =
            columns.iter().map(|&(column, width)| format!("{:width$}  ", row[column])).collect();
        write!(f, "\n{}", line.trim_end())
    })
}

/// Text that cannot drive a terminal, or reorder what stands around it.
fn escaped(text: &str) -> String {
    let spelled =
        |c: char| if matches!(c, '"' | '\'' | '\\') { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(spelled).collect()
}

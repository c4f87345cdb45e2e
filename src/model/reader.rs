//! Reads a file of parameters from disk. Every error names the file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::file::{
    self, Array, ArrayRole, Block, Encoding, FileKind, Fingerprint, Head, MappedTables, damaged,
};
use crate::math::Rule;
use crate::net::Graph;
use crate::os::{FileStamp, MappedFile};
use crate::store::{Spec, Storage};

/// The files that a run leaves in its folder.
pub(crate) const MODEL_FILE: &str = "model.sculler";
pub(crate) const STATE_FILE: &str = "state.sculler";
pub(crate) const PUBLISHED_FOLDER: &str = "published";

/// The kinds of file that hold every weight of their net.
pub(super) const WHOLE: &[FileKind] = &[FileKind::Model, FileKind::State];

pub(super) struct ModelReader {
    pub path: PathBuf,
    pub fingerprint: Fingerprint,
    arrays: file::ArrayReader<BufReader<Arc<File>>>,
    file: Arc<File>,
    /// From before any byte was read.
    opened: FileStamp,
}

impl ModelReader {
    pub fn open(path: &Path, kinds: &[FileKind]) -> Result<Self> {
        let (input, fingerprint) = open(path)?;
        let file = Arc::new(input.into_inner());
        let opened = FileStamp::of(&file);
        let arrays = file::ArrayReader::new(BufReader::new(file.clone()), kinds);
        let arrays = arrays.map_err(|error| error.at(path.display()))?;
        Ok(Self { path: path.to_owned(), fingerprint, arrays, file, opened })
    }

    /// A state file, a model file, or the folder of a run.
    pub fn open_run(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Self::open(path, WHOLE);
        }
        let state = path.join(STATE_FILE);
        if !state.exists() {
            let message =
                format!("there is no {STATE_FILE} in this folder; name the --out of a finished run");
            return Err(Error::input(message).at(path.display()));
        }
        Self::open(&state, WHOLE)
    }

    /// The same contents again, from their start.
    pub fn reopen(&self) -> Result<Self> {
        let again = Self::open(&self.path, &[self.kind()])?;
        if again.fingerprint != self.fingerprint {
            return Err(self.locate(Error::failure("it was replaced while it was being read; try again")));
        }
        Ok(again)
    }

    pub fn kind(&self) -> FileKind {
        self.arrays.kind()
    }

    pub fn head(&self) -> &Head {
        self.arrays.head()
    }

    /// Whether its tables can be searched in place, as in a model of version 2.
    pub fn is_searchable(&self) -> bool {
        self.arrays.is_searchable()
    }

    /// For each array, how the file holds its weights.
    pub fn encodings(&self) -> Vec<Encoding> {
        (0..self.head().arrays.len()).map(|array| self.arrays.encoding(array)).collect()
    }

    /// As `next`, but it stops before the first table.
    pub fn next_of_tensors(&mut self) -> Result<Option<Block>> {
        if self.arrays.is_past_tensors() { Ok(None) } else { self.next() }
    }

    /// Maps the tables of a searchable file whose tensors have just been read. None if the system cannot.
    pub fn map_tables(&self) -> Result<Option<MappedTables>> {
        let mapped = self.file.try_clone().and_then(MappedFile::new);
        let mapped = mapped.inspect_err(|error| {
            log::warn!("cannot map {}: {error}. It is read into memory instead", self.path.display())
        });
        let tables = mapped.ok().map(|mapped| MappedTables::new(mapped, self.opened, &self.arrays));
        tables.transpose().map_err(|error| self.locate(error))
    }

    /// `None` only once the whole file has proved sound.
    pub fn next(&mut self) -> Result<Option<Block>> {
        self.arrays.next().map_err(|error| self.locate(error))
    }

    /// Its net, which has proved to have exactly the file's tensors and tables.
    pub fn graph(&self) -> Result<Graph> {
        let advice = "If a newer sculler wrote this file, upgrade this one";
        let graph = Graph::parse_stored(&self.head().net, &format!("the net in {}", self.path.display()))
            .map_err(|error| Error::input(format!("{error}\n{advice}")))?;
        if weight_arrays(&self.head().arrays) != model_arrays(&graph) {
            return Err(self.locate(damaged("its tensors and tables are not those of its net")));
        }
        Ok(graph)
    }

    pub fn locate(&self, error: Error) -> Error {
        error.at(self.path.display())
    }
}

pub(super) fn open(path: &Path) -> Result<(BufReader<File>, Fingerprint)> {
    let open = || {
        if path.is_dir() {
            return Err(Error::input("this is a folder; name a .sculler file in it"));
        }
        let mut file = File::open(path).map_err(|error| Error::input(format!("cannot open it: {error}")))?;
        let fingerprint = Fingerprint::of(&mut file)?;
        Ok((BufReader::new(file), fingerprint))
    };
    open().map_err(|error| error.at(path.display()))
}

pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        let message = format!("cannot write {}: {error}", path.display());
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::InvalidInput => Error::input(message),
            _ => Error::failure(message),
        }
    }
}

/// The arrays of a model file of this net.
pub(super) fn model_arrays(graph: &Graph) -> Vec<Array> {
    weight_arrays(&graph.spec(0).arrays())
}

/// For each of `model_arrays`, its encoding in a model that is quantized to `wanted`.
pub(super) fn model_encodings(graph: &Graph, wanted: Encoding) -> Vec<Encoding> {
    let tables = graph.spec(0).tables;
    let is_in_halves =
        |name: &str| tables.iter().any(|table| table.storage == Storage::F16 && table.name == name);
    let holds_counts =
        |name: &str| tables.iter().any(|table| table.optimizer.rule == Rule::Count && table.name == name);
    let encoding = |array: &Array| match wanted.of_array(array) {
        // They may be too large for a half.
        _ if array.role == ArrayRole::Table && holds_counts(&array.name) => Encoding::F32,
        // Halves hold such a table exactly.
        Encoding::F32 if array.role == ArrayRole::Table && is_in_halves(&array.name) => Encoding::F16,
        encoding => encoding,
    };
    model_arrays(graph).iter().map(encoding).collect()
}

/// The arrays of a delta between models that have these.
pub(super) fn delta_arrays(model: &[Array]) -> Vec<Array> {
    let deletions = |table: &Array| Array::bare(&table.name, ArrayRole::Deletions, &[]);
    let both =
        |array: &Array| [Some(array.clone()), (array.role == ArrayRole::Table).then(|| deletions(array))];
    model.iter().flat_map(both).flatten().collect()
}

/// The arrays of a state file: all but the counters of tables that admit every id.
pub(super) fn state_arrays(spec: &Spec) -> Vec<Array> {
    let counts_ids = |name: &str| spec.tables.iter().any(|table| table.counts_ids() && table.name == name);
    let mut arrays = spec.arrays();
    arrays.retain(|array| array.role != ArrayRole::Counters || counts_ids(&array.name));
    arrays
}

pub(super) fn weight_arrays(arrays: &[Array]) -> Vec<Array> {
    let has_weights = |array: &&Array| matches!(array.role, ArrayRole::Tensor | ArrayRole::Table);
    arrays.iter().filter(has_weights).map(Array::stripped).collect()
}

/// For each of `arrays`, the place of the one among `others` that has its role and name.
pub(super) fn places_among(arrays: &[Array], others: &[Array]) -> Vec<Option<usize>> {
    let places: HashMap<_, _> = others.iter().map(|other| (other.role, &other.name)).zip(0..).collect();
    arrays.iter().map(|array| places.get(&(array.role, &array.name)).copied()).collect()
}

/// The text of the net in a state file, a model file or the folder of a run.
pub(crate) fn stored_net(path: impl AsRef<Path>) -> Result<String> {
    Ok(ModelReader::open_run(path.as_ref())?.head().net.clone())
}

/// Reads a model or state file to its last byte.
pub(crate) fn verify(path: &Path) -> Result<()> {
    let mut reader = ModelReader::open(path, WHOLE)?;
    while reader.next()?.is_some() {}
    Ok(())
}

/// A short text that tells such a file's contents from any other's. It reads only the file's two ends.
pub(crate) fn fingerprint(path: impl AsRef<Path>) -> Result<String> {
    Ok(ModelReader::open_run(path.as_ref())?.fingerprint.to_string())
}

//! Writes a file's tensors and tables in NumPy's `.npy` format, version 1.0.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use wire::Codec;

use super::reader::{ModelReader, unwritable};
use crate::error::Result;
use crate::file::{Array, ArrayRole};
use crate::os::AtomicFile;

/// Leaves room for a suffix within the 255 bytes that file systems allow a name.
const MAX_STEM_BYTES: usize = 120;

/// `items` says how many each array has. Returns the names of each array's files.
pub(super) fn dump(mut reader: ModelReader, items: &[usize], folder: &Path) -> Result<Vec<Vec<String>>> {
    crate::os::create_folders(folder).map_err(unwritable(folder))?;
    let mut dump = Dump { folder, taken: HashSet::new(), names: vec![Vec::new(); items.len()] };
    let arrays = reader.head().arrays.clone();
    let (mut first, mut block, mut bytes) = (0, reader.next()?, Vec::new());
    // A table's blocks may alternate with its deletions', so those two are open together.
    for group in arrays.chunk_by(|_, next| next.role == ArrayRole::Deletions) {
        let indexes = first..first + group.len();
        let begin = |(index, array)| dump.begin(index, array, items[index]);
        let mut files = indexes.clone().zip(group).map(begin).collect::<Result<Vec<_>>>()?;
        while let Some(taken) = block.take_if(|block| indexes.contains(&block.array)) {
            for Npy { path, draft, holds_keys } in &mut files[taken.array - first] {
                bytes.clear();
                match holds_keys {
                    true => u64::put_all(&taken.keys, &mut bytes),
                    false => f32::put_all(&taken.weights, &mut bytes),
                }
                draft.write_all(&bytes).map_err(unwritable(path))?;
            }
            block = reader.next()?;
        }
        for Npy { path, draft, .. } in files.into_iter().flatten() {
            draft.commit().map_err(unwritable(&path))?;
        }
        first = indexes.end;
    }
    Ok(dump.names)
}

struct Dump<'a> {
    folder: &'a Path,
    /// In lower case, since Windows takes `W` and `w` for one name.
    taken: HashSet<String>,
    names: Vec<Vec<String>>,
}

struct Npy {
    path: PathBuf,
    draft: AtomicFile,
    holds_keys: bool,
}

impl Dump<'_> {
    fn begin(&mut self, index: usize, array: &Array, items: usize) -> Result<Vec<Npy>> {
        let columns = match array.role {
            ArrayRole::Tensor if items == array.tensor_len() => vec![("", false, array.shape.clone())],
            // A checkpoint's stretch of a tensor.
            ArrayRole::Tensor => vec![("", false, vec![items])],
            ArrayRole::Table => {
                vec![(".keys", true, vec![items]), (".rows", false, vec![items, array.dim()])]
            }
            ArrayRole::Deletions => vec![(".deleted", true, vec![items])],
            ArrayRole::Counters => Vec::new(),
        };
        let create = |(suffix, holds_keys, shape): (&str, bool, Vec<usize>)| {
            let name = self.free_name(&array.name, suffix);
            let path = self.folder.join(&name);
            self.names[index].push(name);
            let mut draft = AtomicFile::create(&path).map_err(unwritable(&path))?;
            draft
                .write_all(&header(if holds_keys { "<u8" } else { "<f4" }, &shape))
                .map_err(unwritable(&path))?;
            Ok(Npy { path, draft, holds_keys })
        };
        columns.into_iter().map(create).collect()
    }

    fn free_name(&mut self, name: &str, suffix: &str) -> String {
        let stem = safe_stem(name);
        let mut name = format!("{stem}{suffix}.npy");
        for copy in 2.. {
            if self.taken.insert(name.to_lowercase()) {
                break;
            }
            name = format!("{stem}~{copy}{suffix}.npy");
        }
        name
    }
}

/// A name that stays inside its folder, and means nothing to a shell or to Windows.
fn safe_stem(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(MAX_STEM_BYTES)];
    let stem = name.replace(|c: char| !(c.is_alphanumeric() || matches!(c, '.' | '-')), "_");
    let first_word = stem.split('.').next().unwrap_or_default().to_lowercase();
    let is_device = matches!(
        first_word.trim_end_matches(char::is_numeric),
        "con" | "prn" | "aux" | "nul" | "com" | "lpt"
    );
    if is_device || first_word.is_empty() || stem.starts_with('-') { format!("_{stem}") } else { stem }
}

fn header(dtype: &str, shape: &[usize]) -> Vec<u8> {
    const PREFIX: &[u8] = b"\x93NUMPY\x01\x00";
    const ALIGNMENT: usize = 64;
    let shape: String = shape.iter().map(|len| format!("{len},")).collect();
    let text = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape}), }}");
    let before = PREFIX.len() + 2;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let padding = vec![b' '; len - text.len() - 1];
    [PREFIX, &(len as u16).to_le_bytes(), text.as_bytes(), &padding, b"\n"].concat()
}

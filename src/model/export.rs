//! Writes the model that a run's state holds, pruned to some targets, or its delta against an older one.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::delta;
use super::pruned::Pruned;
use super::reader::{MODEL_FILE, ModelReader, unwritable};
use crate::error::{Error, Result};
use crate::file::{Encoding, FileKind, Fingerprint};
use crate::os::AtomicFile;

/// With neither feeds nor targets, the model is the run's own `model.sculler`. Returns notes for the user.
pub(crate) fn export(
    from: &Path,
    out: &Path,
    feeds: Option<&[String]>,
    targets: &[String],
    since: Option<&Path>,
    quantize: Encoding,
) -> Result<Vec<String>> {
    refuse_other_format(out)?;
    let reader = ModelReader::open_run(from)?;
    let since = since.map(|old| if old.is_dir() { old.join(MODEL_FILE) } else { old.into() });
    refuse_overwriting(out, [Some(&*reader.path), since.as_deref()])?;
    let whole = reader.graph()?;
    let (graph, mut notes) = match (feeds, targets) {
        (None, []) => (whole.for_model(), Vec::new()),
        _ => whole.for_targets(targets, feeds)?,
    };
    let mut model = Pruned::new(reader, &graph, quantize);
    let made = out.parent().map_or(Ok(()), crate::os::create_folders);
    made.map_err(|error| {
        Error::input(format!("cannot write {}: {error}; choose another --out", out.display()))
    })?;
    match &since {
        None => {
            let draft = AtomicFile::create(out).map_err(unwritable(out))?;
            model.write(draft, out)?.commit().map_err(unwritable(out))?;
            notes.push(format!("wrote {}, the model at step {}", out.display(), model.head.step));
        }
        Some(since) => {
            let old = ModelReader::open(since, &[FileKind::Model])?;
            delta::check_parent(&old, &model.head)?;
            check_quantized_alike(&old, &model)?;
            if quantize == Encoding::F32 {
                // A delta begins with the fingerprint of the model that it gives, which takes a pass to learn.
                let mut again = Pruned::new(model.reader.reopen()?, &graph, quantize);
                // The next delta will name that run's own file as its parent.
                if !old.is_searchable()
                    && feeds.is_none()
                    && targets.is_empty()
                    && has_model_of_version_1(from)
                {
                    again.encodings = None;
                }
                let result = again.write(FingerprintSink(Fingerprint { bytes: 0, checksum: 0 }), out)?.0;
                notes.push(delta::write(old, model, result, out)?);
            } else {
                notes.push(write_quantized_delta(since, model, out)?);
            }
            if out.extension().is_none_or(|ending| ending != "sculler") {
                let note = "in a folder of models, it is found only under a name that ends in .sculler";
                notes.push(note.into());
            }
        }
    }
    Ok(notes)
}

fn check_quantized_alike(old: &ModelReader, new: &Pruned) -> Result<()> {
    if new.encodings == Some(old.encodings()) {
        return Ok(());
    }
    let message = "a delta needs a model that is quantized alike. Give the --quantize that this one was \
                   exported with, if any, or export a whole model";
    Err(old.locate(Error::input(message)))
}

fn has_model_of_version_1(from: &Path) -> bool {
    let model = if from.is_dir() { from.join(MODEL_FILE) } else { from.into() };
    ModelReader::open(&model, &[FileKind::Model]).is_ok_and(|model| !model.is_searchable())
}

/// The delta holds what the quantized model's weights stand for, so that model is written first, under a hidden name.
fn write_quantized_delta(old: &Path, mut model: Pruned, out: &Path) -> Result<String> {
    let name = [".".as_ref(), out.file_name().unwrap_or_default(), ".whole".as_ref()];
    let whole = out.with_file_name(OsString::from_iter(name));
    let draft = AtomicFile::create(&whole).map_err(unwritable(out))?;
    model.write(draft, out)?.commit().map_err(unwritable(out))?;
    let note = delta::write_delta(old, &whole, out);
    let _ = fs::remove_file(whole);
    note
}

/// A name such as `model.onnx` asks for what would not be in the file.
fn refuse_other_format(out: &Path) -> Result<()> {
    const OTHERS: &str = "onnx ort pb pbtxt pt pth ckpt safetensors h5 hdf5 keras tflite pdmodel pdparams pdiparams \
                          pmml mlmodel gguf pkl pickle joblib npy npz json txt csv tsv parquet gz zst zip tar";
    let ending = out.extension().unwrap_or_default();
    match OTHERS.split(' ').find(|other| ending.eq_ignore_ascii_case(other)) {
        None => Ok(()),
        Some(other) => Err(Error::input(format!(
            "export writes only sculler's own format, not {other}; end --out in .sculler. \
             For the weights as NumPy arrays, use inspect --dump"
        ))),
    }
}

fn refuse_overwriting(out: &Path, inputs: [Option<&Path>; 2]) -> Result<()> {
    let Ok(real) = out.canonicalize() else { return Ok(()) };
    if inputs.into_iter().flatten().any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
        return Err(Error::input(format!("{} is being read; choose another --out", out.display())));
    }
    Ok(())
}

/// Stands in for a file of which only the fingerprint is wanted.
struct FingerprintSink(Fingerprint);

impl Write for FingerprintSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.bytes += bytes.len() as u64;
        for &byte in &bytes[bytes.len().saturating_sub(4)..] {
            self.0.checksum = self.0.checksum >> 8 | u32::from(byte) << 24;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

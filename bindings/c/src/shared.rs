//! A model that any number of threads score with.

use std::ffi::CString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use scoring::Model;
use serde_json::json;

pub struct SharedModel {
    pub width: usize,
    pub metadata: CString,
    clones: Mutex<Clones>,
}

/// Each call borrows a clone, which has its own buffers and shares the tables.
struct Clones {
    original: Model,
    idle: Vec<Model>,
}

pub struct Scores {
    pub rows: usize,
    pub values: Vec<f32>,
    pub warnings: CString,
}

pub enum RowForm {
    Line,
    Json,
}

impl SharedModel {
    pub fn open(path: &str, targets: &str, columns: &str) -> Result<Self, String> {
        if path.is_empty() {
            return Err("`path` is empty; name a model file, a run's folder or a published folder".into());
        }
        let [targets, columns] = [targets, columns]
            .map(|list| list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect::<Vec<_>>());
        let model = match columns[..] {
            [] => Model::load_for_json(path, &targets),
            _ => Model::load_with(path, &targets, &columns),
        };
        let model = model.map_err(|error| error.to_string())?;
        let metadata =
            json!({"columns": model.columns(), "targets": model.targets(), "sizes": model.sizes()});
        Ok(Self {
            width: model.sizes().iter().sum(),
            metadata: c_text(&metadata.to_string()),
            clones: Mutex::new(Clones { original: model.clone(), idle: vec![model] }),
        })
    }

    /// A clone goes back only if its call returns, so that none is used after a panic.
    pub fn score(&self, text: &[u8], form: RowForm) -> Result<Scores, String> {
        let mut model = {
            let mut clones = self.clones();
            clones.idle.pop().unwrap_or_else(|| clones.original.clone())
        };
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let rows = match form {
            RowForm::Line => model.score(lines),
            RowForm::Json => model.score_json(lines),
        };
        let warnings = c_text(&model.take_warnings().join("\n"));
        self.clones().idle.push(model);
        let rows = rows.map_err(|error| error.to_string())?;
        Ok(Scores { rows: rows.len(), values: rows.concat(), warnings })
    }

    fn clones(&self) -> MutexGuard<'_, Clones> {
        self.clones.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

//! Warns of the first failure to write a file that the model does not depend on.

use std::io;
use std::path::PathBuf;

pub(super) struct WriteWarning {
    pub path: PathBuf,
    is_logged: bool,
}

impl WriteWarning {
    pub fn about(path: PathBuf) -> Self {
        Self { path, is_logged: false }
    }

    pub fn check<T>(&mut self, outcome: io::Result<T>) -> Option<T> {
        let warn = |error: &io::Error| {
            if !std::mem::replace(&mut self.is_logged, true) {
                log::warn!("cannot write {}: {error}. The model does not depend on it", self.path.display());
            }
        };
        outcome.inspect_err(warn).ok()
    }
}

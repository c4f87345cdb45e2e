//! Reads a trainer's published folder as `serve --reload` would, each time that the trainer has run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::jobs::row;
use super::rng::Rng;
use crate::Model;
use crate::model::PUBLISHED_FOLDER;

/// Every file that was ever published, with its bytes.
#[derive(Default)]
pub struct PublishedFiles(BTreeMap<PathBuf, Vec<u8>>);

impl PublishedFiles {
    pub fn deltas(&self) -> usize {
        self.0.keys().filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("delta-")).count()
    }

    /// A name never comes to mean other bytes, and the folder always holds a whole model once it has held one.
    pub fn check(&mut self, out: &Path) {
        let folder = out.join(PUBLISHED_FOLDER);
        let paths: Vec<_> =
            fs::read_dir(&folder).into_iter().flatten().map(|it| it.unwrap().path()).collect();
        let known = self.0.keys().filter(|path| path.starts_with(&folder)).count();
        assert!(known == 0 || !paths.is_empty(), "the published folder was emptied");
        let mut has_news = false;
        for path in paths {
            let bytes = fs::read(&path).unwrap();
            let before = self.0.insert(path.clone(), bytes.clone());
            has_news |= before.is_none();
            assert!(before.is_none_or(|before| before == bytes), "{} was rewritten", path.display());
        }
        if has_news {
            scores(&folder);
        }
    }
}

/// What a model file or a published folder makes of rows that hold every id of the job.
pub fn scores(model: &Path) -> Vec<Vec<f32>> {
    let mut rng = Rng::new(1);
    let rows = (0..100).map(|_| row(&mut rng, None).trim_end_matches('\n').to_owned());
    Model::load(model).and_then(|mut model| model.score(rows)).unwrap_or_else(|error| panic!("{error}"))
}

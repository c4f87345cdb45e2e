//! The names of the files that XGBoost and LightGBM keep beside a data file, such as `train.txt.query`.

use std::path::{Path, PathBuf};

const GROUP_ENDINGS: [&str; 2] = ["query", "group"];
const WEIGHT_ENDINGS: [&str; 1] = ["weight"];
const COMPRESSED_ENDINGS: [&str; 2] = ["gz", "zst"];
/// Initial scores and positions, which sculler has no use for.
const UNUSED_ENDINGS: [&str; 3] = ["init", "base_margin", "position"];

#[derive(Clone, Debug, Default)]
pub(crate) struct SidePaths {
    /// How many rows each query has, one a line.
    pub groups: Option<PathBuf>,
    /// The weight of each row or each query, one a line.
    pub weights: Option<PathBuf>,
}

impl SidePaths {
    /// Those of `train.txt.gz` may be named after it or after `train.txt`.
    pub fn beside(data: &Path) -> Self {
        let find = |endings: &[&str]| {
            let is_compressed =
                COMPRESSED_ENDINGS.iter().any(|known| data.extension() == Some(known.as_ref()));
            let unzipped = is_compressed.then(|| data.with_extension(""));
            let stems = [data.to_owned()].into_iter().chain(unzipped);
            let mut paths =
                stems.flat_map(|stem| endings.iter().map(move |ending| with_ending(&stem, ending)));
            paths.find(|path| path.is_file())
        };
        Self { groups: find(&GROUP_ENDINGS), weights: find(&WEIGHT_ENDINGS) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &PathBuf> {
        self.groups.iter().chain(&self.weights)
    }
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{ending}"));
    name.into()
}

/// The data files that a file of this name would belong to, if its name is that of a side file.
pub(super) fn owners(path: &Path) -> Option<[PathBuf; 3]> {
    let ending = path.extension()?;
    GROUP_ENDINGS.iter().chain(&WEIGHT_ENDINGS).chain(&UNUSED_ENDINGS).find(|known| ending == **known)?;
    let [gzip, zstd] = COMPRESSED_ENDINGS;
    Some(["", gzip, zstd].map(|ending| path.with_extension(ending)))
}

//! What a trainer is asked to do. An option left out comes from the net's `defaults(...)`.

use std::path::PathBuf;
use std::time::Duration;

use wire::protocol::Interval;

use crate::data::{DataSource, FileSharing};
use crate::error::{Error, Result};
use crate::math::Precision;

pub(crate) const DEFAULT_OUT: &str = "sculler-out";
pub(crate) const DEFAULT_STALENESS: u64 = 8;
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub(crate) enum NetSource {
    /// The net of `init_from`, or else the built-in ctr-dnn with these changes.
    Default {
        dim: Option<usize>,
        buckets: Option<u64>,
    },
    File(PathBuf),
    /// With `save`, trainer 0 leaves the text in the output folder.
    Text {
        text: String,
        save: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub net: NetSource,
    pub train_data: DataSource,
    /// No patterns means no such data.
    pub test_data: DataSource,
    pub valid_data: DataSource,
    pub shard: FileSharing,
    pub holdout: Option<f64>,
    pub early_stop: Option<String>,
    pub patience: Option<u64>,
    pub out: PathBuf,
    pub passes: Option<u64>,
    pub batch_size: Option<usize>,
    pub shuffle_buffer: Option<usize>,
    /// In steps. 0 tests after each pass.
    pub test_every: Option<u64>,
    /// In steps. 0 logs by time.
    pub log_every: Option<u64>,
    pub seed: Option<u64>,
    pub threads: usize,
    /// Absent in sync mode.
    pub staleness: Option<u64>,
    pub precision: Precision,
    pub wire: Precision,
    pub checkpoint_every: Interval,
    pub fresh: bool,
    pub init_from: Option<PathBuf>,
    pub follow: bool,
    pub export_every: Interval,
    pub timeout: Duration,
    pub token_file: Option<PathBuf>,
    pub insecure: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            net: NetSource::Default { dim: None, buckets: None },
            train_data: DataSource::default(),
            test_data: DataSource::default(),
            valid_data: DataSource::default(),
            shard: FileSharing::Auto,
            holdout: None,
            early_stop: None,
            patience: None,
            out: DEFAULT_OUT.into(),
            passes: None,
            batch_size: None,
            shuffle_buffer: None,
            test_every: None,
            log_every: None,
            seed: None,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            staleness: None,
            precision: Precision::F32,
            wire: Precision::F32,
            checkpoint_every: Interval::Auto,
            fresh: false,
            init_from: None,
            follow: false,
            export_every: Interval::Never,
            timeout: DEFAULT_TIMEOUT,
            token_file: None,
            insecure: false,
        }
    }
}

pub(crate) fn require_data(patterns: &[String]) -> Result<()> {
    if patterns.is_empty() {
        return Err(Error::input("there is nothing to train on; give --train-data"));
    }
    Ok(())
}

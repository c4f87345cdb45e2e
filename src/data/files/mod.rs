//! Which files there are, who reads which, and their bytes as text.

mod command;
mod fingerprint;
mod follow;
mod input;
mod listing;
mod manifest;
mod origin;
mod partition;
mod pattern;
mod pipe;
mod plan;
mod shell;
mod side_paths;
mod source;
mod split;
mod storage;

pub(super) use follow::{FinishedFiles, FolderWatcher};
pub(super) use input::Input;
pub(crate) use listing::DataVersion;
pub(super) use listing::{Listing, ListingUse};
pub(crate) use manifest::FileManifest;
pub(super) use origin::{Location, Origin};
pub(super) use partition::partition_cells;
pub(crate) use pattern::name_order;
pub(super) use plan::PlannedFiles;
pub(crate) use plan::{ReadPlan, SourceKind, SourceManifest};
pub(super) use side_paths::SidePaths;
pub(crate) use source::DataSource;
pub(crate) use split::FileSharing;
pub(super) use split::{Division, FileSplit, Manifests, Split};
pub(super) use storage::read_at;

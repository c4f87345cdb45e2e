//! Which files there are, who reads which, and their bytes as text.

mod follow;
mod input;
mod manifest;
mod origin;
mod pattern;
mod pipe;
mod plan;
mod split;

pub(super) use follow::{FinishedFiles, FolderWatcher};
pub(super) use input::Input;
pub(crate) use manifest::{DataSource, FileManifest};
pub(super) use origin::{Location, Origin, lock};
pub(crate) use pattern::name_order;
pub(super) use plan::PlannedFiles;
pub(crate) use plan::{ReadPlan, SourceKind, SourceManifest};
pub(crate) use split::FileSharing;
pub(super) use split::{FileSplit, Split};

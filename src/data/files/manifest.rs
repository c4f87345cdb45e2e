//! The files that one trainer has, in a form that trainers can compare.

use std::fmt;
use std::sync::Arc;

wire::record! {
    /// What makes files on two machines the same file.
    #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub(super) struct FileId {
        pub name: String,
        pub bytes: u64,
        pub crc: u32,
        /// Whether it may be read from the middle: without gzip, a byte-order mark or side files.
        /// Checkpoints hold it as true for zstd too, so the division looks for that itself.
        pub can_cut: bool,
        /// Never shared, whatever other trainers hold.
        pub private: bool,
    }

    /// The identities of a trainer's files. Their paths never leave the machine.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct FileManifest {
        /// Shared, since most trainers of a job have the same ones.
        pub(super) files: Arc<Vec<FileId>>,
    }
}

/// Tells any two manifests apart, so that a message can show what changed.
impl fmt::Display for FileManifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(first) = self.files.first() else { return f.write_str("no files") };
        write!(f, "{}", first.name.escape_debug())?;
        if self.files.len() > 1 {
            write!(f, " and {} more", self.files.len() - 1)?;
        }
        let bytes = self.files.iter().fold(0u64, |sum, file| sum.saturating_add(file.bytes));
        write!(f, " ({bytes} bytes, checksum {:08x})", crc32fast::hash(&wire::Codec::to_bytes(self)))
    }
}

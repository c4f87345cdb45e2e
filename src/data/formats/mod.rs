//! The formats that `data(format=...)` names. To add one, write its `LineSyntax` in a file and list it below.

mod flat_json;
mod jsonl;
mod libsvm;
mod slot;
mod token;
mod vw;

pub(crate) use flat_json::flat_fields;
pub(super) use jsonl::JSONL;
pub(crate) use jsonl::starts_with_object;
pub(crate) use libsvm::has_label_weights;
pub(super) use token::{DataToken, LineOptions, LineSyntax};

macro_rules! formats {
    ($($(#[$attribute:meta])* $format:ident = $name:literal, $syntax:expr;)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) enum Format { $($(#[$attribute])* $format),* }

        impl Format {
            pub const ALL: &[Self] = &[$(Self::$format),*];
            pub const NAMES: &[&str] = &[$($name),*];
            const SYNTAXES: &[Option<LineSyntax>] = &[$($syntax),*];
        }
    };
}

formats! {
    #[default]
    Tsv = "tsv", None;
    Csv = "csv", None;
    Libsvm = "libsvm", Some(libsvm::LIBSVM);
    Libffm = "libffm", Some(libsvm::LIBFFM);
    Vw = "vw", Some(vw::VW);
    Slot = "slot", Some(slot::SLOT);
    Multislot = "multislot", Some(slot::MULTISLOT);
    Jsonl = "jsonl", Some(JSONL);
    // Any net with cells reads Parquet. One of this format takes lists without `split=`, and text as a table.
    Parquet = "parquet", None;
}

impl Format {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// `None` for a table, whose rows are cells.
    pub(super) fn syntax(self) -> Option<&'static LineSyntax> {
        Self::SYNTAXES[self as usize].as_ref()
    }

    pub fn is_table(self) -> bool {
        self.syntax().is_none()
    }

    /// Whether a column may have any number of tokens in a row, without a net that splits its text.
    pub fn has_lists(self) -> bool {
        !self.is_table() || self == Self::Parquet
    }

    /// Whether each row has a cell for each column, whose text may be empty, a list or a vector.
    pub fn has_cells(self) -> bool {
        self.is_table() || self == Self::Jsonl
    }

    pub fn has_values(self) -> bool {
        self.syntax().is_some_and(|syntax| syntax.has_values)
    }
}

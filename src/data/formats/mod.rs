//! The formats that `data(format=...)` names. To add one, write its `LineSyntax` in a file and list it below.

mod libsvm;
mod slot;
mod token;
mod vw;

pub(super) use token::{DataToken, SlotOptions};

macro_rules! formats {
    ($($(#[$attribute:meta])* $format:ident = $name:literal, $syntax:expr;)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) enum Format { $($(#[$attribute])* $format),* }

        impl Format {
            pub const ALL: &[Self] = &[$(Self::$format),*];
            pub const NAMES: &[&str] = &[$($name),*];
            const SYNTAXES: &[Option<token::LineSyntax>] = &[$($syntax),*];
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
}

impl Format {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// `None` for a table, whose rows are cells.
    pub(super) fn syntax(self) -> Option<&'static token::LineSyntax> {
        Self::SYNTAXES[self as usize].as_ref()
    }

    pub fn is_table(self) -> bool {
        self.syntax().is_none()
    }

    pub fn has_values(self) -> bool {
        self.syntax().is_some_and(|syntax| syntax.has_values)
    }
}

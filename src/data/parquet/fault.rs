//! Why a Parquet file cannot be read.

use crate::error::Error;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fault {
    Damaged(String),
    /// Names something that the format allows, but that is not read.
    Unsupported(String),
    #[cfg(not(feature = "parquet"))]
    NoFeature,
}

impl Fault {
    #[cold]
    pub fn damaged(problem: &str) -> Self {
        Self::Damaged(problem.into())
    }

    #[cold]
    pub fn short_page() -> Self {
        Self::damaged("a page has fewer values than it says")
    }

    /// `place` is the file, and the column if there is one.
    pub fn at(self, place: &str) -> Error {
        let message = match self {
            Self::Damaged(problem) => {
                format!("the Parquet file is cut short or damaged ({problem}); copy or write it again")
            }
            Self::Unsupported(what) => {
                format!("{what} cannot be read; write the Parquet file again with the writer's defaults")
            }
            #[cfg(not(feature = "parquet"))]
            Self::NoFeature => {
                "it is a Parquet file, and this sculler was built without the feature `parquet`; \
                 build it with --features parquet"
                    .into()
            }
        };
        Error::input(message).at(place)
    }
}

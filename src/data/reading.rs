//! The versions of the rules by which cells are read.

/// A trained model depends on how its rows were read, so its net names the rules. docs/data.md lists the differences.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Reading {
    /// That of a stored net which names none.
    First = 1,
    #[default]
    Second = 2,
}

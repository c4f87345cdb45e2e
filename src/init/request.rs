//! What the user asks of `init`, and how the names in it match columns.

use crate::data::{Column, Profile, folded};
use crate::error::{Error, Result};
use crate::net;

/// What the user says of the data. Names match columns as a header's do.
#[derive(Clone)]
pub(crate) struct Request {
    /// One column, or several with commas between them. Empty for a log of matches.
    pub label: String,
    pub group: Option<String>,
    pub preset: Option<Preset>,
    pub columns: Vec<String>,
    pub ids: Vec<String>,
    pub ignore: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Preset {
    Lr,
    Fm,
    Dnn,
    WideDeep,
    DeepFm,
    Dcn,
    Din,
    Dlrm,
    Mmoe,
    Rank,
    TwoTower,
}

impl Preset {
    pub const NAMES: [(&str, Self); 11] = [
        ("lr", Self::Lr),
        ("fm", Self::Fm),
        ("dnn", Self::Dnn),
        ("wide-deep", Self::WideDeep),
        ("deepfm", Self::DeepFm),
        ("dcn", Self::Dcn),
        ("din", Self::Din),
        ("dlrm", Self::Dlrm),
        ("mmoe", Self::Mmoe),
        ("rank", Self::Rank),
        ("two-tower", Self::TwoTower),
    ];

    pub(super) fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, preset)| *preset == self).map_or("", |(name, _)| name)
    }
}

pub(super) fn find_column<'a>(profile: &'a Profile, name: &str, flag: &str) -> Result<&'a Column> {
    let names = || profile.columns.iter().map(|column| column.name.as_str());
    let place = place_of(names(), name).ok_or_else(|| no_column(names(), name, flag))?;
    Ok(&profile.columns[place])
}

/// An exact match outranks one in another letter case.
pub(super) fn place_of<'a>(mut names: impl Iterator<Item = &'a str> + Clone, name: &str) -> Option<usize> {
    let wanted = folded(name.as_bytes());
    names.clone().position(|it| it == name).or_else(|| names.position(|it| folded(it.as_bytes()) == wanted))
}

pub(super) fn no_column<'a>(names: impl Iterator<Item = &'a str> + Clone, name: &str, flag: &str) -> Error {
    let hint = net::suggest(name, "columns", names);
    Error::input(format!("{flag}: there is no column {name:?}; {}", hint.escape_debug()))
}

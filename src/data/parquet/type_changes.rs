//! Notices a column whose type differs between the files of one data source.

use std::collections::HashMap;
use std::sync::Arc;

use super::file::ParquetFile;
use super::leaf::{Leaf, ValueType};
use crate::error::{Error, Result};

const WHOLE: &str = "whole numbers";
const FRACTIONS: &str = "floating-point numbers";
const DECIMALS: &str = "decimals";

#[derive(Default)]
pub(crate) struct ColumnTypes(HashMap<String, FirstType>);

struct FirstType {
    kind: &'static str,
    is_list: bool,
    file: Arc<str>,
    has_warned: bool,
}

impl ColumnTypes {
    /// Compares some columns of a file with those of the files before it.
    /// A change among the types of numbers is no error, since data frames make one as soon as a cell is empty.
    pub fn check(&mut self, file: &ParquetFile, leaves: &[usize]) -> Result<()> {
        for &leaf in leaves {
            if let Some((change, false)) = self.change(file, leaf) {
                return Err(Error::input(format!("{change}; write all files with one type for it")));
            }
        }
        Ok(())
    }

    /// Warns of any change of a column, once.
    pub fn warn(&mut self, file: &ParquetFile, leaf: usize) {
        if let Some((change, are_numbers)) = self.change(file, leaf)
            && let Some(first) = self.0.get_mut(&file.leaves[leaf].name)
            && !std::mem::replace(&mut first.has_warned, true)
        {
            let has_decimals = [Some(first.kind), kind_of(&file.leaves[leaf])].contains(&Some(DECIMALS));
            let outcome = match (are_numbers, has_decimals) {
                (true, true) => "equal numbers are read alike, but as ids 7.00 and 7 differ",
                (true, false) => "equal numbers are read alike",
                (false, _) => "no net can read it",
            };
            log::warn!("{change}; {outcome}");
        }
    }

    /// The change in words, and whether it is from one type of numbers to another.
    fn change(&mut self, file: &ParquetFile, number: usize) -> Option<(String, bool)> {
        let leaf = &file.leaves[number];
        let (kind, is_list) = (kind_of(leaf)?, leaf.is_list());
        let new = || FirstType { kind, is_list, file: file.name.clone(), has_warned: false };
        let first = self.0.entry(leaf.name.clone()).or_insert_with(new);
        ((first.kind, first.is_list) != (kind, is_list)).then(|| {
            let [now, before] =
                [is_list, first.is_list].map(|is_list| if is_list { "lists of " } else { "" });
            let place = file.place_of(number);
            let are_numbers = [kind, first.kind].iter().all(|it| [WHOLE, FRACTIONS, DECIMALS].contains(it));
            (
                format!(
                    "{place}: its type has changed: it holds {now}{kind}, but {before}{} in {}",
                    first.kind, first.file
                ),
                are_numbers && now == before,
            )
        })
    }
}

/// `None` for a column that has only nulls, and so fits any type.
fn kind_of(leaf: &Leaf) -> Option<&'static str> {
    Some(match leaf.value_type {
        ValueType::Null => return None,
        ValueType::Boolean => "booleans",
        ValueType::Signed | ValueType::Unsigned => WHOLE,
        ValueType::Float => FRACTIONS,
        ValueType::Decimal { .. } => DECIMALS,
        ValueType::Text | ValueType::Binary | ValueType::Uuid => "text",
        ValueType::Date => "dates",
        ValueType::Time { .. } => "times of day",
        ValueType::Timestamp { .. } => "timestamps",
    })
}

//! Parquet files, as columns of cells. The `parquet` crate reads the footer, and checks and decompresses pages.
//! Pages are decoded here, since its column readers copy each row's value out of a dictionary, and the parser
//! wants to hash each entry of a dictionary only once.

// Without the feature no file opens, so nothing here is ever made.
#![cfg_attr(not(feature = "parquet"), allow(dead_code))]

mod bits;
mod cells;
mod column;
mod fault;
mod file;
#[cfg_attr(not(feature = "parquet"), path = "footer_without_feature.rs")]
mod footer;
#[cfg(feature = "parquet")]
mod guard;
mod leaf;
mod page;
mod rows;
#[cfg(feature = "parquet")]
mod schema;
mod text;
mod type_changes;
mod values;

pub(super) use cells::{ColumnCells, NULL};
pub(super) use file::ParquetFile;
pub(super) use leaf::Leaf;
pub(super) use rows::RowReader;
pub(super) use type_changes::ColumnTypes;
pub(super) use values::Values;

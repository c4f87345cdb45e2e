//! Stands in for `footer.rs` in a build without the feature `parquet`, where no file opens.

use std::fs::File;
use std::sync::Arc;

use super::fault::Fault;
use super::leaf::{Leaf, Levels};
use super::page::{ChunkSize, Page};

pub(super) struct Footer(std::convert::Infallible);

pub(super) struct Pages(std::convert::Infallible);

impl Footer {
    pub fn read(_: &File, _: &Arc<str>) -> Result<(Self, Vec<Leaf>), Fault> {
        Err(Fault::NoFeature)
    }

    pub fn group_rows(&self) -> Vec<i64> {
        match self.0 {}
    }

    pub fn size(&self, _: usize, _: usize) -> ChunkSize {
        match self.0 {}
    }

    pub fn pages(&self, _: usize, _: usize, _: Levels, _: &Arc<str>) -> Result<Pages, Fault> {
        match self.0 {}
    }
}

impl Pages {
    pub fn next_page(&mut self, _: &mut u64) -> Result<Option<Page>, Fault> {
        match self.0 {}
    }
}

//! Shows a run to people.

use super::{Event, Options};

pub(crate) struct Views;

impl Views {
    pub fn new(_: &Options) -> Self {
        Self
    }

    pub fn show(&mut self, _: usize, _: &Event<'_>) {}
}

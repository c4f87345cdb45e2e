//! The values of a model's targets for a batch of rows, and their text.

use std::slice::ChunksExact;

use super::decimal;
use crate::error::{Error, Result};

pub(super) struct TargetValues<'a> {
    pub names: &'a [String],
    /// For each target, its values and how many of them each row has.
    pub values: Vec<(&'a [f32], usize)>,
}

impl TargetValues<'_> {
    pub fn of_row(&self, row: usize) -> impl Iterator<Item = &[f32]> {
        self.values.iter().map(move |&(values, width)| &values[row * width..][..width])
    }

    /// For each target, its rows.
    pub fn by_target(&self) -> impl Iterator<Item = ChunksExact<'_, f32>> {
        self.values.iter().map(|&(values, width)| values.chunks_exact(width))
    }

    /// Without an early exit, so that it vectorises.
    pub fn are_finite(&self) -> bool {
        self.values.iter().all(|(values, _)| values.iter().fold(true, |all, value| all & value.is_finite()))
    }

    /// Every weight and input is finite, but a sum of their products may overflow.
    pub fn check(&self, row: usize) -> Result<()> {
        for (name, values) in self.names.iter().zip(self.of_row(row)) {
            if let Some(value) = values.iter().find(|value| !value.is_finite()) {
                return Err(Error::input(format!(
                    "the score `{name}` is not a number ({value}), since a layer overflowed; \
                     look for a huge number in the row"
                )));
            }
        }
        Ok(())
    }

    /// Appends the row's line: tabs between targets, and commas within a vector.
    pub fn print(&self, row: usize, out: &mut Vec<u8>) {
        for target in self.of_row(row) {
            print_numbers(target, out);
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }

    /// Appends a number or a list, or with several targets an object of those.
    pub fn print_json(&self, row: usize, out: &mut Vec<u8>) {
        let is_object = self.names.len() > 1;
        for (index, (name, target)) in self.names.iter().zip(self.of_row(row)).enumerate() {
            if is_object {
                out.push(if index == 0 { b'{' } else { b',' });
                let _ = serde_json::to_writer(&mut *out, name);
                out.push(b':');
            }
            out.extend((target.len() > 1).then_some(b'['));
            print_numbers(target, out);
            out.extend((target.len() > 1).then_some(b']'));
        }
        out.extend(is_object.then_some(b'}'));
    }
}

fn print_numbers(values: &[f32], out: &mut Vec<u8>) {
    for &value in values {
        decimal::print(value, out);
        out.push(b',');
    }
    out.pop();
}

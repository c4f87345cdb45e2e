//! Where the wanted columns stand in one Parquet file, and its rows as the encoder sees them.

use super::coded::{CodePlan, CodedRows};
use super::encoder::Encoder;
use super::records::Chunk;
use super::row::ELSEWHERE;
use super::tokens::SortedTokens;
use crate::data::parquet::{ColumnCells, Leaf, ParquetFile};
use crate::math::hash;

pub(super) struct ColumnarLayout {
    /// The columns that are decoded: their numbers in the file, and what they hold.
    pub numbers: Vec<usize>,
    leaves: Vec<Leaf>,
    /// For each wanted column, its place among those.
    places: Vec<usize>,
    pub codes: CodePlan,
}

impl ColumnarLayout {
    /// `in_file` gives each wanted column's number in the file. `keys` are the wanted columns that joins go by.
    pub fn new(encoder: &Encoder, file: &ParquetFile, in_file: &[usize], keys: &[usize]) -> Self {
        let mut numbers: Vec<usize> = in_file.iter().copied().filter(|&number| number != ELSEWHERE).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let places: Vec<usize> =
            in_file.iter().map(|number| numbers.binary_search(number).unwrap_or(ELSEWHERE)).collect();
        let leaves: Vec<Leaf> = numbers.iter().map(|&number| file.leaves[number].clone()).collect();
        let codes = CodePlan::new(encoder, &places, &leaves, keys);
        Self { numbers, leaves, places, codes }
    }

    /// Sees to it that `coded` has this row of the chunk, and gives its place there.
    #[inline]
    pub fn code_row(&self, encoder: &Encoder, chunk: &Chunk, row: usize, coded: &mut CodedRows) -> usize {
        if !coded.rows.contains(&row) {
            let turn = hash::mix(chunk.records[row].number) as usize;
            self.codes.encode(encoder, (&self.leaves, &chunk.columns), row..coded.last_end, turn, coded);
        }
        row - coded.rows.start
    }

    /// Gives `tokens` those of the row's own columns that codes do not cover. Tells whether some text is not UTF-8.
    pub fn fill(
        &self,
        columns: &[ColumnCells],
        row: usize,
        has_codes: bool,
        scratch: &mut Vec<u8>,
        tokens: &mut SortedTokens,
    ) -> bool {
        let mut has_invalid_utf8 = false;
        tokens.clear(self.places.len());
        let mut add = |column: usize| {
            let place = self.places[column];
            let Some(cells) = columns.get(place) else { return };
            cells.each_token(&self.leaves[place], row, scratch, |token| {
                has_invalid_utf8 |= !token.text.is_ascii() && str::from_utf8(token.text).is_err();
                tokens.push(column, token);
            });
        };
        if has_codes {
            self.codes.token_columns.iter().copied().for_each(&mut add);
        } else {
            (0..self.places.len()).for_each(&mut add);
        }
        has_invalid_utf8
    }
}

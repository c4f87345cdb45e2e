//! Checks and shortens the lists that sequences are made of.

use super::encoder::{Encoder, IdEncoding};
use crate::batch::{Bags, Batch};
use crate::data::message::{RowError, quoted};

const MAX_LIST_IDS: usize = 1 << 16;

impl Encoder {
    /// For the row that is being added, once all its ids are in the batch.
    pub(super) fn finish_sequences(&self, batch: &mut Batch) -> Result<(), RowError> {
        for inputs in &self.sequences.equally_long {
            self.check_lists(inputs, batch)?;
        }
        for &(input, last) in &self.sequences.shortened {
            keep_last(&mut batch.ids[input], self.ids[input].1.bags, last);
        }
        Ok(())
    }

    fn check_lists(&self, inputs: &[usize], batch: &Batch) -> Result<(), RowError> {
        let mut first = None;
        for &input in inputs {
            let IdEncoding::Ids(ids) = &self.ids[input].0 else { continue };
            for (bag, &(column, _)) in (batch.rows * ids.columns.len()..).zip(&ids.columns) {
                let len = batch.ids[input].range(bag).len();
                if len > MAX_LIST_IDS {
                    return Err(self.at(column)(format!(
                        "it is a list of {len} ids, which is too long for a sequence; keep its last {MAX_LIST_IDS} or fewer"
                    )));
                }
                let (first_column, first_len) = *first.get_or_insert((column, len));
                if len != first_len {
                    return Err(self.at(column)(format!(
                        "it is a list of {len} ids, but column {} has {first_len}; the columns of a sequence \
                         need lists of equal length",
                        quoted(self.columns[first_column].as_bytes())
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Cuts each of the last `count` bags down to its `last` ids.
fn keep_last(Bags { keys, ends, values }: &mut Bags, count: usize, last: usize) {
    let first_bag = ends.len() - count;
    let mut start = ends[..first_bag].last().map_or(0, |&end| end as usize);
    let mut kept_end = start;
    for end in &mut ends[first_bag..] {
        let kept = start.max((*end as usize).saturating_sub(last))..*end as usize;
        if kept.start > kept_end {
            keys.copy_within(kept.clone(), kept_end);
            if !values.is_empty() {
                values.copy_within(kept.clone(), kept_end);
            }
        }
        (start, kept_end) = (kept.end, kept_end + kept.len());
        *end = kept_end as u32;
    }
    keys.truncate(kept_end);
    values.truncate(kept_end);
}

//! Counts the rows that `--join` finds no match for, and logs that.

use std::sync::Arc;

use crate::data::join::JoinTable;

#[derive(Default)]
pub(super) struct MatchCounts(Vec<JoinCount>);

struct JoinCount {
    table: Arc<JoinTable>,
    rows: u64,
    unmatched: u64,
}

impl MatchCounts {
    pub fn add(&mut self, table: &Arc<JoinTable>, rows: u64, unmatched: u64) {
        match self.0.iter_mut().find(|count| Arc::ptr_eq(&count.table, table)) {
            Some(count) => (count.rows, count.unmatched) = (count.rows + rows, count.unmatched + unmatched),
            None => self.0.push(JoinCount { table: table.clone(), rows, unmatched }),
        }
    }

    pub fn take_from(&mut self, other: &mut Self) {
        other.0.drain(..).for_each(|count| self.add(&count.table, count.rows, count.unmatched));
    }

    /// Starts anew afterwards. `data` names what was read.
    pub fn log(&mut self, data: &str) {
        for JoinCount { table, rows, unmatched } in self.0.drain(..).filter(|count| count.unmatched > 0) {
            let advice = if unmatched == rows { "; check how both files spell the keys" } else { "" };
            let message =
                format!("{unmatched} of {rows} rows of {data} have no match, and get empty cells{advice}");
            table.log_once(log::Level::Warn, message);
        }
    }
}

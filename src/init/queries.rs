//! Which column divides the rows into queries, and how large those are.

use super::heuristics::{is_named_id, words};
use super::label::{LabelColumn, LabelType};
use super::request::{Preset, Request, find_column, place_of};
use crate::data::{Column, DataLayout, Format, MAX_GRADE, Profile, quoted};
use crate::error::{Error, Result};

const QUERY_WORDS: [&str; 10] =
    ["qid", "query", "queryid", "search", "srch", "session", "request", "impression", "slate", "groupid"];
const ID_WORDS: [&str; 4] = ["id", "key", "idx", "no"];
/// Unless ranking is asked for, a label with larger values is a quantity, and longer runs are no queries.
const LARGEST_GUESSED_GRADE: f64 = 10.0;
const MOST_GUESSED_ROWS: u64 = 10_000;

/// The runs of adjacent rows that agree in a column.
pub(super) struct Queries<'a> {
    pub column: &'a Column,
    /// How many the sample has.
    pub runs: usize,
    /// Of the largest in all the data. Where the sample is only a part of that, it errs upwards.
    pub most_rows: u64,
    /// Whether neighbours agree far more often than they would in a random order.
    are_adjacent: bool,
}

impl<'a> Queries<'a> {
    /// The queries, if the rows are to be ranked: by request, or because the label holds grades.
    pub fn find(
        layout: &DataLayout,
        profile: &'a Profile,
        target: &LabelColumn,
        request: &Request,
    ) -> Result<Option<Self>> {
        let is_asked = request.preset == Some(Preset::Rank) || request.group.is_some();
        if request.preset.is_some_and(|preset| preset != Preset::Rank) {
            return if is_asked { Err(Error::input("--group is for the rank preset")) } else { Ok(None) };
        }
        let labels = || target.labels.iter().flatten();
        let is_grade = |label: &f64| (0.0..=LARGEST_GUESSED_GRADE).contains(label) && label.fract() == 0.0;
        let has_grades = matches!(target.kind, LabelType::Quantity) && labels().all(is_grade);
        if !is_asked && !has_grades {
            return Ok(None);
        }
        let is_left_out = |column: &Column| {
            column.name == target.column
                || place_of(request.ignore.iter().map(String::as_str), &column.name).is_some()
        };
        let has_qid = matches!(layout.format, Format::Libsvm | Format::Libffm);
        let candidates =
            profile.columns.iter().filter(|it| !is_left_out(it) && (!has_qid || it.name == "qid"));
        let grouping = candidates.map(|column| Self::of(column, profile)).filter(|it| it.are_adjacent);
        // A query's own features agree in the same runs, but their values come again in other queries.
        let best = grouping.min_by_key(|it| {
            let name = &it.column.name;
            (
                !is_named_query(name),
                !is_named_id(name),
                100 * it.runs / it.column.texts.len(),
                std::cmp::Reverse(it.runs),
            )
        });
        if !is_asked {
            return Ok(best.filter(|it| is_named_query(&it.column.name) && it.most_rows <= MOST_GUESSED_ROWS));
        }
        if let Some(label) = labels().find(|label| !(0.0..=MAX_GRADE).contains(*label)) {
            let name = quoted(target.column.as_bytes());
            return Err(Error::input(format!(
                "the label {name} holds {label}, and ranking needs grades from 0 to {MAX_GRADE}"
            )));
        }
        let found = match &request.group {
            Some(name) => {
                Some(Self::of(find_column(profile, name, "--group")?, profile)).filter(|it| it.are_adjacent)
            }
            None => best,
        };
        found.map(Some).ok_or_else(|| {
            let advice = match &request.group {
                Some(name) => format!("sort the data by {}", quoted(name.as_bytes())),
                None if has_qid => {
                    "give each row a qid and sort by it, or put a .query file beside the data".into()
                }
                None => "sort the data by a column that names the query, and give that in --group".into(),
            };
            Error::input(format!(
                "ranking needs several queries, each with its rows next to each other; {advice}"
            ))
        })
    }

    fn of(column: &'a Column, profile: &Profile) -> Self {
        let runs = || column.entries.chunk_by(|one, next| one.text == next.text).map(<[_]>::len);
        let (rows, count, longest) = (profile.rows as f64, runs().count(), runs().max().unwrap_or(0) as f64);
        let thinning = profile.total_rows.map_or(1.0, |total| (total as f64 / rows).max(1.0));
        let agreeing = 1.0 - count as f64 / rows;
        let by_chance: f64 =
            column.texts.iter().map(|(_, uses)| (uses * (uses - 1)) as f64 / (rows * rows)).sum();
        let is_single = column.entries.len() == profile.rows && column.rows().all(|row| row.len() == 1);
        // A sample holds some rows of a query, and perhaps none of the largest.
        let most_rows = if profile.is_whole() { longest } else { (2.0 * longest + 8.0) * thinning };
        Self {
            column,
            most_rows: most_rows as u64,
            runs: count,
            are_adjacent: is_single && agreeing * thinning >= 0.3 && agreeing > 1.5 * by_chance,
        }
    }

    /// Whether the column tells anything of a new query: it holds words, or its values come again.
    pub fn is_feature(&self) -> bool {
        let has_words = 2 * self.column.texts.iter().filter(|(text, _)| text.contains(' ')).count();
        self.column.name != "qid"
            && (has_words > self.column.texts.len() || 10 * self.runs > 11 * self.column.texts.len())
    }
}

fn is_named_query(name: &str) -> bool {
    match &words(name)[..] {
        [word] => QUERY_WORDS.contains(&word.as_str()),
        [word, end] => {
            (word == "group" || QUERY_WORDS.contains(&word.as_str())) && ID_WORDS.contains(&end.as_str())
        }
        _ => false,
    }
}

//! The `din` preset: `wide-deep`, with attention over each history, of which the candidate is the query.

use std::cmp::Reverse;
use std::ptr;

use super::features::{Feature, Features};
use super::histories::{self, History};
use super::hyperparameters::Hyperparameters;
use super::inputs::InputStatements;
use super::text::{in_quotes, list};
use crate::error::{Error, Result};
use crate::net::spell;

/// The statements, and the terms whose sum is the score.
pub(super) fn layers(features: &Features<'_>, settings: &Hyperparameters) -> Result<(String, Vec<String>)> {
    let mut found = histories::find(&features.used);
    if found.is_empty() {
        return Err(Error::input(
            "the din preset needs a history: a column of lists, oldest first, whose ids are those of another \
             column, such as the items before each row's item. No column is like that; use wide-deep",
        ));
    }
    // The list of items comes first, and lists of their categories then stand beside it.
    found.sort_by_key(|history| Reverse(history.distinct_ids));
    let mut net = DinStatements::default();
    for history in &found {
        if !net.has_read(history.list) {
            net.attend(history, &found, &features.used, settings);
        }
    }
    let others: Vec<_> = features.used.iter().filter(|&feature| !net.has_read(feature)).collect();
    let mut inputs = InputStatements::new(&others, "");
    let (ids, mut terms) = (inputs.ids(), net.terms);
    let mut text = inputs.text.clone() + &net.text;

    inputs.singles.extend(net.candidate_ids);
    if let Some(linear) = settings.linear(&inputs) {
        text += &format!("wide = {linear}\n");
        terms.push("wide".into());
    }
    let numbers = &inputs.numbers;
    if !numbers.is_empty() {
        text += &format!("slopes = fc({}, size=1, init=0)\n", list(numbers));
        terms.push("slopes".into());
    }
    let mut vectors = [&net.vectors[..], numbers].concat();
    if !ids.is_empty() {
        text += &format!("vectors = {}\n", settings.embedding(&list(&ids)));
        vectors.push("vectors".into());
    }
    text +=
        &format!("hidden = {}\ndeep = fc(hidden, size=1, init=0.01)\n", settings.network(&list(&vectors)));
    terms.push("deep".into());
    Ok((text, terms))
}

/// The statements for the histories, and what they give the rest of the net.
#[derive(Default)]
struct DinStatements<'a> {
    text: String,
    /// The columns that they read.
    columns: Vec<&'a str>,
    candidate_ids: Vec<String>,
    /// For the network.
    vectors: Vec<String>,
    /// For the score.
    terms: Vec<String>,
    attentions: usize,
}

impl<'a> DinStatements<'a> {
    fn has_read(&self, feature: &Feature<'_>) -> bool {
        self.columns.contains(&feature.column.name.as_str())
    }

    /// Adds attention over `history`, and over the lists that are as long in every row.
    fn attend(
        &mut self,
        history: &History<'_, 'a>,
        all: &[History<'_, 'a>],
        features: &[Feature<'a>],
        settings: &Hyperparameters,
    ) {
        self.attentions += 1;
        let suffix = if self.attentions > 1 { format!("_{}", self.attentions) } else { String::new() };
        let [list, candidate] = [history.list, history.candidate].map(|it| spell(&it.column.name));
        self.text +=
            &format!("# {list} holds earlier values of {candidate}, oldest first. Both use the same rows.\n");
        let mut lists = histories::beside(history, features);
        lists.retain(|(list, _)| !self.has_read(list));
        let (mut candidates, mut sequences) = (Vec::new(), Vec::new());
        for (list, split) in [(history.list, history.split)].into_iter().chain(lists) {
            self.columns.push(&list.column.name);
            let split = split.map(|mark| format!(", split={}", in_quotes(mark))).unwrap_or_default();
            let ids = format!("ids({}{split}", spell(&list.column.name));
            // Small numbers, such as ratings, may look like the ids of a candidate that another list has.
            let own = all.iter().find(|it| ptr::eq(it.list, list));
            let is_first = |own: &&History<'_, 'a>| {
                ptr::eq(list, history.list) || !ptr::eq(own.candidate, history.candidate)
            };
            sequences.push(match own.filter(is_first) {
                Some(history) => {
                    let (rows, space) =
                        (self.rows_of(history.candidate, settings), spell(&history.candidate.column.name));
                    candidates.push(rows.clone());
                    format!("sequence({ids}, space={space}), dim={}, last=50, table={rows})", settings.dim)
                }
                None => format!("sequence({ids}), last=50, {})", settings.side_table()),
            });
        }
        let sum = |terms: &[String], gap: &str| match terms {
            [term] => term.clone(),
            _ => format!("add({gap}{})", terms.join(&format!(",{}", if gap.is_empty() { " " } else { gap }))),
        };
        let [history, interest, affinity] =
            ["history", "interest", "affinity"].map(|name| format!("{name}{suffix}"));
        let query = match &candidates[..] {
            [rows] => rows.clone(),
            _ => {
                self.text += &format!("candidate{suffix} = {}\n", sum(&candidates, ""));
                format!("candidate{suffix}")
            }
        };
        self.text += &format!("{history} = add_positions({})\n", sum(&sequences, "\n    "));
        self.text += &format!("{interest} = attention({query}, {history}, sizes=[32, 16])\n");
        self.text += &format!("{affinity} = add(dot({query}, {interest}), fc({interest}, size=1))\n\n");
        self.vectors.push(interest);
        self.terms.push(affinity);
    }

    /// The name of a candidate's embedding, which is that of its table too. Two histories may share it.
    fn rows_of(&mut self, candidate: &Feature<'a>, settings: &Hyperparameters) -> String {
        let column = candidate.column.name.as_str();
        let [ids, rows] = ["ids", "rows"].map(|part| spell(&format!("{column}_{part}")));
        if !self.has_read(candidate) {
            self.text += &format!("{ids} = ids({})\n", spell(column));
            self.text += &format!("{rows} = embedding({ids}, {})\n", settings.history_table());
            self.columns.push(column);
            self.candidate_ids.push(ids);
            self.vectors.push(rows.clone());
        }
        rows
    }
}

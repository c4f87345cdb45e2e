//! Tells lists of ids, and free text, from cells that are one id each.

use std::collections::{HashMap, HashSet};

use crate::data::{
    Column, ListSyntax, Number, NumberStyle, Reading, each_word, is_unspaced, read_number, strip_brackets,
};

/// These seldom stand in an id. Hive sets items apart with the first.
const SURE_MARKS: [&str; 11] = ["\x02", "\x01", "\x1d", "\x1e", "\x1f", "|", "^", ";", "｜", "；", "、"];
/// These also stand in names, such as `Paris, Texas`.
const COMMAS: [&str; 3] = [",", "，", "\u{3000}"];
/// These more often stand within an id than between two.
const UNSURE_MARKS: [&str; 11] = ["\n", "\t", "#", "::", "/", "~", "+", "&", "@", "*", ":"];
const VALUE_MARKS: [&str; 6] = ["\x03", "=>", "->", ":", "：", "="];
/// With fewer distinct cells, each may as well be an id.
const FEWEST_TEXTS: usize = 33;

pub(super) enum CellContent {
    List(ListGuess),
    /// `each` words on average. With `recurs`, whole cells recur often enough to be ids too.
    Text {
        ngrams: usize,
        each: f64,
        recurs: bool,
    },
}

pub(super) struct ListGuess {
    pub split: Option<&'static str>,
    pub value_after: Option<&'static str>,
    pub largest_value: f64,
    /// The mean number of items.
    pub each: f64,
}

/// A column's distinct texts that are not missing, each with its number of rows.
struct FilledCells<'a> {
    texts: Vec<(&'a str, usize)>,
    rows: usize,
}

/// What splitting at one mark gives.
struct ItemCounts<'a> {
    list: ListGuess,
    /// How many distinct cells hold each id.
    ids: HashMap<&'a str, usize>,
    lengths_differ: bool,
}

/// `None` if each cell is best read as one id.
pub(super) fn find(column: &Column) -> Option<CellContent> {
    let texts: Vec<_> = column.filled().map(|(text, rows)| (text.as_str(), *rows)).collect();
    let cells = FilledCells { rows: texts.iter().map(|(_, rows)| rows).sum(), texts };
    if cells.share(|text| text.bytes().all(|byte| byte.is_ascii_alphanumeric())) == 1.0 || cells.rows == 0 {
        return None;
    }
    cells.bracketed().map(CellContent::List).or_else(|| cells.unbracketed())
}

/// How many parts with a digit a cell has on average, between its spaces.
pub(super) fn mean_codes(column: &Column) -> f64 {
    let codes =
        |text: &str| text.split(' ').filter(|part| part.contains(|it: char| it.is_ascii_digit())).count();
    column.filled().map(|(text, rows)| codes(text) * rows).sum::<usize>() as f64 / column.entries.len() as f64
}

impl<'a> FilledCells<'a> {
    fn share(&self, test: impl Fn(&str) -> bool) -> f64 {
        self.texts.iter().filter(|(text, _)| test(text)).map(|(_, rows)| rows).sum::<usize>() as f64
            / self.rows as f64
    }

    fn splits<'s>(&'s self, marks: &'s [&'static str]) -> impl Iterator<Item = ItemCounts<'a>> + 's {
        let occurs = |mark: &&&str| self.texts.iter().any(|(text, _)| text.contains(**mark));
        marks.iter().filter(occurs).map(|&mark| self.count(Some(mark)))
    }

    /// R prints a list of one item without its brackets.
    fn bracketed(&self) -> Option<ListGuess> {
        let share = self.share(|text| strip_brackets(text.as_bytes(), Reading::Second).is_some());
        let marks = [&COMMAS[..], &SURE_MARKS, &[" "]].concat();
        let is_list = |items: &ItemCounts<'_>| items.list.each > 1.02;
        let found = (share > 0.3).then(|| self.splits(&marks).find(is_list)).flatten();
        found.or_else(|| (share > 0.9).then(|| self.count(Some(",")))).map(|items| items.list)
    }

    /// Whether most items of the cells that have several are whole cells too, as `red` and `blue` of `red,blue`.
    fn has_items_alone(&self, items: &ItemCounts<'_>) -> bool {
        let (mark, cells): (_, HashSet<&str>) =
            (items.list.split.unwrap_or_default(), self.texts.iter().map(|it| it.0).collect());
        let parts: Vec<&str> =
            cells.iter().filter(|text| text.contains(mark)).flat_map(|text| text.split(mark)).collect();
        items.list.each > 1.02
            && 3 * parts.iter().filter(|part| cells.contains(part.trim())).count() > 2 * parts.len()
    }

    fn unbracketed(&self) -> Option<CellContent> {
        let (text, are_many) = (self.text(), self.texts.len() >= FEWEST_TEXTS);
        let are_items = |items: &ItemCounts<'_>| !are_many || text.is_none() || items.are_items();
        let is_sure = |items: &ItemCounts<'_>| items.list.each > 1.02 && are_items(items);
        let is_likely = |items: &ItemCounts<'_>| {
            are_many
                && items.list.each > 1.3
                && (self.has_fewer(items.ids.len()) || self.are_mostly_distinct())
        };
        let is_shown = |items: &ItemCounts<'_>| {
            let signs = [self.has_fewer(items.ids.len()), self.are_mostly_distinct(), items.lengths_differ];
            is_likely(items)
                && items.recurring_share() > 0.8
                && signs.iter().filter(|&&sign| sign).count() >= 2
        };
        let items = (self.splits(&SURE_MARKS).find(is_sure))
            .or_else(|| {
                self.splits(&COMMAS)
                    .find(|items| (is_likely(items) && are_items(items)) || self.has_items_alone(items))
            })
            .or_else(|| {
                self.splits(&UNSURE_MARKS)
                    .find(|items| (is_shown(items) && are_items(items)) || self.has_items_alone(items))
            })
            .or_else(|| self.splits(&[" "]).find(|items| is_likely(items) && !items.are_words()))
            .or_else(|| Some(self.count(None)).filter(|items| items.list.value_after.is_some()));
        items.map(|items| CellContent::List(items.list)).or(text)
    }

    /// Whether so many parts are far fewer than the cells that they make up.
    fn has_fewer(&self, parts: usize) -> bool {
        2 * parts < self.texts.len()
    }

    fn are_mostly_distinct(&self) -> bool {
        2 * self.texts.len() > self.rows
    }

    /// Spaces also stand inside names, such as `New York`, whose words seldom recur in others.
    fn text(&self) -> Option<CellContent> {
        let is_unspaced =
            self.share(|text| text.chars().filter(|&letter| is_unspaced(letter)).count() > 2) > 0.5;
        if self.texts.len() < FEWEST_TEXTS || !(is_unspaced || self.share(|text| text.contains(' ')) > 0.25) {
            return None;
        }
        let (mut vocabulary, mut words) = (HashSet::new(), 0);
        for &(text, rows) in &self.texts {
            each_word(text, |word| {
                words += rows;
                if !vocabulary.contains(word) {
                    vocabulary.insert(word.to_owned());
                }
            });
        }
        let (each, recurs) = (words as f64 / self.rows as f64, 4 * self.texts.len() <= self.rows);
        let ngrams = if is_unspaced { 2 } else { 1 };
        (self.has_fewer(vocabulary.len()) || self.are_mostly_distinct() || (each >= 4.0 && !recurs))
            .then_some(CellContent::Text { ngrams, each: each * ngrams as f64, recurs })
    }

    fn count(&self, split: Option<&'static str>) -> ItemCounts<'a> {
        let is_usual = |mark: &&str| Some(*mark) != split && self.share(|text| text.contains(*mark)) > 0.8;
        let valued =
            VALUE_MARKS.into_iter().filter(is_usual).find_map(|mark| self.count_with(split, Some(mark)));
        valued.or_else(|| self.count_with(split, None)).expect("only values can fail to fit")
    }

    /// `None` if what follows `value_after` is not a weight.
    fn count_with(
        &self,
        split: Option<&'static str>,
        value_after: Option<&'static str>,
    ) -> Option<ItemCounts<'a>> {
        let syntax = ListSyntax { split, value_after, reading: Reading::Second };
        let (mut ids, mut lengths, mut items) = (HashMap::new(), HashSet::new(), 0);
        let (mut largest_value, mut has_fractions, mut are_numbers) = (0.0, false, true);
        let mut values = 0;
        for &(text, rows) in &self.texts {
            let mut length = 0;
            syntax.each_item(text.as_bytes(), |id, value| {
                length += 1;
                *ids.entry(str::from_utf8(id).unwrap_or_default()).or_default() += 1;
                match value.map(|value| read_number(value, NumberStyle::default())) {
                    Some(Number::Value(value)) => {
                        values += rows;
                        largest_value = value.abs().max(largest_value);
                        has_fractions |= value.fract() != 0.0;
                    }
                    other => are_numbers &= matches!(other, None | Some(Number::Missing)),
                }
            });
            items += length * rows;
            lengths.insert(length);
        }
        let each = items as f64 / self.rows as f64;
        // In `city:12|brand:553`, where each row names much the same few fields, the numbers are ids.
        are_numbers &= 5 * values > 4 * items;
        let are_weights =
            are_numbers && (has_fractions || (split.is_some() && ids.len() as f64 > 3.0 * each));
        let list = ListGuess { split, value_after, largest_value, each };
        (value_after.is_none() || are_weights).then_some(ItemCounts {
            list,
            ids,
            lengths_differ: lengths.len() > 1,
        })
    }
}

impl ItemCounts<'_> {
    /// The mean of something over the items of the distinct cells.
    fn mean(&self, of: impl Fn(&str, usize) -> f64) -> f64 {
        let counts = || self.ids.iter().map(|(id, &count)| (id, count));
        // Whole numbers add up exactly, in whatever order the map has.
        counts().map(|(id, count)| of(id, count) * count as f64).sum::<f64>()
            / counts().map(|it| it.1).sum::<usize>() as f64
    }

    /// The share of the text that stands in items which occur more than once.
    fn recurring_share(&self) -> f64 {
        self.mean(|id, count| if count > 1 { id.len() as f64 } else { 0.0 })
            / self.mean(|id, _| id.len() as f64)
    }

    /// Whether the same item comes in several letter cases, or with punctuation around it.
    fn have_variants(&self) -> bool {
        let bare = |id: &&str| id.trim_matches(|letter: char| !letter.is_alphanumeric()).to_lowercase();
        10 * self.ids.keys().map(bare).collect::<HashSet<_>>().len() < 9 * self.ids.len()
    }

    /// The clauses of a sentence are long and do not recur, while a list's items are short or do.
    fn are_items(&self) -> bool {
        let thirds_of_words = |id: &str, _| {
            let unspaced = id.chars().filter(|&letter| is_unspaced(letter)).count();
            unspaced.max(3 * id.split_whitespace().count()) as f64
        };
        (self.mean(thirds_of_words) < 4.0 || self.recurring_share() > 0.6) && !self.have_variants()
    }

    /// Whether the items between spaces are those of a language, and not such as `item_17`.
    fn are_words(&self) -> bool {
        let is_word =
            |id: &str, _| f64::from(!id.contains(|letter: char| letter.is_ascii_digit() || letter == '_'));
        let is_punctuated =
            |id: &str, _| f64::from(id.contains([',', ';', '!', '?', '|']) || id.ends_with('.'));
        let are_tags = self.mean(|id, _| f64::from(id.chars().all(is_unspaced))) > 0.5 && self.are_items();
        self.list.value_after.is_none()
            && !are_tags
            && (self.mean(is_word) > 0.5 || self.mean(is_punctuated) > 0.02 || self.have_variants())
    }
}

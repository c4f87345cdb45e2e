//! What the label's column holds: two classes, or a quantity.

use std::collections::BTreeMap;

use super::request::Preset;
use super::statistics::Moments;
use super::text::short;
use crate::data::raw;
use crate::data::{Column, DataLayout, DataSource, Number, NumberStyle, Profile, quoted, read_number};
use crate::error::{Error, Result};
use crate::net::spell;

const POSITIVE_WORDS: [&str; 13] =
    ["+", "true", "t", "yes", "y", "positive", "pos", "click", "clicked", "ja", "oui", "si", "是"];
const NEGATIVE_WORDS: [&str; 10] = ["false", "f", "no", "n", "negative", "neg", "none", "nein", "non", "否"];
/// Other labels are taken for bad rows, and not for more classes, while they are rarer than this.
const STRAY_SHARE: f64 = 0.005;
const MAX_SPELLINGS: usize = 1000;

pub(super) struct LabelColumn {
    pub column: String,
    pub kind: LabelType,
    /// Each sampled row's label, unless it is a bad one.
    pub labels: Vec<Option<f64>>,
    pub moments: Moments,
    /// Whether some sampled rows have no label.
    pub has_gaps: bool,
}

pub(super) enum LabelType {
    /// Each class's spellings.
    Classes {
        positive: Vec<String>,
        negative: Vec<String>,
    },
    /// Every row is a match, so the other rows of a batch must serve as negatives.
    Matches,
    Quantity,
}

/// The texts that mean one label.
#[derive(Default)]
struct LabelClass {
    spellings: Vec<String>,
    rows: usize,
}

impl LabelColumn {
    pub fn find(
        source: &DataSource,
        layout: &DataLayout,
        profile: &Profile,
        column: &Column,
        preset: Preset,
    ) -> Result<Self> {
        let refuse = |problem: String| {
            let (files, name) = (source.patterns.join(", "), quoted(column.name.as_bytes()));
            Error::input(format!("{files}: the label {name} {problem}"))
        };
        if column.rows().any(|row| row.len() > 1) {
            return Err(refuse(
                "occurs more than once in a row; choose another column, or rename one".into(),
            ));
        }
        let mut classes = group(&column.texts, profile.style);
        if classes.len() == 1
            && !profile.is_whole()
            && profile.total_rows.is_some()
            && preset != Preset::TwoTower
        {
            classes = group(&all_texts(source, layout, &column.name)?, profile.style);
            log::warn!(
                "a sample of {} rows has only one label; if the data is sorted by it, it must be shuffled first",
                profile.rows
            );
        }
        let kind = kind(classes, source.max_bad_rows, preset).map_err(refuse)?;
        let by_text: Vec<_> = column.texts.iter().map(|(text, _)| kind.label(text, profile.style)).collect();
        let mut labels = vec![None; profile.rows];
        column.entries.iter().for_each(|entry| labels[entry.row as usize] = by_text[entry.text as usize]);
        let changes =
            || labels.iter().flatten().collect::<Vec<_>>().chunk_by(PartialEq::eq).count().saturating_sub(1);
        if matches!(kind, LabelType::Classes { .. }) && !profile.is_whole() && changes() == 1 {
            log::warn!("the rows are sorted by their label, and must be shuffled first");
        }
        let moments = Moments::of(labels.iter().flatten().copied());
        let has_gaps = column.filled().map(|(_, rows)| rows).sum::<usize>() < profile.rows;
        Ok(Self { column: column.name.clone(), kind, labels, moments, has_gaps })
    }

    /// For rows that are all matches, with no column to say so.
    pub fn absent(profile: &Profile) -> Self {
        let (labels, moments) = (vec![Some(1.0); profile.rows], Moments { mean: 1.0, std: 0.0 });
        Self { column: String::new(), kind: LabelType::Matches, labels, moments, has_gaps: false }
    }

    /// About how much larger its loss's gradients are than those of two classes.
    pub fn loss_scale(&self) -> f64 {
        let variance = self.moments.std * self.moments.std;
        if let LabelType::Quantity = self.kind { 5.0 * variance.max(1e-20) } else { 1.0 }
    }

    pub fn statement(&self) -> String {
        self.named_statement("y", "")
    }

    /// `more` follows the call's other arguments.
    pub fn named_statement(&self, name: &str, more: &str) -> String {
        let list = |texts: &[String]| match texts {
            [text] => spell(text),
            _ => format!("[{}]", texts.iter().map(|text| spell(text)).collect::<Vec<_>>().join(", ")),
        };
        let (column, Moments { mean, std }) = (spell(&self.column), self.moments);
        match &self.kind {
            LabelType::Classes { positive, negative } => format!(
                "# Two classes; {:.1}% of the rows are positive.\n{name} = label({column}, positive={}, negative={}{more})\n",
                100.0 * mean,
                list(positive),
                list(negative)
            ),
            LabelType::Matches if self.column.is_empty() => {
                "# There is no label, so each row is taken for a match.\n".into()
            }
            LabelType::Matches => {
                format!("# {column} is the same in every row, so each row is taken for a match.\n")
            }
            LabelType::Quantity => format!(
                "# A quantity, with mean {} and standard deviation {}.\n{name} = label({column}{more})\n",
                short(mean),
                short(std)
            ),
        }
    }
}

impl LabelType {
    fn label(&self, text: &str, style: NumberStyle) -> Option<f64> {
        match self {
            Self::Classes { positive, negative } => {
                let meaning = meaning(text, style)?;
                let holds = |texts: &[String]| {
                    texts.iter().any(|it| self::meaning(it, style).as_ref() == Some(&meaning))
                };
                holds(positive).then_some(1.0).or(holds(negative).then_some(0.0))
            }
            Self::Matches => Some(1.0),
            Self::Quantity => read_number(text.as_bytes(), style).value(),
        }
    }
}

/// The same for `1` and `1.0`, and for `Yes` and `yes.`. A missing label has none.
fn meaning(text: &str, style: NumberStyle) -> Option<String> {
    // `none` and `true` may name classes.
    let is_word = text.bytes().all(|byte| byte.is_ascii_alphabetic())
        || !text.is_ascii() && text.chars().all(char::is_alphabetic);
    match read_number(text.as_bytes(), if is_word { NumberStyle::PLAIN } else { style }) {
        Number::Value(number) => Some(number.to_string()),
        Number::Missing if text != "-" => None,
        _ => Some(text.trim_end_matches('.').to_lowercase()),
    }
}

/// The classes by their meanings, the largest first.
fn group(texts: &[(String, usize)], style: NumberStyle) -> Vec<(String, LabelClass)> {
    let mut classes: BTreeMap<String, LabelClass> = BTreeMap::new();
    for (text, rows) in texts {
        let Some(meaning) = meaning(text, style) else { continue };
        let spelling = if number(&meaning).is_some() { meaning.clone() } else { text.clone() };
        let class = classes.entry(meaning).or_default();
        if !class.spellings.iter().any(|known| known.eq_ignore_ascii_case(&spelling)) {
            class.spellings.push(spelling);
        }
        class.rows += rows;
    }
    let mut classes: Vec<_> = classes.into_iter().collect();
    classes.sort_by_key(|(_, class)| std::cmp::Reverse(class.rows));
    classes
}

fn number(meaning: &str) -> Option<f64> {
    meaning.parse().ok().filter(|number: &f64| number.is_finite())
}

fn all_texts(source: &DataSource, layout: &DataLayout, column: &str) -> Result<Vec<(String, usize)>> {
    let mut texts: BTreeMap<String, usize> = BTreeMap::new();
    raw::scan(source, layout, |_, cell| {
        if cell.column == column.as_bytes() && texts.len() < MAX_SPELLINGS {
            *texts.entry(String::from_utf8_lossy(cell.text).into_owned()).or_default() += 1;
        }
    })?;
    Ok(texts.into_iter().collect())
}

fn kind(
    mut classes: Vec<(String, LabelClass)>,
    max_bad_rows: u64,
    preset: Preset,
) -> Result<LabelType, String> {
    let rows: usize = classes.iter().map(|(_, class)| class.rows).sum();
    let are_stray =
        |others: usize| others as f64 <= (STRAY_SHARE * rows as f64).max(max_bad_rows as f64).max(1.0);
    let others: usize = classes.iter().skip(2).map(|(_, class)| class.rows).sum();
    let words: usize =
        classes.iter().filter(|(meaning, _)| number(meaning).is_none()).map(|(_, it)| it.rows).sum();
    let numbers = classes.iter().filter(|(meaning, _)| number(meaning).is_some()).count();
    // Ratings of 4 and 5 with a rare 3 are still a quantity.
    let is_class = |meaning: &str| number(meaning).is_none_or(|number| [-1.0, 0.0, 1.0].contains(&number));
    let has_two = others == 0
        || (are_stray(others) && others < classes[1].1.rows && classes[..2].iter().all(|it| is_class(&it.0)));
    match &mut classes[..] {
        [] => Err("is empty in every row; choose another column".into()),
        [_] if preset == Preset::TwoTower => Ok(LabelType::Matches),
        [(_, only)] => Err(format!(
            "is {} in every row, so there is nothing to learn; add rows of the other class or, \
             if each row is a match between two things, use --preset two-tower",
            quoted(only.spellings[0].as_bytes())
        )),
        [(common, positive), (rare, negative), ..] if has_two => {
            if !is_positive(common, rare) {
                std::mem::swap(positive, negative);
            }
            Ok(LabelType::Classes {
                positive: positive.spellings.clone(),
                negative: negative.spellings.clone(),
            })
        }
        _ if 2 * words < rows && numbers > 2 => Ok(LabelType::Quantity),
        _ => {
            let shown = classes
                .iter()
                .take(5)
                .map(|(_, class)| format!("{} ({} rows)", quoted(class.spellings[0].as_bytes()), class.rows));
            Err(format!(
                "has {} values, among them {}; it must hold two classes or numbers. Choose another column, or \
                 write a net whose label(...) lists the positive= and negative= values",
                classes.len(),
                shown.collect::<Vec<_>>().join(", ")
            ))
        }
    }
}

/// Whether the commoner class is the positive one: by its number, by its word, or else not.
fn is_positive(common: &str, rare: &str) -> bool {
    let leaning = |meaning: &str| {
        let denies =
            ["no", "not", "non"].contains(&meaning.split([' ', '_', '-']).next().unwrap_or_default());
        let by_word = f64::from(POSITIVE_WORDS.contains(&meaning))
            - f64::from(NEGATIVE_WORDS.contains(&meaning) || denies);
        number(meaning).unwrap_or(by_word)
    };
    leaning(common) > leaning(rare)
}

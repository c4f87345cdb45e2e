//! Finds columns of dates and times, how they are written, and which of their parts can be learned from.

use std::collections::{BTreeMap, HashSet};

use super::heuristics::{is_named_id, is_named_time, is_rising};
use super::statistics::{self, ValueGroup};
use crate::data::{Column, Moment, Number, TimeFormat, TimePart, quoted};

#[rustfmt::skip]
const DATES: [&str; 24] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y",
    "%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y",
    "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y", "%d/%b/%Y", "%d%b%Y", "%Y%m%d",
];
#[rustfmt::skip]
const CLOCKS: [&str; 16] = [
    "", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", ", %H:%M", ", %H:%M:%S", ", %I:%M:%S %p",
    " %H:%M:%S%.f %z", " %H:%M:%S%.f %:z", " %H:%M:%S GMT", ":%H:%M:%S", ":%H:%M:%S %z",
    " %H:%M:%S%.f %z UTC", " %H时%M分", " %H时%M分%S秒",
];
/// Those of Twitter and of C's `ctime`, and a time of day.
const OTHERS: [&str; 5] =
    ["%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%H:%M:%S%.f", "%I:%M:%S %p", "%I:%M %p"];
/// Each with its number of digits.
const DIGITS: [(usize, &str); 4] =
    [(8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")];
/// So few distinct values may as well be ids.
const FEW: usize = 32;

pub(super) const UNCLEAR_FORMAT: &str = "times whose format is not clear";

pub(super) struct TimeGuess {
    pub pattern: Option<String>,
    pub parts: Vec<TimePart>,
    /// Whether the label differs by some part alone, and not just in company with other columns.
    pub has_main_effect: bool,
}

/// A pattern, and what it makes of each of a column's texts.
type Parsed = (Option<String>, Vec<Option<Moment>>);

/// How to read a column of times, or why it is left out. `None` for any other column.
/// `groups` gives the labels of each of the column's texts, and the label's variance.
pub(super) fn find(
    column: &Column,
    numbers: &[Number],
    groups: impl FnOnce() -> (Vec<ValueGroup>, f64),
) -> Option<Result<TimeGuess, &'static str>> {
    let are_few = column.texts.len() <= FEW;
    let are_numbers = numbers.iter().all(|number| matches!(number, Number::Value(_) | Number::Missing));
    let (pattern, moments) =
        match if are_numbers { Ok(in_digits(column, numbers)?) } else { in_text(column)? } {
            Ok(parsed) => parsed,
            Err(_) if are_few => return None,
            Err(problem) => {
                warn_of_format(column, &problem);
                return Some(Err(UNCLEAR_FORMAT));
            }
        };
    match parts(column, &moments) {
        parts if !parts.is_empty() => {
            let (groups, variance) = groups();
            let has_main_effect = parts
                .iter()
                .any(|&part| statistics::groups_differ(&by_part(part, &moments, &groups), variance));
            Some(Ok(TimeGuess { pattern, parts, has_main_effect }))
        }
        _ => (!are_few).then_some(Err("times, of which no part recurs")),
    }
}

fn by_part(part: TimePart, moments: &[Option<Moment>], groups: &[ValueGroup]) -> Vec<ValueGroup> {
    let mut joined = BTreeMap::<_, ValueGroup>::new();
    for (moment, &group) in moments.iter().zip(groups).filter(|(_, group)| group.rows > 0.0) {
        let all = joined.entry(moment.and_then(|moment| part.of(moment))).or_default();
        *all = ValueGroup::join(&[*all, group]);
    }
    joined.into_values().collect()
}

pub(super) fn warn_of_format(column: &Column, problem: &str) {
    log::warn!(
        "column {} is left out: {problem}; write its times as 2026-01-31 18:30, or add time(..., format=...) to the net",
        quoted(column.name.as_bytes())
    );
}

/// Every text of the column, or the first that does not fit.
fn parse_all<'a>(column: &'a Column, pattern: Option<&str>) -> Result<Parsed, &'a str> {
    let format = TimeFormat::utc(pattern.map(str::to_owned));
    let moments =
        column.texts.iter().map(|(text, _)| format.read(text.as_bytes()).map_err(|_| text.as_str()));
    Ok((format.pattern.clone(), moments.collect::<Result<_, _>>()?))
}

/// `%Y` would also take the 24 of `5/1/24` for a year.
fn is_plausible(moment: &Moment) -> bool {
    moment.date.is_none_or(|date| (1900..2100).contains(&date.year()))
}

fn in_text(column: &Column) -> Option<Result<Parsed, String>> {
    let first: Vec<&str> = column.filled().take(5).map(|(text, _)| text.as_str()).collect();
    // A number is a time only among numbers.
    let may_be_time = |text: &&&str| {
        text.starts_with(char::is_alphanumeric)
            && text.contains(['-', '/', '.', ':', ' ', '年', 'T'])
            && text.parse::<f64>().is_err()
    };
    let fits_most = |pattern: &Option<String>| {
        let format = TimeFormat::utc(pattern.clone());
        // `1.2.10` is a version.
        let is_padded = |text: &str| text.find('.') == Some(2) && text.get(5..6) == Some(".");
        let fits = |text: &&&str| {
            format.read(text.as_bytes()).is_ok_and(|moment| moment.as_ref().is_none_or(is_plausible))
                && (pattern.as_ref().is_none_or(|it| !it.starts_with("%d.%m.%y")) || is_padded(text))
        };
        2 * first.iter().filter(may_be_time).filter(fits).count() > first.len()
    };
    let dated = DATES.iter().flat_map(|date| CLOCKS.iter().map(move |clock| format!("{date}{clock}")));
    // `12:30` may as well be a duration, or a score.
    let others = OTHERS.into_iter().chain(is_named_time(&column.name).then_some("%H:%M")).map(String::from);
    let patterns = [None].into_iter().chain(dated.chain(others).map(Some)).filter(fits_most);
    let (mut found, mut misfit) = (None::<Parsed>, None);
    for pattern in patterns {
        match (parse_all(column, pattern.as_deref()), &found) {
            (Ok(parsed @ (None, _)), _) => return Some(Ok(parsed)),
            (Ok(parsed), None) => found = Some(parsed),
            (Ok((_, moments)), Some((_, known))) if moments != *known => {
                let example = quoted(first[0].as_bytes());
                return Some(Err(format!(
                    "in {example} and the others, either the day or the month may stand first"
                )));
            }
            (Ok(_), Some(_)) => {}
            (Err(text), _) => _ = misfit.get_or_insert(text),
        }
    }
    found
        .map(Ok)
        .or(misfit
            .map(|text| Err(format!("{} is not written as its other times are", quoted(text.as_bytes())))))
}

fn in_digits(column: &Column, numbers: &[Number]) -> Option<Parsed> {
    let (is_named, distinct) = (is_named_time(&column.name), column.texts.len());
    if is_named_id(&column.name) || !(is_named || distinct > FEW) {
        return None;
    }
    let length = column.filled().next()?.0.len();
    let patterns = DIGITS.into_iter().chain(is_named.then_some((8, "%y%m%d%H"))).filter(|it| it.0 == length);
    let is_sound = |(_, moments): &Parsed| moments.iter().flatten().all(is_plausible);
    if let Some(parsed) =
        patterns.filter_map(|(_, pattern)| parse_all(column, Some(pattern)).ok()).find(is_sound)
    {
        return Some(parsed);
    }
    // Zero and below often stand for none.
    let values = || numbers.iter().filter_map(Number::value).filter(|&value| value > 0.0);
    let (least, most) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
    // From 1989 to 2039.
    let unit = [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| least >= 6e8 * unit && most < 2.2e9 * unit)?;
    let is_clock = || {
        let is_dense = most - least < 86_400.0 * unit;
        is_rising(column, |text| numbers[text].value()) || (4 * distinct > column.entries.len() && !is_dense)
    };
    (is_named || is_clock()).then(|| parse_all(column, None).ok()).flatten()
}

/// The parts that come round again within the data, or that later data will share with it.
fn parts(column: &Column, moments: &[Option<Moment>]) -> Vec<TimePart> {
    let known = || moments.iter().flatten().filter(|moment| is_plausible(moment));
    let distinct =
        |part: TimePart| known().filter_map(|&moment| part.of(moment)).collect::<HashSet<_>>().len();
    let days = |moment: &Moment| {
        moment.date.map(|date| f64::from(date.year()) * 365.25 + f64::from(date.day_of_year()))
    };
    let all_days = || known().filter_map(days);
    let span = all_days()
        .reduce(f64::max)
        .zip(all_days().reduce(f64::min))
        .map_or(0.0, |(last, first)| last - first);
    let is_log = is_rising(column, |text| moments[text].as_ref().and_then(days));
    let recurs = |part: &TimePart| match part {
        TimePart::Hour => true,
        TimePart::Weekday => span >= 6.0,
        TimePart::Day => span >= 88.0,
        TimePart::Month => span >= 360.0,
        TimePart::Year => span >= 1000.0 && !is_log,
        TimePart::Date => distinct(TimePart::Date) <= FEW && !is_log,
    };
    TimePart::ALL.into_iter().filter(|part| recurs(part) && distinct(*part) > 1).collect()
}

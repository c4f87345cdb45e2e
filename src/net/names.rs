//! Ranges of names such as `C1..C26`, and the valid name nearest to a mistyped one.

use crate::error::{Error, Result};

pub(super) const MAX_RANGE_LENGTH: u64 = 100_000;

/// The names in a flag's comma-separated list, such as `label,I1..I13`.
pub(crate) fn expand_names(list: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in list.split(',').map(str::trim) {
        match Range::parse(item).map_err(Error::input)? {
            Some(range) => names.extend(range.names()),
            None if item.is_empty() => {
                return Err(Error::input(format!("the list {list:?} has an empty name")));
            }
            None => names.push(item.to_owned()),
        }
        if names.len() as u64 > MAX_RANGE_LENGTH {
            return Err(Error::input(format!("a list may hold at most {MAX_RANGE_LENGTH} names")));
        }
    }
    Ok(names)
}

pub(super) struct Range<'a> {
    stem: &'a str,
    first: u64,
    last: u64,
    /// `f01..f12` keeps its leading zeros.
    digits: usize,
}

impl<'a> Range<'a> {
    /// None for a word that has no `..`.
    pub fn parse(word: &'a str) -> Result<Option<Self>, String> {
        let Some((from, to)) = word.split_once("..") else { return Ok(None) };
        let malformed = || {
            format!(
                "`{word}` is not a range: both ends need the same name and a number, as in C1..C26 or 1..26"
            )
        };
        let (stem, first) = split_number(from).ok_or_else(malformed)?;
        let (to_stem, last) = split_number(to).ok_or_else(malformed)?;
        // -3..3 and 0.1..0.5 look like ranges of numbers, which they would not be.
        let part_of_a_number = !stem.is_empty() && from.parse::<f64>().is_ok();
        if part_of_a_number || !(to_stem == stem || to_stem.is_empty()) {
            return Err(malformed());
        }
        if last < first {
            return Err(format!("the range `{word}` runs backwards"));
        }
        if last - first >= MAX_RANGE_LENGTH {
            return Err(format!("a range may hold at most {MAX_RANGE_LENGTH} names"));
        }
        Ok(Some(Self { stem, first, last, digits: from.len() - stem.len() }))
    }

    pub fn len(&self) -> usize {
        (self.last - self.first) as usize + 1
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let Self { stem, first, last, digits } = *self;
        (first..=last).map(move |number| format!("{stem}{number:0digits$}"))
    }
}

fn split_number(name: &str) -> Option<(&str, u64)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, name[stem.len()..].parse().ok()?))
}

/// How many of the leading `names` one range would spell.
pub(super) fn run_length<'a>(mut names: impl Iterator<Item = &'a str>) -> usize {
    let Some(first) = names.next() else { return 0 };
    let alone = format!("{first}..{first}");
    let Ok(Some(range)) = Range::parse(&alone) else { return 1 };
    let longest = Range { last: range.first.saturating_add(MAX_RANGE_LENGTH - 1), ..range };
    1 + longest.names().skip(1).zip(names).take_while(|(expected, name)| expected == name).count()
}

/// "did you mean `x`?" if a valid name is near `wrong`, and otherwise the first few `what`.
pub(crate) fn suggest<'a>(wrong: &str, what: &str, valid: impl Iterator<Item = &'a str> + Clone) -> String {
    const LISTED: usize = 12;
    if let Some(nearest) = nearest(wrong, valid.clone()) {
        return format!("did you mean `{nearest}`?");
    }
    let mut listed: Vec<&str> = valid.take(LISTED + 1).collect();
    if let Some(last) = listed.get_mut(LISTED) {
        *last = "...";
    }
    if listed.is_empty() {
        format!("there are no {what}")
    } else {
        format!("the {what} are {}", listed.join(", "))
    }
}

pub(super) fn nearest<'a>(wrong: &str, valid: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Only the first letters are compared, which bounds the work for each name.
    let letters = |name: &str| name.chars().take(48).flat_map(char::to_lowercase).collect::<Vec<_>>();
    let wrong = letters(wrong);
    let distances = valid.map(|name| (edit_distance(&wrong, &letters(name)), name));
    let (distance, name) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= wrong.len().div_ceil(3) && distance < wrong.len()).then_some(name)
}

/// Counts insertions, deletions, changes and swaps of neighbours.
fn edit_distance(a: &[char], b: &[char]) -> usize {
    let mut before = Vec::new();
    let mut above: Vec<usize> = (0..=b.len()).collect();
    for i in 0..a.len() {
        let mut row = vec![i + 1; b.len() + 1];
        for j in 0..b.len() {
            row[j + 1] = (above[j] + usize::from(a[i] != b[j])).min(above[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                row[j + 1] = row[j + 1].min(before.get(j - 1).map_or(usize::MAX, |edits| edits + 1));
            }
        }
        before = std::mem::replace(&mut above, row);
    }
    above[b.len()]
}

/// The first few names, for a message.
pub(crate) fn listed(mut names: Vec<String>) -> String {
    const SHOWN: usize = 8;
    if names.len() > SHOWN {
        let more = format!("and {} more", names.len() - SHOWN);
        names.splice(SHOWN.., [more]);
    }
    names.join(", ")
}

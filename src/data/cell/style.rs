//! Works out what the mark in `1,234` and `1.234` is, from the other numbers of a file.

use std::collections::HashSet;

use super::amount::{Amount, Marks};
use super::number::{Number, NumberStyle, read_number};

/// Where these are money, a comma marks thousands.
const CURRENCIES_WITH_POINT: [&str; 11] = ["$", "US$", "£", "¥", "￥", "₹", "₩", "Rs.", "Rs", "元", "円"];

/// How many of a column's distinct texts use one mark in each way.
#[derive(Clone, Copy, Default)]
struct MarkUses {
    decimal: usize,
    group: usize,
    either: usize,
}

#[derive(Default)]
struct ColumnMarks {
    comma: MarkUses,
    point: MarkUses,
    unmarked: usize,
}

/// Takes each column's distinct texts. Columns that do not hold numbers have no say.
pub(crate) fn guess_number_style<'a>(
    columns: impl Iterator<Item = impl Iterator<Item = &'a str> + Clone>,
) -> NumberStyle {
    let columns: Vec<ColumnMarks> =
        columns.filter(|texts| !are_lists_of_ids(texts.clone())).filter_map(ColumnMarks::count).collect();
    let any = |test: &dyn Fn(&ColumnMarks) -> bool| columns.iter().any(test);
    let has_point = |it: &ColumnMarks| it.shows_decimal(it.point, it.comma);
    let has_comma = |it: &ColumnMarks| it.shows_decimal(it.comma, it.point);
    let needs_point =
        |it: &ColumnMarks| has_point(it) && it.comma.either + it.comma.group + it.point.either > 0;
    let decimal_comma = any(&has_comma) && !any(&needs_point);
    let other = |it: &ColumnMarks| if decimal_comma { it.point } else { it.comma };
    let is_settled = any(&has_comma) != any(&has_point);
    NumberStyle {
        decimal_comma,
        has_thousands: is_settled && any(&|it| other(it).group + other(it).either > 0),
        ..NumberStyle::default()
    }
}

/// Whether texts such as `3,71` and `101 205` are lists. Of many fractions or thousands, some would start with 0.
pub(crate) fn are_lists_of_ids<'a>(texts: impl Iterator<Item = &'a str>) -> bool {
    let mut later_items = HashSet::new();
    for text in texts.filter(|text| text.contains([',', ' '])) {
        let items = text.split([',', ' ']);
        if !items
            .clone()
            .all(|item| item == "0" || (item.parse::<u64>().is_ok() && !item.starts_with(['0', '+'])))
        {
            return false;
        }
        later_items.extend(items.skip(1).filter(|item| item.len() > 1));
    }
    later_items.len() >= 40
}

impl ColumnMarks {
    fn count<'a>(texts: impl Iterator<Item = &'a str>) -> Option<Self> {
        let (mut column, mut numbers, mut others) = (Self::default(), 0, 0);
        for text in texts {
            match Amount::parse(text) {
                Some(amount) => {
                    column.add(&amount);
                    numbers += 1;
                }
                None => {
                    let number = read_number(text.as_bytes(), NumberStyle::default());
                    others += usize::from(matches!(number, Number::Text | Number::Ambiguous));
                }
            }
            if others > 100 + numbers {
                return None;
            }
        }
        // Lists of ids such as `3,7` and `3,7,12` are not numbers, though some of them look so.
        (10 * others <= numbers).then_some(column)
    }

    fn add(&mut self, amount: &Amount<'_>) {
        let has_point = amount.currency.is_some_and(|sign| CURRENCIES_WITH_POINT.contains(&sign));
        match amount.marks {
            Marks::Either(',') => self.comma.either += 1,
            Marks::Either(_) => self.point.either += 1,
            Marks::Known { decimal: None, group: None } => self.unmarked += 1,
            Marks::Known { decimal, group } => {
                for (mark, uses) in [(',', &mut self.comma), ('.', &mut self.point)] {
                    uses.decimal += usize::from(decimal == Some(mark));
                    uses.group += usize::from(group == Some(mark));
                }
            }
        }
        if has_point && amount.marks == Marks::Either(',') && self.comma.decimal == 0 {
            self.comma.group += 1;
        }
    }

    /// Whether one mark is the decimal one, by its own uses or by those of the other.
    fn shows_decimal(&self, own: MarkUses, other: MarkUses) -> bool {
        // Fractions that drop their final zeros would often have two decimals, and those that keep them never none.
        let only_thousands = other.either >= 20 && self.unmarked >= 10;
        own.decimal > 0 || (other.decimal == 0 && (other.group > 0 || only_thousands))
    }
}

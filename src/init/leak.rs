//! Warns of a column that gives the label away, such as one that is filled in only after a click.

use super::statistics::{self, Moments, ValueGroup};
use crate::data::{Column, Number, NumberStyle, quoted};

/// With fewer rows, too much happens by chance.
const FEWEST_ROWS: f64 = 30.0;

/// Takes each sampled row's label, unless it is a bad one, and the label's name if there are several.
pub(super) fn warn_of_leak(column: &Column, style: NumberStyle, labels: &[Option<f64>], name: Option<&str>) {
    let labels = LabelSample::new(labels);
    if let Some(how) = labels.leak(column, &column.numbers(style)) {
        log::warn!(
            "column {} gives the label{} away: {how}. If it is not known at scoring time, leave it out, as with --ignore",
            quoted(column.name.as_bytes()),
            name.map(|name| format!(" {}", quoted(name.as_bytes()))).unwrap_or_default()
        );
    }
}

struct LabelSample<'a> {
    labels: &'a [Option<f64>],
    moments: Moments,
    are_classes: bool,
}

impl<'a> LabelSample<'a> {
    fn new(labels: &'a [Option<f64>]) -> Self {
        let known = || labels.iter().flatten().copied();
        Self {
            labels,
            moments: Moments::of(known()),
            are_classes: known().all(|label| label == 0.0 || label == 1.0),
        }
    }

    fn leak(&self, column: &Column, numbers: &[Number]) -> Option<String> {
        let rows = self.labels.len() as f64;
        if rows < FEWEST_ROWS || self.moments.std == 0.0 {
            return None;
        }
        let groups = statistics::groups(column, numbers, self.labels, self.moments.mean);
        let (is_single, enough) =
            (column.rows().all(|row| row.len() == 1), if self.are_classes { 0.9 } else { 0.98 });
        let is_most = |gain: f64| gain > enough * rows * self.moments.std * self.moments.std;
        let splits = |group: &ValueGroup| {
            let rest = ValueGroup { rows: rows - group.rows, residual: -group.residual, ..*group };
            rest.rows > 0.0 && is_most(statistics::gain(&[*group, rest]))
        };
        let those = |test: &dyn Fn(usize) -> bool| {
            ValueGroup::join(
                &(0..groups.len()).filter(|&text| test(text)).map(|text| groups[text]).collect::<Vec<_>>(),
            )
        };
        let filled = those(&|text| numbers[text] != Number::Missing);
        if is_single && (splits(&filled) || self.is_of_one_class(filled)) {
            return Some("whether it is filled tells the label".into());
        }
        let commonest = (0..groups.len()).max_by_key(|&text| column.texts[text].1)?;
        let has_default = is_single && 2.0 * groups[commonest].rows > rows && groups.len() > 2;
        let telling = groups.iter().position(splits).or_else(|| {
            (has_default && self.is_of_one_class(those(&|text| text != commonest))).then_some(commonest)
        });
        if let Some(text) = telling {
            return Some(format!(
                "whether it holds {} tells the label",
                quoted(column.texts[text].0.as_bytes())
            ));
        }
        let mut sorted: Vec<ValueGroup> =
            groups.iter().copied().filter(|group| !group.value.is_nan()).collect();
        sorted.sort_by(|one, other| one.value.total_cmp(&other.value));
        let mut below = sorted.iter().scan(ValueGroup::default(), |sum, group| {
            *sum = ValueGroup::join(&[*sum, *group]);
            Some(*sum)
        });
        let is_told = (20.0 * (groups.len() as f64) < rows && is_most(statistics::gain(&groups)))
            || below.any(|group| splits(&group))
            || is_most(statistics::linear_gain(&sorted));
        (is_single && is_told).then(|| "its value tells the label".into())
    }

    /// Whether the rows all have one class, hold a tenth of it or more, and are too many for that to be chance.
    fn is_of_one_class(&self, group: ValueGroup) -> bool {
        let positives = group.residual + self.moments.mean * group.rows;
        let classes = [(positives, self.moments.mean), (group.rows - positives, 1.0 - self.moments.mean)];
        self.are_classes
            && classes.iter().any(|&(members, share)| {
                members > 0.995 * group.rows
                    && members >= 0.1 * share * self.labels.len() as f64
                    && group.rows * (1.0 - share) >= FEWEST_ROWS / 2.0
                    && 2.0 * (group.rows - members) < 0.1 * group.rows * (1.0 - share)
            })
    }
}

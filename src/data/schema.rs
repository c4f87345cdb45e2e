//! What a net wants read from each row. The net builds it; the readers follow it.

use super::cell::{NumberStyle, TimeFormat, TimePart};
pub(crate) use super::formats::Format;
use super::reading::Reading;
use crate::math::hash;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Schema {
    pub layout: DataLayout,
    pub numbers: Vec<NumberInput>,
    pub ids: Vec<IdInput>,
    /// For each table, the id inputs that look rows up in it.
    pub tables: Vec<Vec<usize>>,
    pub sequences: SequenceLists,
    pub sample: Option<RowSampling>,
    /// The id input whose adjacent equal rows stay together.
    pub group: Option<usize>,
    /// The columns that the whole net reads as labels. Rows to score may lack them.
    pub label_columns: Vec<String>,
    /// Columns whose text is copied to `Batch::kept`.
    pub keep: Vec<String>,
    pub weights: Vec<WeightInput>,
    /// Whether data may lack the columns of the weights, so that each row counts once.
    pub weights_optional: bool,
    /// Whether a row of empty cells is a row, as it must be where each row gets an answer.
    pub keeps_empty_rows: bool,
}

/// What sequences ask of the id inputs that they are made of.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SequenceLists {
    /// Sets of id inputs. In a row, all lists of a set have one length.
    pub equally_long: Vec<Vec<usize>>,
    /// The inputs that only sequences read, each with how many of a list's last ids are needed.
    pub shortened: Vec<(usize, usize)>,
}

/// A number input that is the `weight=` of a loss or a metric.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WeightInput {
    /// Its index among the number inputs.
    pub input: usize,
    /// Whether the net also reads it in another way.
    pub is_feature: bool,
}

impl Schema {
    /// The columns of the weights that data may lack.
    pub fn optional_weights(&self) -> Vec<String> {
        let weights = self.weights.iter().filter(|weight| self.weights_optional && !weight.is_feature);
        let columns = weights.flat_map(|weight| match &self.numbers[weight.input] {
            NumberInput::Numbers(numbers) => &numbers.columns[..],
            NumberInput::Label(_) => &[],
        });
        columns.cloned().collect()
    }
}

/// The arguments of `data(...)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DataLayout {
    pub format: Format,
    pub columns: Vec<String>,
    pub separator: Option<String>,
    pub header: Option<bool>,
    pub value_first: bool,
    /// Whether a libsvm line's first word, if it has a colon, is `label:weight`.
    pub label_weight: bool,
    pub decimal_comma: bool,
    /// Whether the mark that is not the decimal one groups thousands.
    pub has_thousands: bool,
    pub reading: Reading,
}

impl DataLayout {
    /// Whether `.query`, `.group` and `.weight` files beside a data file belong to it.
    pub(crate) fn has_side_files(&self) -> bool {
        self.format == Format::Libsvm && self.reading != Reading::First
    }

    pub(crate) fn table_separator(&self) -> &str {
        self.separator.as_deref().unwrap_or(if matches!(self.format, Format::Csv | Format::Parquet) {
            ","
        } else {
            "\t"
        })
    }

    pub(crate) fn number_style(&self) -> NumberStyle {
        NumberStyle {
            decimal_comma: self.decimal_comma,
            has_thousands: self.has_thousands,
            reading: self.reading,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NumberInput {
    Label(Label),
    Numbers(Numbers),
}

/// `label(...)`: one number a row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Label {
    pub column: String,
    pub positive: Vec<String>,
    pub negative: Vec<String>,
    pub role: LabelRole,
    /// Whether a missing label is read as 0, and is no bad row.
    pub may_be_missing: bool,
}

/// The gain of a grade doubles with each step, so a larger one is surely a quantity.
pub(crate) const MAX_GRADE: f64 = 31.0;

/// What the net does with a label, which decides the values that it may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LabelRole {
    /// 0 or 1, also written −1/+1 or false/true.
    Binary,
    /// As `Binary`, or any share of positives between 0 and 1.
    Rate,
    /// A whole number below this many classes, which are more than two.
    Class(usize),
    /// Any finite number.
    Real,
    /// A number from 0 to `MAX_GRADE`.
    Grade,
    /// Not its value, but 1 if it has one and 0 if it is missing.
    Flag,
}

/// `numbers(...)`: `size` numbers from each column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Numbers {
    pub columns: Vec<String>,
    pub size: usize,
    pub log1p: bool,
    /// Subtracted after `log1p`. Empty, or one for each number.
    pub mean: Vec<f32>,
    /// Divided by after that. Empty, or one for each number.
    pub std: Vec<f32>,
}

/// An input with one bag of ids for each of its columns.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum IdInput {
    Ids(HashedIds),
    /// `bucketize(...)`: a list of rising edges for each column.
    Buckets {
        columns: Vec<String>,
        edges: Vec<Vec<f64>>,
    },
    Times(TimeIds),
    /// `cross_ids(a, b)` of two earlier id inputs: a column for each pair of their columns.
    Cross(usize, usize),
}

/// `ids(...)` or `words(...)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct HashedIds {
    pub columns: Vec<String>,
    pub split: Option<String>,
    /// One space for all columns, in place of each column's name.
    pub space: Option<String>,
    pub buckets: Option<u64>,
    /// For each column, another column whose numbers are its ids' values. Empty for none.
    pub values: Vec<String>,
    /// Whether the ids' values pass through `log1p`.
    pub log1p: bool,
    /// What stands between an item's id and its value.
    pub value_after: Option<String>,
    /// With `words(...)`, the most words that make one id.
    pub ngrams: Option<usize>,
}

/// `time(...)`: an id for each part of each column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TimeIds {
    pub columns: Vec<String>,
    pub parts: Vec<TimePart>,
    pub format: TimeFormat,
}

impl TimeIds {
    /// The space of each part of a column.
    pub fn spaces(&self, column: &str) -> impl Iterator<Item = u64> {
        self.parts.iter().map(move |part| hash::space(&format!("{column}.{}", part.name())))
    }
}

/// `sample(...)`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RowSampling {
    /// The label's index among the number inputs.
    pub label: usize,
    pub keep_negatives: f64,
}

//! What a net wants read from each row. The net builds it; the readers follow it.

pub(crate) use super::formats::Format;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Schema {
    pub layout: DataLayout,
    pub numbers: Vec<NumberInput>,
    pub ids: Vec<IdInput>,
    /// For each table, the id inputs that look rows up in it.
    pub tables: Vec<Vec<usize>>,
    pub sample: Option<RowSampling>,
    /// The columns that the whole net reads as labels. Rows to score may lack them.
    pub label_columns: Vec<String>,
    /// Columns whose text is copied to `Batch::kept`.
    pub keep: Vec<String>,
}

/// The arguments of `data(...)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DataLayout {
    pub format: Format,
    pub columns: Vec<String>,
    pub separator: Option<char>,
    pub header: Option<bool>,
    pub value_first: bool,
}

impl DataLayout {
    pub(crate) fn table_separator(&self) -> char {
        self.separator.unwrap_or(if self.format == Format::Csv { ',' } else { '\t' })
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
}

/// What the net does with a label, which decides the values that it may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LabelRole {
    /// 0 or 1, also written −1/+1 or false/true.
    Binary,
    /// A whole number below this many classes, which are more than two.
    Class(usize),
    /// Any finite number.
    Real,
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
    /// `cross_ids(a, b)` of two earlier id inputs: a column for each pair of their columns.
    Cross(usize, usize),
}

/// `ids(...)`.
#[derive(Clone, Debug, PartialEq)]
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
}

/// `sample(...)`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RowSampling {
    /// The label's index among the number inputs.
    pub label: usize,
    pub keep_negatives: f64,
}

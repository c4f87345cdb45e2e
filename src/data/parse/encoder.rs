//! A schema, worked out once into how each input is encoded.

use std::collections::HashMap;

use super::fast_path::AdjacentCells;
use super::label::LabelReader;
use super::row::ELSEWHERE;
use crate::batch::SharedColumns;
use crate::data::cell::NumberStyle;
use crate::data::message::{RowError, quoted};
use crate::data::reading::Reading;
use crate::data::schema::{Format, HashedIds, IdInput, NumberInput, Numbers, Schema, SequenceLists, TimeIds};
use crate::math::hash;

pub(super) enum NumberEncoding {
    Label(usize, LabelReader),
    Weight(WeightColumn),
    /// A weight whose column the file lacks.
    One,
    Numbers(NumberColumns),
}

pub(super) struct NumberColumns {
    pub columns: Vec<usize>,
    pub size: usize,
    pub log1p: bool,
    /// Each number's mean and deviation.
    pub scales: Vec<(f32, f32)>,
}

pub(super) struct WeightColumn {
    pub column: usize,
    pub log1p: bool,
    pub scale: (f32, f32),
    /// Whether a row that does not name the column has the weight 1.
    pub is_optional: bool,
}

impl NumberEncoding {
    pub fn width(&self) -> usize {
        if let Self::Numbers(numbers) = self { numbers.scales.len() } else { 1 }
    }
}

pub(super) enum IdEncoding {
    Ids(IdColumns),
    /// Each column with its edges and keys: one for each bucket, then one for a missing number.
    Buckets(Vec<(usize, Vec<f64>, Vec<u64>)>),
    Times(TimeColumns),
    Cross(usize, usize),
}

pub(super) struct IdColumns {
    /// Each with its space.
    pub columns: Vec<(usize, u64)>,
    /// The columns of their values.
    pub values: Vec<usize>,
    pub call: HashedIds,
}

pub(super) struct TimeColumns {
    /// Each with a space for each part.
    pub columns: Vec<(usize, Vec<u64>)>,
    pub call: TimeIds,
}

/// What an id input's `Bags` hold. It depends on the net alone, never on the rows of a batch.
#[derive(Clone, Copy)]
pub(super) struct BagShape {
    pub bags: usize,
    pub ragged: bool,
    pub valued: bool,
}

pub(super) struct Encoder {
    /// The columns that are read, each once.
    pub columns: Vec<String>,
    /// Those that come from a join, each with its flag, for messages.
    pub joined: Vec<(usize, String)>,
    pub style: NumberStyle,
    pub numbers: Vec<NumberEncoding>,
    pub ids: Vec<(IdEncoding, BagShape)>,
    pub sequences: SequenceLists,
    pub keep: Vec<usize>,
    /// For each input, its cells in a table. Empty where the input takes the general path.
    pub number_spans: Vec<Vec<AdjacentCells>>,
    pub id_spans: Vec<Vec<AdjacentCells>>,
    pub has_cells: bool,
    /// Whether `numbers(...)` reads a token's text as its place, as in libsvm.
    pub indexed: bool,
    /// Whether a feature that is absent and one whose value is 0 are the same.
    pub omits_zeros: bool,
}

/// Numbers columns in the order in which they are first asked for.
#[derive(Default)]
struct ColumnNumbers(Vec<String>, HashMap<String, usize>);

impl ColumnNumbers {
    fn of(&mut self, name: &str) -> usize {
        *self.1.entry(name.into()).or_insert_with(|| {
            self.0.push(name.into());
            self.0.len() - 1
        })
    }
}

impl Encoder {
    /// `lacking` names those of the schema's optional weights that the file does not have.
    pub fn new(schema: &Schema, lacking: &[String]) -> Self {
        let (mut columns, layout) = (ColumnNumbers::default(), &schema.layout);
        let inputs = 0..schema.numbers.len();
        let numbers: Vec<_> =
            inputs.map(|input| number_encoding(schema, input, lacking, &mut columns)).collect();
        let mut ids = Vec::new();
        for input in &schema.ids {
            ids.push(id_encoding(input, layout.format, &ids, &mut columns));
        }
        Self {
            keep: schema.keep.iter().map(|name| columns.of(name)).collect(),
            columns: columns.0,
            joined: Vec::new(),
            style: layout.number_style(),
            number_spans: vec![Vec::new(); numbers.len()],
            id_spans: vec![Vec::new(); ids.len()],
            numbers,
            ids,
            sequences: schema.sequences.clone(),
            has_cells: layout.format.has_cells(),
            indexed: layout.format == Format::Libsvm,
            omits_zeros: layout.format.has_values() && layout.reading != Reading::First,
        }
    }

    /// Prepares for a table that has the columns at these places.
    pub fn bind(&mut self, places: &[usize]) {
        let over = |cells: Vec<usize>, scaled| {
            if cells.contains(&ELSEWHERE) {
                Vec::new()
            } else {
                AdjacentCells::over(cells.into_iter(), scaled)
            }
        };
        for (encoding, spans) in self.numbers.iter().zip(&mut self.number_spans) {
            if let NumberEncoding::Numbers(NumberColumns { columns, size: 1, scales, .. }) = encoding {
                let scaled = scales.iter().any(|&scale| scale != (0.0, 1.0));
                *spans = over(columns.iter().map(|&column| places[column]).collect(), scaled);
            }
        }
        for ((encoding, shape), spans) in self.ids.iter().zip(&mut self.id_spans) {
            if let (IdEncoding::Ids(ids), BagShape { ragged: false, valued: false, .. }) = (encoding, shape) {
                *spans = over(ids.columns.iter().map(|&(column, _)| places[column]).collect(), false);
            }
        }
    }

    pub fn least_row_bytes(&self) -> usize {
        let numbers: usize = self.numbers.iter().map(NumberEncoding::width).sum();
        let bags: usize = self.ids.iter().map(|(_, shape)| shape.bags).sum();
        numbers * size_of::<f32>() + bags * size_of::<u64>()
    }

    /// The columns whose cells hold one number each.
    pub fn number_columns(&self) -> Vec<usize> {
        let numbers = self.numbers.iter().flat_map(|encoding| match encoding {
            NumberEncoding::Label(column, _) | NumberEncoding::Weight(WeightColumn { column, .. }) => {
                std::slice::from_ref(column)
            }
            NumberEncoding::Numbers(NumberColumns { columns, size: 1, .. }) => columns,
            _ => &[],
        });
        let bucketed = self.ids.iter().flat_map(|(encoding, _)| match encoding {
            IdEncoding::Buckets(columns) => columns.iter().map(|column| column.0).collect(),
            IdEncoding::Ids(ids) if ids.call.split.is_none() => ids.values.clone(),
            _ => Vec::new(),
        });
        numbers.copied().chain(bucketed).collect()
    }

    /// Which values and bags come from the shared columns alone.
    pub fn shared_columns(&self, is_shared: impl Fn(usize) -> bool) -> SharedColumns {
        let each = |column: usize, count: usize| vec![is_shared(column); count];
        let numbers = self.numbers.iter().map(|encoding| match encoding {
            NumberEncoding::Numbers(it) => {
                it.columns.iter().flat_map(|&column| each(column, it.size)).collect()
            }
            _ => vec![false],
        });
        let mut ids: Vec<Vec<bool>> = Vec::new();
        for (encoding, _) in &self.ids {
            ids.push(match encoding {
                IdEncoding::Ids(IdColumns { columns, values, .. }) => {
                    let has_shared_values = |place: usize| values.get(place).is_none_or(|&it| is_shared(it));
                    columns
                        .iter()
                        .enumerate()
                        .map(|(place, it)| is_shared(it.0) && has_shared_values(place))
                        .collect()
                }
                IdEncoding::Buckets(columns) => columns.iter().map(|it| is_shared(it.0)).collect(),
                IdEncoding::Times(times) => {
                    times.columns.iter().flat_map(|it| each(it.0, it.1.len())).collect()
                }
                &IdEncoding::Cross(left, right) => {
                    ids[left].iter().flat_map(|&a| ids[right].iter().map(move |&b| a && b)).collect()
                }
            });
        }
        SharedColumns { numbers: numbers.collect(), ids }
    }

    /// Puts the column's name before an error.
    pub fn at(&self, column: usize) -> impl Fn(RowError) -> RowError {
        move |error| {
            let join = self.joined.iter().find(|it| it.0 == column);
            let source = join.map(|(_, flag)| format!("; the column is from {flag}")).unwrap_or_default();
            format!("column {}: {error}{source}", quoted(self.columns[column].as_bytes()))
        }
    }
}

fn number_encoding(
    schema: &Schema,
    input: usize,
    lacking: &[String],
    known: &mut ColumnNumbers,
) -> NumberEncoding {
    let Numbers { columns, size, log1p, mean, std } = match &schema.numbers[input] {
        NumberInput::Label(label) => {
            return NumberEncoding::Label(known.of(&label.column), LabelReader::new(label));
        }
        NumberInput::Numbers(numbers) => numbers,
    };
    let scale = |at: usize| (mean.get(at).copied().unwrap_or(0.0), std.get(at).copied().unwrap_or(1.0));
    let Some(weight) = schema.weights.iter().find(|weight| weight.input == input) else {
        let scales = (0..columns.len() * size).map(scale).collect();
        let columns = columns.iter().map(|name| known.of(name)).collect();
        return NumberEncoding::Numbers(NumberColumns { columns, size: *size, log1p: *log1p, scales });
    };
    let is_optional = schema.weights_optional && !weight.is_feature;
    if is_optional && lacking.contains(&columns[0]) {
        return NumberEncoding::One;
    }
    let is_optional = is_optional || (schema.layout.format.has_values() && columns[0] == "weight");
    NumberEncoding::Weight(WeightColumn {
        column: known.of(&columns[0]),
        log1p: *log1p,
        scale: scale(0),
        is_optional,
    })
}

fn id_encoding(
    input: &IdInput,
    format: Format,
    earlier: &[(IdEncoding, BagShape)],
    known: &mut ColumnNumbers,
) -> (IdEncoding, BagShape) {
    let single = |bags| BagShape { bags, ragged: false, valued: false };
    match input {
        IdInput::Ids(call) => {
            let space = |name| hash::space(call.space.as_ref().unwrap_or(name));
            let columns = call.columns.iter().map(|name| (known.of(name), space(name))).collect();
            let values = call.values.iter().map(|name| known.of(name)).collect();
            let shape = BagShape {
                bags: call.columns.len(),
                ragged: call.split.is_some() || call.ngrams.is_some() || format.has_lists(),
                valued: !call.values.is_empty()
                    || call.value_after.is_some()
                    || format.has_values()
                    || call.log1p,
            };
            (IdEncoding::Ids(IdColumns { columns, values, call: call.clone() }), shape)
        }
        IdInput::Buckets { columns, edges } => {
            let each = columns.iter().zip(edges).map(|(name, edges)| {
                let ids = (0..=edges.len()).map(|bucket| bucket.to_string()).chain([String::new()]);
                let keys = ids.map(|id| hash::key(hash::space(name), id.as_bytes()));
                (known.of(name), edges.clone(), keys.collect())
            });
            (IdEncoding::Buckets(each.collect()), single(columns.len()))
        }
        IdInput::Times(call) => {
            let columns =
                call.columns.iter().map(|name| (known.of(name), call.spaces(name).collect())).collect();
            let shape = single(call.columns.len() * call.parts.len());
            (IdEncoding::Times(TimeColumns { columns, call: call.clone() }), shape)
        }
        &IdInput::Cross(left, right) => {
            let (a, b) = (earlier[left].1, earlier[right].1);
            let shape = BagShape {
                bags: a.bags * b.bags,
                ragged: a.ragged || b.ragged,
                valued: a.valued || b.valued,
            };
            (IdEncoding::Cross(left, right), shape)
        }
    }
}

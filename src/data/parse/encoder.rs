//! A schema, worked out once into the steps that encode a row.

use std::collections::HashMap;

use super::fast_path::AdjacentCells;
use super::label::LabelReader;
use super::number::Commas;
use crate::data::{Format, HashedIds, IdInput, NumberInput, Numbers, Schema};
use crate::math::hash;

pub(super) enum NumberEncoding {
    Label(usize, LabelReader),
    /// The columns, and each number's mean and deviation.
    Numbers {
        columns: Vec<usize>,
        size: usize,
        log1p: bool,
        scales: Vec<(f32, f32)>,
    },
}

impl NumberEncoding {
    pub fn width(&self) -> usize {
        if let Self::Numbers { scales, .. } = self { scales.len() } else { 1 }
    }
}

pub(super) enum IdEncoding {
    /// Each column with its space, and the columns of their values.
    Ids {
        columns: Vec<(usize, u64)>,
        values: Vec<usize>,
        split: Option<String>,
        buckets: Option<u64>,
        log1p: bool,
    },
    /// Each column with its edges and keys: one for each bucket, then one for a missing number.
    Buckets(Vec<(usize, Vec<f64>, Vec<u64>)>),
    Cross(usize, usize),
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
    pub commas: Commas,
    pub numbers: Vec<NumberEncoding>,
    pub ids: Vec<(IdEncoding, BagShape)>,
    pub keep: Vec<usize>,
    /// For each input, its cells in a table. Empty where the input takes the general path.
    pub number_spans: Vec<Vec<AdjacentCells>>,
    pub id_spans: Vec<Vec<AdjacentCells>>,
    /// Whether `numbers(...)` reads a token's text as its place, as in libsvm.
    pub indexed: bool,
}

impl Encoder {
    pub fn new(schema: &Schema) -> Self {
        let (mut columns, mut known) = (Vec::new(), HashMap::new());
        let mut number = |name| {
            *known.entry(name).or_insert_with(|| {
                columns.push(String::clone(name));
                columns.len() - 1
            })
        };
        let numbers = schema.numbers.iter().map(|input| match input {
            NumberInput::Label(label) => {
                NumberEncoding::Label(number(&label.column), LabelReader::new(label))
            }
            NumberInput::Numbers(Numbers { columns, size, log1p, mean, std }) => {
                let scale =
                    |at: usize| (mean.get(at).copied().unwrap_or(0.0), std.get(at).copied().unwrap_or(1.0));
                let scales = (0..columns.len() * size).map(scale).collect();
                NumberEncoding::Numbers {
                    columns: columns.iter().map(&mut number).collect(),
                    size: *size,
                    log1p: *log1p,
                    scales,
                }
            }
        });
        let numbers = numbers.collect();
        let format = schema.layout.format;
        let mut ids: Vec<(IdEncoding, BagShape)> = Vec::new();
        for input in &schema.ids {
            ids.push(match input {
                IdInput::Ids(HashedIds { columns, split, space, buckets, values, log1p }) => {
                    let ragged = split.is_some() || !format.is_table();
                    let shape = BagShape {
                        bags: columns.len(),
                        ragged,
                        valued: !values.is_empty() || format.has_values() || *log1p,
                    };
                    let columns = columns
                        .iter()
                        .map(|name| (number(name), hash::space(space.as_ref().unwrap_or(name))))
                        .collect();
                    let values = values.iter().map(&mut number).collect();
                    (
                        IdEncoding::Ids {
                            columns,
                            values,
                            split: split.clone(),
                            buckets: *buckets,
                            log1p: *log1p,
                        },
                        shape,
                    )
                }
                IdInput::Buckets { columns, edges } => {
                    let encoding = columns.iter().zip(edges).map(|(name, edges)| {
                        let ids = (0..=edges.len()).map(|bucket| bucket.to_string()).chain([String::new()]);
                        (
                            number(name),
                            edges.clone(),
                            ids.map(|id| hash::key(hash::space(name), id.as_bytes())).collect(),
                        )
                    });
                    (
                        IdEncoding::Buckets(encoding.collect()),
                        BagShape { bags: columns.len(), ragged: false, valued: false },
                    )
                }
                &IdInput::Cross(left, right) => {
                    let (a, b) = (ids[left].1, ids[right].1);
                    (
                        IdEncoding::Cross(left, right),
                        BagShape {
                            bags: a.bags * b.bags,
                            ragged: a.ragged || b.ragged,
                            valued: a.valued || b.valued,
                        },
                    )
                }
            });
        }
        let (number_spans, id_spans) = (vec![Vec::new(); schema.numbers.len()], vec![Vec::new(); ids.len()]);
        let keep = schema.keep.iter().map(&mut number).collect();
        Self {
            columns,
            commas: Commas::Unknown,
            numbers,
            ids,
            keep,
            number_spans,
            id_spans,
            indexed: format == Format::Libsvm,
        }
    }

    /// Prepares for a table that has the columns at these places.
    pub fn bind(&mut self, places: &[usize], commas: Commas) {
        self.commas = commas;
        for (encoding, spans) in self.numbers.iter().zip(&mut self.number_spans) {
            if let NumberEncoding::Numbers { columns, size: 1, scales, .. } = encoding {
                let scaled = scales.iter().any(|&scale| scale != (0.0, 1.0));
                *spans = AdjacentCells::over(columns.iter().map(|&column| places[column]), scaled);
            }
        }
        for ((encoding, shape), spans) in self.ids.iter().zip(&mut self.id_spans) {
            if let IdEncoding::Ids { columns, .. } = encoding
                && !shape.ragged
                && !shape.valued
                && commas == Commas::Unknown
            {
                *spans = AdjacentCells::over(columns.iter().map(|&(column, _)| places[column]), false);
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
            NumberEncoding::Label(column, _) => std::slice::from_ref(column),
            NumberEncoding::Numbers { columns, size: 1, .. } => columns,
            NumberEncoding::Numbers { .. } => &[],
        });
        let bucketed = self.ids.iter().flat_map(|(encoding, _)| match encoding {
            IdEncoding::Buckets(columns) => columns.iter().map(|column| column.0).collect(),
            IdEncoding::Ids { values, split: None, .. } => values.clone(),
            _ => Vec::new(),
        });
        numbers.copied().chain(bucketed).collect()
    }
}

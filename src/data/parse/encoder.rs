//! A schema, worked out once into how each input is encoded.

use std::collections::HashMap;

use super::fast_path::AdjacentCells;
use super::label::LabelReader;
use crate::data::number::Commas;
use crate::data::schema::{Format, HashedIds, IdInput, NumberInput, Numbers, Schema};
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
        call: HashedIds,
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
                let columns = columns.iter().map(&mut number).collect();
                NumberEncoding::Numbers { columns, size: *size, log1p: *log1p, scales }
            }
        });
        let numbers = numbers.collect();
        let format = schema.layout.format;
        let mut ids: Vec<(IdEncoding, BagShape)> = Vec::new();
        for input in &schema.ids {
            let shape = |bags, ragged, valued| BagShape { bags, ragged, valued };
            ids.push(match input {
                IdInput::Ids(call) => {
                    let space = |name| hash::space(call.space.as_ref().unwrap_or(name));
                    let columns = call.columns.iter().map(|name| (number(name), space(name))).collect();
                    let values = call.values.iter().map(&mut number).collect();
                    let ragged = call.split.is_some() || !format.is_table();
                    let valued = !call.values.is_empty() || format.has_values() || call.log1p;
                    let shape = shape(call.columns.len(), ragged, valued);
                    (IdEncoding::Ids { columns, values, call: call.clone() }, shape)
                }
                IdInput::Buckets { columns, edges } => {
                    let each = columns.iter().zip(edges).map(|(name, edges)| {
                        let ids = (0..=edges.len()).map(|bucket| bucket.to_string()).chain([String::new()]);
                        let keys = ids.map(|id| hash::key(hash::space(name), id.as_bytes()));
                        (number(name), edges.clone(), keys.collect())
                    });
                    (IdEncoding::Buckets(each.collect()), shape(columns.len(), false, false))
                }
                &IdInput::Cross(left, right) => {
                    let (a, b) = (ids[left].1, ids[right].1);
                    let shape = shape(a.bags * b.bags, a.ragged || b.ragged, a.valued || b.valued);
                    (IdEncoding::Cross(left, right), shape)
                }
            });
        }
        let (number_spans, id_spans) = (vec![Vec::new(); schema.numbers.len()], vec![Vec::new(); ids.len()]);
        let keep = schema.keep.iter().map(&mut number).collect();
        let indexed = format == Format::Libsvm;
        Self { columns, commas: Commas::Unknown, numbers, ids, keep, number_spans, id_spans, indexed }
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
            IdEncoding::Ids { values, call: HashedIds { split: None, .. }, .. } => values.clone(),
            _ => Vec::new(),
        });
        numbers.copied().chain(bucketed).collect()
    }
}

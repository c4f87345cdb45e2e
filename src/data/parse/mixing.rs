//! Gives parsed rows one column of other rows, as if that column had been shuffled in the data.

use super::cross::cross;
use super::encode::clear;
use super::encoder::{BagShape, Encoder, IdEncoding, NumberEncoding};
use crate::batch::{Bags, Batch};
use crate::data::schema::Schema;

pub(crate) struct ColumnMixer {
    schema: Schema,
    encoder: Encoder,
}

impl ColumnMixer {
    pub fn new(schema: &Schema) -> Self {
        Self { encoder: Encoder::new(schema, &[]), schema: schema.clone() }
    }

    /// The columns that layers read, each with those that cannot change without it:
    /// the values of its ids, and lists that must be as long.
    pub fn feature_sets(&self) -> Vec<Vec<String>> {
        let Encoder { columns, numbers, ids, sequences, .. } = &self.encoder;
        let mut read: Vec<Vec<usize>> = Vec::new();
        for (encoding, _) in ids {
            read.push(match encoding {
                IdEncoding::Ids(it) => {
                    it.columns.iter().map(|it| it.0).chain(it.values.iter().copied()).collect()
                }
                IdEncoding::Buckets(columns) => columns.iter().map(|it| it.0).collect(),
                IdEncoding::Times(it) => it.columns.iter().map(|it| it.0).collect(),
                &IdEncoding::Cross(left, right) => distinct([&read[left][..], &read[right]].concat()),
            });
        }
        let of_inputs =
            |inputs: &[usize]| inputs.iter().flat_map(|&input| read[input].clone()).collect::<Vec<_>>();
        let mut features = of_inputs(&self.schema.tables.concat());
        for encoding in numbers {
            if let NumberEncoding::Numbers(it) = encoding {
                features.extend(&it.columns);
            }
        }
        let mut tied: Vec<Vec<usize>> =
            sequences.equally_long.iter().map(|inputs| of_inputs(inputs)).collect();
        for (encoding, _) in ids {
            if let IdEncoding::Ids(it) = encoding {
                tied.extend(it.columns.iter().zip(&it.values).map(|(ids, &values)| vec![ids.0, values]));
            }
        }
        // Each column's set, which is named after one of its columns.
        let mut sets: Vec<usize> = (0..columns.len()).collect();
        for pair in tied.iter().flat_map(|tied| tied.windows(2)) {
            let (kept, joined) = (sets[pair[0]], sets[pair[1]]);
            sets.iter_mut().filter(|set| **set == joined).for_each(|set| *set = kept);
        }
        let mut features = distinct(features);
        features.sort_by_key(|&column| sets[column]);
        let names = |set: &[usize]| set.iter().map(|&column| columns[column].clone()).collect();
        features.chunk_by(|&one, &next| sets[one] == sets[next]).map(names).collect()
    }

    /// The columns that layers read, but that also weigh the rows. A shuffle would change what the loss means.
    pub fn weighing_features(&self) -> impl Iterator<Item = &String> {
        let inputs = self.schema.weights.iter().filter(|weight| weight.is_feature);
        inputs.filter_map(|weight| match &self.encoder.numbers[weight.input] {
            NumberEncoding::Weight(it) => Some(&self.encoder.columns[it.column]),
            _ => None,
        })
    }

    /// Gives what writes a batch's rows to another, each with these columns of its donor: a batch and a row of it.
    pub fn replacing<'a>(
        &'a self,
        columns: &[String],
    ) -> impl Fn(&Batch, &[(&Batch, usize)], &mut Batch) + use<'a> {
        let Self { schema, encoder } = self;
        let stays = encoder.shared_columns(|column| !columns.contains(&encoder.columns[column]));
        move |own, donors, out| {
            clear(out, schema);
            (out.rows, out.group_ends) = (own.rows, own.group_ends.clone());
            for (input, (numbers, stays)) in out.numbers.iter_mut().zip(&stays.numbers).enumerate() {
                numbers.clone_from(&own.numbers[input]);
                let is_feature = matches!(encoder.numbers[input], NumberEncoding::Numbers(_));
                for at in (0..stays.len()).filter(|&at| is_feature && !stays[at]) {
                    for (numbers, (donor, row)) in numbers.chunks_exact_mut(stays.len()).zip(donors) {
                        numbers[at] = donor.numbers[input][row * stays.len() + at];
                    }
                }
            }
            for (input, (encoding, shape)) in encoder.ids.iter().enumerate() {
                let (earlier, bags) = out.ids.split_at_mut(input);
                for (row, &donor) in donors.iter().enumerate() {
                    if let &IdEncoding::Cross(left, right) = encoding {
                        let sides = [left, right].map(|side| (&earlier[side], encoder.ids[side].1.bags));
                        let (bags, before) = (&mut bags[0], row * shape.bags);
                        let ids_before = bags.keys.len();
                        // Two long lists that no real row has together may pass the limit of pairs.
                        if cross(sides, row, *shape, bags).is_err() {
                            bags.keys.truncate(ids_before);
                            bags.values.truncate(ids_before);
                            bags.ends.truncate(before);
                            (before..before + shape.bags)
                                .for_each(|bag| append(bags, *shape, &own.ids[input], bag));
                        }
                        continue;
                    }
                    for (bag, &stays) in stays.ids[input].iter().enumerate() {
                        let (from, row) = if stays { (own, row) } else { donor };
                        append(&mut bags[0], *shape, &from.ids[input], row * shape.bags + bag);
                    }
                }
            }
            out.find_keys(&schema.tables);
        }
    }
}

fn distinct(mut columns: Vec<usize>) -> Vec<usize> {
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// A batch from Parquet has no ends if its own bags are single, though those of another may not be.
fn append(to: &mut Bags, shape: BagShape, from: &Bags, bag: usize) {
    let ids = from.range(bag);
    to.keys.extend(&from.keys[ids.clone()]);
    to.values.extend(from.values.get(ids).unwrap_or_default());
    to.ends.extend(shape.ragged.then_some(to.keys.len() as u32));
}

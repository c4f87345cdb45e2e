//! A sample of all of the data, at a cost that does not grow with its size.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::added::hidden_folders;
use super::file::{RawFile, RawSyntax, RecordForm};
use super::joins::join_tables;
use super::packed::pack;
use super::reservoir::{Limit, Reservoir};
use super::visitor::{Cell, CellVisitor};
use crate::data::files::{DataSource, Location};
use crate::data::parquet::{ColumnTypes, RowReader};
use crate::data::parse::{AddedColumns, CHUNK_BYTES, Chunk, RangeReader, RecordSpan};
use crate::data::schema::DataLayout;
use crate::error::Result;
use crate::math::hash::combine;

/// How much text is read from plain files. Larger ones are read in ranges that are spread over them.
const PLAIN_BYTES: f64 = if cfg!(test) { (256 << 10) as f64 } else { (128 << 20) as f64 };
/// How much is read from files that can only be read from their start. It takes a few seconds to unzip.
const SEQUENTIAL_BYTES: f64 = 8.0 * PLAIN_BYTES;
/// How much of Parquet is decoded, and in how many runs of rows. Each run starts by decompressing a page of each column.
const PARQUET_BYTES: f64 = 2.0 * PLAIN_BYTES;
const PARQUET_RUNS: f64 = 64.0;
/// Of more files than this, not all are read. A command may take seconds to start.
const MAX_FILES: usize = 512;
const MAX_PIPED_FILES: usize = 16;

/// What `sample` went through.
#[derive(Debug)]
pub(crate) struct SampleSize {
    pub rows: u64,
    /// How many rows the data holds, estimated from its size where not all were read. Unknown for a pipe.
    pub total_rows: Option<u64>,
}

/// How much of a file was read.
struct FileCoverage {
    records: u64,
    /// The share of the file, if that is known.
    share: Option<f64>,
    /// The share of the whole sample's reading that it took.
    cost: f64,
    /// Whether it was read from its start, and not to its end.
    is_start_only: bool,
}

/// Gives `visit` each cell of a uniform sample of the rows, or of all if they are within the limit.
/// The rows keep their order, and are numbered from 0. The same files always give the same sample.
pub(crate) fn sample(
    source: &DataSource,
    layout: &DataLayout,
    limit: Limit,
    visit: impl FnMut(u64, Cell<'_>),
) -> Result<SampleSize> {
    let locations: Vec<Location> = source.locations(0)?.into_iter().map(|(location, _)| location).collect();
    let size =
        |location: &Location| location.path().and_then(|path| path.metadata().ok()).map_or(0, |it| it.len());
    let sizes: Vec<f64> = locations.iter().map(|location| size(location) as f64).collect();
    let total_bytes = sizes.iter().sum::<f64>().max(1.0);
    let most_files = if source.pipe_command.is_some() { MAX_PIPED_FILES } else { MAX_FILES };
    let least_allowance = 1.0 / locations.len().min(most_files) as f64;
    // The first and the last file come first, and then the others in a random order.
    let mut order: Vec<usize> = (0..locations.len()).collect();
    order.sort_by_key(|&number| (number != 0 && number + 1 != locations.len(), combine(0, number as u64)));

    let (mut reservoir, mut syntaxes) = (Reservoir::new(limit), BTreeMap::<usize, Arc<RawSyntax>>::new());
    let (mut cost, mut read_bytes, mut rows, mut has_warned) = (0.0, 0.0, Some(0.0), false);
    let (joins, mut types) = (join_tables(source)?, ColumnTypes::default());
    for number in order {
        if reservoir.is_full() && (cost >= 2.0 || syntaxes.len() >= 4 * most_files) {
            break;
        }
        let added = AddedColumns::new(&locations[number], &joins);
        let file = RawFile::open(source, layout, (&locations[number], number), added)?;
        file.compare_types(&mut types);
        syntaxes.insert(number, file.syntax.clone());
        let (bytes, allowance) = (sizes[number], least_allowance.max(sizes[number] / total_bytes));
        let coverage = match RangeReader::of(&file.records) {
            _ if let Some(reader) = &file.columns => read_runs(reader, number, allowance, &mut reservoir)?,
            Some(ranges)
                if bytes > (PLAIN_BYTES * allowance).max(2.0 * CHUNK_BYTES as f64)
                    && file.side_files.is_none() =>
            {
                read_ranges(&file, &ranges, number, allowance, &mut reservoir)?
            }
            _ => read_from_start(file, bytes, number, allowance, &mut reservoir)?,
        };
        if coverage.is_start_only && !std::mem::replace(&mut has_warned, true) {
            let location = &locations[number];
            log::info!(
                "{location} can only be read from its start, so its first {} rows stand for all",
                coverage.records
            );
        }
        let share = coverage.share.filter(|_| locations[number].is_file());
        rows = rows.zip(share).map(|(rows, share)| rows + coverage.records as f64 / share);
        (cost, read_bytes) = (cost + coverage.cost, read_bytes + bytes);
    }

    let is_whole = !reservoir.is_full() && rows == Some(reservoir.len() as f64);
    let mut visitor = CellVisitor::new(source.max_bad_rows, hidden_folders(&locations, layout), visit);
    for record in reservoir.into_records() {
        visitor.visit(&syntaxes[&record.place.0], &record.text, record.line)?;
    }
    let estimate = |rows: f64| (rows * total_bytes / f64::max(read_bytes, 1.0)).round() as u64;
    Ok(SampleSize {
        rows: visitor.rows,
        total_rows: if is_whole { Some(visitor.rows) } else { rows.map(estimate) },
    })
}

/// `allowance` is the file's share of the reading.
fn read_from_start(
    mut file: RawFile,
    stored_bytes: f64,
    number: usize,
    allowance: f64,
    reservoir: &mut Reservoir,
) -> Result<FileCoverage> {
    let most_bytes = SEQUENTIAL_BYTES * allowance;
    let (mut records, mut has_more, mut share) = (0, true, None);
    while has_more && (file.records.offset.bytes as f64) < most_bytes {
        // How much of the file will have been read, at the rate at which it has unzipped so far.
        let expected =
            share.map_or(1.0, |share: f64| (share * most_bytes / file.records.offset.bytes as f64).min(1.0));
        has_more = file.read_some(|text, line| {
            reservoir.offer((number, records), Some(line), text, expected);
            records += 1;
            Ok(())
        })?;
        let stored = file.records.input.stored_offset(file.records.offset.bytes);
        share = (stored > 0).then(|| (stored as f64 / stored_bytes).min(1.0));
    }
    let budget = if file.records.input.plain_file().is_some() { PLAIN_BYTES } else { SEQUENTIAL_BYTES };
    let cost = file.records.offset.bytes as f64 / budget;
    Ok(FileCoverage {
        records,
        share: if has_more { share } else { Some(1.0) },
        cost,
        is_start_only: has_more,
    })
}

/// Divides the file evenly, and reads one range in each part: at its start in the first, and at its end in the last.
fn read_ranges(
    file: &RawFile,
    ranges: &RangeReader,
    number: usize,
    allowance: f64,
    reservoir: &mut Reservoir,
) -> Result<FileCoverage> {
    let (first, length) = (file.records.offset, CHUNK_BYTES as u64);
    let bytes = ranges.file_bytes()?.saturating_sub(first.bytes);
    let count = ((PLAIN_BYTES * allowance) as u64 / length).max(2).min(bytes / length).max(1);
    let share = ((count * length) as f64 / bytes as f64).min(1.0);
    let (mut chunk, mut records) = (Chunk::default(), 0);
    for index in 0..count {
        let part = |index| first.bytes + (u128::from(bytes) * u128::from(index) / u128::from(count)) as u64;
        let mut whole = 0;
        if index == 0 {
            ranges.read(first, first.bytes + length, &mut chunk)?;
        } else {
            let room = part(index + 1) - part(index) - length;
            let start = part(index)
                + if index + 1 == count { room } else { combine(number as u64, index) % (room + 1) };
            if ranges.read_from_line(start, start + length, &mut chunk)?.is_none() {
                continue;
            }
            if matches!(file.syntax.form, RecordForm::Table(_)) {
                whole = first_whole_record(&chunk);
            }
        }
        for record in &chunk.records[whole..] {
            let text = &chunk.text[record.start..record.end];
            reservoir.offer((number, records), (index == 0).then_some(record.line), text, share);
            records += 1;
        }
    }
    Ok(FileCoverage {
        records,
        share: Some(share),
        cost: (count * length) as f64 / PLAIN_BYTES,
        is_start_only: false,
    })
}

/// Reads runs of a Parquet file's rows that are evenly spread, from its start to its end.
fn read_runs(
    reader: &RowReader,
    number: usize,
    allowance: f64,
    reservoir: &mut Reservoir,
) -> Result<FileCoverage> {
    let (rows, bytes) = (reader.file.rows(), reader.file.decoded_bytes(&reader.leaves));
    let runs = ((PARQUET_RUNS * allowance) as u64).max(2);
    let length = ((rows as f64 * PARQUET_BYTES * allowance / bytes) as u64).div_ceil(runs).max(1);
    let (runs, length) = if length < rows / runs { (runs, length) } else { (1, rows) };
    let share = if runs == 1 { 1.0 } else { (runs * length) as f64 / rows as f64 };
    let (mut record, mut records) = (Vec::new(), 0);
    for run in 0..runs {
        let mut start = (rows - length) / (runs - 1).max(1) * run;
        let run_end = start + length;
        while start < run_end {
            let (columns, end) = reader.read_slice(start, run_end)?;
            for row in start..end {
                if reservoir.wants((number, records), share) {
                    pack(&reader.file.leaves, &columns, (row - start) as usize, &mut record);
                    reservoir.offer((number, records), Some(row + 1), &record, share);
                }
                records += 1;
            }
            start = end;
        }
    }
    Ok(FileCoverage {
        records,
        share: Some(share),
        cost: share * bytes / PARQUET_BYTES,
        is_start_only: false,
    })
}

/// A range may begin inside a quoted cell with line breaks. The record that closes the cell has a quote too many.
fn first_whole_record(chunk: &Chunk) -> usize {
    let quotes = |text: &[u8]| text.iter().filter(|&&byte| byte == b'"').count();
    let is_unbalanced = |record: &RecordSpan| quotes(&chunk.text[record.start..record.end]) % 2 == 1;
    chunk.records.iter().position(is_unbalanced).map_or(0, |closing| closing + 1)
}

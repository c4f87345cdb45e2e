//! A check of the data against the net, before the first step.

use std::path::Path;

use crate::batch::Batch;
use crate::data::files::{DataSource, Input, Location, SidePaths};
use crate::data::message::quoted;
use crate::data::parquet::{ColumnTypes, ParquetFile};
use crate::data::parse::{
    AddedColumns, Chunk, FileParser, ParseScratch, ReadStatus, Records, SideFiles, clear,
};
use crate::data::raw::join_tables;
use crate::data::schema::Schema;
use crate::error::{Error, Result};

const CHECKED_ROWS: usize = 4096;

/// Parses the first rows of the first file that has some, so that a wrong layout shows before training.
/// Standard input and named pipes are left alone.
pub(crate) fn check_layout(schema: &Schema, source: &DataSource, trainer: usize) -> Result<()> {
    let locations = source.locations(trainer)?.into_iter().map(|(location, _)| location);
    let locations: Vec<Location> = locations.filter(Location::is_file).collect();
    let (joins, mut has_checked_footers) = (join_tables(source)?, false);
    for location in &locations {
        let mut records = Records::new(Input::open(location, source.pipe_command.as_deref())?);
        let (mut chunk, mut scratch, mut batch) =
            (Chunk::default(), ParseScratch::default(), Batch::default());
        let added = AddedColumns::new(location, &joins);
        let parser = if let Some(file) = ParquetFile::open(&records.input)? {
            if !std::mem::replace(&mut has_checked_footers, true) {
                check_footers(schema, source, &locations)?;
            }
            let (parser, reader) = FileParser::of_parquet(schema, file, &added, &records.input.origin)?;
            let (columns, end) = reader.read_slice(0, reader.file.rows())?;
            chunk.set_rows(0..end, columns);
            parser
        } else {
            let Some(parser) = FileParser::open(schema, &mut records, &added)? else { continue };
            while records.next(&mut chunk)? == ReadStatus::More && chunk.records.is_empty() {}
            parser
        };
        let (mut absent, mut faults, mut first_fault) = (None::<Vec<String>>, 0, None);
        chunk.records.truncate(CHECKED_ROWS);
        let mut side_files =
            location.path().map_or(Ok(None), |path| open_side_files(path, schema, &parser))?;
        let mut rewritten = Vec::new();
        parser.prepare(&chunk, 0..chunk.records.len(), &mut scratch);
        for (index, record) in chunk.records.iter().enumerate() {
            clear(&mut batch, schema);
            let pushed = match side_files.as_mut().map(|files| files.values(record.number)).transpose()? {
                None => parser.push_record(&chunk, index, &mut scratch, &mut batch),
                Some(values) => values
                    .insert(&chunk.text[record.start..record.end], None, &mut rewritten)
                    .and_then(|()| parser.push(&rewritten, rewritten.len(), &mut scratch, &mut batch)),
            };
            match pushed {
                Ok(()) => {
                    let absent = absent.get_or_insert_with(|| parser.absent(&scratch).cloned().collect());
                    absent.retain(|name| parser.absent(&scratch).any(|other| other == name));
                }
                Err(fault) => {
                    faults += 1;
                    first_fault.get_or_insert((record.line, fault));
                }
            }
        }
        let origin = &records.input.origin;
        // With no good row at all, the layout is wrong, and skipping rows will not help.
        if let Some((line, fault)) =
            first_fault.filter(|_| faults > source.max_bad_rows || (absent.is_none() && faults > 10))
        {
            let advice = match source.max_bad_rows {
                _ if absent.is_none() => String::new(),
                0 => " (--max-bad-rows N skips up to N bad rows)".into(),
                most => format!(" (the first of more bad rows than --max-bad-rows {most})"),
            };
            let unit = parser.line_word();
            return Err(origin.explain(Error::input(format!("{origin}, {unit} {line}: {fault}{advice}"))));
        }
        if let Some(absent) = absent {
            if !absent.is_empty() {
                let names: Vec<String> = absent.iter().map(|name| quoted(name.as_bytes())).collect();
                let (rows, names) = (chunk.records.len(), names.join(", "));
                log::warn!("the first {rows} rows of {origin} lack {names}; check the names in the net");
            }
            break;
        }
    }
    Ok(())
}

/// Reads every footer, so that no missing column, changed type or unfinished file waits until it is reached.
fn check_footers(schema: &Schema, source: &DataSource, locations: &[Location]) -> Result<()> {
    let (joins, mut types) = (join_tables(source)?, ColumnTypes::default());
    for location in locations {
        let input = Input::open(location, None)?;
        let Some(file) = ParquetFile::open(&input)? else { continue };
        let added = AddedColumns::new(location, &joins);
        let (_, reader) = FileParser::of_parquet(schema, file, &added, &input.origin)?;
        types.check(&reader.file, &reader.leaves)?;
        reader.leaves.iter().for_each(|&leaf| types.warn(&reader.file, leaf));
    }
    Ok(())
}

/// Also warns of weights that would be ignored, since other trainers load them without being asked.
fn open_side_files(path: &Path, schema: &Schema, parser: &FileParser) -> Result<Option<SideFiles>> {
    let (paths, has_side_files) = (SidePaths::beside(path), schema.layout.has_side_files());
    if let Some(weights) = paths.weights.as_ref().filter(|_| !(has_side_files && parser.reads("weight"))) {
        let why = if has_side_files {
            "the net does not read the column weight"
        } else {
            "side files need format=libsvm and reading=2"
        };
        log::warn!("{} is not used: {why}", weights.display());
    }
    if has_side_files && parser.reads_side_files() { SideFiles::open(&paths) } else { Ok(None) }
}

//! A check of the data against the net, before the first step.

use crate::batch::Batch;
use crate::data::files::{DataSource, Input};
use crate::data::message::quoted;
use crate::data::parse::{Chunk, FileParser, ParseScratch, ReadStatus, Records, clear};
use crate::data::schema::Schema;
use crate::error::{Error, Result};

/// Parses the first rows of the first file that has some, so that a wrong layout shows before training.
/// Standard input and named pipes are left alone.
pub(crate) fn check_layout(schema: &Schema, source: &DataSource, trainer: usize) -> Result<()> {
    for (location, _) in source.locations(trainer)?.into_iter().filter(|(location, _)| location.is_file()) {
        let mut records = Records::new(Input::open(&location, source.pipe_command.as_deref())?);
        let Some(parser) = FileParser::open(schema, &mut records)? else { continue };
        let (mut chunk, mut scratch, mut batch) =
            (Chunk::default(), ParseScratch::default(), Batch::default());
        while records.next(&mut chunk)? == ReadStatus::More && chunk.records.is_empty() {}
        let (mut absent, mut faults, mut first_fault) = (None::<Vec<String>>, 0, None);
        scratch.prepare(&chunk.text);
        for record in &chunk.records {
            clear(&mut batch, schema);
            let (text, length) = (&chunk.text[record.start..], record.end - record.start);
            match parser.push(text, length, &mut scratch, &mut batch) {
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
            return Err(origin.explain(Error::input(format!("{origin}, line {line}: {fault}{advice}"))));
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

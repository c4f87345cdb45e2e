//! What the first lines of a file show: whether it is text, its table, and the marks in its numbers.

use std::collections::BTreeSet;

use super::added::{AddedColumns, Additions};
use super::cells::{CellSplitter, SplitRow};
use super::encoder::Encoder;
use super::header::{TableLayout, first_records, has_column, places_of, unwanted_labels};
use super::row::ELSEWHERE;
use crate::data::cell::{NumberStyle, guess_number_style, shows_decimal_comma};
use crate::data::schema::Schema;
use crate::error::{Error, Result};

pub(super) struct FoundTable {
    /// Asks only for those optional weights that the rows have.
    pub encoder: Encoder,
    pub table: TableLayout,
    pub additions: Additions,
}

/// The optional weights that rows with these columns of their own do not have.
pub(super) fn lacking_weights(schema: &Schema, names: &[String], added: &AddedColumns) -> Vec<String> {
    let mut weights = schema.optional_weights();
    weights.retain(|column| !has_column(names, column) && !added.has(column));
    weights
}

impl FoundTable {
    pub fn find(schema: &Schema, head: &[u8], added: &AddedColumns) -> Result<Self> {
        let find = |lacking: &[String]| {
            let encoder = Encoder::new(schema, lacking);
            let optional = unwanted_labels(&[&schema.label_columns, lacking].concat(), &encoder.columns);
            if added.is_empty() {
                let table = TableLayout::find(head, &schema.layout, &encoder.columns, &optional)?;
                return Ok(Self { encoder, table, additions: Additions::default() });
            }
            let mut table = added.find_table(head, &schema.layout, &encoder.columns, &optional)?;
            let additions = added.plan(&encoder.columns, Some(&table.names))?;
            table.places = additions.places(places_of(&table.names, &additions.own_names(), table.source())?);
            Ok(Self { encoder, table, additions })
        };
        let weights = schema.optional_weights();
        let found = find(&weights)?;
        if weights.is_empty() { Ok(found) } else { find(&lacking_weights(schema, &found.table.names, added)) }
    }

    /// The places of the cells that hold one number each.
    fn number_places(&self) -> Vec<usize> {
        let places = self.encoder.number_columns().into_iter().map(|column| self.table.places[column]);
        places.filter(|&place| place != ELSEWHERE).collect()
    }

    fn shown_style(&self, head: &[u8]) -> NumberStyle {
        let (table, places, mut cells) = (&self.table, self.number_places(), CellSplitter::default());
        let mut texts = vec![BTreeSet::new(); places.len()];
        for (record, _) in first_records(&head[table.start..], table.quoting) {
            _ = table.split(&mut cells, record, record.len(), |row| {
                for (&place, texts) in places.iter().zip(&mut texts) {
                    texts.insert(String::from_utf8_lossy(row.cell(place)).into_owned());
                }
                Ok(())
            });
        }
        guess_number_style(texts.iter().map(|texts| texts.iter().map(String::as_str)))
    }

    /// No row could tell that its `1.234` is not the fraction that the net takes it for, but the file can.
    pub fn check_points(&self, head: &[u8]) -> Result<()> {
        let may_be_foreign =
            self.table.quoting.separator.as_bytes() != b"," && head.contains(&b',') && head.contains(&b'.');
        if may_be_foreign
            && !self.number_places().is_empty()
            && self.shown_style(head).thousands_mark() == Some('.')
        {
            return Err(Error::input(
                "its numbers have decimal commas and points between thousands, but the net reads 1.234 as a fraction; \
                 write plain numbers with a decimal point, or train with data(thousands=\".\")",
            ));
        }
        Ok(())
    }

    /// The first reading takes a file's commas for decimal if a number among its first rows shows that they are.
    pub fn shows_decimal_commas(&self, head: &[u8]) -> bool {
        let (table, places, mut cells) = (&self.table, self.number_places(), CellSplitter::default());
        let shown = |row: SplitRow<'_>| Ok(places.iter().any(|&place| shows_decimal_comma(row.cell(place))));
        let rows = &head[table.start..];
        table.quoting.separator.as_bytes() != b","
            && rows.contains(&b',')
            && first_records(rows, table.quoting)
                .any(|(record, _)| table.split(&mut cells, record, record.len(), shown) == Ok(true))
    }
}

/// The marks of numbers that the first rows of a table show, in the columns that are read as numbers.
pub(in crate::data) fn shown_number_style(
    schema: &Schema,
    head: &[u8],
    added: &AddedColumns,
) -> Option<NumberStyle> {
    let found = schema.layout.format.is_table().then(|| FoundTable::find(schema, head, added).ok())??;
    Some(found.shown_style(head))
}

/// Refuses what is plainly not text, since its bytes would otherwise pass for ids.
pub(crate) fn check_text(head: &[u8]) -> Result<()> {
    const KNOWN: [(&[u8], &str); 4] = [
        (b"PK\x03\x04", "a zip archive or a workbook"),
        (b"\x28\xb5\x2f\xfd", "compressed twice, once with zstd"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"BZh91AY", "compressed with bzip2"),
    ];
    if head.starts_with(b"PAR1\x15") {
        return Err(Error::input(
            "it is a Parquet file, which is read from its end; name the file itself, with no pipe or compression around it",
        ));
    }
    match KNOWN.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some((_, kind)) => {
            Err(Error::input(format!("it is {kind}; save it as text, or convert it with --pipe-command")))
        }
        None if head.contains(&0) => Err(Error::input(
            "it holds zero bytes, so it is binary, or UTF-16 without a byte-order mark; save it as UTF-8, or convert it with --pipe-command",
        )),
        None => Ok(()),
    }
}

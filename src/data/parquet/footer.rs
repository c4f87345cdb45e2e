//! A file's footer and its pages, as the `parquet` crate reads them.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Encoding as FileEncoding;
use parquet::column::page::{Page as FilePage, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::fault::Fault;
use super::guard::guarded;
use super::leaf::{Leaf, Levels};
use super::page::{ChunkSize, Encoding, Page, PageKind};
use super::schema;
use crate::data::files::read_at;

pub(super) struct Footer {
    file: Arc<SharedFile>,
    metadata: ParquetMetaData,
}

impl Footer {
    pub fn read(file: &File, place: &Arc<str>) -> Result<(Self, Vec<Leaf>), Fault> {
        guarded(place, || {
            let file = SharedFile { bytes: file.metadata()?.len(), file: Arc::new(file.try_clone()?) };
            let options = ParquetMetaDataOptions::new()
                .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
                .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
                .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
            let reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
            let metadata = reader.parse_and_finish(&file)?;
            let leaves = schema::leaves(metadata.file_metadata().schema());
            if metadata.row_groups().iter().any(|group| group.num_columns() != leaves.len()) {
                return Err(ParquetError::General("a row group does not fit the schema".into()));
            }
            Ok((Self { file: Arc::new(file), metadata }, leaves))
        })
    }

    pub fn group_rows(&self) -> Vec<i64> {
        self.metadata.row_groups().iter().map(|group| group.num_rows()).collect()
    }

    pub fn size(&self, group: usize, leaf: usize) -> ChunkSize {
        let chunk = self.metadata.row_group(group).column(leaf);
        let [values, uncompressed_bytes] =
            [chunk.num_values(), chunk.uncompressed_size()].map(|count| count.max(0) as u64);
        ChunkSize { values, uncompressed_bytes }
    }

    pub fn pages(&self, group: usize, leaf: usize, levels: Levels, place: &Arc<str>) -> Result<Pages, Fault> {
        let group = self.metadata.row_group(group);
        let open = || SerializedPageReader::new(self.file.clone(), group.column(leaf), 0, None);
        Ok(Pages { reader: guarded(place, open)?, levels, place: place.clone() })
    }
}

/// The pages of one column in one row group.
pub(super) struct Pages {
    reader: SerializedPageReader<SharedFile>,
    levels: Levels,
    place: Arc<str>,
}

impl Pages {
    /// Passes over data pages that lie wholly within `skipped` entries, and takes them off that number.
    pub fn next_page(&mut self, skipped: &mut u64) -> Result<Option<Page>, Fault> {
        let page = guarded(&self.place, || {
            while *skipped > 0
                && let Some(next) = self.reader.peek_next_page()?.filter(|next| !next.is_dict)
                && let Some(count) = next.num_levels.filter(|&count| (count as u64) < *skipped)
            {
                self.reader.skip_next_page()?;
                *skipped -= count as u64;
            }
            self.reader.get_next_page()
        })?;
        let (bytes, count, kind) = match page {
            None => return Ok(None),
            Some(FilePage::DictionaryPage { buf, num_values, .. }) => (buf, num_values, PageKind::Dictionary),
            Some(FilePage::DataPage {
                buf,
                num_values,
                encoding,
                def_level_encoding,
                rep_level_encoding,
                ..
            }) => {
                let levels = [
                    (self.levels.definition, def_level_encoding),
                    (self.levels.repetition, rep_level_encoding),
                ];
                if let Some((_, other)) = levels.iter().find(|it| it.0 > 0 && it.1 != FileEncoding::RLE) {
                    return Err(Fault::Unsupported(format!("levels in the encoding {other}")));
                }
                (buf, num_values, PageKind::Data { encoding: known(encoding)?, level_bytes: None })
            }
            Some(FilePage::DataPageV2 {
                buf,
                num_values,
                encoding,
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            }) => {
                let level_bytes = Some([rep_levels_byte_len as usize, def_levels_byte_len as usize]);
                (buf, num_values, PageKind::Data { encoding: known(encoding)?, level_bytes })
            }
        };
        Ok(Some(Page { bytes: bytes.into(), count: count as usize, kind }))
    }
}

fn known(encoding: FileEncoding) -> Result<Encoding, Fault> {
    Ok(match encoding {
        FileEncoding::PLAIN => Encoding::Plain,
        FileEncoding::PLAIN_DICTIONARY | FileEncoding::RLE_DICTIONARY => Encoding::Dictionary,
        FileEncoding::RLE => Encoding::RunLength,
        FileEncoding::DELTA_BINARY_PACKED => Encoding::DeltaIntegers,
        FileEncoding::DELTA_LENGTH_BYTE_ARRAY => Encoding::DeltaLengths,
        FileEncoding::DELTA_BYTE_ARRAY => Encoding::DeltaPrefixes,
        FileEncoding::BYTE_STREAM_SPLIT => Encoding::ByteStreams,
        other => return Err(Fault::Unsupported(format!("the encoding {other}"))),
    })
}

/// The crate's own reader of a `File` seeks, so threads could not share it.
struct SharedFile {
    file: Arc<File>,
    bytes: u64,
}

struct FileFrom {
    file: Arc<File>,
    offset: u64,
}

impl Read for FileFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_at(&self.file, buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.bytes
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<FileFrom>;

    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        const PAGE_HEADER_BYTES: usize = 512;
        Ok(BufReader::with_capacity(PAGE_HEADER_BYTES, FileFrom { file: self.file.clone(), offset }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length as u64 > self.bytes.saturating_sub(offset) {
            return Err(ParquetError::EOF("a page ends after the file does".into()));
        }
        let mut bytes = vec![0; length];
        FileFrom { file: self.file.clone(), offset }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

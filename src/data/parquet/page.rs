//! A page after it is decompressed, and before it is decoded.

pub(super) struct Page {
    pub bytes: Vec<u8>,
    /// Its values, and in a data page its nulls and empty lists too.
    pub count: usize,
    pub kind: PageKind,
}

pub(super) enum PageKind {
    Dictionary,
    /// Version 2 gives the bytes of its repetition and definition levels. In version 1, each starts with its length.
    Data {
        encoding: Encoding,
        level_bytes: Option<[usize; 2]>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Encoding {
    Plain,
    Dictionary,
    RunLength,
    DeltaIntegers,
    DeltaLengths,
    DeltaPrefixes,
    ByteStreams,
}

/// What the footer says of one column in one row group.
#[derive(Clone, Copy)]
pub(super) struct ChunkSize {
    pub values: u64,
    pub uncompressed_bytes: u64,
}

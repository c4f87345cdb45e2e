//! Writes a net for a data file.

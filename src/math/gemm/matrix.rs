//! Views of row-major matrices.

use std::marker::PhantomData;
use std::ops::Range;

/// A view without a lifetime, so that threads can write side by side into one matrix.
///
/// It lives only within a call that borrows the floats. The call's `Grid` gives each task its own part
/// of an output, and nothing writes through the view of an input.
#[derive(Clone, Copy)]
pub(super) struct Raw {
    first: *mut f32,
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}

// SAFETY: see above.
unsafe impl Send for Raw {}
// SAFETY: see above.
unsafe impl Sync for Raw {}

impl Raw {
    #[inline(always)]
    pub fn new(first: *mut f32, len: usize, rows: usize, columns: usize) -> Self {
        assert_eq!(rows.checked_mul(columns), Some(len), "the floats do not fill {rows} rows of {columns}");
        Self { first, rows, columns, stride: columns }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut f32 {
        self.first.wrapping_add(row.wrapping_mul(self.stride).wrapping_add(column))
    }

    #[inline(always)]
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        assert!(columns.start <= columns.end && columns.end <= self.columns);
        Self { first: self.at(rows.start, columns.start), rows: rows.len(), columns: columns.len(), ..self }
    }

    #[inline(always)]
    pub fn rows(self, rows: Range<usize>) -> Self {
        self.part(rows, 0..self.columns)
    }

    /// The only row, any number of times.
    pub fn repeated(self, rows: usize) -> Self {
        assert_eq!(self.rows, 1);
        Self { rows, stride: 0, ..self }
    }

    /// The same floats as one long row, if no gap lies between the rows.
    #[inline(always)]
    pub fn joined(self) -> Option<Self> {
        (self.stride == self.columns).then_some(Self { rows: 1, columns: self.rows * self.columns, ..self })
    }

    /// # Safety
    /// The row exists, and nothing writes to it while the slice lives.
    #[inline(always)]
    pub unsafe fn row<'a>(self, row: usize) -> &'a [f32] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.at(row, 0), self.columns) }
    }

    /// # Safety
    /// The row exists, is this task's to write, and is not otherwise used while the slice lives.
    #[inline(always)]
    pub unsafe fn row_mut<'a>(self, row: usize) -> &'a mut [f32] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.at(row, 0), self.columns) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a>(Raw, PhantomData<&'a [f32]>);

impl<'a> Matrix<'a> {
    pub(crate) fn new(values: &'a [f32], rows: usize, columns: usize) -> Self {
        Self(Raw::new(values.as_ptr().cast_mut(), values.len(), rows, columns), PhantomData)
    }

    pub(crate) fn columns(self, range: Range<usize>) -> Self {
        Self(self.0.part(0..self.0.rows, range), PhantomData)
    }

    pub(super) fn raw(self) -> Raw {
        self.0
    }
}

pub(crate) struct MatrixMut<'a>(Raw, PhantomData<&'a mut [f32]>);

impl<'a> MatrixMut<'a> {
    pub(crate) fn new(values: &'a mut [f32], rows: usize, columns: usize) -> Self {
        Self(Raw::new(values.as_mut_ptr(), values.len(), rows, columns), PhantomData)
    }

    pub(crate) fn columns(self, range: Range<usize>) -> Self {
        Self(self.0.part(0..self.0.rows, range), PhantomData)
    }

    pub(super) fn raw(self) -> Raw {
        self.0
    }
}

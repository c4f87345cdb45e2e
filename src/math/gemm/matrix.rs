//! Views of row-major matrices. Each borrows its floats, and no method widens one.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

/// `rows` runs of `columns` floats, `stride` apart, borrowed like a `&'a [T]`.
pub(crate) struct View<'a, T> {
    first: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    borrow: PhantomData<&'a T>,
}

/// Only read.
pub(crate) type Matrix<'a> = View<'a, f32>;
/// Read and written, by one thread.
pub(super) type Cells<'a> = View<'a, Cell<f32>>;
/// Either of those, without the right to write.
pub(super) type Addresses<'a> = View<'a, *const f32>;

// SAFETY: it stands for a `&[f32]`.
unsafe impl Send for Matrix<'_> {}
// SAFETY: it stands for a `&[f32]`.
unsafe impl Sync for Matrix<'_> {}

impl<T> Copy for View<'_, T> {}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T> View<'a, T> {
    /// # Safety
    /// For `'a`, the floats may be used as `T` allows.
    #[inline(always)]
    pub(super) unsafe fn from_raw(first: *mut f32, [rows, columns]: [usize; 2], stride: usize) -> Self {
        Self { first, rows, columns, stride, borrow: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn shape(self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    #[inline(always)]
    pub(super) fn at(self, row: usize, column: usize) -> *mut f32 {
        self.first.wrapping_add(row.wrapping_mul(self.stride).wrapping_add(column))
    }

    #[inline(always)]
    pub(super) fn part(self, rows: &Range<usize>, columns: &Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        assert!(columns.start <= columns.end && columns.end <= self.columns);
        Self { first: self.at(rows.start, columns.start), rows: rows.len(), columns: columns.len(), ..self }
    }

    #[inline(always)]
    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        self.part(&rows, &(0..self.columns))
    }

    #[inline(always)]
    pub(crate) fn columns(self, columns: Range<usize>) -> Self {
        self.part(&(0..self.rows), &columns)
    }

    /// The same floats as one long row, if no gap lies between the rows.
    #[inline(always)]
    pub(super) fn joined(self) -> Option<Self> {
        (self.stride == self.columns).then_some(Self { rows: 1, columns: self.rows * self.columns, ..self })
    }

    #[inline(always)]
    pub(super) fn addresses(self) -> Addresses<'a> {
        // SAFETY: the same floats, with fewer rights.
        unsafe { View::from_raw(self.first, self.shape(), self.stride) }
    }
}

impl<'a> Matrix<'a> {
    #[inline(always)]
    pub(crate) fn new(values: &'a [f32], rows: usize, columns: usize) -> Self {
        assert_eq!(rows.checked_mul(columns), Some(values.len()), "not {rows} rows of {columns}");
        // SAFETY: the borrowed floats fill this shape.
        unsafe { Self::from_raw(values.as_ptr().cast_mut(), [rows, columns], columns) }
    }

    /// Whether both are views of the same floats.
    pub(crate) fn is_same(self, other: Self) -> bool {
        (self.first, self.shape(), self.stride) == (other.first, other.shape(), other.stride)
    }

    /// One row, any number of times.
    pub(super) fn repeated(row: &'a [f32], rows: usize) -> Self {
        Self { rows, stride: 0, ..Self::new(row, 1, row.len()) }
    }

    #[inline(always)]
    pub(crate) fn row(self, row: usize) -> &'a [f32] {
        assert!(row < self.rows);
        // SAFETY: the row lies within the borrowed floats.
        unsafe { std::slice::from_raw_parts(self.at(row, 0), self.columns) }
    }
}

/// The only view of its floats, so another thread may take it.
pub(crate) struct MatrixMut<'a>(Cells<'a>);

// SAFETY: it stands for a `&mut [f32]`.
unsafe impl Send for MatrixMut<'_> {}

impl<'a> MatrixMut<'a> {
    #[inline(always)]
    pub(crate) fn new(values: &'a mut [f32], rows: usize, columns: usize) -> Self {
        let shape = Matrix::new(values, rows, columns).shape();
        // SAFETY: the floats fill this shape, and are borrowed exclusively.
        Self(unsafe { View::from_raw(values.as_mut_ptr(), shape, columns) })
    }

    pub(crate) fn columns(self, range: Range<usize>) -> Self {
        Self(self.0.columns(range))
    }

    /// The first `count` columns to read, and the others to write.
    pub(crate) fn split_columns(mut self, count: usize) -> (Matrix<'a>, Self) {
        let Self(first) = self.split_off_columns(count);
        // SAFETY: the one view that could write these floats is given up.
        (unsafe { Matrix::from_raw(first.first, first.shape(), first.stride) }, self)
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        self.0.shape()
    }

    pub(super) fn split_off_rows(&mut self, count: usize) -> Self {
        let rest = self.0.rows(count..self.0.rows);
        Self(std::mem::replace(&mut self.0, rest).rows(0..count))
    }

    pub(super) fn split_off_columns(&mut self, count: usize) -> Self {
        let rest = self.0.columns(count..self.0.columns);
        Self(std::mem::replace(&mut self.0, rest).columns(0..count))
    }

    pub(super) fn into_cells(self) -> Cells<'a> {
        self.0
    }
}

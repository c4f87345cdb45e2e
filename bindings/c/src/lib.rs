//! The functions of `sculler.h`, which documents them.
//!
//! The caller vouches that each pointer is null, or is valid as the header describes it.

#![allow(clippy::missing_safety_doc, reason = "the one condition is stated above")]

mod shared;

use std::ffi::{CStr, CString, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::{ptr, slice};

use shared::{RowForm, Scores, SharedModel, c_text};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sculler_open(
    path: *const c_char,
    targets: *const c_char,
    columns: *const c_char,
    error: Option<&mut *mut c_char>,
) -> Option<Box<SharedModel>> {
    guarded(error, || {
        let text = |text: *const c_char, name| {
            // SAFETY: it is not null, so it is a C string.
            let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
            text.to_str().map_err(|_| format!("`{name}` is not UTF-8"))
        };
        SharedModel::open(text(path, "path")?, text(targets, "targets")?, text(columns, "columns")?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn sculler_close(model: Option<Box<SharedModel>>) {
    guarded(None, || {
        drop(model);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn sculler_width(model: Option<&SharedModel>) -> usize {
    model.map_or(0, |model| model.width)
}

#[unsafe(no_mangle)]
pub extern "C" fn sculler_metadata(model: Option<&SharedModel>) -> *const c_char {
    model.map_or(ptr::null(), |model| model.metadata.as_ptr())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sculler_score_lines(
    model: Option<&SharedModel>,
    text: *const u8,
    length: usize,
    error: Option<&mut *mut c_char>,
) -> Option<Box<Scores>> {
    // SAFETY: the conditions are this function's own.
    guarded(error, || unsafe { score(model, text, length, RowForm::Line) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sculler_score_json(
    model: Option<&SharedModel>,
    text: *const u8,
    length: usize,
    error: Option<&mut *mut c_char>,
) -> Option<Box<Scores>> {
    // SAFETY: the conditions are this function's own.
    guarded(error, || unsafe { score(model, text, length, RowForm::Json) })
}

#[unsafe(no_mangle)]
pub extern "C" fn sculler_rows(scores: Option<&Scores>) -> usize {
    scores.map_or(0, |scores| scores.rows)
}

#[unsafe(no_mangle)]
pub extern "C" fn sculler_values(scores: Option<&Scores>) -> *const f32 {
    scores.map_or(ptr::null(), |scores| scores.values.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn sculler_warnings(scores: Option<&Scores>) -> *const c_char {
    scores.map_or(ptr::null(), |scores| scores.warnings.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn sculler_free_scores(_: Option<Box<Scores>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sculler_free_error(error: *mut c_char) {
    if !error.is_null() {
        // SAFETY: `guarded` made it with `into_raw`.
        drop(unsafe { CString::from_raw(error) });
    }
}

unsafe fn score(
    model: Option<&SharedModel>,
    text: *const u8,
    length: usize,
    form: RowForm,
) -> Result<Scores, String> {
    let text = match (text.is_null(), length) {
        (_, 0) => &[],
        (true, _) => return Err("`text` is NULL".into()),
        // SAFETY: it is not null, so it points to `length` bytes.
        (false, _) => unsafe { slice::from_raw_parts(text, length) },
    };
    model.ok_or("`model` is NULL")?.score(text, form)
}

/// Turns an error or a panic into a message for the caller.
fn guarded<T>(error: Option<&mut *mut c_char>, call: impl FnOnce() -> Result<T, String>) -> Option<Box<T>> {
    // What a panic leaves half changed is dropped as it unwinds: see `SharedModel::score`.
    let outcome = panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("a bug in sculler stopped this call: {}", text.unwrap_or("no message")))
    });
    if let Some(error) = error {
        *error = outcome.as_ref().err().map_or(ptr::null_mut(), |message| c_text(message).into_raw());
    }
    outcome.ok().map(Box::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(call: impl FnOnce(Option<&mut *mut c_char>) -> bool) -> String {
        let mut error = ptr::null_mut();
        assert!(!call(Some(&mut error)) && !error.is_null());
        // SAFETY: `guarded` made it with `into_raw`.
        unsafe { CString::from_raw(error) }.into_string().unwrap()
    }

    #[test]
    fn a_panic_becomes_a_message() {
        let text = message(|error| guarded::<()>(error, || panic!("a\0{}", 1)).is_some());
        assert_eq!(text, "a bug in sculler stopped this call: a 1");
    }

    #[test]
    fn null_pointers_are_errors() {
        let null = ptr::null();
        // SAFETY: each pointer may be null.
        unsafe {
            assert!(message(|error| sculler_open(null, null, null, error).is_some()).contains("path"));
            assert!(
                message(|error| sculler_score_json(None, ptr::null(), 1, error).is_some()).contains("text")
            );
            assert!(
                message(|error| sculler_score_lines(None, ptr::null(), 0, error).is_some()).contains("model")
            );
        }
    }
}

//! Calls into the `parquet` crate, which may panic on a damaged file.

use std::cell::RefCell;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use parquet::errors::ParquetError;

use super::fault::Fault;

thread_local! {
    /// The file and column that this thread is reading within the crate.
    static PLACE: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
}

/// A panic becomes a fault. In a build that cannot unwind, it ends the process as that fault would have.
pub(super) fn guarded<T>(
    place: &Arc<str>,
    call: impl FnOnce() -> Result<T, ParquetError>,
) -> Result<T, Fault> {
    static HOOK: Once = Once::new();
    HOOK.call_once(set_hook);
    PLACE.set(Some(place.clone()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    PLACE.set(None);
    outcome.map_err(|_| undecodable())?.map_err(|error| match error {
        ParquetError::NYI(what) => Fault::Unsupported(what),
        // The crate has no kind of error for a codec that is not built in.
        ParquetError::General(problem) if problem.ends_with("brotli") => {
            Fault::Unsupported("the codec Brotli".into())
        }
        ParquetError::General(problem) | ParquetError::EOF(problem) => Fault::Damaged(problem),
        ParquetError::External(cause) => Fault::Damaged(cause.to_string()),
        other => Fault::Damaged(other.to_string()),
    })
}

fn set_hook() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| match PLACE.try_with(RefCell::take).ok().flatten() {
        None => usual(info),
        Some(place) if cfg!(panic = "abort") => {
            _ = writeln!(io::stderr(), "error: {}", undecodable().at(&place));
            std::process::exit(2);
        }
        Some(_) => {}
    }));
}

fn undecodable() -> Fault {
    Fault::damaged("its structure makes no sense")
}

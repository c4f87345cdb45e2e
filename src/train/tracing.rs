//! The thread pool of a training process, and `--trace`.

use std::env;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::os::AtomicFile;
use crate::team::{Team, Trace};

/// Set to anything, it makes one thread run the tasks of all `--threads`: see `Team::modelled`.
const MODEL_VARIABLE: &str = "SCULLER_TRACE_ON_ONE_THREAD";

/// Calls `work` with a team. The trace is written also if that fails, and its path is tried before it starts.
pub(super) fn with_team<T>(
    threads: usize,
    trace_path: Option<&Path>,
    work: impl FnOnce(Team) -> Result<T>,
) -> Result<T> {
    let Some(path) = trace_path else { return work(Team::new(threads)) };
    let explain = |error: io::Error| format!("cannot write the trace to {}: {error}", path.display());
    let mut file = AtomicFile::create(path).map_err(|error| Error::input(explain(error)))?;
    let team =
        if env::var_os(MODEL_VARIABLE).is_some() { Team::modelled(threads) } else { Team::new(threads) };
    let (trace, threads) = (Arc::<Trace>::default(), team.threads());
    let outcome = work(team.with_trace(Arc::clone(&trace)));
    // The job's own result matters more than its trace.
    if let Err(error) = trace.write(&mut file, threads).and_then(|()| file.commit()) {
        log::warn!("{}", explain(error));
    }
    outcome
}

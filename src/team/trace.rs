//! A record of what each thread did, in the Trace Event format. tools/bench/replay.py reads it too.

use std::cell::Cell;
use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// Recording ends at either limit.
const MAX_STEPS: u64 = 250;
const MAX_EVENTS: usize = 500_000;

thread_local! {
    static TASK_NAME: Cell<&'static str> = const { Cell::new("") };
}

/// Names the running task or job in a trace. Otherwise it has the name of the file that started it.
pub(crate) fn name_task(name: &'static str) {
    TASK_NAME.set(name);
}

#[derive(Clone, Copy)]
pub(super) enum SpanKind {
    /// The start of a training step. Its id is the step's number.
    Step,
    /// A parallel loop, on its caller's thread, and one of its tasks. They have the same id.
    Loop,
    Task,
    /// A background job is queued, runs, and is waited for. They have the same id.
    Spawn,
    Job,
    Wait,
}

struct TraceEvent {
    kind: SpanKind,
    id: u64,
    name: &'static str,
    thread: u64,
    times: [Instant; 2],
}

#[derive(Default)]
pub(crate) struct Trace {
    events: Mutex<Vec<TraceEvent>>,
    is_over: AtomicBool,
    steps: AtomicU64,
    ids: AtomicU64,
}

impl Trace {
    pub(super) fn is_recording(&self) -> bool {
        !self.is_over.load(Relaxed)
    }

    pub(super) fn new_id(&self) -> u64 {
        self.ids.fetch_add(1, Relaxed)
    }

    pub(super) fn mark_step(&self) {
        let step = self.steps.fetch_add(1, Relaxed);
        drop(self.span(SpanKind::Step, step, "step"));
        self.is_over.fetch_or(step >= MAX_STEPS, Relaxed);
    }

    /// Records the time until the result is dropped.
    pub(super) fn span(&self, kind: SpanKind, id: u64, name: &'static str) -> TraceSpan<'_> {
        TraceSpan { trace: self, kind, id, outer_name: TASK_NAME.replace(name), began: Instant::now() }
    }

    pub(crate) fn write(&self, out: &mut dyn Write, threads: usize) -> io::Result<()> {
        let events = self.events.lock().unwrap_or_else(PoisonError::into_inner);
        let origin = events.iter().map(|event| event.times[0]).min().unwrap_or_else(Instant::now);
        write!(out, r#"{{"otherData":{{"threads":{threads}}},"traceEvents":["#)?;
        for (index, TraceEvent { kind, id, name, thread, times }) in events.iter().enumerate() {
            let kind = ["step", "loop", "task", "spawn", "job", "wait"][*kind as usize];
            let name = if name.is_empty() { kind.into() } else { name.replace('\\', "/") };
            let [start, duration] = [times[0] - origin, times[1] - times[0]].map(|it| it.as_secs_f64() * 1e6);
            let comma = if index == 0 { "" } else { "," };
            writeln!(out, "{comma}")?;
            write!(out, r#"{{"name":{name:?},"cat":"{kind}","ph":"X","pid":0,"tid":{thread},"#)?;
            write!(out, r#""ts":{start:.3},"dur":{duration:.3},"args":{{"id":{id}}}}}"#)?;
        }
        writeln!(out, "\n]}}")
    }
}

pub(super) struct TraceSpan<'a> {
    trace: &'a Trace,
    kind: SpanKind,
    id: u64,
    outer_name: &'static str,
    began: Instant,
}

impl Drop for TraceSpan<'_> {
    fn drop(&mut self) {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Relaxed));
        let (times, name) = ([self.began, Instant::now()], TASK_NAME.replace(self.outer_name));
        if self.trace.is_recording() {
            let mut events = self.trace.events.lock().unwrap_or_else(PoisonError::into_inner);
            events.push(TraceEvent {
                kind: self.kind,
                id: self.id,
                name,
                thread: THREAD.with(|it| *it),
                times,
            });
            self.trace.is_over.fetch_or(events.len() >= MAX_EVENTS, Relaxed);
        }
    }
}

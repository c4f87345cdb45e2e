//! The trainers' part of a checkpoint, and its stored layout (docs/file-format.md).
//!
//! Each layout version is the one before it and some more fields. To store a new field, add it at the end of
//! `fields`: older checkpoints then leave it at its default. A field that is not listed there is not stored.

use wire::{Codec, Malformed, Reader};

use super::early_stop::Best;
use super::progress::Progress;

/// What all trainers know alike.
#[derive(Clone, Default)]
pub(super) struct JobState {
    pub progress: Progress,
    pub best: Option<Best>,
    /// No step is left to take.
    pub is_over: bool,
}

/// A finished job's summary is its state without what only a running job needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StateUse {
    Checkpoint,
    Summary,
}

impl JobState {
    pub fn new(most_passes: u64) -> Self {
        Self {
            progress: Progress { most_passes, ..Progress::default() },
            best: None,
            is_over: most_passes == 0,
        }
    }

    /// In stored order. What is released never changes.
    #[rustfmt::skip]
    fn fields(&mut self, state_use: StateUse) -> Vec<&mut dyn Field> {
        let Self { progress: p, best, is_over } = self;
        // Version 1.
        let mut fields: Vec<&mut dyn Field> = vec![
            &mut p.step, &mut p.examples, &mut p.passes_done, &mut p.most_passes, &mut p.fraction, &mut p.seconds,
            &mut p.skipped_rows, &mut p.train, &mut p.window, &mut p.test, &mut p.valid, &mut p.curves,
            &mut p.best_step, &mut p.times.read, &mut p.times.compute, &mut p.times.update, &mut p.times.wait,
            &mut p.times.checkpoint, &mut p.table_rows, &mut p.stopped,
        ];
        if state_use == StateUse::Checkpoint {
            fields.extend([best as &mut dyn Field, is_over]);
        }
        // Version 2.
        fields.push(&mut p.times.publish);
        fields
    }

    pub fn encode(&self, state_use: StateUse) -> Vec<u8> {
        let mut out = Vec::new();
        self.clone().fields(state_use).iter().for_each(|field| field.write(&mut out));
        out
    }

    pub fn decode(bytes: &[u8], state_use: StateUse) -> Result<Self, Malformed> {
        let (mut state, mut reader) = (Self::default(), Reader::new(bytes));
        state.fields(state_use).into_iter().try_for_each(|field| field.read(&mut reader))?;
        Ok(state)
    }
}

trait Field {
    fn write(&self, out: &mut Vec<u8>);
    fn read(&mut self, reader: &mut Reader<'_>) -> Result<(), Malformed>;
}

impl<T: Codec + Default> Field for T {
    fn write(&self, out: &mut Vec<u8>) {
        self.put(out);
    }

    fn read(&mut self, reader: &mut Reader<'_>) -> Result<(), Malformed> {
        reader.take_or_default().map(|value| *self = value)
    }
}

//! A trainer's count of its steps in one generation. A replacement begins a few steps back, and leaves out the
//! messages that its predecessor has delivered.

use wire::protocol::Blob;

wire::record! {
    /// What server 0 keeps of a trainer at the end of each barrier.
    #[derive(Default)]
    pub(super) struct KeptState {
        /// Steps whose answers need nothing more but their batches' gradients.
        pub settled_steps: u64,
        /// The first step of this pass in this generation, and where its batch is read.
        pub first_step: u64,
        pub first_position: Blob,
        /// The trainers' common state.
        pub shared: Blob,
        ..
    }
}

#[derive(Default)]
pub(super) struct Replay {
    /// The number of the next step to send, and of the next whose answer the trainer takes.
    pub next_step: u64,
    pub next_answer: u64,
    pub state: KeptState,
    /// For each server, the steps that it had from earlier processes.
    pub delivered: Vec<u64>,
}

impl Replay {
    /// Whether this server has had the next step.
    pub fn is_delivered(&self, server: usize) -> bool {
        self.delivered.get(server).is_some_and(|&steps| self.next_step < steps)
    }
}

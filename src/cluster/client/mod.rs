//! The servers as a trainer sees them.
//!
//! Waits are `async` so that many trainers can share one thread, in-process and in the simulator.
//! Over TCP a wait simply blocks, and there is no runtime.

mod barrier;
mod changes;
mod checkpoint;
mod committed;
mod connections;
mod pulled;
mod replay;
mod session;
mod steps;
mod takeover;

pub(crate) use checkpoint::{CheckpointRequest, CheckpointState};
pub(crate) use connections::{Interrupt, Outcome};
pub(crate) use session::{Client, JobDone, Joined, inherit_outage};
pub(crate) use steps::StepReply;

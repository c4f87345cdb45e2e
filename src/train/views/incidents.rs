//! The failures that a job has come through, as `status` and the report show them.

use serde_json::{Value, json};
use wire::protocol::Incident;

use super::units::duration;

pub(super) fn json(incidents: &[Incident]) -> Value {
    let one = |Incident { step, what, seconds, repeated_steps }: &Incident| json!({"step": step, "what": what, "seconds": seconds, "repeated_steps": repeated_steps});
    incidents.iter().map(one).collect()
}

pub(super) const HEADER: [&str; 4] = ["from step", "waited", "steps repeated", "after"];

pub(super) fn cells(Incident { step, what, seconds, repeated_steps }: &Incident) -> Vec<String> {
    let [seconds, steps] = [seconds.map(duration), repeated_steps.map(|steps| steps.to_string())];
    vec![step.to_string(), seconds.unwrap_or("?".into()), steps.unwrap_or("?".into()), what.clone()]
}

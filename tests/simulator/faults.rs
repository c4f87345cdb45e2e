//! What goes wrong in a simulation, and when.

use std::time::Duration;

use super::network::{Host, TIMEOUT};
use super::rng::Rng;

pub const FINISH_TAG: u8 = 35;
pub const VALUES_TAG: u8 = 21;
/// The tags of the messages around which a fault is most dangerous: those of joining, barriers, saving and the end.
const CRITICAL_TAGS: [u8; 22] =
    [11, 12, 13, 14, 15, 16, 22, 30, 31, 32, 34, 35, 40, 41, 42, 43, 44, 45, 47, 70, 76, 77];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// The process is killed, and its peers are told by its system.
    Kill,
    /// The host goes dark. Nobody is told, and files that it had just removed may come back.
    PowerLoss,
    /// The process is killed in the middle of its next work on the disk.
    TornWrite,
    DiskFailures(usize),
    StopSignal,
    Freeze,
    /// A trainer freezes, another process takes its place, and then it thaws.
    Zombie,
    /// The process sends heartbeats, and does nothing else.
    Stall,
    /// The host is cut off from one other, or from all.
    Partition(Option<Host>),
    /// One of its connections is reset, falls silent, or has a bit flipped.
    Reset,
    Silence,
    BitFlip,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub hosts: Vec<Host>,
    /// How long the fault lasts, or a dead process stays away.
    pub duration: Duration,
    pub trigger: Trigger,
}

/// What a fault waits for, from the fault before it on.
#[derive(Clone, Copy, Debug)]
pub enum Trigger {
    Messages(usize),
    /// So many messages with this tag.
    Tagged(u8, usize),
    Time(Duration),
}

impl Trigger {
    /// Counts a message that has come, and tells whether it is the last that was waited for.
    pub fn count(&mut self, tag: u8) -> bool {
        match self {
            Self::Tagged(wanted, _) if *wanted != tag => false,
            Self::Messages(left) | Self::Tagged(_, left) => {
                *left = left.saturating_sub(1);
                *left == 0
            }
            Self::Time(_) => false,
        }
    }
}

/// `messages` is about how many an undisturbed run sends.
pub fn draw(rng: &mut Rng, hosts: &[Host], messages: usize) -> Vec<Fault> {
    // Most runs have no outage as long as the timeout, so that no process has a reason to give up.
    let longest = if rng.one_in(4) { 2 * TIMEOUT } else { rng.pick(&[TIMEOUT / 50, TIMEOUT * 6 / 10]) };
    let fault = |rng: &mut Rng| {
        let hosts_hit = match rng.below(8) {
            0 => hosts.to_vec(),
            1 => vec![Host::Server(0)],
            2 => vec![rng.pick(hosts), rng.pick(hosts)],
            _ => vec![rng.pick(hosts)],
        };
        let trigger = match rng.below(6) {
            0 => Trigger::Time(rng.up_to(longest)),
            1 => Trigger::Messages(rng.below(20)),
            2 | 3 => Trigger::Messages(rng.below(messages / 2)),
            _ => Trigger::Tagged(rng.pick(&CRITICAL_TAGS), rng.below(2 * hosts.len())),
        };
        Fault { kind: kind(rng, hosts), hosts: hosts_hit, duration: rng.up_to(longest), trigger }
    };
    (0..rng.below(11)).map(|_| fault(rng)).collect()
}

fn kind(rng: &mut Rng, hosts: &[Host]) -> FaultKind {
    use FaultKind::*;
    let (failures, other) = (DiskFailures(1 + rng.below(4)), Partition(Some(rng.pick(hosts))));
    let to_processes = [Kill, Kill, Kill, PowerLoss, StopSignal, Freeze, Zombie, Stall];
    let to_the_rest = [TornWrite, TornWrite, failures, other, Partition(None), Reset, Silence, BitFlip];
    rng.pick(&[to_processes, to_the_rest].concat())
}

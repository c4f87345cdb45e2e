//! What goes wrong in a simulation, and when.

use std::time::Duration;

use super::dice::Dice;
use super::network::{Host, TIMEOUT};

pub const FINISH_TAG: u8 = 35;
pub const VALUES_TAG: u8 = 21;
/// The tags of the messages around which a fault does most harm: those of joining, barriers, saving and the end.
const DELICATE_TAGS: [u8; 19] = [11, 12, 13, 14, 15, 16, 22, 30, 31, 32, 34, 35, 40, 41, 42, 43, 44, 45, 47];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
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
    Garble,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub harm: Harm,
    pub hosts: Vec<Host>,
    /// How long the harm lasts, or a dead process stays away.
    pub duration: Duration,
    pub cue: Cue,
}

/// What a fault waits for, from the fault before it on.
#[derive(Clone, Copy, Debug)]
pub enum Cue {
    Messages(usize),
    /// So many messages with this tag.
    Tagged(u8, usize),
    Time(Duration),
}

impl Cue {
    /// Counts a message that has come, and tells whether it is the last that was waited for.
    pub fn hear(&mut self, tag: u8) -> bool {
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
pub fn draw(dice: &mut Dice, hosts: &[Host], messages: usize) -> Vec<Fault> {
    // Most runs have no outage as long as the timeout, so that no process has a reason to give up.
    let longest = if dice.one_in(4) { 2 * TIMEOUT } else { dice.pick(&[TIMEOUT / 50, TIMEOUT * 6 / 10]) };
    let fault = |dice: &mut Dice| {
        let hosts_hit = match dice.below(8) {
            0 => hosts.to_vec(),
            1 => vec![Host::Server(0)],
            2 => vec![dice.pick(hosts), dice.pick(hosts)],
            _ => vec![dice.pick(hosts)],
        };
        let cue = match dice.below(6) {
            0 => Cue::Time(dice.up_to(longest)),
            1 => Cue::Messages(dice.below(20)),
            2 | 3 => Cue::Messages(dice.below(messages / 2)),
            _ => Cue::Tagged(dice.pick(&DELICATE_TAGS), dice.below(2 * hosts.len())),
        };
        Fault { harm: harm(dice, hosts), hosts: hosts_hit, duration: dice.up_to(longest), cue }
    };
    (0..dice.below(9)).map(|_| fault(dice)).collect()
}

fn harm(dice: &mut Dice, hosts: &[Host]) -> Harm {
    use Harm::*;
    let (failures, other) = (DiskFailures(1 + dice.below(4)), Partition(Some(dice.pick(hosts))));
    let to_processes = [Kill, Kill, Kill, PowerLoss, StopSignal, Freeze, Zombie, Stall];
    let to_the_rest = [TornWrite, TornWrite, failures, other, Partition(None), Reset, Silence, Garble];
    dice.pick(&[to_processes, to_the_rest].concat())
}

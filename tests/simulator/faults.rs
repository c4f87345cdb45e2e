//! What goes wrong in a simulation, and when.

use std::time::Duration;

use super::jobs::JobKind;
use super::network::{Host, TIMEOUT};
use super::rng::Rng;

pub const FINISH_TAG: u8 = 35;
pub const START_TAG: u8 = 12;
pub const VALUES_TAG: u8 = 21;
/// The tags of the messages around which a fault is most dangerous: those of joining, barriers, saving and the end.
const CRITICAL_TAGS: [u8; 22] =
    [11, 12, 13, 14, 15, 16, 22, 30, 31, 32, 34, 35, 40, 41, 42, 43, 44, 45, 47, 70, 76, 77];
/// The same for copying and taking over. Many jobs send none of these, so only a job's last fault waits for one.
const RARE_TAGS: [u8; 10] = [75, 79, 81, 82, 83, 85, 90, 91, 92, 128];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// The process is killed, and its peers are told by its system.
    Kill,
    /// The host goes dark. Nobody is told, and files that it had just removed may come back.
    PowerLoss,
    /// The process is killed in the middle of its next work on the disk.
    TornWrite,
    DiskFailures(usize),
    /// A server is killed, and comes back with an empty disk, or with damaged files. No more disks are harmed than
    /// the job has spare copies, until a generation has mended them.
    LostDisk,
    DamagedFiles,
    /// Every process is killed, and the job starts again on this many servers. Each old disk goes to any of them,
    /// and with `loses_one` one may go nowhere.
    NewServers {
        count: usize,
        loses_one: bool,
    },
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
        let trigger = match rng.below(9) {
            0 => Trigger::Time(rng.up_to(longest)),
            1 => Trigger::Messages(rng.below(20)),
            2..7 => Trigger::Messages(rng.below(messages / 2)),
            _ => Trigger::Tagged(rng.pick(&CRITICAL_TAGS), rng.below(2 * hosts.len())),
        };
        Fault { kind: kind(rng, hosts), hosts: hosts_hit, duration: rng.up_to(longest), trigger }
    };
    let mut faults: Vec<_> = (0..rng.below(14)).map(|_| fault(rng)).collect();
    let trigger = Trigger::Tagged(rng.pick(&RARE_TAGS), rng.below(hosts.len()));
    faults.push(Fault { trigger, ..fault(rng) });
    faults
}

/// Deaths of trainers alone, once training has begun, none of which need cause a rollback.
pub fn draw_for_trainers(rng: &mut Rng, job: JobKind, servers: usize) -> Vec<Fault> {
    // A lead that dies while the best model is saved in the background does cause one.
    let victims: Vec<_> = (usize::from(job.stops_early)..job.trainers).map(Host::Trainer).collect();
    let messages = servers * job.trainers;
    let fault = |number| {
        let trigger = match rng.below(3) {
            _ if number == 0 => Trigger::Tagged(VALUES_TAG, 1 + rng.below(8 * messages)),
            0 => Trigger::Tagged(
                rng.pick(&[22, 30, 31, 32, 34, 40, 45, 70, 77, 90, 92]),
                rng.below(2 * messages),
            ),
            _ => Trigger::Messages(rng.below(20 * messages)),
        };
        let hosts = victims.iter().copied().filter(|_| rng.one_in(2)).collect();
        let kind = rng.pick(&[FaultKind::Kill, FaultKind::Kill, FaultKind::PowerLoss]);
        Fault { kind, hosts, duration: rng.up_to(TIMEOUT / 20), trigger }
    };
    (0..8).map(fault).collect()
}

/// Lost and moved disks, around the making and the fetching of copies.
pub fn draw_for_disks(rng: &mut Rng, servers: usize) -> Vec<Fault> {
    use FaultKind::*;
    let fault = |_| {
        let new_servers = NewServers { count: 1 + rng.below(4), loses_one: true };
        let tag = rng.pick(&[13, 21, 41, 76, 77, 79, 82, 83, 85, 86, 128]);
        Fault {
            kind: rng.pick(&[LostDisk, LostDisk, DamagedFiles, new_servers, Kill, TornWrite]),
            hosts: (0..1 + rng.below(2)).map(|_| Host::Server(rng.below(servers) * rng.below(2))).collect(),
            duration: rng.up_to(TIMEOUT / 20),
            trigger: Trigger::Tagged(tag, rng.below(3 * servers)),
        }
    };
    (0..8).map(fault).collect()
}

fn kind(rng: &mut Rng, hosts: &[Host]) -> FaultKind {
    use FaultKind::*;
    let (failures, other) = (DiskFailures(1 + rng.below(4)), Partition(Some(rng.pick(hosts))));
    let new_servers = NewServers { count: 1 + rng.below(4), loses_one: rng.one_in(2) };
    let to_hosts = [LostDisk, LostDisk, DamagedFiles, new_servers];
    let to_processes = [Kill, Kill, Kill, PowerLoss, StopSignal, Freeze, Zombie, Stall];
    let to_the_rest = [TornWrite, TornWrite, failures, other, Partition(None), Reset, Silence, BitFlip];
    rng.pick(&[&to_processes[..], &to_the_rest, &to_hosts].concat())
}

//! Spreads the checksums of a server's long frames over its threads.

use crc32fast::Hasher;
use wire::Checksum;

use crate::team::Team;

/// About 10 µs of work, which is what handing it to another thread costs.
const TASK_BYTES: usize = 128 << 10;

pub(super) fn on_team(team: Team) -> Checksum {
    Checksum::with(move |payload| crc32(&team, payload))
}

fn crc32(team: &Team, payload: &[u8]) -> u32 {
    let tasks = (payload.len() / TASK_BYTES).min(team.threads());
    if tasks < 2 {
        return crc32fast::hash(payload);
    }
    let mut parts: Vec<_> =
        payload.chunks(payload.len().div_ceil(tasks)).map(|it| (it, Hasher::new())).collect();
    team.each(&mut parts, |_, (bytes, hasher)| hasher.update(bytes));
    let mut whole = Hasher::new();
    parts.iter().for_each(|(_, hasher)| whole.combine(hasher));
    whole.finalize()
}

#[test]
fn any_number_of_threads_gives_the_plain_checksum() {
    let bytes: Vec<u8> = (0..5 * TASK_BYTES + 7).map(|at| (at % 251) as u8).collect();
    for team in [1, 2, 7].map(Team::new) {
        for payload in [0, 1, 2 * TASK_BYTES, bytes.len()].map(|len| &bytes[..len]) {
            assert_eq!(crc32(&team, payload), crc32fast::hash(payload));
        }
    }
}

//! Holds back an `Attach` of a later generation while the trainer that it would replace may be alive.
//!
//! Server 0 knows who belongs to a generation. Any other server has only the `Attach`, which may come from a second
//! copy of the job. In a real rollback, each trainer closes its old connections before it attaches again.

use std::time::Duration;

use wire::protocol::{Attach, Message};

use crate::cluster::membership::PROBE_TIMEOUT;
use crate::cluster::transport::{Outbox, Peer, Time};

pub(super) struct Takeover {
    pub peer: Peer,
    pub attach: Attach,
    pub holder: Peer,
    pub holder_answered: bool,
    since: Time,
}

pub(super) enum Verdict {
    Wait,
    Admit,
    Refuse,
}

impl Takeover {
    pub fn begin(peer: Peer, attach: Attach, holder: Peer, net: &mut dyn Outbox) -> Self {
        net.send(holder, Message::Probe);
        Self { peer, attach, holder, holder_answered: false, since: net.now() }
    }

    pub fn verdict(&self, holder_is_connected: bool, timeout: Duration, now: Time) -> Verdict {
        match (holder_is_connected, self.holder_answered) {
            (false, _) => Verdict::Admit,
            (true, false) if now >= self.since + PROBE_TIMEOUT.min(timeout / 2) => Verdict::Admit,
            // A process that server 0 has replaced notices that within half of the timeout, and disconnects.
            (true, true) if now >= self.since + timeout * 3 / 4 => Verdict::Refuse,
            (true, _) => Verdict::Wait,
        }
    }
}

//! A whole job in one process: trainers take turns on one thread, and messages are moved, not encoded.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use wire::protocol::Message;

use super::server::Server;
use super::transport::{Disconnect, NetEvent, Outbox, Peer, Time, Transport};
use crate::os;

/// The server's side of every connection.
struct Inboxes {
    began: Instant,
    /// For each connection, the trainer that made it.
    owners: Vec<usize>,
    queues: Vec<VecDeque<NetEvent>>,
}

impl Outbox for Inboxes {
    fn send(&mut self, peer: Peer, message: Message) {
        self.queues[self.owners[peer.0]].push_back(NetEvent::Message(peer, Box::new(message)));
    }

    fn close(&mut self, peer: Peer) {
        self.queues[self.owners[peer.0]]
            .push_back(NetEvent::Closed(peer, Disconnect::broken("the generation ended")));
    }

    fn now(&self) -> Time {
        self.began.elapsed()
    }

    fn moves_messages(&self) -> bool {
        true
    }
}

/// One trainer's way to the server, which handles each message as it is sent.
pub(crate) struct InProcess {
    trainer: usize,
    shared: Rc<RefCell<(Server, Inboxes)>>,
}

impl InProcess {
    /// One for each trainer. The server's clock must begin at zero.
    pub fn connect(server: Server, trainers: usize) -> Vec<Self> {
        let queues = (0..trainers).map(|_| VecDeque::new()).collect();
        let shared =
            Rc::new(RefCell::new((server, Inboxes { began: Instant::now(), owners: Vec::new(), queues })));
        (0..trainers).map(|trainer| Self { trainer, shared: shared.clone() }).collect()
    }

    fn deliver(&self, event: NetEvent) {
        let (server, inboxes) = &mut *self.shared.borrow_mut();
        server.handle(event, inboxes);
    }
}

impl Outbox for InProcess {
    fn send(&mut self, peer: Peer, message: Message) {
        self.deliver(NetEvent::Message(peer, Box::new(message)));
    }

    /// A trainer closes a connection only when the whole run ends, which the server need not hear.
    fn close(&mut self, _peer: Peer) {}

    fn now(&self) -> Time {
        self.shared.borrow().1.now()
    }
}

impl Transport for InProcess {
    fn dial(&mut self, _endpoint: &str) -> Peer {
        let peer = {
            let inboxes = &mut self.shared.borrow_mut().1;
            let peer = Peer(inboxes.owners.len());
            inboxes.owners.push(self.trainer);
            inboxes.queues[self.trainer].push_back(NetEvent::Opened(peer));
            peer
        };
        self.deliver(NetEvent::Opened(peer));
        peer
    }

    fn poll(&mut self, _deadline: Time) -> Poll<Option<NetEvent>> {
        self.shared.borrow_mut().1.queues[self.trainer]
            .pop_front()
            .map_or(Poll::Pending, |event| Poll::Ready(Some(event)))
    }

    fn stop_requested(&self) -> bool {
        os::stop_requested()
    }
}

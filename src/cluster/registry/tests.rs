use std::collections::BTreeMap;

use wire::protocol::{Assignment, Member, Message, RoleIds};

use super::Registry;
use crate::cluster::transport::{Disconnect, NetEvent, Outbox, Peer, Time};

/// A registry, and the last thing that it sent to each peer.
struct Fixture {
    registry: Registry,
    sent: LastSent,
}

#[derive(Default)]
struct LastSent(BTreeMap<usize, Message>);

impl Outbox for LastSent {
    fn send(&mut self, peer: Peer, message: Message) {
        self.0.insert(peer.0, message);
    }

    fn close(&mut self, _: Peer) {}

    fn now(&self) -> Time {
        Time::ZERO
    }
}

/// One of four pods without ranks. It serves if it has an endpoint, and trains otherwise.
fn pod(name: &str, endpoint: Option<&str>) -> Member {
    let endpoint = endpoint.map(String::from);
    Member { name: name.into(), ranks: 4, trains: endpoint.is_none(), endpoint, ..Member::default() }
}

impl Fixture {
    fn new(own: Member) -> Self {
        Self { registry: Registry::new(own), sent: LastSent::default() }
    }

    /// A job in which server 1 is peer 1, and the trainers are peers 3 and 2.
    fn gathered() -> Self {
        let mut fixture = Self::new(pod("master-0", Some("a:1")));
        fixture.register(1, pod("master-1", Some("b:1")));
        fixture.register(2, pod("worker-10", None));
        fixture.register(3, pod("worker-9", None));
        assert!(fixture.complete());
        fixture
    }

    fn register(&mut self, peer: usize, member: Member) {
        self.registry.filter(NetEvent::Message(Peer(peer), Message::Register(member).into()), &mut self.sent);
    }

    fn lose(&mut self, peer: usize) {
        self.sent.0.remove(&peer);
        self.registry.filter(NetEvent::Closed(Peer(peer), Disconnect::broken("gone")), &mut self.sent);
    }

    fn answer_probes(&mut self) {
        for (peer, _) in self.sent.0.extract_if(.., |_, sent| *sent == Message::Probe).collect::<Vec<_>>() {
            assert!(
                self.registry
                    .filter(NetEvent::Message(Peer(peer), Message::Alive.into()), &mut self.sent)
                    .is_none()
            );
        }
    }

    fn complete(&mut self) -> bool {
        self.answer_probes();
        self.registry.complete(&mut self.sent).unwrap()
    }

    #[track_caller]
    fn assignment(&self, peer: usize) -> &Assignment {
        match &self.sent.0[&peer] {
            Message::Assignment(assignment) => assignment,
            other => panic!("{other:?}"),
        }
    }

    fn refused(&self, peer: usize, text: &str) -> bool {
        matches!(self.sent.0.get(&peer), Some(Message::Refused { reason }) if reason.contains(text))
    }
}

#[test]
fn ids_follow_names_and_not_arrival() {
    let fixture = Fixture::gathered();
    assert_eq!([3, 2].map(|peer| fixture.assignment(peer).ids.trainer), [Some(0), Some(1)]);
    let ids = RoleIds { server: Some(1), trainer: None };
    assert_eq!(
        *fixture.assignment(1),
        Assignment { ids, trainers: 2, endpoints: vec!["a:1".into(), "b:1".into()] }
    );
}

#[test]
fn everyone_hears_of_a_server_that_has_moved() {
    let mut fixture = Fixture::gathered();
    fixture.register(4, pod("master-1", Some("c:1")));
    assert!(!fixture.sent.0.contains_key(&4), "the old holder has not failed its probe yet");
    fixture.lose(1);
    assert_eq!(fixture.assignment(4).ids.server, Some(1));
    assert_eq!(fixture.assignment(2).endpoints, ["a:1", "c:1"]);
}

#[test]
fn restarted_pods_get_their_own_ids_back() {
    let mut fixture = Fixture::gathered();
    fixture.lose(2);
    fixture.lose(3);
    fixture.register(4, pod("worker-10", None));
    fixture.register(5, pod("worker-9", None));
    assert_eq!([5, 4].map(|peer| fixture.assignment(peer).ids.trainer), [Some(0), Some(1)]);
}

#[test]
fn a_restarted_registry_leaves_running_members_their_ids() {
    let mut fixture = Fixture::new(pod("master-0", Some("a:1")));
    let ids = RoleIds { server: None, trainer: Some(1) };
    fixture.register(1, Member { ids, is_assigned: true, ..pod("a", None) });
    fixture.register(2, pod("b", None));
    fixture.register(3, pod("master-1", Some("b:1")));
    assert!(fixture.complete());
    assert_eq!([1, 2].map(|peer| fixture.assignment(peer).ids.trainer), [Some(1), Some(0)]);
}

#[test]
fn a_dead_process_is_not_counted_beside_its_successor() {
    let mut fixture = Fixture::new(pod("master-0", Some("a:1")));
    for peer in 1..=3 {
        fixture.register(peer, pod("worker", None));
    }
    assert!(!fixture.registry.complete(&mut fixture.sent).unwrap());
    fixture.lose(1);
    assert!(!fixture.complete());
    assert_eq!(fixture.registry.missing(), "only 3 of 4 processes came: master-0, worker, worker");
}

#[test]
fn outsiders_are_refused_and_change_nothing() {
    let mut fixture = Fixture::gathered();
    let before = fixture.registry.assignment();
    fixture.register(4, pod("master-1", Some("c:1")));
    fixture.register(5, Member { job: Some("other".into()), ..pod("worker-9", None) });
    fixture.register(6, Member { ranks: 5, ..pod("worker-9", None) });
    fixture.answer_probes();
    assert!(
        fixture.refused(4, "live process")
            && fixture.refused(5, "another job")
            && fixture.refused(6, "4 processes")
    );
    assert_eq!(fixture.registry.assignment(), before);
}

use std::collections::BTreeMap;

use wire::protocol::{Assignment, Member, Message, RoleIds};

use super::Desk;
use crate::cluster::transport::{Disconnect, NetEvent, Outbox, Peer, Time};

/// A desk, and the last thing that it told each peer.
struct Story {
    desk: Desk,
    told: Told,
}

#[derive(Default)]
struct Told(BTreeMap<usize, Message>);

impl Outbox for Told {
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

impl Story {
    fn new(own: Member) -> Self {
        Self { desk: Desk::new(own), told: Told::default() }
    }

    /// A job in which server 1 is peer 1, and the trainers are peers 3 and 2.
    fn gathered() -> Self {
        let mut story = Self::new(pod("master-0", Some("a:1")));
        story.enrol(1, pod("master-1", Some("b:1")));
        story.enrol(2, pod("worker-10", None));
        story.enrol(3, pod("worker-9", None));
        assert!(story.complete());
        story
    }

    fn enrol(&mut self, peer: usize, member: Member) {
        self.desk.filter(NetEvent::Message(Peer(peer), Message::Register(member).into()), &mut self.told);
    }

    fn lose(&mut self, peer: usize) {
        self.told.0.remove(&peer);
        self.desk.filter(NetEvent::Closed(Peer(peer), Disconnect::broken("gone")), &mut self.told);
    }

    fn answer_probes(&mut self) {
        for (peer, _) in self.told.0.extract_if(.., |_, told| *told == Message::Probe).collect::<Vec<_>>() {
            assert!(
                self.desk
                    .filter(NetEvent::Message(Peer(peer), Message::Alive.into()), &mut self.told)
                    .is_none()
            );
        }
    }

    fn complete(&mut self) -> bool {
        self.answer_probes();
        self.desk.complete(&mut self.told).unwrap()
    }

    #[track_caller]
    fn assignment(&self, peer: usize) -> &Assignment {
        match &self.told.0[&peer] {
            Message::Assignment(assignment) => assignment,
            other => panic!("{other:?}"),
        }
    }

    fn refused(&self, peer: usize, text: &str) -> bool {
        matches!(self.told.0.get(&peer), Some(Message::Refused { reason }) if reason.contains(text))
    }
}

#[test]
fn places_follow_names_and_not_arrival() {
    let story = Story::gathered();
    assert_eq!([3, 2].map(|peer| story.assignment(peer).ids.trainer), [Some(0), Some(1)]);
    let ids = RoleIds { server: Some(1), trainer: None };
    assert_eq!(
        *story.assignment(1),
        Assignment { ids, trainers: 2, endpoints: vec!["a:1".into(), "b:1".into()] }
    );
}

#[test]
fn everyone_hears_of_a_server_that_has_moved() {
    let mut story = Story::gathered();
    story.enrol(4, pod("master-1", Some("c:1")));
    assert!(!story.told.0.contains_key(&4), "the old holder has not failed its probe yet");
    story.lose(1);
    assert_eq!(story.assignment(4).ids.server, Some(1));
    assert_eq!(story.assignment(2).endpoints, ["a:1", "c:1"]);
}

#[test]
fn restarted_pods_get_their_own_places_back() {
    let mut story = Story::gathered();
    story.lose(2);
    story.lose(3);
    story.enrol(4, pod("worker-10", None));
    story.enrol(5, pod("worker-9", None));
    assert_eq!([5, 4].map(|peer| story.assignment(peer).ids.trainer), [Some(0), Some(1)]);
}

#[test]
fn a_restarted_desk_leaves_running_members_in_their_places() {
    let mut story = Story::new(pod("master-0", Some("a:1")));
    let placed = RoleIds { server: None, trainer: Some(1) };
    story.enrol(1, Member { ids: placed, is_assigned: true, ..pod("a", None) });
    story.enrol(2, pod("b", None));
    story.enrol(3, pod("master-1", Some("b:1")));
    assert!(story.complete());
    assert_eq!([1, 2].map(|peer| story.assignment(peer).ids.trainer), [Some(1), Some(0)]);
}

#[test]
fn a_dead_process_is_not_counted_beside_its_successor() {
    let mut story = Story::new(pod("master-0", Some("a:1")));
    for peer in 1..=3 {
        story.enrol(peer, pod("worker", None));
    }
    assert!(!story.desk.complete(&mut story.told).unwrap());
    story.lose(1);
    assert!(!story.complete());
    assert_eq!(story.desk.absentees(), "only 3 of 4 processes came: master-0, worker, worker");
}

#[test]
fn strangers_are_refused_and_change_nothing() {
    let mut story = Story::gathered();
    let before = story.desk.assignment();
    story.enrol(4, pod("master-1", Some("c:1")));
    story.enrol(5, Member { job: Some("other".into()), ..pod("worker-9", None) });
    story.enrol(6, Member { ranks: 5, ..pod("worker-9", None) });
    story.answer_probes();
    assert!(
        story.refused(4, "live process")
            && story.refused(5, "another job")
            && story.refused(6, "4 processes")
    );
    assert_eq!(story.desk.assignment(), before);
}

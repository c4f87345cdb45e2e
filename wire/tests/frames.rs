//! The bytes of protocol version 1, and what the decoder makes of any others.
#![allow(deprecated)]

use sculler_wire::*;

const LIMIT: usize = 64 << 20;

/// One message of each tag, with every record and every choice among them.
fn messages() -> Vec<Message> {
    use Message as M;
    let (job, checkpoint) = ([9; 32], CheckpointId { epoch: 2, meeting: 3 });
    let tally = Tally { sheet: vec![1], window: vec![2, 3], skipped_rows: 4 };
    let (figures, window, unread) = (vec![5], vec![6], vec![(1, Some(0.5))]);
    let report = Report { step: 1, examples: 2, seconds: 0.25, skipped_rows: 4, figures, window, unread };
    let schedule = Schedule {
        staleness: Some(8),
        log: Every::Auto,
        test: Every::Never,
        checkpoint: Every::Steps(5),
        publish: Every::Millis(6),
    };
    let (facts, own_facts) = (vec![("--seed".into(), "0".into())], vec![("a".into(), "b".into())]);
    let (endpoints, place) = (vec!["节点:1".to_owned()], Place { server: Some(1), trainer: None });
    let push = Push {
        rows: 2,
        dense: Floats::F32(vec![1.5]),
        tables: vec![Floats::Bf16(vec![7])],
        counts: vec![vec![3]],
    };
    let note = Note {
        ended: true,
        stopping: false,
        fraction: Some(0.5),
        position: Some(vec![8]),
        tally: Some(tally.clone()),
    };
    let call = Call { pass_over: true, test: false, publish: true, checkpoint: true, stopping: false };
    let turn = Turn {
        step: 1,
        examples: 2,
        seconds: 3.0,
        tally_due: true,
        report: Some(report.clone()),
        call: Some(call),
    };
    let trainer =
        TrainerStatus { present: true, batches: 2, quiet_seconds: 0.5, awaited: false, awaited_share: 0.25 };
    let status = JobStatus {
        phase: "training".into(),
        endpoints: endpoints.clone(),
        report: report.clone(),
        steps_per_s: 1.0,
        examples_per_s: 2.0,
        checkpoint: Some((3, Some(4.0))),
        trainers: vec![trainer],
    };
    vec![
        M::Hello { nonce: [1; 16], has_token: true, patience_ms: 60_000 },
        M::Proof { mac: [2; 32] },
        M::Beat,
        M::Probe,
        M::Alive,
        M::Refused { reason: "no".into() },
        M::Abort { job: Some(job), epoch: 1, reason: "why".into() },
        M::Greet { server: 1, servers: 2 },
        M::Join(Join {
            trainer: 1,
            trainers: 2,
            incarnation: 3,
            endpoints: endpoints.clone(),
            facts,
            own_facts,
            holdings: vec![4],
            schedule,
            fresh: true,
        }),
        M::Start(Start {
            job,
            epoch: 1,
            lead: 2,
            holdings: vec![vec![3]],
            holders: vec![0],
            checkpoint: Some(checkpoint),
            best: None,
            shared: vec![4],
            position: vec![5],
            fresh: false,
        }),
        M::Attach(Attach {
            job,
            epoch: 1,
            trainer: 2,
            trainers: 3,
            sync: true,
            bf16: false,
            spec: vec![4],
            checkpoint: None,
            best: Some(checkpoint),
            fresh: true,
        }),
        M::Ready,
        M::Done { job, lead: 1, summary: vec![2] },
        M::Leave { job, is_last: true },
        M::Step(Step {
            push: Some(push),
            keys: Some(vec![vec![u64::MAX, 1]]),
            census: true,
            note: Some(note),
        }),
        M::Values(Values {
            updates: 1,
            dense: Floats::F32(vec![2.0]),
            tables: vec![],
            table_rows: vec![3],
            work_seconds: 0.5,
            stopping: true,
            turn: Some(turn),
        }),
        M::Pull { keys: vec![vec![1], vec![]], with_dense: true },
        M::Pause { tally, position: vec![1] },
        M::Paused { lead: 1, checkpoint, report, absent: vec![0] },
        M::Score { sheet: vec![1] },
        M::Scored { figures: vec![1], curves: vec![2] },
        M::Resume,
        M::Finish { summary: vec![1] },
        M::Working,
        M::Save { checkpoint },
        M::Saved { failure: Some("full".into()) },
        M::Commit { checkpoint, best: None, shared: vec![1] },
        M::Prune { committed: checkpoint, best: None },
        M::Restore { checkpoint },
        M::Read { stream: 1, from: 2, with_state: true },
        M::Piece { piece: vec![1], next: Some(2) },
        M::Write { piece: vec![1] },
        M::Discard { checkpoint },
        M::Ask,
        M::Status(Status { server: 1, table_rows: vec![("t".into(), 2)], store_bytes: 3, job: Some(status) }),
        M::Enrol(Member {
            name: "a".into(),
            job: None,
            rank: Some(1),
            ranks: 2,
            servers: Some(3),
            trains: true,
            endpoint: None,
            place,
            is_placed: false,
        }),
        M::Roster(Roster { place, trainers: 2, endpoints }),
    ]
}

fn stream(messages: &[Message]) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_preamble(&mut bytes);
    messages.iter().for_each(|message| put_message(message, &mut bytes));
    bytes
}

/// The messages that the bytes hold when they come `piece` at a time, and the fault that ends them.
fn decode(mut bytes: &[u8], piece: usize, limit: usize) -> (Vec<Message>, Option<Fault>) {
    let (mut decoder, mut messages) = (Decoder::default(), Vec::new());
    while !bytes.is_empty() {
        let count = decoder.space().len().min(piece).min(bytes.len());
        decoder.space()[..count].copy_from_slice(bytes.split_off(..count).unwrap());
        decoder.filled(count);
        loop {
            match decoder.next(limit) {
                Ok(Some(message)) => messages.push(message),
                Ok(None) => break,
                Err(fault) => return (messages, Some(fault)),
            }
        }
    }
    (messages, None)
}

fn frame(word: u32, payload: &[u8]) -> Vec<u8> {
    let header = [word, crc32fast::hash(&word.to_le_bytes()), crc32fast::hash(payload)];
    [header.map(u32::to_le_bytes).as_flattened(), payload].concat()
}

#[test]
fn the_bytes_of_version_1_never_change() {
    let frozen = include_bytes!("v1.frames");
    assert_eq!(decode(frozen, usize::MAX, LIMIT), (messages(), None));
    assert!(stream(&messages()) == frozen);
    let greet = [&b"sculler\0\x01\0\0\0"[..], &frame(9, &[10, 1, 0, 0, 0, 2, 0, 0, 0])].concat();
    assert_eq!(stream(&[Message::Greet { server: 1, servers: 2 }]), greet);
}

#[test]
fn bytes_may_come_in_any_pieces_and_a_message_may_span_frames() {
    (1..40).for_each(|piece| assert_eq!(decode(&stream(&messages()), piece, LIMIT), (messages(), None)));
    for length in [FRAME_LIMIT - 5, FRAME_LIMIT - 4, 2 * FRAME_LIMIT + 17] {
        let sent =
            vec![Message::Write { piece: (0..length).map(|at| (at % 251) as u8).collect() }, Message::Ready];
        assert!(decode(&stream(&sent), 100_003, LIMIT) == (sent.clone(), None));
        assert!(matches!(decode(&stream(&sent), 100_003, length).1, Some(Fault::TooLarge { .. })));
    }
}

#[test]
fn every_flipped_bit_is_a_fault_and_never_another_message() {
    let (sent, bytes) = (messages(), stream(&messages()));
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let (received, fault) = decode(&damaged, usize::MAX, LIMIT);
        assert!(fault.is_some() && sent.starts_with(&received), "bit {bit}");
    }
}

#[test]
fn a_payload_that_lies_under_a_good_checksum_is_refused_without_taking_memory() {
    for payload in messages().iter().map(Codec::to_bytes) {
        let decoded = |payload: &[u8]| {
            decode(&[stream(&[]), frame(payload.len() as u32, payload)].concat(), usize::MAX, LIMIT)
        };
        for end in 0..payload.len() {
            assert!(matches!(decoded(&payload[..end]).1, Some(Fault::Malformed(_))));
            // Wherever a count stands, this makes it four billion.
            let mut lying = payload.clone();
            lying[end..].iter_mut().take(4).for_each(|byte| *byte = 0xff);
            assert!(decoded(&lying).0.iter().all(|message| lying.starts_with(&message.to_bytes())));
        }
    }
    let huge = [stream(&[]), frame(1 << 30, &[])].concat();
    assert_eq!(decode(&huge, 1, usize::MAX).1, Some(Fault::TooLarge { bytes: 1 << 30, limit: FRAME_LIMIT }));
}

#[test]
fn what_a_later_release_may_add_is_skipped() {
    let bytes = [stream(&[]), frame(3, &[200, 1, 2]), frame(3, &[14, 1, 2])].concat();
    assert_eq!(decode(&bytes, 5, LIMIT), (vec![Message::Ready], None));
}

#[test]
fn another_version_or_protocol_is_named() {
    assert_eq!(decode(b"sculler\0\x02\0\0\0", 1, LIMIT).1, Some(Fault::Version(2)));
    assert_eq!(decode(b"G", 1, LIMIT).1, Some(Fault::NotSculler));
}

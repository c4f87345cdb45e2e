//! What else may reach a server's port leaves the job's result and memory unharmed.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use wire::protocol::{CheckpointFile, CheckpointId, Decoder, Message};

use crate::support::{Cluster, DEADLINE, Folder, Rng, all_ok};

const NONCE: [u8; 16] = [7; 16];

fn connect(endpoint: &str) -> TcpStream {
    let stream = TcpStream::connect(endpoint).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.set_write_timeout(Some(Duration::from_secs(2))).unwrap();
    stream
}

fn frames(messages: &[Message]) -> Vec<u8> {
    let mut bytes = Vec::new();
    messages.iter().for_each(|message| wire::protocol::put_message(message, &mut bytes));
    bytes
}

fn receive(stream: &mut TcpStream, decoder: &mut Decoder) -> Message {
    receive_unless_closed(stream, decoder).expect("the server hung up")
}

fn receive_unless_closed(stream: &mut TcpStream, decoder: &mut Decoder) -> Option<Message> {
    loop {
        if let Some(message) = decoder.next(1 << 10).unwrap() {
            return Some(message);
        }
        let count = stream.read(decoder.space()).ok().filter(|&count| count > 0)?;
        decoder.filled(count);
    }
}

fn shake_hands(endpoint: &str) -> TcpStream {
    shake_hands_with_decoder(endpoint).0
}

/// Passes the handshake of a job without a token, as docs/protocol.md gives it.
fn shake_hands_with_decoder(endpoint: &str) -> (TcpStream, Decoder) {
    let (mut stream, mut decoder, nonce) = greet(endpoint, false);
    stream.write_all(&frames(&[proof(0, [NONCE, nonce], "")])).unwrap();
    assert_eq!(receive(&mut stream, &mut decoder), proof(1, [nonce, NONCE], ""));
    (stream, decoder)
}

/// Also gives the server's nonce.
fn greet(endpoint: &str, has_token: bool) -> (TcpStream, Decoder, [u8; 16]) {
    let (mut stream, mut decoder, mut opening) = (connect(endpoint), Decoder::default(), Vec::new());
    wire::put_preamble(&mut opening);
    opening.extend(frames(&[Message::Hello { nonce: NONCE, has_token, idle_timeout_ms: 60_000 }]));
    stream.write_all(&opening).unwrap();
    let Message::Hello { nonce, .. } = receive(&mut stream, &mut decoder) else { panic!("no greeting") };
    (stream, decoder, nonce)
}

fn proof(side: u8, nonces: [[u8; 16]; 2], token: &str) -> Message {
    Message::Proof { mac: hmac_sha256::HMAC::mac([&[side], nonces.as_flattened()].concat(), token) }
}

/// Sends these messages on a new connection, and gives the first answer.
pub fn request(endpoint: &str, messages: &[Message]) -> Message {
    let (mut stream, mut decoder) = shake_hands_with_decoder(endpoint);
    stream.write_all(&frames(messages)).unwrap();
    std::iter::repeat_with(|| receive(&mut stream, &mut decoder))
        .find(|it| *it != Message::Heartbeat)
        .unwrap()
}

/// Returns once the server has closed the connection.
fn send_and_be_dropped(mut stream: TcpStream, bytes: &[u8]) {
    let _ = stream.write_all(bytes);
    if let Err(error) = stream.read_to_end(&mut Vec::new()) {
        assert!(
            !matches!(error.kind(), std::io::ErrorKind::WouldBlock | std::io::ErrorKind::TimedOut),
            "it stays open"
        );
    }
}

#[test]
fn fetching_a_checkpoint_file_needs_the_token() {
    let (folder, cluster) = (Folder::new(), Cluster::new(2, 1, ""));
    folder.write("sculler-out/checkpoints/server-1/shard-1-2.sculler", "weights");
    let server = folder.sculler(&cluster.server(1)).env("SCULLER_TOKEN", "right").start();
    server.wait_for_log(&cluster.endpoints[1]);
    let file = CheckpointFile { checkpoint: CheckpointId { generation: 1, barrier: 2 }, server: Some(1) };
    let fetch = [Message::Fetch { job: [0; 32], file, skip: 0 }, Message::FetchMore];
    for token in [None, Some(""), Some("wrong"), Some("right")] {
        let (mut stream, mut decoder, nonce) = greet(&cluster.endpoints[1], true);
        let proof = token.map(|token| proof(0, [NONCE, nonce], token));
        stream.write_all(&frames(&[proof.as_slice(), &fetch].concat())).unwrap();
        let answers = std::iter::from_fn(|| receive_unless_closed(&mut stream, &mut decoder));
        let chunk = answers.take(10).find(|it| matches!(it, Message::Chunk { .. }));
        assert_eq!(chunk, (token == Some("right")).then(|| Message::Chunk { bytes: "weights".into() }));
    }
}

#[test]
fn junk_huge_lengths_peers_that_never_read_and_idle_connections_do_no_harm() {
    let folder = Folder::new();
    folder.copy_net("ctr-lr.net");
    folder.synth("rows.tsv", "criteo", 4000, 1);
    let (rows, flags) =
        (folder.read("rows.tsv"), "--net ctr-lr.net --batch-size 50 --shuffle-buffer 0 --train-data -");
    folder.sculler(&format!("train {flags} --out local")).stdin(rows.clone()).run().ok();

    // The trainer reads a stream, so the job stands open in the middle for as long as the test needs.
    let cluster = Cluster::new(2, 1, &format!("{flags} --log-every 10"));
    let mut processes = cluster.start(&folder);
    let mut input = processes[0].take_stdin();
    let (first, rest) = rows.split_at(rows.len() / 2);
    input.write_all(first).unwrap();
    processes[0].wait_for_log("step 20");

    let mut rng = Rng::new(0);
    let mut idle = Vec::new();
    for (index, endpoint) in cluster.endpoints.iter().enumerate() {
        let junk: Vec<u8> = (0..100_000).map(|_| rng.below(256) as u8).collect();
        let length = 0x7fff_ffffu32.to_le_bytes();
        let huge = [length, crc32fast::hash(&length).to_le_bytes(), [0; 4]].concat();
        let greet = Message::ExpectServer { server: index as u32, servers: 2 };
        send_and_be_dropped(connect(endpoint), &junk);
        send_and_be_dropped(connect(endpoint), b"GET / HTTP/1.1\r\n\r\n");
        send_and_be_dropped(shake_hands(endpoint), &junk);
        send_and_be_dropped(shake_hands(endpoint), &huge);
        for request in [
            Message::Write { piece: junk.clone() },
            Message::Abort { job: None, generation: 99, reason: "not from this job".into() },
            Message::Pull { keys: vec![vec![0; 5 << 20]], with_dense: true },
        ] {
            send_and_be_dropped(shake_hands(endpoint), &frames(&[greet.clone(), request]));
        }

        let mut never_reads = shake_hands(endpoint);
        never_reads.write_all(&frames(&[greet])).unwrap();
        let probes = frames(&vec![Message::Probe; 10_000]);
        assert!(
            (0..2000).any(|_| never_reads.write_all(&probes).is_err()),
            "a peer that never reads is served for ever"
        );
        idle.push(never_reads);
        // With the first server's connections gone, the test stays under the usual limit of 1,024 open files.
        idle.truncate(1);
        idle.extend((0..900).map(|_| connect(endpoint)));
    }
    #[cfg(target_os = "linux")]
    for server in &processes[1..] {
        assert!(server.resident_bytes() < 100 << 20, "{} bytes", server.resident_bytes());
    }

    input.write_all(rest).unwrap();
    drop(input);
    for output in all_ok(processes) {
        assert!(!output.stderr.contains("lost"), "{}", output.stderr);
    }
    folder.assert_same("local/model.sculler", "sculler-out/model.sculler");
}

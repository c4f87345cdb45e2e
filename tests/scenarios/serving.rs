//! `serve`, through real sockets.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use crate::support::{Client, Folder, eventually};

/// Holds a model in `first`, and gives its rows with `predict`'s lines for them.
fn trained(net: &str, layout: &str) -> (Folder, String, String) {
    let folder = Folder::new();
    folder.copy_net(net);
    folder.synth("rows.tsv", layout, 1500, 1);
    folder.run(&format!("train --net {net} --train-data rows.tsv --passes 1 --out first")).ok();
    let (rows, scores) =
        (folder.text("rows.tsv"), folder.run("predict --model first --data rows.tsv").ok().stdout);
    (folder, rows, scores)
}

/// Sends everything, shuts its side and reads to the end, as `nc -N` does.
fn netcat(endpoint: &str, input: &[u8]) -> String {
    let (mut stream, mut replies) = (TcpStream::connect(endpoint).unwrap(), String::new());
    let mut writer = stream.try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || writer.write_all(input).and_then(|()| writer.shutdown(Shutdown::Write)));
        stream.read_to_string(&mut replies).unwrap();
    });
    replies
}

#[test]
fn many_clients_at_once_each_get_the_digits_of_predict_in_order() {
    let (folder, rows, scores) = trained("ctr-dnn.net", "criteo");
    let (_server, endpoint) = folder.serve("--model first --threads 2");
    let unlabelled: String =
        rows.lines().map(|row| row.split_once('\t').unwrap().1.to_owned() + "\r\n").collect();
    thread::scope(|scope| {
        scope.spawn(|| assert!(netcat(&endpoint, rows.as_bytes()) == scores));
        scope.spawn(|| {
            assert!(netcat(&endpoint, unlabelled.trim_end_matches(['\r', '\n']).as_bytes()) == scores)
        });
        let mut client = Client::connect(&endpoint);
        rows.lines()
            .zip(scores.lines())
            .take(200)
            .for_each(|(row, score)| assert_eq!(client.ask(row), score));
    });
}

#[test]
fn a_tower_is_served_from_its_own_column() {
    let (folder, rows, _) = trained("two-tower.net", "pairs");
    let expected = folder.run("predict --model first --data rows.tsv --target target_vec").ok().stdout;
    let (_server, endpoint) = folder.serve("--model first --target target_vec --columns target");
    let targets: String = rows.lines().map(|row| row.split('\t').nth(1).unwrap().to_owned() + "\n").collect();
    assert!(netcat(&endpoint, targets.as_bytes()) == expected);
}

#[test]
fn a_bad_line_gets_err_and_the_connection_lives() {
    let (folder, rows, scores) = trained("ctr-lr.net", "criteo");
    let (_server, endpoint) = folder.serve("--model first");
    let (row, score) = (rows.lines().next().unwrap(), scores.lines().next().unwrap());
    let mut client = Client::connect(&endpoint);
    let wordy = format!("0\t\u{1b}many{}", "\t1".repeat(38));
    for (line, reason) in
        [("1\t2", "2 cells"), ("", ""), (&wordy, "is not a number"), (&"x".repeat(3 << 20), "limit")]
    {
        let reply = client.ask(line);
        assert!(reply.starts_with("ERR\t") && reply.contains(reason) && !reply.contains('\u{1b}'), "{reply}");
        assert_eq!(client.ask(row), score);
    }
}

#[test]
fn a_client_that_never_reads_holds_up_nobody() {
    let (folder, rows, scores) = trained("ctr-lr.net", "criteo");
    let (_server, endpoint) = folder.serve("--model first");
    let mut deaf = TcpStream::connect(&endpoint).unwrap();
    deaf.set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    let flood = "bad\n".repeat(10_000);
    assert!((0..5000).any(|_| deaf.write_all(flood.as_bytes()).is_err()), "its replies pile up without end");
    assert!(netcat(&endpoint, rows.as_bytes()) == scores);
}

#[test]
fn with_a_token_the_first_line_must_be_it() {
    let (folder, rows, scores) = trained("ctr-lr.net", "criteo");
    folder.write("token", "open sesame\n");
    let (_server, endpoint) = folder.serve("--model first --token-file token");
    assert_eq!(netcat(&endpoint, b"open\n1\t2\n"), "ERR\tthis server needs its token as the first line\n");
    assert!(netcat(&endpoint, format!("open sesame\n{rows}").as_bytes()) == scores);
}

#[test]
fn reload_takes_up_a_delta_and_keeps_the_old_model_while_it_is_damaged() {
    let (folder, rows, old) = trained("ctr-lr.net", "criteo");
    folder.run("train --init-from first --train-data rows.tsv --out second").ok();
    folder.run("export --from second --since first/model.sculler --out delta").ok();
    let new = folder.run("predict --model second --data rows.tsv").ok().stdout;
    assert!(old != new);
    folder.write("live/base-1.sculler", folder.read("first/model.sculler"));
    let (server, endpoint) = folder.serve("--model live --reload live");

    let delta = folder.read("delta");
    folder.write("live/delta-2.sculler", &delta[..delta.len() - 9]);
    assert!(server.wait_for_log("keeping the old model").contains("delta-2.sculler"));
    assert!(netcat(&endpoint, rows.as_bytes()) == old);
    folder.write("live/delta-2.sculler", delta);
    assert!(eventually(|| netcat(&endpoint, rows.as_bytes()) == new));
}

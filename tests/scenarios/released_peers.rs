//! Servers work with peers that know only the released messages.
#![allow(deprecated)]

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use crate::support::{Cluster, Folder, all_ok};

/// Passes on what the released types make of a stream, framed as they frame it. So all that came later is lost.
fn translate(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let (mut decoder, mut out) = (wire::Decoder::default(), Vec::new());
    wire::put_preamble(&mut out);
    while let count @ 1.. = from.read(decoder.space())? {
        decoder.filled(count);
        while let Some(message) = decoder.next(usize::MAX).unwrap() {
            wire::put_message(&message, &mut out);
        }
        to.write_all(&std::mem::take(&mut out))?;
    }
    Ok(())
}

/// An endpoint at which a trainer and this server each seem to the other to be of the release.
fn relay(server: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&server) else { continue };
            for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                to.set_nodelay(true).unwrap();
                thread::spawn(move || (translate(&from, &to), to.shutdown(Shutdown::Write)));
            }
        }
    });
    endpoint
}

const FLAGS: &str = "--net ctr-dnn.net --batch-size 20 --shuffle-buffer 0 --train-data - --test-data rows.tsv \
                     --checkpoint-every 4 --threads 1";

/// The same job as its servers, and as its trainer, are told of it.
fn clusters(folder: &Folder, flags: &str) -> (Cluster, Cluster) {
    folder.copy_net("ctr-dnn.net");
    folder.synth("rows.tsv", "criteo", 200, 1);
    let (direct, mut relayed) = (Cluster::new(2, 1, flags), Cluster::new(2, 1, flags));
    relayed.endpoints = direct.endpoints.iter().cloned().map(relay).collect();
    (direct, relayed)
}

#[test]
fn a_trainer_and_status_that_speak_the_released_messages_get_the_local_result() {
    let folder = Folder::new();
    let (direct, relayed) = clusters(&folder, FLAGS);
    folder.sculler(&format!("train {FLAGS} --out local")).stdin(folder.read("rows.tsv")).run().ok();

    let servers = [0, 1].map(|index| folder.start(&direct.server(index)));
    let mut trainer = folder.start(&relayed.trainer(0));
    let mut input = trainer.take_stdin();
    input.write_all(&folder.read("rows.tsv")).unwrap();
    trainer.wait_for_log("checkpoint of step 8 is saved");
    let status = folder.run(&format!("status --endpoints {}", relayed.endpoints[0])).ok();
    assert!(status.stdout.contains(&relayed.endpoints[1]), "{}", status.stdout);
    drop(input);
    all_ok([trainer].into_iter().chain(servers));
    folder.assert_same("local/state.sculler", "sculler-out/state.sculler");
}

#[test]
fn a_server_that_skips_the_request_for_pipelined_mode_is_named() {
    let folder = Folder::new();
    let (direct, relayed) = clusters(&folder, &format!("{FLAGS} --mode pipelined"));
    let _servers = [0, 1].map(|index| folder.start(&direct.server(index)));
    folder.run(&relayed.trainer(0)).refused("runs a sculler that has no --mode pipelined");
}

#[test]
fn a_released_trainer_cannot_take_away_the_copies_that_another_asks_for() {
    let folder = Folder::new();
    folder.copy_net("ctr-lr.net");
    folder.synth("rows.tsv", "criteo", 200, 1);
    let flags = "--net ctr-lr.net --train-data rows.tsv";
    let (direct, mut relayed) = (Cluster::new(2, 2, flags), Cluster::new(2, 2, flags));
    relayed.endpoints = direct.endpoints.iter().cloned().map(relay).collect();
    let servers = [0, 1].map(|index| folder.start(&direct.server(index)));
    let _trainers = [direct.trainer(0) + " --copies 2", relayed.trainer(1)].map(|line| folder.start(&line));
    servers[0].wait_for_log("one trainer has --copies, and another's sculler lacks it");
}

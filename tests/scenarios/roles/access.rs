//! Tokens, protocol versions and the rule for listening beyond loopback.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use super::Job;
use crate::support::{free_endpoint, free_port};

/// The shared flags, and those of a server and of a trainer, for each way of forming a cluster.
fn clusters(at: &str) -> [(String, &'static str, &'static str); 2] {
    [
        (format!("--endpoints {at}"), "--role pserver", "--role trainer"),
        (format!("--coordinator {at} --servers 1 PMI_SIZE=2"), "PMI_RANK=0", "PMI_RANK=1"),
    ]
}

#[test]
fn only_the_jobs_token_gets_in() {
    for (shared, server, trainer) in clusters(&free_endpoint()) {
        let job = Job::short(1);
        job.folder.write("token", "open-sesame\r\n");
        let server = job.start(&format!("{shared} {server} --token-file token SCULLER_TOKEN=ignored"));
        let trainer = |token: &str| job.start(&format!("{shared} {trainer} SCULLER_TOKEN={token}"));
        trainer("ignored").wait().refused("the token is wrong");
        trainer("").wait().refused("it has a token and this process has none");
        for output in job.finish(vec![server, trainer("open-sesame")]) {
            assert!(!output.stderr.contains("sesame"));
        }
    }
}

#[test]
fn a_token_file_must_hold_a_token() {
    let job = Job::short(1);
    job.folder.write("blank", " \n");
    for file in ["blank", "absent"] {
        let line = format!("--role pserver --endpoints {} --token-file {file}", free_endpoint());
        job.start(&line).wait().refused(&format!("--token-file {file}"));
    }
}

/// Opens a stream as a later release would, and reads it to its end.
fn speak_version_99(mut stream: TcpStream) {
    stream.write_all(b"sculler\0\x63\0\0\0").unwrap();
    let _ = io::copy(&mut stream, &mut io::sink());
}

#[test]
fn a_server_of_another_protocol_version_is_named() {
    let job = Job::short(1);
    let at = free_endpoint();
    let listener = TcpListener::bind(&at).unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(speak_version_99));
    for (shared, _, trainer) in clusters(&at) {
        job.start(&format!("{shared} {trainer}")).wait().refused("protocol version 99").logged(&at);
    }
}

#[test]
fn a_trainer_of_another_protocol_version_does_the_job_no_harm() {
    let job = Job::short(1);
    let at = free_endpoint();
    let server = job.start(&format!("--endpoints {at} --role pserver"));
    server.wait_for_log("listens on");
    speak_version_99(TcpStream::connect(&at).unwrap());
    server.wait_for_log("protocol version 99");
    job.finish(vec![server, job.start(&format!("--endpoints {at} --role trainer"))]);
}

#[test]
fn listening_beyond_loopback_needs_a_token() {
    let job = Job::short(1);
    // The port is held, so that the test opens nothing to other hosts.
    let port = free_port();
    let _held = TcpListener::bind(("127.0.0.1", port)).unwrap();
    for (shared, server, _) in clusters(&format!("127.0.0.1:{port}")) {
        let line = format!("{shared} {server} --listen 0.0.0.0:{port}");
        job.start(&line).wait().refused("needs a token").logged("--insecure");
        // Other systems let a wildcard address share a port with a particular one.
        if cfg!(target_os = "linux") {
            for permission in ["--insecure", "SCULLER_TOKEN=secret"] {
                job.start(&format!("{line} {permission}")).wait().failed("the port is in use");
            }
        }
    }
}

//! The address that is dialled need not be the one that is bound.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::Job;
use crate::support::{free_endpoint, free_port};

/// Passes connections on, as a Kubernetes service or an ssh tunnel does. It accepts them even when nothing is behind it.
struct Proxy {
    /// By name.
    front: String,
    back: Arc<Mutex<String>>,
}

impl Proxy {
    fn new() -> Self {
        let port = free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let back = Arc::new(Mutex::new(free_endpoint()));
        let target = back.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&*target.lock().unwrap()) else { continue };
                pump(&client, &server);
                pump(&server, &client);
            }
        });
        Self { front: format!("localhost:{port}"), back }
    }

    fn back(&self) -> String {
        self.back.lock().unwrap().clone()
    }
}

fn pump(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        let _ = to.shutdown(Shutdown::Write);
    });
}

#[test]
fn a_server_behind_a_proxy_may_die_and_come_back_elsewhere() {
    let job = Job::long(1);
    let proxies = [Proxy::new(), Proxy::new()];
    let shared = format!("--endpoints {},{}", proxies[0].front, proxies[1].front);
    let server = |proxy: &Proxy| {
        job.start(&format!(
            "{shared} --role pserver --current-endpoint {} --listen {}",
            proxy.front,
            proxy.back()
        ))
    };
    let trainer = job.start(&format!("{shared} --role trainer"));
    let (first, mut second) = (server(&proxies[0]), server(&proxies[1]));
    trainer.wait_for_log("is saved");
    second.kill();
    *proxies[1].back.lock().unwrap() = free_endpoint();
    job.finish(vec![trainer, first, server(&proxies[1])]).remove(0).logged("resumes from the checkpoint");
}

#[test]
fn ranks_meet_through_proxies() {
    let job = Job::short(2);
    let (first, second) = (Proxy::new(), Proxy::new());
    let own = [
        format!("PMI_RANK=0 --listen {}", first.back()),
        format!("PMI_RANK=1 --listen {} --current-endpoint {}", second.back(), second.front),
    ];
    job.finish(job.start_all(&format!("--coordinator {} PMI_SIZE=2", first.front), &own));
}

#[test]
fn one_listen_flag_suits_every_rank() {
    let job = Job::short(3);
    let shared = format!("--coordinator localhost:{} --listen 127.0.0.1:0 PMI_SIZE=3", free_port());
    job.finish(job.start_all(&shared, &["PMI_RANK=0", "PMI_RANK=1", "PMI_RANK=2"]));
}

#[test]
fn a_server_must_find_itself_in_the_list() {
    let job = Job::short(1);
    let (listed, other) = (free_endpoint(), free_endpoint());
    let line = format!("--role pserver --endpoints {listed} --current-endpoint {other}");
    job.start(&line).wait().refused(&other).logged("--listen");
}

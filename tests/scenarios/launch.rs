//! `launch` on this machine. `make check-ssh` runs it across hosts.

use std::net::{TcpListener, TcpStream};

use crate::roles::Job;
use crate::support::{Folder, Invocation, Process, eventually, free_port};

fn launch(job: &Job, own: &str, train: &str) -> Invocation {
    let line = format!("launch --servers 2 --trainers 2 {own} -- {} {train}", job.flags);
    // This level adds the children's process ids to the log.
    job.folder.sculler(&line).env("RUST_LOG", "info,sculler::launch=debug")
}

/// The ids of the children whose names start so, in the order of their starts.
fn children(log: &str, name: &str) -> Vec<u32> {
    let lines = log.split_inclusive('\n').filter(|line| line.starts_with(&format!("debug: {name}")));
    lines.filter_map(|line| line.strip_suffix('\n')?.split_once(" is process ")?.1.parse().ok()).collect()
}

/// Kills the child once it has been started `starts` times.
fn kill_child(launcher: &Process, name: &str, starts: usize) {
    assert!(eventually(|| children(&launcher.log(), name).len() == starts));
    let id = children(&launcher.log(), name)[starts - 1];
    #[cfg(unix)]
    crate::support::send_signal(id, libc::SIGKILL);
    #[cfg(windows)]
    {
        // This is what `taskkill /F` does. Wine's own copy of it gives the status 0 instead.
        unsafe extern "system" {
            safe fn OpenProcess(access: u32, inherit: i32, id: u32) -> isize;
            safe fn TerminateProcess(process: isize, status: u32) -> i32;
        }
        const PROCESS_TERMINATE: u32 = 1;
        assert_ne!(TerminateProcess(OpenProcess(PROCESS_TERMINATE, 0, id), 1), 0);
    }
}

#[track_caller]
fn assert_none_is_left(log: &str) {
    let servers = log.split_once(" servers at ").unwrap().1.split_whitespace().next().unwrap();
    for server in servers.split(',') {
        assert!(eventually(|| TcpStream::connect(server).is_err()), "{server} still listens");
    }
    let children = children(log, "");
    assert!(children.len() >= 4, "{log}");
    for id in children.into_iter().filter(|_| cfg!(target_os = "linux")) {
        let is_gone = || std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty();
        assert!(eventually(is_gone), "process {id} is left");
    }
}

#[test]
fn logs_are_prefixed_and_stdout_is_trainer_zeros() {
    let job = Job::short(2);
    let output = launch(&job, "", "").run().ok();
    job.assert_local_model("sculler-out");
    assert_eq!((output.stdout.lines().count(), output.json()["examples"].as_u64()), (1, Some(1000)));
    for name in ["server 0", "server 1", "trainer 0", "trainer 1"] {
        assert!(output.stderr.contains(&format!("[{name}] role: {name} of 2")), "{}", output.stderr);
    }
    assert_none_is_left(&output.stderr);
}

#[test]
fn what_dies_is_started_again() {
    let job = Job::long(2);
    let launcher = launch(&job, "", "").start();
    launcher.wait_for_log("is saved");
    kill_child(&launcher, "server 0", 1);
    kill_child(&launcher, "trainer 0", 1);
    let output = launcher.wait().ok().logged("server 0 died").logged("trainer 0 died");
    job.assert_local_model("sculler-out");
    assert_eq!(output.logged("resumes from the checkpoint").stdout.lines().count(), 1);
}

#[test]
fn restarts_are_bounded() {
    let job = Job::endless();
    let launcher = launch(&job, "--max-restarts 2", "").start();
    (1..=3).for_each(|starts| kill_child(&launcher, "trainer 1", starts));
    let output = launcher.wait().failed("error: trainer 1 died").logged("after 2 restarts");
    assert_none_is_left(&output.stderr);
}

#[test]
fn a_childs_own_error_ends_the_job_with_its_status() {
    let job = Job::short(2);
    job.folder.write("more-0.tsv", job.folder.read("train.tsv"));
    let output = launch(&job, "", "--train-data more-{id}.tsv").run().refused("error: trainer 1: ");
    assert!(output.stderr.lines().last().unwrap().contains("more-1.tsv"), "{}", output.stderr);
    assert!(!output.stderr.contains("restart"), "{}", output.stderr);
    assert_none_is_left(&output.stderr);

    let port = free_port();
    let _held = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let line = format!("launch --port {port} -- {}", job.flags);
    job.folder.run(&line).failed("error: server 0: ").logged("the port is in use");
}

#[cfg(unix)]
#[test]
fn ctrl_c_checkpoints_and_the_same_command_resumes() {
    let job = Job::long(2);
    let launcher = launch(&job, "", "").start();
    launcher.wait_for_log("is saved");
    launcher.signal(libc::SIGINT);
    assert_none_is_left(&launcher.wait().ok().stderr);
    assert!(!job.folder.path("sculler-out/model.sculler").exists());
    launch(&job, "", "").run().ok().logged("resumes from the checkpoint");
    job.assert_local_model("sculler-out");
}

#[test]
fn nothing_outlives_a_killed_launch() {
    let job = Job::endless();
    let mut launcher = launch(&job, "", "").start();
    launcher.wait_for_log("trainer 1 reads");
    launcher.kill();
    assert_none_is_left(&launcher.wait().stderr);
}

#[test]
fn every_child_gets_the_token() {
    let job = Job::endless();
    job.folder.write("token", "open sesame");
    let launcher = launch(&job, "", "--token-file token").env("SCULLER_TOKEN", "ignored").start();
    launcher.wait_for_log("trainer 1 reads");
    let listening = launcher.wait_for_log("server 0 listens on");
    let server = listening.rsplit(' ').next().unwrap();
    job.start(&format!("--role trainer --endpoints {server} SCULLER_TOKEN=ignored"))
        .wait()
        .refused("the token is wrong");
}

#[test]
fn paths_may_hold_spaces_chinese_and_globs() {
    let job = Job::short(2);
    let folder = &job.folder;
    folder.write("我的 网络.net", folder.read("small.net"));
    folder.synth("点击 数据/第 1 天.tsv", "criteo", 300, 1);
    folder.synth("点击 数据/第 2 天.tsv", "criteo", 400, 2);
    folder.write("点击 数据/说明.txt", "not data");
    let native = |path: &str| path.replace('/', std::path::MAIN_SEPARATOR_STR);
    for (command, out) in
        [("train --trainers 2", "local"), ("launch --servers 2 --trainers 2 --", "it's 模型/一")]
    {
        let call = folder.sculler(&format!("{command} --json --net")).arg("我的 网络.net");
        let call = call.arg("--train-data").arg(native("点击 数据/第 ? 天.*")).arg("--out").arg(native(out));
        assert_eq!(call.run().ok().json()["examples"], 700);
    }
    job.assert_local_model("it's 模型/一");
}

#[test]
fn wrong_flags_are_refused_before_anything_starts() {
    let folder = Folder::new();
    folder.write("hosts", "localhost\n-oProxyCommand=x\n");
    for (line, text) in [
        ("launch -- --train-data a --role trainer", "drop --role"),
        ("launch -- --train-data -", "standard input"),
        ("launch -- --train-data a --pases 1", "--passes"),
        ("launch --trainers 0 -- --train-data a", "not 0"),
        ("launch --workdir w -- --train-data a", "need --hosts"),
        ("launch --hosts hosts -- --train-data a", "hosts: line 2"),
    ] {
        assert!(!folder.run(line).refused(text).stderr.contains("starting"));
    }
}

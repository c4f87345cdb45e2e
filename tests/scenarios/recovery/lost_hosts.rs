//! Disks are lost and hosts change, and the job ends in the undisturbed model.

use std::fs;

use super::{FLAGS, assert_undisturbed, lines, prepared, start};
use crate::support::{Cluster, Folder, Process, all_ok, eventually, free_endpoint};

/// Waits until the lead has reported so many checkpoints since it last went back to one.
#[track_caller]
fn await_checkpoints(lead: &Process, rollbacks: usize, count: usize) {
    let since = |log: &str| {
        log.split("trainer 0 resumes from").nth(rollbacks).map(|it| it.matches("is saved").count())
    };
    assert!(eventually(|| since(&lead.log()) >= Some(count)), "{}", lead.log());
}

#[test]
fn with_copies_any_servers_disk_may_be_lost_or_damaged() {
    let (folder, lines) = (prepared(2), lines("--copies 2"));
    let mut processes = start(&folder, &lines);
    for (rollbacks, (server, is_wiped)) in
        [(1, true), (0, true), (0, false), (1, false)].into_iter().enumerate()
    {
        await_checkpoints(&processes[0], rollbacks, 1);
        processes[2 + server].kill();
        let place = format!("out-{}/checkpoints/server-{server}", 2 + server);
        for name in folder.list(&place).into_iter().filter(|name| name.ends_with(".sculler")) {
            let mut bytes = folder.read(&format!("{place}/{name}"));
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            folder.write(&format!("{place}/{name}"), bytes);
        }
        if is_wiped {
            fs::remove_dir_all(folder.path(&format!("out-{}", 2 + server))).unwrap();
        }
        processes[2 + server] = folder.start(&lines[2 + server]);
        processes[2 + server].wait_for_log("fetched");
    }
    all_ok(processes).remove(2).logged("takes the job's record from a copy");
    assert_undisturbed(&folder, "out-0");
    assert!(folder.text("out-0/report.html").contains("lost server 1"));
    assert!(!folder.path("out-2/checkpoints").exists() && !folder.path("out-3/checkpoints").exists());
}

/// Gives the servers these output folders, and the job's three trainers one process for each of `ids`.
fn start_on(folder: &Folder, outs: &[&str], ids: &[&str]) -> (Cluster, Vec<Process>) {
    let cluster = Cluster::new(outs.len(), 3, &format!("{FLAGS} --checkpoint-every 40"));
    let trainers =
        ids.iter().map(|ids| cluster.trainer(0).replace("--trainer-id 0", &format!("--trainer-id {ids}")));
    let servers =
        outs.iter().enumerate().map(|(index, out)| format!("{} --out {out}", cluster.server(index)));
    let processes = trainers.chain(servers).map(|line| folder.start(&line)).collect();
    (cluster, processes)
}

#[test]
fn a_job_moves_between_any_numbers_of_servers_and_processes() {
    let folder = prepared(3);
    let (first, processes) = start_on(&folder, &["a", "b"], &["0", "1-2"]);
    await_checkpoints(&processes[0], 0, 2);
    drop(processes);

    let (_, mut processes) = start_on(&folder, &["a", "c"], &["0-2"]);
    let lead = processes.remove(0).wait().refused("no server has a good copy of shard 1 of 2");
    lead.logged(&format!("server 1 at {}", first.endpoints[1]));
    drop(processes);

    let (_, processes) = start_on(&folder, &["c", "b", "a"], &["0-2"]);
    await_checkpoints(&processes[0], 1, 2);
    drop(processes);

    // A local run finds all files under its own --out.
    fs::create_dir_all(folder.path("last/checkpoints")).unwrap();
    for (server, out) in ["c", "b", "a"].into_iter().enumerate() {
        let [from, to] = [out, "last"].map(|out| folder.path(&format!("{out}/checkpoints/server-{server}")));
        fs::rename(from, to).unwrap();
    }
    folder.run(&format!("train {FLAGS} --trainers 3 --out last")).ok().logged("resumes from the checkpoint");
    assert_undisturbed(&folder, "last");
    assert!(folder.text("last/report.html").contains("the number of servers went from 3 to 1"));
    assert!(!folder.path("last/checkpoints").exists());
}

#[test]
fn a_job_of_five_ranks_finishes_on_three_of_its_hosts() {
    let folder = prepared(5);
    let start_ranks = |hosts: &[usize]| {
        let flags = format!(
            "{FLAGS} --checkpoint-every 40 --copies 2 --trainers 5 --coordinator {}",
            free_endpoint()
        );
        let rank = |(rank, host): (usize, &usize)| {
            let variables = format!("PMI_RANK={rank} PMI_SIZE={}", hosts.len());
            folder.sculler(&format!("train {flags} --out host-{host}")).envs(&variables).start()
        };
        hosts.iter().enumerate().map(rank).collect::<Vec<_>>()
    };
    let ranks = start_ranks(&[0, 1, 2, 3, 4]);
    await_checkpoints(&ranks[0], 0, 1);
    drop(ranks);
    all_ok(start_ranks(&[4, 1, 3])).remove(0).logged("resumes from the checkpoint");
    assert_undisturbed(&folder, "host-4");
}

#[test]
fn the_wait_for_a_server_lasts_until_it_is_back() {
    const AWAY: std::time::Duration = std::time::Duration::from_millis(300);
    let (folder, cluster) = (prepared(1), Cluster::new(2, 1, &format!("{FLAGS} --checkpoint-every 40")));
    let mut processes = start(&folder, &cluster.lines());
    let status = || folder.run(&format!("status --json --endpoints {}", cluster.endpoints[0])).json();
    for (rollbacks, server) in [1, 0].into_iter().enumerate() {
        await_checkpoints(&processes[0], rollbacks, 1);
        processes[1 + server].kill();
        processes[0].wait_for_log(&format!("lost server {server}"));
        assert!(server == 0 || eventually(|| status()["phase"] == "waiting for servers"));
        std::thread::sleep(AWAY);
        processes[1 + server] = folder.start(&cluster.server(server));
    }
    all_ok(processes);
    let report = folder.text("sculler-out/report.html");
    let run = report.split(r#"type="application/json">"#).nth(1).unwrap().split("</script>").next().unwrap();
    let incidents = serde_json::from_str::<serde_json::Value>(run).unwrap()["incidents"].clone();
    for incident in [&incidents[0], &incidents[1]] {
        assert!(incident["seconds"].as_f64() >= Some(AWAY.as_secs_f64()), "{incidents}");
    }
}

//! `launch --hosts`, with a script in the place of ssh. `make check-ssh` runs it against a real sshd.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::roles::Job;
use crate::support::{Invocation, free_port};

/// Runs the command here, in a home of its own. Like sshd with `MaxStartups N`, it drops a login that finds N
/// others under way. A login takes a while, or none would overlap.
const SSH: &str = r#"#!/bin/sh
for command; do :; done
for slot in $(seq "$MAX_STARTUPS"); do
    if mkdir "$HOME/login-$slot" 2> /dev/null; then
        sleep 0.1
        cd && rmdir "login-$slot" && exec sh -c "$command"
    fi
done
echo "kex_exchange_identification: Connection closed by remote host" >&2
exit 255
"#;
const SCP: &str = r#"#!/bin/sh
for word; do source=$target target=$word; done
ln -s "$source" "$HOME/${target#*:}"
"#;

/// Prepares `launch LINE`, with these scripts as ssh and scp.
fn launch(job: &Job, [ssh, scp]: [&str; 2], line: &str) -> Invocation {
    let folder = &job.folder;
    // The copy is a link, so the file that gets its mode changed is this one.
    let binary = format!("#!/bin/sh\nexec $SCULLER_TEST_RUNNER '{}' \"$@\"", env!("CARGO_BIN_EXE_sculler"));
    for (name, script) in [("bin/ssh", ssh), ("bin/scp", scp), ("remote-binary", &binary)] {
        folder.write(name, script);
        fs::set_permissions(folder.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", folder.path("bin").display(), std::env::var("PATH").unwrap());
    let own = format!("--hosts hosts --port {} --binary remote-binary", free_port());
    folder.sculler(&format!("launch {own} {line}")).env("PATH", path)
}

#[test]
fn many_processes_start_on_one_host_and_find_its_home() {
    let job = Job::short(12);
    let folder = &job.folder;
    folder.write("hosts", "127.0.0.1");
    folder.write("my home/data/train.tsv", folder.read("train.tsv"));
    for max_startups in [10, 3] {
        let flags = job.flags.replace("train.tsv", "~/data/train.tsv");
        let line =
            format!("--trainers 12 --max-restarts 0 --workdir ~/work -- {flags} --out ~/out-{max_startups}");
        let launch = launch(&job, [SSH, SCP], &line).env("HOME", folder.path("my home"));
        let output = launch.env("MAX_STARTUPS", max_startups.to_string()).run().ok().logged("my home/work");
        assert_eq!(output.stderr.contains("could not log in"), max_startups < 10, "{}", output.stderr);
        job.assert_local_model(&format!("my home/out-{max_startups}"));
    }
    assert!(!folder.path("~").exists() && !folder.path("my home/~").exists());
}

/// Only Linux has every address of 127.0.0.0/8 on its loopback.
#[cfg(target_os = "linux")]
#[test]
fn the_processes_of_a_host_that_stays_away_move_to_a_spare_or_to_the_others() {
    /// A host is the folder of its name, which notes its processes.
    const SSH: &str = r#"#!/bin/sh
for word; do host=$command command=$word; done
cd "$host" || exit 255
case $command in *" train "*) echo $$ >> processes ;; esac
HOME=$PWD exec sh -c "$command"
"#;
    const SCP: &str = r#"#!/bin/sh
for word; do source=$target target=$word; done
ln -s "$source" "${target%%:*}/${target#*:}"
"#;
    let job = Job::long(3);
    let folder = &job.folder;
    folder.write("hosts", "127.0.0.1\n127.0.0.2\n127.0.0.3 trainer\n127.0.0.4 pserver spare");
    (1..=4).for_each(|host| folder.write(&format!("127.0.0.{host}/train.tsv"), folder.read("train.tsv")));
    let line = format!("--move-after 1ms --workdir ~ -- {} --copies 2", job.flags);
    let launcher = launch(&job, [SSH, SCP], &line).start();
    let lose = |host: &str| {
        fs::rename(folder.path(host), folder.path(&format!("gone-{host}"))).unwrap();
        let ids = folder.text(&format!("gone-{host}/processes"));
        ids.lines().for_each(|id| crate::support::send_signal(id.parse().unwrap(), libc::SIGKILL));
    };
    launcher.wait_for_log("is saved");
    lose("127.0.0.3");
    launcher.wait_for_log("127.0.0.3 stays away, so trainer 2 moves to 127.0.0.1");
    launcher.wait_for_log("trainer 2 takes over");
    assert!(!launcher.log().contains("resumes"));
    lose("127.0.0.1");
    let output = launcher.wait().ok().logged("127.0.0.1 stays away, so server 0 moves to 127.0.0.4");
    output.logged("the model will be in sculler-out on 127.0.0.2").logged("resumes from the checkpoint");
    job.assert_local_model("127.0.0.2/sculler-out");
    let report = folder.text("127.0.0.2/sculler-out/report.html");
    assert!(report.contains("moved from 127.0.0.1 to 127.0.0.4") && !report.contains(r#""seconds":null"#));
}

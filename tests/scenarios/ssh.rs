//! `launch --hosts`, with a script in the place of ssh. `make check-ssh` runs it against a real sshd.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::roles::Job;
use crate::support::free_port;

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

#[test]
fn many_processes_start_on_one_host_and_find_its_home() {
    let job = Job::short(12);
    let folder = &job.folder;
    for (name, script) in [("bin/ssh", SSH), ("bin/scp", SCP)] {
        folder.write(name, script);
        fs::set_permissions(folder.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    folder.write("hosts", "127.0.0.1");
    folder.write("my home/data/train.tsv", folder.read("train.tsv"));
    // The copy is a link, so the file that gets its mode changed is this one.
    let binary = format!("#!/bin/sh\nexec $SCULLER_TEST_RUNNER '{}' \"$@\"", env!("CARGO_BIN_EXE_sculler"));
    folder.write("remote-binary", binary);
    let path = format!("{}:{}", folder.path("bin").display(), std::env::var("PATH").unwrap());
    for max_startups in [10, 3] {
        let own = format!(
            "--hosts hosts --trainers 12 --port {} --binary remote-binary --max-restarts 0",
            free_port()
        );
        let flags = job.flags.replace("train.tsv", "~/data/train.tsv");
        let launch =
            folder.sculler(&format!("launch {own} --workdir ~/work -- {flags} --out ~/out-{max_startups}"));
        let launch = launch.env("PATH", &path).env("HOME", folder.path("my home"));
        let output = launch.env("MAX_STARTUPS", max_startups.to_string()).run().ok().logged("my home/work");
        assert_eq!(output.stderr.contains("could not log in"), max_startups < 10, "{}", output.stderr);
        job.assert_local_model(&format!("my home/out-{max_startups}"));
    }
    assert!(!folder.path("~").exists() && !folder.path("my home/~").exists());
}

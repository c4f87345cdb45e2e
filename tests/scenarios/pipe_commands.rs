//! `--pipe-command` under sh: which failures count, and what a signal to the whole process group does.

use crate::support::{Folder, Invocation};

fn folder() -> Folder {
    let folder = Folder::new();
    folder.copy_net("ctr-lr.net");
    folder.synth("rows", "criteo", 8000, 1);
    folder
}

fn train(folder: &Folder, flags: &str, command: &str) -> Invocation {
    let line =
        "train --net ctr-lr.net --train-data rows --batch-size 100 --shuffle-buffer 0 --threads 1 --json";
    folder.sculler(&format!("{line} {flags} --pipe-command")).arg(command)
}

#[test]
fn any_stage_that_fails_is_blamed() {
    let folder = folder();
    for (command, blame) in [
        ("(head -n 500; exit 3) | cat", "exit status 3, in its stage `(head -n 500; exit 3)`"),
        ("cat | (cat; exit 4) | cat", "exit status 4, in its stage `(cat; exit 4)`"),
        ("(head -n 500; exit 5) | sort | head -n 5", "exit status 5"),
        ("(head -c 1000; exit 6) | cat", "exit status 6"),
        ("(head -n 500; kill -9 $$) | cat", "SIGKILL"),
        ("no-such-program | cat", "exit status 127"),
        ("cd . && (cat; exit 7) | cat", "exit status 7"),
        ("( (cat; exit 8) | cat) | cat", "exit status 8"),
    ] {
        train(&folder, "--fresh", command).run().refused(blame).logged("pipe command");
    }
}

#[test]
fn a_stage_that_head_cuts_off_has_not_failed() {
    let folder = folder();
    for command in [
        "cat | head -n 300",
        "cat | cat | head -n 300 | cat",
        "cd . && cat | head -n 300",
        // As Python does, this stage ignores SIGPIPE and fails when it cannot write.
        "(trap '' PIPE; cat || exit 1) | head -n 300",
    ] {
        assert_eq!(train(&folder, "--fresh", command).run().ok().json()["examples"], 300, "{command}");
    }
}

#[test]
fn a_signal_that_also_ends_the_command_stops_the_job_and_loses_no_row() {
    let folder = folder();
    train(&folder, "--out whole", "cat").run().ok();
    // The second command takes the signal for the end of its input, and exits as if all were well.
    for (out, end) in [("killed", "kill -INT $$"), ("quiet", "exit 0")] {
        let command = format!(
            "head -n 5000 rows; if [ ! -e {out}.sent ]; then until [ -e {out}.go ]; do sleep 0.02; done; \
             touch {out}.sent; kill -INT $PPID; sleep 0.1; {end}; fi; tail -n +5001 rows"
        );
        let flags = format!("--log-every 1 --out {out}");
        let process = train(&folder, &flags, &command).start();
        process.wait_for_log("step 20");
        folder.write(&format!("{out}.go"), "");
        process.wait().ok().logged("stopped");
        train(&folder, &flags, &command).run().ok().logged("resumes");
        folder.assert_same("whole/model.sculler", &format!("{out}/model.sculler"));
    }
}

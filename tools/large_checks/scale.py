"""One table as large as the machine holds."""

import shutil
from pathlib import Path

from . import IDS_A_LINE, IDS_A_STEP, Run, Setup, crossed_net, demand, measure, write_crossed

# A checkpoint, the state and the model lie on the disk together.
DISK_BYTES_A_ROW = 44 + 76 + 76
SCORED_SHARE = 100


def scale(setup: Setup) -> None:
    """Training, a kill, a resume, export and scoring. A row needs 55 bytes of memory, and 200 of disk."""
    rows = setup.scale_rows // IDS_A_LINE * IDS_A_LINE
    if shutil.disk_usage(".").free < rows * DISK_BYTES_A_ROW:
        return demand(
            False, f"{rows:,} rows need {rows * DISK_BYTES_A_ROW / 1e9:.0f} GB of disk; lower --scale-rows"
        )

    def stage(what: str, line: str, kill_at: str | None = None) -> Run:
        done = measure(setup.sculler, line, kill_at=kill_at)
        print(
            f"{what}: {done.seconds:.2f} s, peak {done.peak_bytes / 1e9:.2f} GB",
            flush=True,
        )
        return done

    Path("net").write_text(crossed_net(is_compact=True))
    write_crossed("rows.tsv", rows)
    cut = rows // IDS_A_STEP * 9 // 10
    job = f"train --net net --train-data rows.tsv --checkpoint-every {cut} --json"
    killed = stage("training until a checkpoint of nine tenths, then kill -9", job, "is saved")
    print(next(line for line in killed.log.splitlines() if "is saved" in line))
    resumed = stage("resuming, training on, and saving the state and the model", job)
    demand(f"resumes from the checkpoint of step {cut}" in resumed.log, f"it resumed at step {cut}")
    summary = resumed.summary()
    print(f"training alone: {summary['seconds']:.1f} s; {resumed.peak_bytes / rows:.1f} bytes a row")
    print(
        ", ".join(
            f"{it.name}: {it.stat().st_size / 1e9:.2f} GB"
            for it in sorted(Path("sculler-out").glob("*.sculler"))
        )
    )
    Path("sculler-out/state.sculler").unlink()
    found = stage("verifying the model", "inspect sculler-out/model.sculler --json").summary()
    demand(found["tables"][0]["rows"] == rows, f"it has {found['tables'][0]['rows']:,} rows")

    lines = Path("rows.tsv").read_text().splitlines(keepends=True)[:: SCORED_SHARE + 1]
    Path("some.tsv").write_text("".join(lines))
    Path("one.tsv").write_text(lines[0])
    stage("a first score", "predict --model sculler-out --data one.tsv")
    scored = stage(
        f"scoring {len(lines) * IDS_A_LINE:,} ids from all over it",
        "eval --model sculler-out --data some.tsv --json",
    )
    demand(
        scored.summary()["auc"] > 0.999,
        f"their rows know their labels: the AUC is {scored.summary()['auc']:.4f}",
    )


CHECKS = [scale]

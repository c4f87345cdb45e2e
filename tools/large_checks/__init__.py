"""What the checks of check_large.py share. Each runs in an empty folder of its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FAILURES: list[str] = []

# A line crosses two lists of ids, so a small file makes many rows.
LIST_LEN, LINES_A_STEP = 25, 32
IDS_A_LINE = LIST_LEN**2
IDS_A_STEP = IDS_A_LINE * LINES_A_STEP


@dataclass
class Setup:
    sculler: str
    rows: int
    scale_rows: int


@dataclass
class Run:
    stdout: str
    log: str
    seconds: float
    peak_bytes: int
    disk_read_bytes: int

    def summary(self) -> Any:
        return json.loads(self.stdout.splitlines()[-1])


def demand(holds: bool, what: str) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {what}", flush=True)
    if not holds:
        FAILURES.append(what)


def run(sculler: str, line: str, stdin: str = "") -> str:
    words = [sculler, *line.split()]
    return subprocess.run(words, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def inspect(sculler: str, file: str) -> Any:
    return json.loads(run(sculler, f"inspect {file} --json"))


def measure(sculler: str, line: str, *, kill_at: str | None = None) -> Run:
    """Runs a command to its end, or until it logs `kill_at`."""
    began, log, environment = time.monotonic(), [], os.environ | {"RUST_LOG": "info"}
    with (
        Path("stdout").open("w") as stdout,
        subprocess.Popen(
            [sculler, *line.split()], stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment
        ) as process,
    ):
        assert process.stderr
        for logged in process.stderr:
            log.append(logged)
            if kill_at and kill_at in logged:
                os.kill(process.pid, 9)
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != (-9 if kill_at else 0):
        sys.exit(f"`sculler {line}` ended otherwise than expected:\n{''.join(log[-10:])}")
    seconds = time.monotonic() - began
    return Run(
        Path("stdout").read_text(), "".join(log), seconds, usage.ru_maxrss << 10, usage.ru_inblock << 9
    )


def history(out: str) -> list[Any]:
    """The lines of a run's metrics.jsonl that follow steps."""
    events = map(json.loads, Path(f"{out}/metrics.jsonl").read_text().splitlines())
    return [event for event in events if event["event"] == "log"]


def crossed_net(*, is_compact: bool) -> str:
    """One table of dim 16 under AdaGrad, for `crossed_lines`."""
    storage, per_row = ("f16", "true") if is_compact else ("f32", "false")
    return f"""
data(columns=[y, a, b])
pairs = cross_ids(ids(a, split=","), ids(b, split=","))
rows = embedding(pairs, dim=16, pool=mean, storage={storage}, optimizer=adagrad(lr=0.5, per_row={per_row}))
click = fc(rows, size=1, act=sigmoid)
output(click)
minimize(log_loss(click, label(y)), sgd(lr=0.001))
metric(auc(click, label(y)))
defaults(batch_size={LINES_A_STEP}, shuffle_buffer=0, passes=1)
"""


def crossed_lines(ids: int) -> Iterator[str]:
    """No two lines share an id, so only a line's own rows can know its label."""
    second = ",".join(map(str, range(LIST_LEN)))
    for line in range(ids // IDS_A_LINE):
        first = ",".join(map(str, range(line * LIST_LEN, (line + 1) * LIST_LEN)))
        yield f"{line % 2}\t{first}\t{second}\n"


def write_crossed(name: str, *runs_of_ids: int) -> None:
    """Each run begins at the first id again."""
    with Path(name).open("w") as file:
        for ids in runs_of_ids:
            file.writelines(crossed_lines(ids))

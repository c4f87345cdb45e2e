"""A model's files cost no more with ten times the table, and no process that reads them holds a table."""

import json
import resource
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from . import IDS_A_STEP, Setup, crossed_lines, crossed_net, demand, history, run, write_crossed

HOT_IDS, DELTAS = 100_000, 20
MOST_RATIO, MOST_INT8_BYTES = 1.5, 34
# What a process that holds no table may take.
SMALL_MB = 64
SIZES = ("small", "large")


def demand_alike(what: str, seconds: list[float]) -> None:
    small, large = (f"{1000 * it:.1f} ms" for it in seconds)
    demand(
        seconds[1] <= MOST_RATIO * seconds[0], f"{what} takes {small}, and {large} with ten times the table"
    )


def run_in_little_memory(sculler: str, line: str) -> str:
    """The limit counts a process's own memory, and not the files that it maps."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (SMALL_MB << 20, SMALL_MB << 20))

    words = [sculler, *line.split()]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, preexec_fn=limit).stdout


def first_score_seconds(sculler: str, models: list[str]) -> list[float]:
    """Each model's best time for a whole process. They take turns, so that busy moments fall on all."""
    Path("one.tsv").write_text("1\t0,1,2,3,4\t0,1,2,3,4\n")

    def timed(model: str) -> float:
        began = time.perf_counter()
        run(sculler, f"predict --model {model} --data one.tsv --threads 1")
        return time.perf_counter() - began

    return [min(times) for times in zip(*([timed(it) for it in models] for _ in range(20)), strict=True)]


def train_both(setup: Setup) -> None:
    Path("net").write_text(crossed_net(is_compact=False))
    for out, rows in zip(SIZES, (setup.rows // 10, setup.rows), strict=True):
        write_crossed("all.tsv", rows)
        run(setup.sculler, f"train --net net --train-data all.tsv --checkpoint-every 0 --out {out}")


@contextmanager
def serving(sculler: str, model: str) -> Iterator[int]:
    """Gives the id of a process that has scored ids from all over the table."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [sculler, "serve", "--model", model, "--listen", f"127.0.0.1:{port}", "--threads", "1"]
    with subprocess.Popen(words) as server, socket.socket() as client:
        try:
            while client.connect_ex(("127.0.0.1", port)) != 0 and server.poll() is None:
                time.sleep(0.01)
            with client.makefile("rw") as stream:
                for line in crossed_lines(HOT_IDS):
                    stream.write(line)
                    stream.flush()
                    float(stream.readline())
            yield server.pid
        finally:
            server.terminate()


def megabytes(process: int, field: str) -> float:
    return int(Path(f"/proc/{process}/smaps_rollup").read_text().split(f"\n{field}:")[1].split()[0]) / 1024


def mapped_models(setup: Setup) -> None:
    """the time to a first score, memory that is shared, and bytes in int8"""
    sculler = setup.sculler
    train_both(setup)
    demand_alike("a first score", first_score_seconds(sculler, list(SIZES)))

    file_mb = Path("large/model.sculler").stat().st_size / 2**20
    scores = run_in_little_memory(sculler, "predict --model large --data all.tsv --threads 1")
    is_same = scores == run(sculler, "predict --model large/state.sculler --data all.tsv")
    demand(is_same, f"every id of a {file_mb:.0f} MB model scores as in memory, within {SMALL_MB} MB")
    with serving(sculler, "large") as first, serving(sculler, "large") as second:
        resident, together = megabytes(second, "Rss"), megabytes(first, "Pss") + megabytes(second, "Pss")
    demand(together < 1.1 * resident, f"one `serve` takes {resident:.0f} MB, and two take {together:.0f} MB")

    run_in_little_memory(sculler, "export --from large --quantize int8 --out int8.sculler")
    found = json.loads(run_in_little_memory(sculler, "inspect int8.sculler --json"))
    rows = found["tables"][0]["rows"]
    demand(rows > 0.999 * setup.rows, f"`export` and `inspect` pass {rows:,} rows within {SMALL_MB} MB")
    demand(found["bytes"] <= MOST_INT8_BYTES * rows, f"a row in int8 takes {found['bytes'] / rows:.1f} bytes")


def delta_seconds(sculler: str, source: str) -> float:
    """Trains on the hot ids alone, and gives the median pause for a delta of them all."""
    steps = HOT_IDS // IDS_A_STEP
    flags = f"--export-every {steps} --log-every {steps} --checkpoint-every 0 --out {source}-live"
    run(sculler, f"train --init-from {source} --train-data hot.tsv {flags}")
    totals = sorted({event["time"]["publish"] for event in history(f"{source}-live")} - {0})
    return float(statistics.median(later - earlier for earlier, later in pairwise(totals)))


def deltas(setup: Setup) -> None:
    """the time to write a delta of 100,000 rows, and to apply one"""
    sculler = setup.sculler
    train_both(setup)
    write_crossed("hot.tsv", *[HOT_IDS] * (DELTAS + 1))
    demand_alike("a delta", [delta_seconds(sculler, source) for source in SIZES])
    published, final = (
        run(sculler, f"predict --model large-live/{model} --data hot.tsv")
        for model in ("published", "model.sculler")
    )
    demand(published == final, "the base with its deltas scores as the final model")
    folders = [f"{source}-live/published" for source in SIZES]
    for folder in folders:
        for later in sorted(Path(folder).glob("delta-*"))[1:]:
            later.unlink()
    demand_alike("a first score after a delta", first_score_seconds(sculler, folders))


CHECKS = [mapped_models, deltas]

"""A table that is capped, and one whose bytes outnumber 32 bits."""

import filecmp
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import Setup, demand, inspect, run

WIDE_IDS, WIDE_DIM = 1_100_000, 1024
WIDE_NET = f"""
data(columns=[y, id])
click = fc(embedding(ids(id), dim={WIDE_DIM}, init=0.5), size=1, act=sigmoid)
output(click)
minimize(log_loss(click, label(y)), sgd(lr=0.1))
defaults(batch_size=1000, shuffle_buffer=0)
"""

COLD_IDS, HOT_IDS, CAP, BLOCK = 50_000_000, 1000, 1_000_000, 100_000
CAPPED_NET = f"""
data(columns=[y, hot, cold])
click = sigmoid(linear(ids(hot, cold), max_rows={CAP}))
output(click)
minimize(log_loss(click, label(y)), sgd(lr=1))
defaults(batch_size=1000, shuffle_buffer=0)
"""


def megabytes(process: int, field: str) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def stream(sculler: str, flags: str, blocks: Iterable[str]) -> Iterator[float]:
    """Trains on the blocks, and gives the trainer's memory after each."""
    words = [sculler, "train", "--train-data", "-", *flags.split()]
    with subprocess.Popen(words, stdin=subprocess.PIPE, text=True) as trainer:
        assert trainer.stdin
        for block in blocks:
            trainer.stdin.write(block)
            yield megabytes(trainer.pid, "VmRSS")
    demand(trainer.returncode == 0, "the stream is trained")


def capped_table(setup: Setup) -> None:
    """50 million ids pass through a table of a million rows in flat memory."""
    sculler = setup.sculler
    Path("capped.net").write_text(CAPPED_NET)
    blocks = (
        "".join(f"{row % 2}\t{row % HOT_IDS}\t{row}\n" for row in range(start, start + BLOCK))
        for start in range(0, COLD_IDS, BLOCK)
    )
    memory = list(stream(sculler, "--net capped.net --out capped", blocks))
    early, most = memory[len(memory) // 10], max(memory)
    demand(
        most < early + 10,
        f"memory is {early:.0f} MB after a tenth of {COLD_IDS:,} ids, and at most {most:.0f} MB",
    )
    rows = inspect(sculler, "capped/model.sculler")["tables"][0]["rows"]
    demand(rows == CAP, f"the table holds {rows:,} rows")
    scores = run(
        sculler, "predict --model capped --data -", "".join(f"{hot}\tnew\n" for hot in range(HOT_IDS))
    )
    learned = sum(abs(float(score) - hot % 2) < 0.05 for hot, score in enumerate(scores.split()))
    demand(learned == HOT_IDS, f"{learned} of {HOT_IDS} hot ids keep what they learned")


def huge_table(setup: Setup) -> None:
    """A table over 4 GiB is saved, moved to three servers and scored. Needs 12 GB of memory."""
    sculler = setup.sculler
    Path("wide.net").write_text(WIDE_NET)
    Path("wide.tsv").write_text("".join(f"{row % 2}\t{row}\n" for row in range(WIDE_IDS)))
    job = "--train-data wide.tsv --checkpoint-every 0"
    with subprocess.Popen([sculler, "train", *f"{job} --net wide.net --out local".split()]) as trainer:
        _, status, usage = os.wait4(trainer.pid, 0)
    stored_mb, peak_mb = Path("local/model.sculler").stat().st_size / 2**20, usage.ru_maxrss / 1024
    demand(status == 0 and stored_mb > 4096, f"the model file has {stored_mb:,.0f} MB")
    demand(peak_mb < 100 + 1.5 * stored_mb, f"training and saving it took {peak_mb:,.0f} MB")
    demand(inspect(sculler, "local/model.sculler")["tables"][0]["rows"] == WIDE_IDS, "it holds every id")
    run(sculler, f"launch --servers 3 --trainers 1 -- {job} --init-from local --passes 0 --out again")
    is_same = filecmp.cmp("local/model.sculler", "again/model.sculler", shallow=False)
    demand(is_same, "loaded onto three servers and saved again, it has the same bytes")
    scores = run(sculler, "predict --model again --data wide.tsv").split()
    demand(len(scores) == WIDE_IDS and len(set(scores)) > WIDE_IDS // 2, "its ids score, each in its own way")


CHECKS = [capped_table, huge_table]

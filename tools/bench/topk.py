"""`topk` beside FAISS's flat index, on the same vectors: a million items of 64 numbers.

sculler is timed as a whole process, which loads its model, parses, searches and prints.
FAISS is timed only while it adds the vectors to its index and searches.
"""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path

from comparisons import Comparison
from jobs import Result, Sculler
from peers import Peers

ITEMS, QUERIES, DIM, K, CORES = 1_000_000, 5_000, 64, 20, 2
NET = f"""data(format=csv, header=true)
query_vector = embedding(ids(user), dim={DIM}, init=1)
item_vector = embedding(ids(item), dim={DIM}, init=1)
output(query_vector, item_vector)
minimize(square_error(dot(query_vector, item_vector), label(y)), sgd(lr=1e-9))
"""


def comparison(sculler: Sculler, peers: Peers) -> Comparison:
    folder = sculler.folder / "topk"
    # Each entrant's sum of all the scores that it found.
    totals: list[float] = []

    @cache
    def model() -> Path:
        """One pass gives every id a row of random numbers."""
        folder.mkdir(exist_ok=True)
        (folder / "net").write_text(NET)
        rows = "".join(f"{item % QUERIES},{item},0\n" for item in range(ITEMS))
        (folder / "rows.csv").write_text("user,item,y\n" + rows)
        for column, count in (("user", QUERIES), ("item", ITEMS)):
            (folder / f"{column}s.csv").write_text("\n".join([column, *map(str, range(count))]))
        sculler.run("train", "--net", folder / "net", "--train-data", folder / "rows.csv", "--out", folder)
        sculler.run("inspect", folder / "model.sculler", "--dump", folder)
        return folder / "model.sculler"

    def result(seconds: float, peak_mb: float, total: float) -> Result:
        totals.append(total)
        if not math.isclose(total, totals[0], rel_tol=1e-6):
            raise SystemExit(f"the searches found different items: their scores add up to {totals}")
        return Result(QUERIES / seconds, None, peak_mb)

    def ours() -> Result:
        data = ["--data", folder / "users.csv", "--items", folder / "items.csv", "--id", "item"]
        ended = sculler.run("topk", "--model", model(), *data, "--k", K, "--threads", CORES, cores=CORES)
        return result(ended.seconds, ended.peak_mb, sum(map(float, ended.stdout.split()[1::2])))

    def faiss() -> Result:
        arrays = [model().with_name(f"{name}_vector.rows.npy") for name in ("query", "item")]
        ended = peers.start("faiss", "faiss_flat.py", *arrays, K, cores=CORES).wait()
        return result(ended.json()["seconds"], ended.peak_mb, ended.json()["total"])

    return Comparison(
        "topk",
        f"topk of {ITEMS:,} items, queries/s on {CORES} cores",
        {"sculler": ours, "FAISS, flat": faiss},
        [("sculler", "FAISS, flat", 1.0)],
        is_charted=False,
    )

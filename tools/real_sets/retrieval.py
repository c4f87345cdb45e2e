"""The `two-tower` preset on MovieLens-1M, by Recall@20 over all items that a user has not had."""

import gzip
import random
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import Check, Figure, Setup

NAME = "ml1m-retrieval"
HISTORY_ITEMS = 50

Lists = dict[str, list[str]]


def read(path: Path) -> Lists:
    lines = [line.split() for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    return {user: items for user, *items in lines if items}


def rows_with_history(train: Lists) -> Iterator[str]:
    """The set has no times. A user's items stand in a random ring, and a history is those before one."""
    draw = random.Random(0)
    for user, items in train.items():
        ring, length = draw.sample(items, len(items)) * 2, min(len(items) - 1, HISTORY_ITEMS)
        for at in range(len(items), len(ring)):
            yield f"{user},{' '.join(ring[at - length : at])},{ring[at]}\n"


def write(path: Path, header: str, rows: Iterator[str]) -> Path:
    with path.open("w") as file:
        file.write(f"{header}\n")
        file.writelines(rows)
    return path


def recall(found: str, test: Lists) -> float:
    wanted = {user: set(items) for user, items in test.items()}
    hits = Counter(
        user for user, item, _ in map(str.split, found.splitlines()) if item in wanted.get(user, ())
    )
    return sum(hits[user] / len(items) for user, items in wanted.items()) / len(wanted)


def measure(has_history: bool, target: float, setup: Setup) -> list[Figure]:
    train, test = (read(setup.data / NAME / f"{part}.txt.gz") for part in ("train", "test"))
    pairs = (f"{user},{item}\n" for user, items in train.items() for item in items)
    rows = seen = write(setup.scratch / "pairs.csv", "user,item", pairs)
    if has_history:
        rows = write(setup.scratch / "histories.csv", "user,history,item", rows_with_history(train))
    queries = (f"{user},{' '.join(items)}\n" for user, items in train.items())
    users = write(setup.scratch / "users.csv", "user,history", queries)
    setup.run("train", "--train-data", rows, "--preset", "two-tower", "--out", setup.scratch)
    data = ["--data", str(users), "--items", str(seen), "--id", "item", "--keep", "user"]
    found = setup.run("topk", "--model", setup.scratch, *data, "--exclude", seen)
    model = "two-tower with the history" if has_history else "two-tower"
    return [Figure(model, "Recall@20", recall(found, test), target)]


CHECKS = [Check(NAME, partial(measure, False, 0.25)), Check(NAME, partial(measure, True, 0.276))]

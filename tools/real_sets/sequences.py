"""sasrec.net on Amazon's Beauty reviews, and the `din` preset on MovieLens-100K with each user's history."""

import csv
import gzip
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from . import Check, Figure, Setup

SASREC = Path(__file__).resolve().parents[2] / "examples/nets/sasrec.net"
MOVIE_COLUMNS = ["label", "user_id", "item_id", "age", "gender", "occupation", "release_year", "genres"]
HISTORY_ITEMS = 50
SEEDS = ("1", "2", "3")


def write(path: Path, header: list[str], rows: Iterable[list[str]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    return path


def beauty(setup: Setup) -> list[Figure]:
    """A user's last item is the test, and the one before it the validation. Neither is learned from."""
    text = gzip.decompress((setup.data / "beauty-sequence/Beauty.txt.gz").read_bytes()).decode()
    users = {user: items for user, *items in map(str.split, text.splitlines())}
    header, out = ["user", "history", "item"], setup.scratch
    train = write(out / "train.csv", header, ([user, " ".join(it[:-2]), ""] for user, it in users.items()))
    valid = write(
        out / "valid.csv", header, ([user, " ".join(it[:-2]), it[-2]] for user, it in users.items())
    )
    test = write(out / "test.csv", header, ([user, " ".join(it[:-1]), ""] for user, it in users.items()))
    seen = write(
        out / "seen.csv", ["user", "item"], ([user, item] for user in users for item in users[user][:-1])
    )
    items = write(out / "items.csv", ["item"], ([it] for it in sorted(set().union(*users.values()))))
    setup.run("train", "--net", SASREC, "--train-data", train, "--valid-data", valid, "--out", out)
    flags = ["--id", "item", "--k", "10", "--keep", "user", "--target", "query_vector,item_vector"]
    found = setup.run("topk", "--model", out, "--data", test, "--items", items, "--exclude", seen, *flags)
    hits = sum(users[user][-1] == item for user, item, _ in map(str.split, found.splitlines()))
    return [Figure("sasrec.net", "HR@10", hits / len(users), 0.075)]


def with_histories(data: Path, folder: Path) -> list[Path]:
    """The training and the test rows, each with the films that its user rated before, and those ratings."""
    parts = []
    for name in ("train", "test"):
        with gzip.open(data / f"movielens-100k/{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
            parts.append(list(csv.DictReader(file)))
    earlier: dict[str, list[dict[str, str]]] = defaultdict(list)
    for row in sorted(parts[0] + parts[1], key=lambda row: (int(row["timestamp"]), int(row["item_id"]))):
        history = earlier[row["user_id"]][-HISTORY_ITEMS:]
        row["history"], row["ratings"] = (
            " ".join(it[name] for it in history) for name in ("item_id", "rating")
        )
        earlier[row["user_id"]].append(row)
    columns = [*MOVIE_COLUMNS, "history", "ratings"]
    return [
        write(folder / name, columns, ([row[column] for column in columns] for row in rows))
        for name, rows in zip(("train.csv", "test.csv"), parts, strict=True)
    ]


def movielens(setup: Setup) -> list[Figure]:
    """The target is what the same net reaches with the mean of the history in place of attention."""
    train, test = with_histories(setup.data, setup.scratch)
    din = setup.run("init", train, "--label", "label", "--preset", "din")
    pooled, changes = re.subn(r"\battention\([^,]+, (\w+)[^()]*\)", r"pool(\1, how=mean)", din)
    assert changes == 1, din

    def mean_auc(text: str) -> float:
        net, out = setup.scratch / "net", setup.scratch / "out"
        net.write_text(text)
        aucs = []
        for seed in SEEDS:
            setup.run("train", "--net", net, "--train-data", train, "--seed", seed, "--out", out, "--fresh")
            aucs.append(setup.json("eval", "--model", out, "--data", test)["auc"])
        return statistics.fmean(aucs)

    return [Figure("din, against mean pooling", "AUC", mean_auc(din), mean_auc(pooled))]


CHECKS = [Check("beauty-sequence", beauty), Check("movielens-histories", movielens)]

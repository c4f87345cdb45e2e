"""Two tasks at once with the `mmoe` preset, and ranking with `rank`."""

import csv
import gzip
from pathlib import Path

from . import Check, Figure, Setup


def with_two_labels(source: Path, target: Path) -> Path:
    """The tasks of the MMoE paper. `marital` becomes whether a person has never married."""
    with gzip.open(source, "rt", newline="") as rows, target.open("w", newline="") as out:
        reader, writer = csv.reader(rows), csv.writer(out)
        header = next(reader)
        at = header.index("marital")
        writer.writerow([*header[:at], "never_married", *header[at + 1 :]])
        writer.writerows([*row[:at], int(row[at] == "Never married"), *row[at + 1 :]] for row in reader)
    return target


def census(setup: Setup) -> list[Figure]:
    train, test = (
        with_two_labels(setup.data / "census-kdd" / f"{name}.csv.gz", setup.scratch / f"{name}.csv")
        for name in ("train", "test")
    )
    out, labels = setup.scratch / "out", "income,never_married"
    setup.run("train", "--train-data", train, "--label", labels, "--preset", "mmoe", "--out", out)
    figures = setup.json("eval", "--model", out, "--data", test)
    return [
        Figure("mmoe", "income AUC", figures["income_auc"], 0.955),
        Figure("mmoe", "never married AUC", figures["never_married_auc"], 0.9945),
    ]


def lambdarank(setup: Setup) -> list[Figure]:
    train, test = (setup.data / "lambdarank" / name for name in ("rank.train.gz", "rank.test.gz"))
    setup.run("train", "--train-data", train, "--label", "label", "--preset", "rank", "--out", setup.scratch)
    return [
        Figure("rank", "NDCG@10", setup.json("eval", "--model", setup.scratch, "--data", test)["ndcg"], 0.72)
    ]


CHECKS = [Check("census-kdd", census), Check("lambdarank", lambdarank, is_quick=True)]

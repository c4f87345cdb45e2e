"""Two classes, trained with `--label` alone or with a preset. Each test AUC is held against a reference."""

import gzip
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import Check, Figure, Setup

TOLERANCE = 0.005
ADULT_COLUMNS = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,"
    "capital-gain,capital-loss,hours-per-week,native-country,income"
)


@dataclass(frozen=True)
class DataSet:
    name: str
    train: str
    test: str
    flags: str
    # The test AUC for the defaults to match: tuned logistic regression's, or LightGBM's where noted.
    reference: float
    # A preset, and the test AUC of a tuned model of its kind.
    preset: tuple[str, float] | None = None


SETS = [
    DataSet("a9a", "train.libsvm.gz", "test.libsvm", "--label label", 0.9061, ("lr", 0.9061)),
    DataSet(
        "adult",
        "adult.data.gz",
        "adult.test.gz",
        f"--label income --ignore fnlwgt --columns {ADULT_COLUMNS}",
        0.9210,
        ("wide-deep", 0.9217),
    ),
    DataSet("avazu-10k", "train.csv.gz", "test.csv", "--label click", 0.7167),
    DataSet(
        "bank-marketing", "train.csv.gz", "test.csv", "--label y --ignore duration", 0.7796, ("dcn", 0.7908)
    ),
    DataSet("criteo-10k", "train.tsv.gz", "test.tsv", "--label label", 0.7473),
    DataSet("criteo-45k", "train.csv.gz", "test.csv", "--label label", 0.7304),
    # The next three are LightGBM's.
    DataSet("census-kdd", "train.csv.gz", "test.csv.gz", "--label income", 0.9553),
    DataSet("credit-default", "train.csv.gz", "test.csv.gz", "--label default", 0.7865),
    DataSet("higgs-7k", "train.csv.gz", "test.csv.gz", "--label label", 0.7739),
    DataSet("frappe", "train.libfm.gz", "test.libfm.gz", "--label label", 0.9296, ("deepfm", 0.9493)),
    DataSet(
        "movielens-100k",
        "train.csv.gz",
        "test.csv.gz",
        "--label label --ignore rating,timestamp,title",
        0.7853,
        ("fm", 0.7948),
    ),
]


def files(dataset: DataSet, setup: Setup) -> tuple[Path, Path]:
    train, test = (setup.data / dataset.name / name for name in (dataset.train, dataset.test))
    if dataset.name == "adult":
        # Its test labels end in a full stop, which its training labels lack.
        text = gzip.decompress(test.read_bytes()).replace(b"K.", b"K")
        test = setup.scratch / "adult.test"
        test.write_bytes(text)
    return train, test


def train_and_test(dataset: DataSet, preset: str | None, setup: Setup) -> dict[str, float]:
    """The test figures, and the seconds that `train` took."""
    train, test = files(dataset, setup)
    flags = [*dataset.flags.split(), *(["--preset", preset] if preset else []), "--threads", "1"]
    start = time.monotonic()
    setup.run("train", "--train-data", train, *flags, "--out", setup.scratch)
    return {
        "seconds": time.monotonic() - start,
        **setup.json("eval", "--model", setup.scratch, "--data", test),
    }


def measure(dataset: DataSet, preset: str | None, reference: float, setup: Setup) -> list[Figure]:
    auc = train_and_test(dataset, preset, setup)["auc"]
    return [Figure(preset or "default", "AUC", auc, reference - TOLERANCE)]


CHECKS = [
    *(Check(it.name, partial(measure, it, None, it.reference), it.name != "census-kdd") for it in SETS),
    *(Check(it.name, partial(measure, it, *it.preset), is_quick=True) for it in SETS if it.preset),
]

"""Trains LightGBM with its defaults on one thread, and prints its test AUC, log loss and seconds as JSON.

Columns of text and those named as ids are categories. The flags are those of `sculler train`.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import lightgbm
import pandas as pd
from sklearn.datasets import load_svmlight_files
from sklearn.metrics import log_loss, roc_auc_score

CRITEO_COLUMNS = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
Rows = tuple[Any, Any]


def read_table(path: Path, columns: list[str] | None) -> pd.DataFrame:
    if ".tsv" in path.suffixes:
        return pd.read_csv(path, sep="\t", names=CRITEO_COLUMNS)
    separator = ";" if "bank" in path.parent.name else ","
    return pd.read_csv(path, sep=separator, names=columns, skipinitialspace=True)


def read(flags: argparse.Namespace) -> tuple[Rows, Rows]:
    if {".libsvm", ".libfm"} & set(flags.train.suffixes):
        x, y, test_x, test_y = load_svmlight_files([flags.train, flags.test])
        return (x, y > 0), (test_x, test_y > 0)
    train, test = (
        read_table(path, flags.columns and flags.columns.split(",")) for path in (flags.train, flags.test)
    )
    both = pd.concat([train, test], ignore_index=True).rename(columns=str.lower)
    labels = both.pop(flags.label)
    y = labels == max(labels)
    x = both.drop(columns=[name for name in flags.ignore.split(",") if name])
    ids = [name for name in x if name.endswith("_id") or not pd.api.types.is_numeric_dtype(x[name])]
    x = x.astype(dict.fromkeys(ids, "category"))
    return (x[: len(train)], y[: len(train)]), (x[len(train) :], y[len(train) :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--label", required=True)
    parser.add_argument("--ignore", default="")
    parser.add_argument("--columns")
    start = time.monotonic()
    (x, y), (test_x, test_y) = read(parser.parse_args())
    model = lightgbm.train({"objective": "binary", "num_threads": 1, "verbose": -1}, lightgbm.Dataset(x, y))
    seconds, scores = time.monotonic() - start, model.predict(test_x)
    print(
        json.dumps(
            {"auc": roc_auc_score(test_y, scores), "loss": log_loss(test_y, scores), "seconds": seconds}
        )
    )


if __name__ == "__main__":
    main()

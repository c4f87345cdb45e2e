"""ctr-lr.net in Vowpal Wabbit, for one pass over its binary cache. Usage: criteo_vw.py TRAIN TEST

The time is that of its command, less that of the same command on no rows.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from criteo_data import COUNTS
from scores import auc, report

LEARNER = ["-b", "20", "--adaptive", "-l", "0.05"]


def seconds_of(*flags: object) -> float:
    words = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic", *map(str, flags)]
    began = time.perf_counter()
    subprocess.run(words, check=True)
    return time.perf_counter() - began


def in_its_format(path: Path) -> Path:
    converted = path.with_suffix(".vw")
    if not converted.exists():
        with path.open() as rows, path.with_suffix(".part").open("w") as draft:
            for row in rows:
                label, *cells = row.rstrip("\n").split("\t")
                counts = np.log1p([int(cell or 0) for cell in cells[:COUNTS]])
                features = [f"{at}:{value:.5g}" for at, value in enumerate(counts) if value]
                features += [f"{slot}={cell}" for slot, cell in enumerate(cells[COUNTS:])]
                print(1 if label == "1" else -1, "|", *features, file=draft)
        path.with_suffix(".part").rename(converted)
    return converted


def main() -> None:
    train, test = (in_its_format(Path(name)) for name in sys.argv[1:])
    model, scores = train.with_suffix(".model"), train.with_suffix(".scores")
    source = ["-d", train, "--cache_file", train.with_suffix(".cache")]
    # This run writes the cache and the model, so that the timed one writes nothing.
    seconds_of(*LEARNER, *source, "-f", model)
    seconds = seconds_of(*LEARNER, *source) - seconds_of(*LEARNER, "-d", os.devnull)
    seconds_of("-t", "-i", model, "-d", test, "-p", scores)
    with train.open() as rows, test.open() as test_rows:
        labels = np.array([row[0] == "1" for row in test_rows])
        report(sum(1 for _ in rows), seconds, auc(np.loadtxt(scores), labels))


if __name__ == "__main__":
    main()

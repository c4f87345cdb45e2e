"""Trains on public data sets with `--label` alone, and holds each test AUC against a reference.

Usage: test_real.py SCULLER DATA. docs/init.md says what the folder DATA holds.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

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
    # The test AUC of tuned logistic regression, which the default preset must match.
    regression: float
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

# The label of each sample in DATA/formats that does not call it `label`.
SAMPLE_LABELS = {
    "csv_avazu.csv": "click",
    "csv_multivalue_caret.csv": "clk",
    "csv_multivalue_pipe.csv": "rating",
    "paddle_feasign_slot.txt": "1",
    "paddle_multislot_criteo.txt": "28",
    "paddle_slot_criteo.txt": "click",
}


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def measure(sculler: str, data: Path, dataset: DataSet, preset: str | None, reference: float) -> bool:
    with tempfile.TemporaryDirectory() as out:
        train, test = (data / dataset.name / name for name in (dataset.train, dataset.test))
        if dataset.name == "adult":
            # Its test labels end in a full stop, which its training labels lack.
            text = gzip.decompress(test.read_bytes()).replace(b"K.", b"K")
            test = Path(out, "adult.test")
            test.write_bytes(text)
        flags = [*dataset.flags.split(), *(["--preset", preset] if preset else []), "--threads", "1"]
        summary = json.loads(run(sculler, "train", "--train-data", train, *flags, "--out", out, "--json"))
        auc = json.loads(run(sculler, "eval", "--model", out, "--data", test, "--json"))["auc"]
    is_good = bool(auc >= reference - TOLERANCE)
    print(
        f"| {dataset.name} | {preset or 'none'} | {auc:.4f} | {reference:.4f} | {auc - reference:+.4f} "
        f"| {summary['passes']} | {summary['seconds']:.1f} |{'' if is_good else ' TOO LOW'}",
        flush=True,
    )
    return is_good


def score_sample(sculler: str, sample: Path) -> bool:
    with tempfile.TemporaryDirectory() as out:
        run(
            sculler,
            "train",
            "--train-data",
            sample,
            "--label",
            SAMPLE_LABELS.get(sample.name, "label"),
            "--out",
            out,
        )
        scores = [
            float(line) for line in run(sculler, "predict", "--model", out, "--data", sample).splitlines()
        ]
    lines = [line for line in sample.read_text().splitlines() if line.strip() and not line.startswith("#")]
    is_good = len(scores) == len(lines) - (sample.suffix == ".csv") and len(set(scores)) > 1
    print(f"{sample.name}: {len(scores)} rows scored{'' if is_good else ', WRONG'}")
    return is_good


def main() -> None:
    sculler, data = sys.argv[1], Path(sys.argv[2])
    if not data.is_dir():
        sys.exit(f"{data} is no folder; docs/init.md says where to get the data sets")
    jobs: list[tuple[DataSet, str | None, float]] = [(it, None, it.regression) for it in SETS]
    jobs += [(it, *it.preset) for it in SETS if it.preset]
    print("| data | `--preset` | test AUC | reference | difference | passes | seconds |\n" + "|---" * 7 + "|")
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda job: measure(sculler, data, *job), jobs))
    results += [score_sample(sculler, sample) for sample in sorted((data / "formats").iterdir())]
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} checks failed")


if __name__ == "__main__":
    main()

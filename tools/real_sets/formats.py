"""Small samples of many formats. Each must train, and give every row a score, not all the same."""

from pathlib import Path

from . import Check, Figure, Setup

# The label of each sample in DATA/formats that does not call it `label`.
SAMPLE_LABELS = {
    "csv_avazu.csv": "click",
    "csv_multivalue_caret.csv": "clk",
    "csv_multivalue_pipe.csv": "rating",
    "paddle_feasign_slot.txt": "1",
    "paddle_multislot_criteo.txt": "28",
    "paddle_slot_criteo.txt": "click",
}


def is_scored(setup: Setup, sample: Path) -> bool:
    out, label = setup.scratch / sample.name, SAMPLE_LABELS.get(sample.name, "label")
    setup.run("train", "--train-data", sample, "--label", label, "--out", out)
    scores = [float(line) for line in setup.run("predict", "--model", out, "--data", sample).splitlines()]
    lines = [line for line in sample.read_text().splitlines() if line.strip() and not line.startswith("#")]
    is_good = len(scores) == len(lines) - (sample.suffix == ".csv") and len(set(scores)) > 1
    if not is_good:
        print(f"{sample.name}: {len(lines)} lines got {len(scores)} scores, {len(set(scores))} distinct")
    return is_good


def measure(setup: Setup) -> list[Figure]:
    results = [is_scored(setup, sample) for sample in sorted((setup.data / "formats").iterdir())]
    return [Figure("default", "share of samples scored", sum(results) / len(results), 1)]


CHECKS = [Check("formats", measure, is_quick=True)]

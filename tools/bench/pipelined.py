"""Compares sync and pipelined mode on ctr-dnn: their steps over a link on which a step's bytes, up and then
down, take as long as its computing; and their test AUC. Needs root and iproute2."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

from jobs import Sculler
from namespaces import CORES, Cluster, Step, limit, measure, network

MODES = ("sync", "pipelined")
STEPS, TEST_ROWS = 30, 100_000


def test_auc(sculler: Sculler, mode: str, rows: int) -> float:
    """From a local run, which gives the bytes of any cluster."""
    train, test = sculler.synth("criteo", rows), sculler.synth("criteo", TEST_ROWS, seed=1)
    flags = ["--net", sculler.net("ctr-dnn"), "--train-data", train, "--test-data", test]
    return sculler.train([*flags, "--mode", mode], CORES).auc or 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sculler", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1_000_000, help="to train on for the AUC")
    args = parser.parse_args()
    runs: dict[str, list[Step]] = {mode: [] for mode in MODES}
    with tempfile.TemporaryDirectory() as folder, network(2):
        sculler = Sculler(args.sculler.resolve(), Path(folder))
        free = measure(sculler, Cluster(1, 1), STEPS)
        mbit = round((free.up_bytes + free.down_bytes) * 8 / free.compute_s / 1e6)
        limit(2, mbit)
        for _ in range(args.rounds):
            for mode in MODES:
                runs[mode].append(measure(sculler, Cluster(1, 1, mode), STEPS))
        print(f"With one server and one trainer, computing takes {1000 * free.compute_s:.1f} ms.")
        print(f"So do the bytes at {mbit} Mbit/s.\n")
        print("| mode | step, ms | computing, ms | ratio | test AUC |\n|---|--:|--:|--:|--:|")
        for mode, steps in runs.items():
            wall_s = statistics.median(step.wall_s for step in steps)
            compute_s = statistics.median(step.compute_s for step in steps)
            times = f"{1000 * wall_s:.1f} | {1000 * compute_s:.1f} | {wall_s / compute_s:.2f}"
            print(f"| {mode} | {times} | {test_auc(sculler, mode, args.rows):.4f} |", flush=True)


if __name__ == "__main__":
    main()

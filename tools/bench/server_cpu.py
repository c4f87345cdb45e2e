"""Measures the CPU time of one server under four trainers of ctr-dnn, for two builds in turn, beside a bare
TCP echo of the same bytes. Needs root and iproute2, to count the bytes on a loopback of its own."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from jobs import Process, Sculler
from namespaces import CORES, Cluster, host, measure, network

CLUSTER = Cluster(servers=1, trainers=4, loopback=True)
STEPS, ECHO_STEPS = 25, 300


def echo_s(folder: Path, each_way_bytes: int) -> float:
    words = [
        sys.executable,
        Path(__file__).with_name("echo.py"),
        CLUSTER.trainers,
        each_way_bytes,
        ECHO_STEPS,
    ]
    return float(Process(["ip", "netns", "exec", host(0), *words], folder / "echo.log", CORES).wait().stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sculler", type=Path)
    parser.add_argument("baseline", type=Path, help="another build, such as the last release")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    runs: dict[str, list[float]] = {"baseline": [], "sculler": [], "TCP echo": []}
    with tempfile.TemporaryDirectory() as name, network(1):
        folder = Path(name)
        for _ in range(args.rounds):
            baseline, step = (
                measure(Sculler(binary.resolve(), folder), CLUSTER, STEPS)
                for binary in (args.baseline, args.sculler)
            )
            each_way_bytes = round(step.up_bytes / CLUSTER.trainers / 2)
            times = (baseline.server_cpu_s, step.server_cpu_s, echo_s(folder, each_way_bytes))
            for seconds, each in zip(runs.values(), times, strict=True):
                seconds.append(each)
    print(f"Each of {CLUSTER.trainers} trainers sends and receives {each_way_bytes / 1e6:.2f} MB a step.\n")
    print("| server | CPU ms a step | range |\n|---|--:|--:|")
    medians = {name: statistics.median(seconds) for name, seconds in runs.items()}
    for name, seconds in runs.items():
        print(
            f"| {name} | {1000 * medians[name]:.1f} | {1000 * min(seconds):.1f}–{1000 * max(seconds):.1f} |"
        )
    print()
    for below in ("baseline", "TCP echo"):
        print(f"- sculler / {below}: {medians['sculler'] / medians[below]:.2f}")


if __name__ == "__main__":
    main()

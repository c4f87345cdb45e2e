"""Runs sculler, its release and its peers in turn, and prints medians and ratios. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import chart
import sequences
import topk
from comparisons import ROWS, Bench, Comparison
from jobs import Result, Sculler
from peers import Peers

# The commit of version 0.1.0. Built and run beside the new code, it makes a target hold on any CPU.
RELEASE = "c114a16"
HERE = Path(__file__).resolve().parent


def build_release(folder: Path) -> Path:
    source = folder / RELEASE
    binary = source / "target" / "release" / "sculler"
    if not binary.exists():
        source.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parents[1])
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        subprocess.run(
            ["cargo", "build", "--release", "--locked", "--target-dir", "target"], cwd=source, check=True
        )
    return binary


def median(results: list[Result]) -> Result:
    def of(values: list[float | None]) -> float | None:
        return None if None in values else statistics.median(value or 0 for value in values)

    extras = {
        name: statistics.median(result.extras[name] for result in results) for name in results[0].extras
    }
    rate = statistics.median(result.rate for result in results)
    return Result(
        rate, of([result.auc for result in results]), of([result.peak_mb for result in results]), extras
    )


def measure(comparison: Comparison, rounds: int) -> dict[str, float]:
    """Prints a comparison's table, and gives its median rates."""
    runs: dict[str, list[Result]] = {name: [] for name in comparison.entrants}
    for _ in range(rounds):
        for name, run in comparison.entrants.items():
            runs[name].append(run())
    medians = {name: median(results) for name, results in runs.items()}
    print(
        f"\n### {comparison.title}\n\n| | median | range | test AUC | peak MB | |\n|---|--:|--:|--:|--:|---|"
    )
    for name, result in medians.items():
        rates = [run.rate for run in runs[name]]
        auc, peak = (
            (f"{result.auc:.4f}" if result.auc else ""),
            (f"{result.peak_mb:,.0f}" if result.peak_mb else ""),
        )
        extras = ", ".join(
            f"{key} {value:.{2 if value < 10 else 0}f}" for key, value in result.extras.items()
        )
        spread = f"{min(rates):,.0f}–{max(rates):,.0f}"
        print(f"| {name} | {result.rate:,.0f} | {spread} | {auc} | {peak} | {extras} |")
    print()
    for above, below, target in comparison.targets:
        ratio = medians[above].rate / medians[below].rate
        verdict = "" if target is None else f"; target {target}{'' if ratio >= target else ', MISSED'}"
        print(f"- {above} / {below}: {ratio:.2f}{verdict}", flush=True)
    return {name: result.rate for name, result in medians.items()}


def measure_serving(bench: Bench) -> None:
    python, package = bench.peers.python("serving"), HERE.parents[1] / "bindings" / "python"
    subprocess.run([python, "-m", "pip", "install", "-q", package], check=True)
    print("\n### Scoring ctr-dnn\n", flush=True)
    paths = [bench.sculler.binary, bench.sculler.folder, bench.data("ctr-lr"), bench.test]
    subprocess.run([python, HERE / "serving.py", *paths], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sculler", type=Path)
    parser.add_argument("only", nargs="*", help="names of comparisons (default: all but those of growth)")
    parser.add_argument("--release", type=Path, help=f"a binary of commit {RELEASE} (default: build one)")
    parser.add_argument("--rounds", type=int, help="default: each comparison's own number")
    parser.add_argument(
        "--folder", type=Path, default=Path("target/bench"), help="for peers, data and the chart"
    )
    args = parser.parse_args()
    folder = args.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ctr-dnn.sculler").unlink(missing_ok=True)
    binary, release = args.sculler.resolve(), (args.release or build_release(folder)).resolve()
    bench = Bench(Sculler(binary, folder), Sculler(release, folder), Peers(folder))
    known = {
        comparison.name: comparison
        for comparison in [
            *bench.comparisons(),
            topk.comparison(bench.sculler, bench.peers),
            *sequences.comparisons(bench.sculler, bench.peers),
        ]
    }
    # These print their own reports, and need root for their network namespaces.
    drivers = {
        "server-cpu": ["server_cpu.py", binary, release],
        "pipelined": ["pipelined.py", binary, "--rows", ROWS["ctr-dnn"]],
    }
    names = [*known, "model", "serving", *drivers]
    if unknown := [name for name in args.only if name not in names]:
        parser.error(f"{unknown[0]} is not one of: {' '.join(names)}")
    # The chart keeps what an earlier run measured of the other comparisons.
    saved = folder / "rates.json"
    rates = json.loads(saved.read_text()) if saved.exists() else {}
    for name in args.only or [name for name in names if not name.startswith("growth")]:
        began = time.monotonic()
        if name in known:
            rates[name] = measure(known[name], args.rounds or known[name].rounds)
            saved.write_text(json.dumps(rates))
        elif name == "model":
            bench.model_many_cores(args.rounds or 3)
        elif name == "serving":
            measure_serving(bench)
        elif os.geteuid() != 0:
            print(f"\n{name} is left out: it needs root")
        else:
            print(f"\n### {name}\n", flush=True)
            subprocess.run([sys.executable, *map(str, drivers[name])], cwd=HERE, check=True)
        print(f"\n({name} took {time.monotonic() - began:.0f} s)", flush=True)
    charted = {it.title: rates[name] for name, it in known.items() if it.is_charted and name in rates}
    (folder / "chart.svg").write_text(chart.draw(charted))
    print(f"\nThe chart is {folder / 'chart.svg'}")


if __name__ == "__main__":
    main()

"""Runs sculler and its peers in turn, and prints medians and ratios. docs/benchmarks.md gives the method."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import chart
from jobs import Process, Result, Sculler
from peers import Peers

ROWS, TEST_ROWS = 1_000_000, 100_000
TINY_BATCH, TINY_STEPS, PADDLE_TINY_STEPS = 24, 40_000, 1_000
# ctr-dnn's layers. Training takes three products of each; the 13 counts need no gradient, but are charged.
FORWARD_FLOP = 2 * (273 * 400 + 400 * 400 + 400 * 400 + 400 * 2)
TRAINING_FLOP = 3 * FORWARD_FLOP
TOOLS = Path(__file__).resolve().parents[1]


@dataclass
class Comparison:
    name: str
    title: str
    entrants: dict[str, Callable[[], Result]]
    # Each is a numerator, a denominator, and the ratio that is aimed at.
    targets: list[tuple[str, str, float]] = field(default_factory=list)


class Bench:
    def __init__(self, sculler: Sculler, peers: Peers) -> None:
        self.sculler, self.peers = sculler, peers
        self.train, self.test = peers.criteo(ROWS, 1), peers.criteo(TEST_ROWS, 2)
        self.cpu_flags = Path("/proc/cpuinfo").read_text().split()

    def ceiling(self, flop: int, cores: int, *instructions: str) -> Result:
        probe = ["cargo", "run", "-q", "--release", "--example", "fma_peak", *instructions]
        return Result(cores * float(subprocess.check_output(probe)) * 1e9 / flop)

    def ours(
        self,
        net: str,
        cores: int,
        *flags: str,
        rows: int = ROWS,
        servers: int = 0,
        trainers: int = 1,
        kernel: str = "",
    ) -> Result:
        data = ["--train-data", self.peers.criteo(rows, 1), "--test-data", self.test]
        result = self.sculler.train(
            ["--net", self.sculler.net(net), *data, *flags], cores, servers, trainers, kernel
        )
        if not servers:
            result.extras["allowed MB"] = 100 + 1.5 * self.sculler.stored_mb()
        return result

    def peer(self, peer: str, cores: int, *flags: object) -> Result:
        return self.peers.run(peer, "--train", self.train, "--test", self.test, *flags, cores=cores)

    def our_steps(self) -> Result:
        data = self.sculler.synth("dense", TINY_BATCH * TINY_STEPS)
        result = self.sculler.train(
            ["--net", self.sculler.net("fleet-sync"), "--train-data", data], 2, servers=1
        )
        return Result(result.rate / TINY_BATCH, None, result.peak_mb, result.extras)

    def paddle_steps(self, mode: str, trainers: int) -> Result:
        flags = ["--workload", "tiny", "--steps", PADDLE_TINY_STEPS, "--mode", mode, "--trainers", trainers]
        result = self.peer("fluid", 2, "--servers", 1, *flags)
        return Result(result.rate / (TINY_BATCH * trainers), None, result.peak_mb)

    def model(self) -> Path:
        path = self.sculler.folder / "ctr-dnn.sculler"
        if not path.exists():
            self.ours("ctr-dnn", 2)
            (self.sculler.out / "model.sculler").rename(path)
        return path

    def predict(self) -> Result:
        """Timed as a whole process, so that loading the model counts too."""
        ended = self.sculler.run("predict", "--model", self.model(), "--data", self.train, "--threads", 1)
        return Result(ROWS / ended.seconds, None, ended.peak_mb)

    def serve(self) -> Result:
        flags = ["--sculler", self.sculler.binary, "--model", self.model(), "--data", self.test]
        words = [sys.executable, TOOLS / "bench_serve.py", *flags]
        report = Process(words, self.peers.log, 2).wait().json()
        extras = {
            f"{size} {name}": value
            for size in ("one_row", "hundred_rows")
            for name, value in report[size].items()
        }
        return Result(
            report["serve_rows_per_s"], extras=extras | {"of predict": report["serve_over_predict"]}
        )

    def comparisons(self) -> Iterator[Comparison]:
        ours, peer, ceiling = self.ours, self.peer, self.ceiling
        yield Comparison(
            "one-core",
            "ctr-dnn, f32, 1 core: examples a second",
            {
                "ceiling": lambda: ceiling(TRAINING_FLOP, 1),
                "sculler": lambda: ours("ctr-dnn", 1),
                "sculler, with tanh": lambda: ours("ctr-dnn-tanh", 1),
                "JAX": lambda: peer("jax", 1, "--threads", 1),
            },
            [("sculler", "ceiling", 0.8), ("sculler, with tanh", "ceiling", 0.7), ("sculler", "JAX", 1)],
        )
        if "avx512f" in self.cpu_flags:
            yield Comparison(
                "avx2",
                "ctr-dnn, f32, 1 core, held to AVX2: examples a second",
                {
                    "ceiling": lambda: ceiling(TRAINING_FLOP, 1, "avx2"),
                    "sculler": lambda: ours("ctr-dnn", 1, kernel="avx2"),
                },
                [("sculler", "ceiling", 0.8)],
            )
        yield Comparison(
            "two-cores",
            "ctr-dnn, f32, 2 cores: examples a second",
            {"sculler": lambda: ours("ctr-dnn", 2), "JAX": lambda: peer("jax", 2, "--threads", 2)},
            [("sculler", "JAX", 1.7)],
        )
        if "avx512_bf16" in self.cpu_flags:
            yield Comparison(
                "bf16",
                "ctr-dnn, bf16, 2 cores: examples a second",
                {
                    "sculler": lambda: ours("ctr-dnn", 2, "--precision", "bf16"),
                    "JAX": lambda: peer("jax", 2, "--threads", 2, "--bf16"),
                },
                [("sculler", "JAX", 2)],
            )
        yield Comparison(
            "cluster",
            "ctr-dnn, sync, 2 servers and 2 trainers on 2 cores: examples a second",
            {
                "sculler, in one process": lambda: ours("ctr-dnn", 2, trainers=2),
                "sculler": lambda: ours("ctr-dnn", 2, servers=2, trainers=2),
                "Paddle 1.8.5": lambda: peer("fluid", 2, "--servers", 2, "--trainers", 2, "--mode", "sync"),
            },
            [("sculler", "Paddle 1.8.5", 4), ("sculler", "sculler, in one process", 0.8)],
        )
        yield Comparison(
            "lr",
            "ctr-lr, 2 cores: examples a second",
            {
                "sculler, from text": lambda: ours("ctr-lr", 2),
                "Vowpal Wabbit, from its cache": lambda: peer("vw", 2, "--threads", 2, "--input", "cache"),
            },
            [("sculler, from text", "Vowpal Wabbit, from its cache", 2.5)],
        )
        yield Comparison(
            "steps",
            "fleet-sync, 1 server, over loopback: steps a second",
            {
                "sculler": self.our_steps,
                "Paddle fleet": lambda: self.paddle_steps("sync", 1),
                "Paddle transpiler, 2 trainers": lambda: self.paddle_steps("transpiler", 2),
            },
            [("sculler", "Paddle fleet", 30), ("sculler", "Paddle transpiler, 2 trainers", 30)],
        )
        yield Comparison(
            "scoring",
            "ctr-dnn scoring, 1 core: rows a second",
            {
                "ceiling": lambda: ceiling(FORWARD_FLOP, 1),
                "sculler, predict": self.predict,
                "sculler, serve": self.serve,
            },
            [("sculler, predict", "ceiling", 0.7), ("sculler, serve", "sculler, predict", 0.7)],
        )
        yield Comparison(
            "serial",
            "The serial share of a step, on 2 cores: examples a second",
            {
                "sculler, ctr-dnn": lambda: self.serial_share("ctr-dnn"),
                "sculler, ctr-lr": lambda: self.serial_share("ctr-lr"),
            },
        )
        for net in ("ctr-dnn", "ctr-lr"):
            yield self.growth(net)

    def serial_share(self, net: str) -> Result:
        """The time that two threads spend outside parallel work, as a share of one thread's time."""
        flags = ["--net", self.sculler.net(net), "--train-data", self.train]
        alone, both = self.sculler.train(flags, 1), self.sculler.train(flags, 2)
        serial_s = ROWS / both.rate - self.sculler.shared_s()
        return Result(
            both.rate,
            extras={"serial %": 100 * serial_s * alone.rate / ROWS, "over 1 core": both.rate / alone.rate},
        )

    def growth(self, net: str) -> Comparison:
        small, large = "sculler, 1 million rows", "sculler, 10 million rows"
        entrants = {small: lambda: self.ours(net, 2), large: lambda: self.ours(net, 2, rows=10 * ROWS)}
        return Comparison(
            f"growth-{net}",
            f"{net}, 2 cores, a growing table: examples a second",
            entrants,
            [(large, small, 0.85)],
        )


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
        print(
            f"- {above} / {below}: {ratio:.2f}; target {target}{'' if ratio >= target else ', MISSED'}",
            flush=True,
        )
    return {name: result.rate for name, result in medians.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sculler", type=Path)
    parser.add_argument("drivers", type=Path, help="holds gen_criteo.py and bench_{jax,vw,fluid}.py")
    parser.add_argument("only", nargs="*", help="names of comparisons (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--folder", type=Path, default=Path("target/bench"), help="for peers, data and the chart"
    )
    args = parser.parse_args()
    if not (args.drivers / "gen_criteo.py").exists():
        parser.error(f"{args.drivers} does not hold the peers' drivers; set PEERS=folder")
    folder = args.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ctr-dnn.sculler").unlink(missing_ok=True)
    bench = Bench(Sculler(args.sculler.resolve(), folder), Peers(args.drivers.resolve(), folder))
    known = {comparison.name: comparison for comparison in bench.comparisons()}
    if unknown := [name for name in args.only if name not in known]:
        parser.error(f"{unknown[0]} is not one of: {' '.join(known)}")
    rates = {known[name].title: measure(known[name], args.rounds) for name in args.only or known}
    (folder / "chart.svg").write_text(chart.draw(rates))
    print(f"\nThe chart is {folder / 'chart.svg'}")


if __name__ == "__main__":
    main()

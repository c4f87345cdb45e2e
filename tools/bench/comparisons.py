"""What `make bench` compares, and the ratios that it aims at."""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from jobs import Process, Result, Sculler
from peers import Peers
from replay import Replay, Trace

ROWS = {"ctr-dnn": 300_000, "ctr-dnn-tanh": 300_000, "ctr-lr": 1_000_000}
TEST_ROWS = 100_000
TINY_BATCH, TINY_STEPS, PADDLE_TINY_STEPS = 24, 40_000, 1_000
# ctr-dnn's layers. Training takes three products of each; the 13 counts need no gradient, but are charged.
FORWARD_FLOP = 2 * (273 * 400 + 400 * 400 + 400 * 400 + 400 * 2)
TRAINING_FLOP = 3 * FORWARD_FLOP
MODELLED_THREADS, MODELLED_BATCH, TRACED_STEPS = 64, 4000, 250
TOOLS = Path(__file__).resolve().parents[1]


@dataclass
class Comparison:
    name: str
    title: str
    entrants: dict[str, Callable[[], Result]]
    # Each is a numerator, a denominator, and the ratio that is aimed at, if any.
    targets: list[tuple[str, str, float | None]] = field(default_factory=list)
    rounds: int = 3
    is_charted: bool = True


class Bench:
    def __init__(self, sculler: Sculler, release: Sculler, peers: Peers) -> None:
        self.sculler, self.release, self.peers = sculler, release, peers
        self.test = sculler.synth("criteo", TEST_ROWS, seed=1)
        self.cpu_flags = Path("/proc/cpuinfo").read_text().split()

    def data(self, net: str) -> Path:
        return self.sculler.synth("criteo", ROWS[net])

    def flags(self, net: str) -> list[object]:
        return ["--net", self.sculler.net(net), "--train-data", self.data(net), "--test-data", self.test]

    def ceiling(self, flop: int, *instructions: str) -> Result:
        probe = self.sculler.folder / "fma_peak"
        if not probe.exists():
            subprocess.run(["rustc", "-O", "--edition=2024", "-o", probe, TOOLS / "fma_peak.rs"], check=True)
        return Result(float(subprocess.check_output([probe, *instructions])) * 1e9 / flop)

    def train(
        self,
        sculler: Sculler,
        net: str,
        cores: int,
        *flags: object,
        servers: int = 0,
        trainers: int = 1,
        kernel: str = "",
    ) -> Result:
        result = sculler.train([*self.flags(net), *flags], cores, servers, trainers, SCULLER_KERNEL=kernel)
        if not servers:
            result.extras["allowed MB"] = 100 + 1.5 * sculler.stored_mb()
        return result

    def jax(self, cores: int, factors: str = "float32") -> Result:
        return self.peers.jax(factors, self.data("ctr-dnn"), self.test, cores)

    def paddle(self, net: str, servers: int, batch: int, steps: int) -> Result:
        """With two trainers: its sync mode needs at least that many."""
        flags = ["--batch-size", batch, "--steps", steps]
        return self.peers.paddle(net, self.data("ctr-dnn"), self.test, *flags, servers=servers, trainers=2)

    def our_steps(self, sculler: Sculler) -> Result:
        data = self.sculler.synth("dense", TINY_BATCH * TINY_STEPS)
        result = sculler.train(["--net", self.sculler.net("fleet-sync"), "--train-data", data], 2, servers=1)
        return Result(result.rate / TINY_BATCH, None, result.peak_mb, result.extras)

    def paddle_steps(self) -> Result:
        result = self.paddle("fleet-sync", 1, TINY_BATCH, PADDLE_TINY_STEPS)
        return Result(result.rate / (2 * TINY_BATCH), None, result.peak_mb)

    def model(self) -> Path:
        path = self.sculler.folder / "ctr-dnn.sculler"
        if not path.exists():
            self.train(self.sculler, "ctr-dnn", 2)
            (self.sculler.out / "model.sculler").rename(path)
        return path

    def predict(self) -> Result:
        """Timed as a whole process, so that loading the model counts too."""
        ended = self.sculler.run(
            "predict", "--model", self.model(), "--data", self.data("ctr-dnn"), "--threads", 1
        )
        return Result(ROWS["ctr-dnn"] / ended.seconds, None, ended.peak_mb)

    def serve(self) -> Result:
        flags = ["--sculler", self.sculler.binary, "--model", self.model(), "--data", self.test]
        report = Process([sys.executable, TOOLS / "bench_serve.py", *flags], self.peers.log, 2).wait().json()
        extras = {
            f"{size} {name}": value
            for size in ("one_row", "hundred_rows")
            for name, value in report[size].items()
        }
        return Result(
            report["serve_rows_per_s"], extras=extras | {"of predict": report["serve_over_predict"]}
        )

    def comparisons(self) -> Iterator[Comparison]:
        ours, release = partial(self.train, self.sculler), partial(self.train, self.release)
        yield Comparison(
            "two-cores",
            "ctr-dnn, f32, 2 cores: examples a second",
            {
                "sculler": lambda: ours("ctr-dnn", 2),
                "release": lambda: release("ctr-dnn", 2),
                "two 1-thread runs": lambda: self.sculler.side_by_side(self.flags("ctr-dnn"), 2),
                "JAX": lambda: self.jax(2),
                "sculler, with tanh": lambda: ours("ctr-dnn-tanh", 2),
                "release, with tanh": lambda: release("ctr-dnn-tanh", 2),
            },
            [
                ("sculler", "release", 1.3),
                ("sculler, with tanh", "release, with tanh", 1.3),
                ("sculler", "two 1-thread runs", 0.92),
                ("sculler", "JAX", 1.7),
            ],
        )
        yield Comparison(
            "lr",
            "ctr-lr, 2 cores: examples a second",
            {
                "sculler, from text": lambda: ours("ctr-lr", 2),
                "release, from text": lambda: release("ctr-lr", 2),
                "two 1-thread runs": lambda: self.sculler.side_by_side(self.flags("ctr-lr"), 2),
                "Vowpal Wabbit, from its cache": lambda: self.peers.vw(self.data("ctr-lr"), self.test, 2),
            },
            [
                ("sculler, from text", "release, from text", 1.5),
                ("sculler, from text", "two 1-thread runs", 0.85),
                ("sculler, from text", "Vowpal Wabbit, from its cache", 2.5),
            ],
            # A run takes half a second, and so varies the more.
            rounds=9,
        )
        # ReLU's zeros are skipped, so only tanh's rate is a share of the peak.
        yield Comparison(
            "one-core",
            "ctr-dnn, f32, 1 core: examples a second",
            {
                "ceiling, for tanh": lambda: self.ceiling(TRAINING_FLOP),
                "sculler, with tanh": lambda: ours("ctr-dnn-tanh", 1),
                "sculler": lambda: ours("ctr-dnn", 1),
                "JAX": lambda: self.jax(1),
            },
            [("sculler, with tanh", "ceiling, for tanh", 0.7), ("sculler", "JAX", 1)],
        )
        if "avx512f" in self.cpu_flags:
            yield Comparison(
                "avx2",
                "ctr-dnn with tanh, f32, 1 core, held to AVX2: examples a second",
                {
                    "ceiling": lambda: self.ceiling(TRAINING_FLOP, "avx2"),
                    "sculler": lambda: ours("ctr-dnn-tanh", 1, kernel="avx2"),
                },
                [("sculler", "ceiling", 0.7)],
            )
        if "avx512_bf16" in self.cpu_flags:
            yield Comparison(
                "bf16",
                "ctr-dnn, bf16, 2 cores: examples a second",
                {
                    "sculler": lambda: ours("ctr-dnn", 2, "--precision", "bf16"),
                    "sculler, in f32": lambda: ours("ctr-dnn", 2),
                    "JAX": lambda: self.jax(2, "bfloat16"),
                },
                [("sculler", "sculler, in f32", None), ("sculler", "JAX", 2)],
            )
        yield Comparison(
            "cluster",
            "ctr-dnn, sync, 2 servers and 2 trainers on 2 cores: examples a second",
            {
                "sculler, in one process": lambda: ours("ctr-dnn", 2, trainers=2),
                "sculler": lambda: ours("ctr-dnn", 2, servers=2, trainers=2),
                "release": lambda: release("ctr-dnn", 2, servers=2, trainers=2),
                "Paddle 1.8.5": lambda: self.paddle("ctr-dnn", 2, 1000, ROWS["ctr-dnn"] // 2000),
            },
            [
                ("sculler", "sculler, in one process", 0.9),
                ("sculler", "release", None),
                ("sculler", "Paddle 1.8.5", 4),
            ],
        )
        yield Comparison(
            "steps",
            "fleet-sync, 1 server, over loopback: steps a second",
            {
                "sculler": lambda: self.our_steps(self.sculler),
                "release": lambda: self.our_steps(self.release),
                "Paddle 1.8.5, 2 trainers": self.paddle_steps,
            },
            [("sculler", "release", None), ("sculler", "Paddle 1.8.5, 2 trainers", 30)],
        )
        yield Comparison(
            "scoring",
            "ctr-dnn scoring, 1 core: rows a second",
            {"sculler, predict": self.predict, "sculler, serve": self.serve},
            [("sculler, serve", "sculler, predict", 0.7)],
            rounds=1,
            is_charted=False,
        )
        for net in ("ctr-dnn", "ctr-lr"):
            small, large = "sculler, 1 million rows", "sculler, 10 million rows"
            entrants: dict[str, Callable[[], Result]] = {
                small: partial(self.grow, net, 1_000_000),
                large: partial(self.grow, net, 10_000_000),
            }
            title = f"{net}, 2 cores, a growing table: examples a second"
            yield Comparison(
                f"growth-{net}", title, entrants, [(large, small, 0.85)], rounds=1, is_charted=False
            )

    def grow(self, net: str, rows: int) -> Result:
        result = self.sculler.train(
            ["--net", self.sculler.net(net), "--train-data", self.sculler.synth("criteo", rows)], 2
        )
        result.extras["allowed MB"] = 100 + 1.5 * self.sculler.stored_mb()
        return result

    def trace(self, net: str, threads: int, batch: int, on_one_thread: bool = True) -> tuple[Trace, Result]:
        path = self.sculler.folder / f"{net}-{threads}-threads-batch-{batch}.json"
        # Log lines come by the clock, so one thread's trace would have them many times too often.
        flags = [*self.flags(net), "--batch-size", batch, "--log-every", TRACED_STEPS, "--trace", path]
        if on_one_thread:
            result = self.sculler.train(flags, 1, threads=threads, SCULLER_TRACE_ON_ONE_THREAD="1")
        else:
            result = self.sculler.train(flags, threads)
        return Trace(path), result

    def model_many_cores(self, rounds: int) -> None:
        print(f"\n### Modelled: {MODELLED_THREADS} threads at batch {MODELLED_BATCH:,}\n")
        names = "1 thread, µs | modelled | speed-up | of the median step | work | barriers | model / real"
        print(f"| net | test AUC | {names} |\n|---|{'--:|' * 8}")
        verdicts = []
        for net, target in [("ctr-dnn", 35), ("ctr-lr", 16)]:
            runs = []
            for _ in range(rounds):
                alone = Replay(self.trace(net, 1, MODELLED_BATCH)[0], 1)
                trace, result = self.trace(net, MODELLED_THREADS, MODELLED_BATCH)
                many, two = Replay(trace, MODELLED_THREADS), Replay(self.trace(net, 2, 1000)[0], 2)
                real = self.trace(net, 2, 1000, on_one_thread=False)[0]
                ratios = [
                    alone.step_us / many.step_us,
                    alone.median_step_us / many.median_step_us,
                    many.step_work_us / alone.step_work_us,
                    many.barriers / trace.steps,
                ]
                runs.append(
                    [result.auc or 0, alone.step_us, many.step_us, *ratios, two.step_us / real.step_us]
                )
            auc, alone_us, many_us, speed_up, of_median, work, barriers, fit = map(
                statistics.median, zip(*runs, strict=True)
            )
            times = f"{alone_us:,.0f} | {many_us:,.0f} | {speed_up:.1f} | {of_median:.1f}"
            print(f"| {net} | {auc:.4f} | {times} | {work:.2f} | {barriers:.1f} | {fit:.2f} |")
            checks = {
                f"a modelled speed-up of {target}": speed_up >= target,
                "at most 1.15 times the work": work <= 1.15,
                "a model within 15% of 2 real threads": abs(fit - 1) <= 0.15,
            }
            verdicts += [
                f"- {net}: target {name}{'' if holds else ', MISSED'}" for name, holds in checks.items()
            ]
        print("", *verdicts, sep="\n", flush=True)

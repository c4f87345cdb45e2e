"""Runs sculler, alone or as a cluster, and measures it."""

from __future__ import annotations

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

NETS = Path(__file__).resolve().parents[2] / "examples" / "nets"


@dataclass
class Result:
    rate: float
    auc: float | None = None
    peak_mb: float | None = None
    # Further figures, by name.
    extras: dict[str, float] = field(default_factory=dict)


@dataclass
class Ended:
    stdout: str
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def json(self) -> Any:
        return json.loads(self.stdout.splitlines()[-1])


class Process:
    """A command held to the first few cores. Its log is shown only if it fails."""

    def __init__(self, words: Sequence[object], log: Path, cores: int, **environment: str) -> None:
        self.log, self.output, self.began = log, log.with_suffix(".out"), time.perf_counter()
        self.is_stopped = False
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        with log.open("w") as stderr, self.output.open("w") as stdout:
            self.child = subprocess.Popen(
                [str(word) for word in words],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=os.environ | environment,
                preexec_fn=lambda: os.sched_setaffinity(0, allowed),
            )

    def stop(self) -> Ended:
        self.is_stopped = True
        os.kill(self.child.pid, signal.SIGKILL)
        return self.wait()

    def wait(self) -> Ended:
        _, status, usage = os.wait4(self.child.pid, 0)
        seconds = time.perf_counter() - self.began
        self.child.returncode = status
        if status and not self.is_stopped:
            raise SystemExit(f"{self.child.args!r} failed:\n{self.log.read_text()[-2000:]}")
        return Ended(
            self.output.read_text(), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        )


def wait_for_all(processes: Sequence[Process]) -> list[Ended]:
    try:
        return [process.wait() for process in processes]
    finally:
        for process in processes:
            process.child.kill()


def free_endpoints(count: int) -> list[str]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


def roles(endpoints: Sequence[str], trainers: int) -> list[list[object]]:
    """The flags of each trainer, and then of each server."""
    common = ["--endpoints", ",".join(endpoints), "--trainers", trainers]
    return [[*common, "--role", "trainer", "--trainer-id", index] for index in range(trainers)] + [
        [*common, "--role", "pserver", "--current-endpoint", endpoint] for endpoint in endpoints
    ]


@dataclass
class Sculler:
    binary: Path
    folder: Path

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def run(self, *words: object, cores: int = 1) -> Ended:
        return Process([self.binary, *words], self.folder / "sculler.log", cores).wait()

    def synth(self, layout: str, rows: int, seed: int = 0) -> Path:
        path = self.folder / f"{layout}-{rows}-{seed}.tsv"
        if not path.exists():
            path.write_text(self.run("synth", "--layout", layout, "--rows", rows, "--seed", seed).stdout)
        return path

    def net(self, name: str) -> Path:
        """An example net, at the learning rate that the peers use. NAME-tanh has no zeros to skip."""
        path = self.folder / f"{name}.net"
        text = (
            (NETS / f"{name.removesuffix('-tanh')}.net")
            .read_text()
            .replace("adam(lr=0.0001)", "adam(lr=0.001)")
        )
        path.write_text(text.replace("act=relu", "act=tanh") if name.endswith("-tanh") else text)
        return path

    def train(
        self,
        flags: Sequence[object],
        cores: int,
        servers: int = 0,
        trainers: int = 1,
        threads: int = 0,
        **environment: str,
    ) -> Result:
        """One pass. With no servers the trainers share a process; otherwise each process has one thread."""
        shutil.rmtree(self.out, ignore_errors=True)
        words = [self.binary, "train", *flags, "--passes", 1, "--out", self.out, "--json"]
        words += ["--threads", threads or (1 if servers else cores)]
        each = roles(free_endpoints(servers), trainers) if servers else [["--trainers", trainers]]
        ended = wait_for_all(
            [
                Process([*words, *role], self.folder / f"process-{index}.log", cores, **environment)
                for index, role in enumerate(each)
            ]
        )
        summary = ended[0].json()
        shares = {name: seconds / summary["seconds"] for name, seconds in summary["time"].items()}
        auc = summary["test"] and summary["test"]["auc"]
        return Result(summary["examples_per_s"], auc, sum(end.peak_mb for end in ended), shares)

    def side_by_side(self, flags: Sequence[object], count: int) -> Result:
        """Runs of one thread each, at the same time: what the cores give when they share nothing."""
        processes = []
        for index in range(count):
            out = self.folder / f"out-{index}"
            shutil.rmtree(out, ignore_errors=True)
            words = [self.binary, "train", *flags, "--passes", 1, "--out", out, "--json", "--threads", 1]
            processes.append(Process(words, self.folder / f"process-{index}.log", count))
        summaries = [ended.json() for ended in wait_for_all(processes)]
        return Result(sum(summary["examples_per_s"] for summary in summaries), summaries[0]["test"]["auc"])

    def stored_mb(self) -> float:
        """The keys, weights and optimizer state of the last run, which are all that its state file holds."""
        return (self.out / "state.sculler").stat().st_size / 2**20

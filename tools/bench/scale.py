"""Trains ctr-dnn over rate-limited links between network namespaces, holds the sizing model of
docs/sizing.md against the measured steps, and applies it to a large cluster. Needs root and iproute2."""

from __future__ import annotations

import argparse
import json
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jobs import Process, Sculler, roles, wait_for_all

BATCH, STEPS, SERVERS, MOST_TRAINERS, CORES = 1000, 100, 2, 8, 2
LARGE_HOSTS, LARGE_CORES = 32, 16
SWITCH = f"sculler-{os.getpid()}"


def host(index: int) -> str:
    return f"{SWITCH}-{index}"


def run(line: str) -> str:
    return subprocess.check_output(line.split(), text=True)


@contextmanager
def network(hosts: int) -> Iterator[None]:
    """Hosts 10.77.0.1 and up, on a bridge that has a namespace of its own."""
    try:
        run(f"ip netns add {SWITCH}")
        run(f"ip -n {SWITCH} link add bridge0 up type bridge")
        for index in range(hosts):
            run(f"ip netns add {host(index)}")
            run(f"ip -n {SWITCH} link add port{index} type veth peer name eth0 netns {host(index)}")
            run(f"ip -n {SWITCH} link set port{index} master bridge0 up")
            run(f"ip -n {host(index)} addr add 10.77.0.{index + 1}/24 dev eth0")
            run(f"ip -n {host(index)} link set eth0 up")
        yield
    finally:
        for name in [*map(host, range(hosts)), SWITCH]:
            subprocess.run(["ip", "netns", "del", name], check=False)


def limit(hosts: int, mbit: int) -> None:
    for index in range(hosts):
        for name, device in ((host(index), "eth0"), (SWITCH, f"port{index}")):
            run(f"tc -n {name} qdisc replace dev {device} root tbf rate {mbit}mbit burst 128kb limit 32mb")


def traffic_bytes(index: int) -> tuple[int, int]:
    counters = json.loads(run(f"ip -n {host(index)} -s -j link show eth0"))[0]["stats64"]
    return counters["tx"]["bytes"], counters["rx"]["bytes"]


@dataclass
class Step:
    """What one step costs. Bytes are one trainer's, and seconds of work are all processes' together."""

    up_bytes: float
    down_bytes: float
    trainer_s: float
    server_s: float
    wall_s: float
    # The part of one trainer's work, and of the servers' for it, that spreads over threads.
    threaded_s: float


def measure(sculler: Sculler, trainers: int, wire: str, batch: int = BATCH) -> Step:
    data = sculler.synth("criteo", batch * STEPS * trainers)
    endpoints = [f"10.77.0.{MOST_TRAINERS + index + 1}:6000" for index in range(SERVERS)]
    places = [*range(trainers), *range(MOST_TRAINERS, MOST_TRAINERS + SERVERS)]

    def job(passes: int) -> tuple[float, ...]:
        words = [sculler.binary, "train", "--net", sculler.net("ctr-dnn"), "--train-data", data, "--json"]
        words += ["--passes", passes, "--wire", wire, "--batch-size", batch, "--threads", 1]
        words += ["--out", sculler.out]
        token, before = secrets.token_hex(16), traffic_bytes(trainers - 1)
        ended = wait_for_all(
            [
                Process(
                    ["ip", "netns", "exec", host(place), *words, *role],
                    sculler.folder / f"{place}.log",
                    CORES,
                    SCULLER_TOKEN=token,
                )
                for place, role in zip(places, roles(endpoints, trainers), strict=True)
            ]
        )
        up, down = (now - then for now, then in zip(traffic_bytes(trainers - 1), before, strict=True))
        work = (sum(end.cpu_seconds for end in side) for side in (ended[:trainers], ended[trainers:]))
        summary = ended[0].json()
        spent = summary["time"]
        return (
            up,
            down,
            *work,
            summary["seconds"],
            spent["read"] + spent["compute"] + SERVERS * spent["update"],
        )

    # A second pass adds only steps: the start and the export cancel out.
    return Step(*((two - one) / STEPS for one, two in zip(job(1), job(2), strict=True)))


def link_s(step: Step, trainers_per_server: float, mbit: float) -> float:
    """Gradients go up, and then values come down, through the busier of a trainer's and a server's link."""
    return max(1, trainers_per_server) * (step.up_bytes + step.down_bytes) * 8 / (mbit * 1e6)


def predict(step: Step, batch: int, serial_share: float) -> None:
    """From one trainer's step. Each host is a trainer and a server, and all work on frames is serial."""
    frames_s = step.trainer_s + step.server_s - step.threaded_s
    threads_s = step.threaded_s * (serial_share + (1 - serial_share) / LARGE_CORES)
    for gbit in (10, 25):
        parts = (threads_s, frames_s, link_s(step, 1, 1000 * gbit))
        times = " | ".join(f"{1000 * each:.1f}" for each in (*parts, sum(parts)))
        print(f"| {batch} | {gbit} | {times} | {LARGE_HOSTS * batch / sum(parts):,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sculler", type=Path)
    parser.add_argument("--mbit", type=int, nargs="+", default=[1000], help="rates of each link")
    parser.add_argument("--serial-share", type=float, default=0.045, help="from `make bench ONLY=serial`")
    args = parser.parse_args()
    hosts = MOST_TRAINERS + SERVERS
    print("| Mbit/s | wire | trainers | MB up | MB down | trainer ms | servers' ms | step ms | model ms |")
    print("|--:|---|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, network(hosts):
        sculler = Sculler(args.sculler.resolve(), Path(folder))
        for mbit in args.mbit:
            limit(hosts, mbit)
            for trainers, wire in [(1, "f32"), (2, "f32"), (4, "f32"), (8, "f32"), (4, "bf16")]:
                step = measure(sculler, trainers, wire)
                if trainers == 1:
                    alone = step
                # The model knows only the bytes, and one trainer's work. All processes share the cores.
                work_s = trainers * (alone.trainer_s / min(trainers, CORES) + alone.server_s / CORES)
                model_s = work_s + link_s(step, trainers / SERVERS, mbit)
                megabytes = f"{step.up_bytes / 1e6:.2f} | {step.down_bytes / 1e6:.2f}"
                seconds = (step.trainer_s / trainers, step.server_s, step.wall_s, model_s)
                times = " | ".join(f"{1000 * each:.1f}" for each in seconds)
                print(f"| {mbit} | {wire} | {trainers} | {megabytes} | {times} |", flush=True)
        print(f"\nA prediction for {LARGE_HOSTS} hosts of {LARGE_CORES} such cores:\n")
        print("| batch | Gbit/s | threaded ms | frames ms | link ms | step ms | examples a second |")
        print("|--:|--:|--:|--:|--:|--:|--:|")
        for batch in (BATCH, 4 * BATCH):
            predict(measure(sculler, 1, "f32", batch), batch, args.serial_share)


if __name__ == "__main__":
    main()

"""Trains ctr-dnn over rate-limited links between network namespaces, holds the sizing model of
docs/sizing.md against the measured steps, and applies it to a large cluster. Needs root and iproute2."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from jobs import Sculler
from namespaces import CORES, Cluster, Step, limit, measure, network

STEPS, SERVERS = 25, 2
LARGE_HOSTS, LARGE_CORES = 32, 16
CLUSTERS = [
    *(Cluster(SERVERS, trainers, mode) for mode in ("sync", "pipelined") for trainers in (1, 2, 4)),
    Cluster(SERVERS, 4, wire="bf16"),
]


def link_s(step: Step, trainers_per_server: float, mbit: float) -> float:
    """Gradients go up, and then values come down, through the busier of a trainer's and a server's link."""
    return max(1, trainers_per_server) * (step.up_bytes + step.down_bytes) * 8 / (mbit * 1e6)


def step_s(mode: str, trainer_s: float, server_s: float, link_s: float) -> float:
    """The sizing model. In pipelined mode two steps share each round trip, unless one part is slower."""
    round_trip_s = trainer_s + server_s + link_s
    return round_trip_s if mode == "sync" else max(trainer_s, server_s, round_trip_s / 2)


def compare(sculler: Sculler, mbit: int) -> None:
    steps = [measure(sculler, cluster, STEPS) for cluster in CLUSTERS]
    # The model knows only the bytes, and one trainer's work.
    alone = steps[0]
    for cluster, step in zip(CLUSTERS, steps, strict=True):
        trainers = cluster.trainers
        trainer_s = alone.trainer_cpu_s * max(1, trainers / CORES)
        server_s = alone.server_cpu_s * trainers / CORES
        model_s = step_s(cluster.mode, trainer_s, server_s, link_s(step, trainers / SERVERS, mbit))
        # All processes share the cores.
        model_s = max(model_s, trainers * (alone.trainer_cpu_s + alone.server_cpu_s) / CORES)
        megabytes = f"{step.up_bytes / 1e6:.2f} | {step.down_bytes / 1e6:.2f}"
        seconds = (step.trainer_cpu_s / trainers, step.server_cpu_s, step.wall_s, model_s)
        times = " | ".join(f"{1000 * each:.1f}" for each in seconds)
        print(f"| {cluster.mode} | {trainers} | {cluster.wire} | {megabytes} | {times} |", flush=True)


def predict(sculler: Sculler, batch: int, speedup: float) -> None:
    """From one trainer's step. Each host is a trainer and a server, whose I/O takes a thread each."""
    step = measure(sculler, Cluster(1, 1, batch=batch), STEPS)
    threads_s = (step.compute_s + step.update_s) / speedup
    trainer_io_s, server_io_s = step.trainer_cpu_s - step.compute_s, step.server_cpu_s - step.update_s
    if min(trainer_io_s, server_io_s) < 0:
        raise SystemExit("computing took longer than its CPU time, so the machine is busy; run this alone")
    for gbit in (10, 25):
        link = link_s(step, 1, 1000 * gbit)
        times = " | ".join(f"{1000 * each:.1f}" for each in (threads_s, trainer_io_s, server_io_s, link))
        steps_s = (
            step_s(mode, threads_s + trainer_io_s, server_io_s, link) for mode in ("sync", "pipelined")
        )
        rates = " | ".join(f"{LARGE_HOSTS * batch / each / 1e6:.1f} million" for each in steps_s)
        print(f"| {batch:,} | {gbit} Gbit/s | {times} | {rates} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sculler", type=Path)
    parser.add_argument("--mbit", type=int, default=2000, help="the rate of each link")
    parser.add_argument(
        "--speedup",
        type=float,
        nargs=2,
        help=f"of a local step on {LARGE_CORES} threads, at batch 1,000 and 4,000; for the prediction",
    )
    args = parser.parse_args()
    hosts = max(cluster.servers + cluster.trainers for cluster in CLUSTERS)
    with tempfile.TemporaryDirectory() as folder, network(hosts):
        sculler = Sculler(args.sculler.resolve(), Path(folder))
        limit(hosts, args.mbit)
        print(
            "| mode | trainers | wire | MB up | MB down | a trainer's CPU, ms | the servers' CPU, ms ", end=""
        )
        print("| step, ms | model, ms |\n|---|--:|---|--:|--:|--:|--:|--:|--:|")
        compare(sculler, args.mbit)
        if args.speedup:
            # A slow link wakes a process far more often for the same bytes.
            limit(hosts, 25_000)
            print(
                f"\nA prediction for {LARGE_HOSTS} hosts of {LARGE_CORES} such cores, in examples a second:\n"
            )
            print(
                "| batch | link | on threads, ms | a trainer's I/O, ms | a server's I/O, ms | link, ms ",
                end="",
            )
            print("| sync | pipelined |\n|--:|--:|--:|--:|--:|--:|--:|--:|")
            for batch, speedup in zip((1000, 4000), args.speedup, strict=True):
                predict(sculler, batch, speedup)


if __name__ == "__main__":
    main()

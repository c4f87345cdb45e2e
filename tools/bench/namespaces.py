"""Runs a cluster in network namespaces, and measures what one step costs. Needs root and iproute2."""

from __future__ import annotations

import json
import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from jobs import Process, Sculler, roles, wait_for_all

CORES = 2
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
            run(f"ip -n {host(index)} link set lo up")
        yield
    finally:
        for name in [*map(host, range(hosts)), SWITCH]:
            subprocess.run(["ip", "netns", "del", name], check=False)


def limit(hosts: int, mbit: int) -> None:
    for index in range(hosts):
        for name, device in ((host(index), "eth0"), (SWITCH, f"port{index}")):
            run(f"tc -n {name} qdisc replace dev {device} root tbf rate {mbit}mbit burst 128kb limit 32mb")


def traffic_bytes(index: int, device: str) -> tuple[int, int]:
    counters = json.loads(run(f"ip -n {host(index)} -s -j link show {device}"))[0]["stats64"]
    return counters["tx"]["bytes"], counters["rx"]["bytes"]


@dataclass(frozen=True)
class Cluster:
    """ctr-dnn, with one thread for each process. Each has a host of its own, unless all share a loopback."""

    servers: int
    trainers: int
    mode: str = "sync"
    wire: str = "f32"
    batch: int = 1000
    loopback: bool = False


@dataclass
class Step:
    """What one step costs. Seconds of CPU are all such processes' together."""

    # One trainer's. On a loopback, each is all processes' bytes in both directions.
    up_bytes: float
    down_bytes: float
    trainer_cpu_s: float
    server_cpu_s: float
    wall_s: float
    # By trainer 0's clock: reading and computing, and in sync mode the slowest server's update.
    compute_s: float
    update_s: float


def measure(sculler: Sculler, cluster: Cluster, steps: int) -> Step:
    servers, trainers = cluster.servers, cluster.trainers
    data = sculler.synth("criteo", cluster.batch * steps * trainers)
    hosts = [0 if cluster.loopback else index for index in range(trainers + servers)]
    endpoints = [f"10.77.0.{hosts[trainers + index] + 1}:{6000 + index}" for index in range(servers)]
    device = "lo" if cluster.loopback else "eth0"

    def job(passes: int) -> tuple[float, ...]:
        words = [sculler.binary, "train", "--net", sculler.net("ctr-dnn"), "--train-data", data, "--json"]
        words += ["--passes", passes, "--mode", cluster.mode, "--wire", cluster.wire, "--threads", 1]
        words += ["--batch-size", cluster.batch, "--checkpoint-every", 0, "--out", sculler.out]
        # Early in a run, metrics are merged far more often than they are later.
        words += ["--log-every", 1_000_000]
        token, before = secrets.token_hex(16), traffic_bytes(hosts[trainers - 1], device)
        ended = wait_for_all(
            [
                Process(
                    ["ip", "netns", "exec", host(hosts[index]), *words, *role],
                    sculler.folder / f"{index}.log",
                    CORES,
                    SCULLER_TOKEN=token,
                )
                for index, role in enumerate(roles(endpoints, trainers))
            ]
        )
        after = traffic_bytes(hosts[trainers - 1], device)
        traffic = (now - then for now, then in zip(after, before, strict=True))
        cpu = (sum(end.cpu_seconds for end in side) for side in (ended[:trainers], ended[trainers:]))
        summary = ended[0].json()
        spent = summary["time"]
        return (*traffic, *cpu, summary["seconds"], spent["read"] + spent["compute"], spent["update"])

    # Further passes add only steps: the start and the export cancel out.
    return Step(*((three - one) / (2 * steps) for one, three in zip(job(1), job(3), strict=True)))

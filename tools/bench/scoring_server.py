"""Runs `sculler serve` on one core, and loads it from another."""

from __future__ import annotations

import os
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jobs import free_endpoints

CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, CLIENT_CORE = CORES[0], CORES[-1]
WRK_SCRIPT = """
local bodies, requests, sent = {}, {}, 0
for line in io.lines(os.getenv("BODIES")) do bodies[#bodies + 1] = line end
function init() for i, body in ipairs(bodies) do requests[i] = wrk.format("POST", nil, nil, body) end end
function request() sent = sent + 1; return requests[sent % #requests + 1] end
function done(all, times)
  local rate = all.requests / all.duration * 1e6
  print("RESULT", rate, times:percentile(50), times:percentile(99), all.errors.status)
end
"""


@dataclass
class Timing:
    per_second: float
    p50_us: float
    p99_us: float


def time_calls(call: Callable[[int], object], seconds: float) -> Timing:
    """Calls with 0, 1, 2 and so on, each after the last has returned."""
    ends = [time.perf_counter()]
    while ends[-1] - ends[0] < seconds:
        call(len(ends) - 1)
        ends.append(time.perf_counter())
    percentiles = statistics.quantiles([(b - a) * 1e6 for a, b in zip(ends, ends[1:], strict=False)], n=100)
    return Timing((len(ends) - 1) / (ends[-1] - ends[0]), percentiles[49], percentiles[98])


@dataclass
class Server:
    http: str
    lines: str
    folder: Path

    def time_lines(self, requests: list[bytes], seconds: float) -> Timing:
        host, port = self.lines.split(":")
        counts = [request.count(b"\n") for request in requests]
        with socket.create_connection((host, int(port))) as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

            def ask(number: int) -> None:
                client.sendall(requests[number % len(requests)])
                left = counts[number % len(requests)]
                while left:
                    reply = client.recv(1 << 16)
                    if not reply or b"ERR" in reply:
                        raise SystemExit(f"serve answered {reply[:200]!r}")
                    left -= reply.count(b"\n")

            return time_calls(ask, seconds)

    def time_http(self, bodies: list[str], seconds: int) -> Timing:
        script, lines = self.folder / "post.lua", self.folder / "bodies.jsonl"
        script.write_text(WRK_SCRIPT)
        lines.write_text("\n".join(bodies))
        url = f"http://{self.http}/v1/models/default:predict"
        words = ["wrk", "-t1", "-c1", f"-d{seconds}s", "-s", str(script), url]
        printed = subprocess.check_output(words, env=os.environ | {"BODIES": str(lines)}, text=True)
        *figures, refused = map(float, re.split("RESULT", printed)[1].split())
        if refused:
            raise SystemExit(f"serve refused {refused:.0f} requests")
        return Timing(*figures)


@contextmanager
def serving(sculler: Path, model: Path) -> Iterator[Server]:
    """Holds this process to the client's core meanwhile."""
    http, lines = free_endpoints(2)
    words = [
        str(sculler),
        "serve",
        "--model",
        str(model),
        "--threads",
        "1",
        "--http",
        http,
        "--listen",
        lines,
    ]
    os.sched_setaffinity(0, [SERVER_CORE])
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        os.sched_setaffinity(0, [CLIENT_CORE])
        try:
            if not any("listening on" in line for line in process.stderr or []):
                raise SystemExit(f"{words} did not start")
            yield Server(http, lines, model.parent)
        finally:
            process.terminate()
            os.sched_setaffinity(0, CORES)

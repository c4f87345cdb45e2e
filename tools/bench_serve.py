"""Measure `sculler serve` over loopback against `sculler predict`, and print one line of JSON.

Every reply is compared with predict's line, so a wrong answer never counts as a fast one.
"""

from __future__ import annotations

import argparse
import json
import os
import secrets
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TIMEOUT_S = 120
WARM_UP_REQUESTS = 50


def command(args: argparse.Namespace, name: str, *flags: str) -> list[str]:
    return [args.sculler, name, "--model", args.model, "--threads", str(args.threads), *flags]


def predict(args: argparse.Namespace, data: str, stdin: bytes = b"") -> tuple[bytes, float]:
    """Return predict's output and its wall time."""
    start = time.perf_counter()
    done = subprocess.run(
        command(args, "predict", "--data", data), input=stdin, stdout=subprocess.PIPE, check=True
    )
    return done.stdout, time.perf_counter() - start


@contextmanager
def connection(args: argparse.Namespace) -> Iterator[socket.socket]:
    """Start a server on a free loopback port, and connect to it."""
    token = secrets.token_hex(16)
    environment = os.environ | {"RUST_LOG": "info", "SCULLER_TOKEN": token}
    serve = command(args, "serve", "--listen", "127.0.0.1:0")
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            log = ""
            for line in server.stderr or []:
                log += line
                if line.startswith("listening on"):
                    break
            else:
                raise SystemExit(f"serve did not start:\n{log}")
            with socket.create_connection(("127.0.0.1", int(log.rsplit(":", 1)[1])), TIMEOUT_S) as client:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.sendall(f"{token}\n".encode())
                yield client
        finally:
            server.terminate()


def expect(client: socket.socket, wanted: bytes) -> None:
    received = 0
    while received < len(wanted):
        chunk = client.recv(min(len(wanted) - received, 1 << 16))
        if not chunk or not wanted.startswith(chunk, received):
            raise SystemExit(f"serve's reply differs from predict's near byte {received}: {chunk[:200]!r}")
        received += len(chunk)


def latency(
    client: socket.socket, rows: list[bytes], scores: list[bytes], size: int, count: int
) -> dict[str, float]:
    """Send `count` requests of `size` rows, each after the reply to the last."""
    times = []
    for request in range(WARM_UP_REQUESTS + count):
        first = request * size % (len(rows) - size + 1)
        lines, wanted = b"".join(rows[first : first + size]), b"".join(scores[first : first + size])
        start = time.perf_counter()
        client.sendall(lines)
        expect(client, wanted)
        times.append((time.perf_counter() - start) * 1e6)
    percentiles = statistics.quantiles(times[WARM_UP_REQUESTS:], n=100)
    return {"p50_us": round(percentiles[49], 1), "p99_us": round(percentiles[98], 1)}


def pipelined_seconds(client: socket.socket, data: bytes, scores: bytes) -> float:
    sender = threading.Thread(target=client.sendall, args=(data,), daemon=True)
    start = time.perf_counter()
    sender.start()
    expect(client, scores)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sculler", default="target/release/sculler")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True, help="a plain file of at least 100 rows, with no header")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--requests", type=int, default=2000, help="for each latency figure")
    parser.add_argument(
        "--rounds", type=int, default=3, help="of predict and serve in turn; medians are given"
    )
    args = parser.parse_args()

    data = Path(args.data).read_bytes().rstrip(b"\r\n") + b"\n"
    rows = data.splitlines(keepends=True)
    predict_s, serve_s = [], []
    with connection(args) as client:
        for _ in range(args.rounds):
            output, seconds = predict(args, args.data)
            # A server has its model loaded already, so predict is not charged for loading it either.
            predict_s.append(seconds - predict(args, "-", rows[0])[1])
            serve_s.append(pipelined_seconds(client, data, output))
        scores = output.splitlines(keepends=True)
        one, hundred = (latency(client, rows, scores, size, args.requests) for size in (1, 100))

    predict_rate, serve_rate = (len(rows) / statistics.median(seconds) for seconds in (predict_s, serve_s))
    result = {
        "threads": args.threads,
        "rows": len(rows),
        "one_row": one,
        "hundred_rows": hundred,
        "predict_rows_per_s": round(predict_rate),
        "serve_rows_per_s": round(serve_rate),
        "serve_over_predict": round(serve_rate / predict_rate, 3),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()

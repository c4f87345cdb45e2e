"""Scores ctr-dnn: int8 beside ONNX Runtime, HTTP beside lines, and Python beside `predict`.

It needs wrk, and an interpreter with onnx, onnxruntime, pandas, polars and the sculler package.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from jobs import Sculler
from scores import auc
from scoring_server import CORES, serving, time_calls

sys.path.append(str(Path(__file__).resolve().parents[1]))
from read_model import Model

COUNTS, IDS = [f"I{at}" for at in range(1, 14)], [f"C{at}" for at in range(1, 27)]
CONTEXT = COUNTS[:7] + IDS[:13]
SIZES, ROUNDS, REQUESTS = (1, 500), 5, 20
# Reads every column and looks every id up, with no dense layer.
LOOKUPS = "lookups = add(dot(slots, slots), dot(dense, dense))\n"
LAYERS = ["hidden.1", "hidden.2", "hidden.3", "click"]
Call = Callable[[], object]


def instance(line: bytes) -> dict[str, object]:
    cells = zip(COUNTS + IDS, line.decode().rstrip("\n").split("\t")[1:], strict=True)
    return {name: (int(cell) if name in COUNTS else cell) if cell else None for name, cell in cells}


def difference_us(whole: list[Call], part: list[Call]) -> float:
    """The two take turns, so that a slow spell of the machine meets both."""

    def p50_us(calls: list[Call]) -> float:
        return time_calls(lambda at: calls[at % len(calls)](), 0.1).p50_us

    return statistics.median(p50_us(whole) - p50_us(part) for _ in range(3))


class ScoringBench:
    def __init__(self, sculler: Sculler, train: Path, test: Path) -> None:
        self.sculler, self.train, self.test = sculler, train, test
        net = sculler.net("ctr-dnn")
        net.write_text(net.read_text().replace("output(click)", LOOKUPS + "output(click, lookups)"))
        sculler.train(["--net", net, "--train-data", train], len(CORES))
        self.f32, self.int8 = self.export("click"), self.export("click", "int8")
        self.without_layers = {self.f32: self.export("lookups"), self.int8: self.export("lookups", "int8")}
        self.lines = test.read_bytes().splitlines(keepends=True)

    def export(self, target: str, quantized: str = "") -> Path:
        path, flags = self.sculler.out / f"{target}{quantized}.sculler", ["--target", target]
        flags += ["--quantize", quantized] if quantized else []
        self.sculler.run("export", "--from", self.sculler.out, "--out", path, *flags)
        return path

    def predict(self, model: Path, *flags: str) -> np.ndarray:
        printed = self.sculler.run("predict", "--model", model, "--data", self.test, *flags, cores=len(CORES))
        return np.loadtxt(StringIO(printed.stdout), np.float32, delimiter=",")

    def requests(self, size: int) -> list[list[bytes]]:
        return [self.lines[first : first + size] for first in range(0, REQUESTS * size, size)]

    def onnx_session(self, layers: list[str], inputs: int) -> Any:
        """The layers, after ONNX Runtime's dynamic quantization. With none, it only passes its input on."""
        import onnx
        import onnxruntime
        from onnxruntime.quantization import quantize_dynamic

        tensors, nodes, last = Model(str(self.f32)).tensors, [], "x"
        for name in layers:
            activation = "Softmax" if name == layers[-1] else "Relu"
            nodes += [
                onnx.helper.make_node("MatMul", [last, f"{name}.weight"], [f"{name}.product"]),
                onnx.helper.make_node("Add", [f"{name}.product", f"{name}.bias"], [f"{name}.sum"]),
                onnx.helper.make_node(activation, [f"{name}.sum"], [last := name]),
            ]
        nodes.append(onnx.helper.make_node("Identity", [last], ["y"]))
        x, y = (
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", width])
            for name, width in (("x", inputs), ("y", 2 if layers else inputs))
        )
        names = [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]
        weights = [onnx.numpy_helper.from_array(tensors[name], name) for name in names]
        graph, path = onnx.helper.make_graph(nodes, "dnn", [x], [y], weights), self.sculler.out / "int8.onnx"
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9)
        quantize_dynamic(model, path, per_channel=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def dense_layers(self) -> None:
        """Each time is a library call's median, less that of the same call without the dense layers."""
        from sculler._library import NativeModel

        labels = np.array([int(line[:1]) for line in self.lines])
        inputs = self.predict(self.f32, "--target", "hidden.concat")
        whole, empty = self.onnx_session(LAYERS, inputs.shape[1]), self.onnx_session([], 1)

        def ours(model: Path, size: int) -> float:
            texts = ["\n".join(map(json.dumps, map(instance, it))).encode() for it in self.requests(size)]

            def calls(path: Path) -> list[Call]:
                opened = NativeModel(str(path), "")
                return [partial(opened.score, text) for text in texts]

            return difference_us(calls(model), calls(self.without_layers[model]))

        def theirs(size: int) -> float:
            def calls(session: Any, rows: np.ndarray) -> list[Call]:
                parts = np.split(rows[: REQUESTS * size], REQUESTS)
                return [partial(session.run, None, {"x": part}) for part in parts]

            return difference_us(calls(whole, inputs), calls(empty, inputs[:, :1].copy()))

        entrants: dict[str, tuple[Callable[[int], float], np.ndarray]] = {
            "sculler, f32": (partial(ours, self.f32), self.predict(self.f32)),
            "sculler, int8": (partial(ours, self.int8), self.predict(self.int8)),
            "ONNX Runtime, int8": (theirs, whole.run(None, {"x": inputs})[0][:, 1]),
        }
        rounds = [[[run(size) for size in SIZES] for run, _ in entrants.values()] for _ in range(ROUNDS)]
        times = np.median(rounds, axis=0)
        print("| dense layers, 1 core | 1 row, µs | 500 rows, µs | test AUC |\n|---|--:|--:|--:|")
        for (name, (_, scores)), (one, many) in zip(entrants.items(), times, strict=True):
            print(f"| {name} | {one:.1f} | {many:,.0f} | {auc(scores, labels):.4f} |")
        print(f"\n- ONNX Runtime's time / sculler's in int8: {(times[2] / times[1]).round(2)}; target 1\n")

    def bodies(self, size: int, has_context: bool) -> list[str]:
        """The rows of a request share half of their columns, whether or not its context says so."""

        def body(rows: list[dict[str, object]]) -> str:
            shared = {name: rows[0][name] for name in CONTEXT}
            own = [{name: row[name] for name in row if name not in CONTEXT} for row in rows]
            spelled_out = {"instances": [shared | row for row in own]}
            request = {"context": shared, "instances": own} if has_context else spelled_out
            return json.dumps(request, separators=(",", ":"))

        return [body(list(map(instance, lines))) for lines in self.requests(size)]

    def http(self) -> None:
        with serving(self.sculler.binary, self.f32) as server:
            entrants = {}
            for size in SIZES:
                lines = [b"".join(lines) for lines in self.requests(size)]
                entrants["lines", size] = partial(server.time_lines, lines)
                entrants["HTTP", size] = partial(server.time_http, self.bodies(size, False))
            entrants["HTTP with a context", 500] = partial(server.time_http, self.bodies(500, True))
            rounds = [{key: run(2) for key, run in entrants.items()} for _ in range(ROUNDS)]
        print("| `serve`, 1 thread | rows | rows a second | p50, µs | p99, µs |\n|---|--:|--:|--:|--:|")
        rates = {}
        for name, size in entrants:
            timing = sorted((each[name, size] for each in rounds), key=lambda it: it.per_second)[ROUNDS // 2]
            rates[name] = size * timing.per_second
            print(f"| {name} | {size} | {rates[name]:,.0f} | {timing.p50_us:,.0f} | {timing.p99_us:,.0f} |")
        print(f"\n- HTTP / lines: {rates['HTTP'] / rates['lines']:.2f}; target 0.7")
        print(f"- with a context / without: {rates['HTTP with a context'] / rates['HTTP']:.2f}; target 1.7\n")

    def python(self) -> None:
        """On all cores, and with the loading of the model."""
        import pandas as pd
        import polars as pl
        import sculler

        names = ["label", *COUNTS, *IDS]
        types = {name: pl.Utf8 if name in IDS else pl.Int64 for name in names}
        polars = pl.read_csv(self.train, separator="\t", has_header=False, schema=types)
        pandas = pd.read_csv(self.train, sep="\t", names=names, dtype=dict.fromkeys(IDS, str))
        command = ["predict", "--model", self.f32, "--data", self.train]
        expected = np.array(self.sculler.run(*command, cores=len(CORES)).stdout.split(), np.float32)

        def seconds(frame: object) -> float:
            began = time.perf_counter()
            if not np.array_equal(sculler.Model(self.f32).predict(frame), expected):
                raise SystemExit("a frame's scores differ from predict's")
            return time.perf_counter() - began

        entrants: dict[str, Callable[[], float]] = {
            "`predict` on the file": lambda: self.sculler.run(*command, cores=len(CORES)).seconds,
            "a Polars frame": partial(seconds, polars),
            "a pandas frame": partial(seconds, pandas),
        }
        rounds = [[len(expected) / run() for run in entrants.values()] for _ in range(ROUNDS)]
        rates = [statistics.median(each) for each in zip(*rounds, strict=True)]
        print(f"| {len(expected):,} rows | rows a second | of `predict`; target 0.7 |\n|---|--:|--:|")
        for name, rate in zip(entrants, rates, strict=True):
            print(f"| {name} | {rate:,.0f} | {rate / rates[0]:.2f} |")


def main() -> None:
    parts = {"int8": ScoringBench.dense_layers, "http": ScoringBench.http, "python": ScoringBench.python}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("sculler", "folder", "train", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", choices=parts, action="append")
    args = parser.parse_args()
    bench = ScoringBench(Sculler(args.sculler.resolve(), args.folder), args.train, args.test)
    for name in args.only or parts:
        parts[name](bench)


if __name__ == "__main__":
    main()

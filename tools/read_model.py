"""Scores rows with a sculler model in NumPy, following docs/file-format.md.

Usage: read_model.py MODEL DATA.tsv

It knows the calls of the example nets, and tab-separated rows without a header or quotes, whose numbers and
lists are plain. Both readings agree on those, and it stops at any other cell.
"""

import math
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np

MASK, GOLDEN = 2**64 - 1, 0x9E3779B97F4A7C15
MODEL, STATE = 1, 2
TENSOR, TABLE = 0, 1
F32, INT8 = 0, 2
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "\\n", "?"}


def mix(x: int) -> int:
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def key(space: int, text: bytes) -> int:
    state = (space + GOLDEN * len(text)) & MASK
    for start in range(0, max(len(text), 1), 8):
        state = mix(state ^ int.from_bytes(text[start : start + 8], "little"))
    return state


def id_key(space_name: str, text: str, buckets: int | None = None) -> int:
    space = key(GOLDEN, space_name.encode())
    whole = key(space, re.sub(r"^(-?[0-9]+)\.0$", r"\1", text).encode())
    return mix(mix((space + GOLDEN) & MASK) ^ whole % buckets) if buckets else whole


def integer(source: BinaryIO, size: int) -> int:
    return int.from_bytes(source.read(size), "little")


def items(source: BinaryIO, dtype: str) -> np.ndarray:
    return np.frombuffer(source.read(integer(source, 4) * np.dtype(dtype).itemsize), dtype)


def text(source: BinaryIO) -> str:
    return source.read(integer(source, 4)).decode()


def sections(file: BinaryIO) -> Iterator[BinaryIO]:
    """The preamble, and then each section."""
    crc = 0

    def checked(size: int) -> BinaryIO:
        nonlocal crc
        data = file.read(size)
        crc = zlib.crc32(data, crc)
        if file.read(4) != crc.to_bytes(4, "little"):
            sys.exit("the file is damaged, or is not sculler's")
        return BytesIO(data)

    yield checked(16)
    while length := integer(checked(4), 4):
        yield checked(length)


def paged_rows(block: BinaryIO, dim: int, encoding: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The keys and rows of each page. The section's checksum has covered them, so the index goes unread."""
    fields: list[Any] = [("items", ["<f4", "<f2", "i1"][encoding], (dim,))]
    row = np.dtype([("scale", "<f4"), *fields] if encoding == INT8 else fields)
    count, page_rows = integer(block, 4), min(max(4096 // (8 + row.itemsize), 1), 64)
    starts = range(0, count, page_rows)
    block.read(12 * len(starts))
    for size in (min(page_rows, count - start) for start in starts):
        keys = np.frombuffer(block.read(8 * size), "<u8")
        rows = np.frombuffer(block.read(row.itemsize * size), row)
        yield keys, rows["items"].astype("f4") * (rows["scale"][:, None] if encoding == INT8 else 1)


@dataclass
class Call:
    name: str
    reads: list[str]
    options: dict[str, list[str]]

    def option(self, name: str, default: str = "") -> str:
        return self.options.get(name, [default])[0]


def spelled(word: str) -> list[str]:
    """The names that a word stands for: a range's, or its own."""
    if word.startswith('"'):
        return [re.sub(r"\\(.)", lambda found: found[1].replace("t", "\t"), word[1:-1])]
    if ends := re.fullmatch(r"(.*?)([0-9]+)\.\.\1([0-9]+)", word):
        return [ends[1] + str(n).zfill(len(ends[2])) for n in range(int(ends[2]), int(ends[3]) + 1)]
    return [word]


def parse_net(net: str) -> dict[str, Call]:
    """Each call by its name, and each statement by its own with `()` added."""
    calls = {}
    for line in net.splitlines():
        words = re.findall(r'"(?:\\.|[^"])*"|[^\s()\[\],=]+|=', line)
        name, words = (spelled(words[0])[0], words[2:]) if words[1] == "=" else (words[0] + "()", words)
        calls[name] = call = Call(words[0], [], {})
        target = call.reads
        for word, following in zip(words[1:], [*words[2:], ""], strict=True):
            if following == "=":
                target = call.options[word] = []
            elif word != "=":
                target += spelled(word)
    return calls


class Model:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            blocks = sections(file)
            preamble = next(blocks)
            magic, version, kind = preamble.read(8), integer(preamble, 4), integer(preamble, 4)
            if magic != b"\x89SCULLER" or version not in (1, 2) or kind not in (MODEL, STATE):
                sys.exit("this is not a model or state file of version 1 or 2")
            is_paged, head = (version, kind) == (2, MODEL), next(blocks)
            self.step, self.calls = integer(head, 8), parse_net(text(head))
            arrays = []
            for _ in range(integer(head, 4)):
                arrays.append((text(head), integer(head, 1), items(head, "<u8").tolist()))
                text(head), integer(head, 8), integer(head, 1)
            _extra = items(head, "u1")
            encodings = items(head, "u1").tolist() if is_paged else [F32] * len(arrays)
            keys, weights = ([[np.empty(0, dtype)] for _ in arrays] for dtype in ("<u8", "<f4"))
            for block in blocks:
                if (array := integer(block, 8)) == MASK:
                    continue  # The directory.
                _, role, shape = arrays[array]
                if is_paged and role == TABLE:
                    for page_keys, rows in paged_rows(block, shape[0], encodings[array]):
                        keys[array].append(page_keys)
                        weights[array].append(rows.ravel())
                elif encodings[array] == INT8:
                    scales = items(block, "<f4")
                    weights[array].append((items(block, "i1").reshape(shape) * scales).ravel())
                else:
                    _start = integer(block, 8)
                    keys[array].append(items(block, "<u8"))
                    weights[array].append(items(block, "<f4"))
        self.tensors: dict[str, np.ndarray] = {}
        self.tables: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for (name, role, shape), key_runs, runs in zip(arrays, keys, weights, strict=True):
            if role == TENSOR:
                self.tensors[name] = np.concatenate(runs).reshape(shape)
            elif role == TABLE:
                self.tables[name] = np.concatenate(key_runs), np.concatenate(runs).reshape(-1, *shape)

    def score(self, line: str) -> list[np.ndarray]:
        """One vector for each output."""
        cells, data = [cell.strip() for cell in line.split("\t")], self.calls["data()"].options
        if data.get("reading", ["1"])[0] not in ("1", "2") or {"decimal", "thousands"} & data.keys():
            sys.exit("this reader knows readings 1 and 2, with decimal points")
        columns = data["columns"]
        if len(cells) < len(columns):
            columns = [column for column in columns if column not in data.get("labels", [])]
        row = dict(zip(columns, cells, strict=True))
        outputs = {name: self.value(name, row) for name in self.calls["output()"].reads}
        is_two_class = {
            name: self.calls[name].name == "softmax" and len(x) == 2 for name, x in outputs.items()
        }
        return [x[1:] if is_two_class[name] else x for name, x in outputs.items()]

    def pooled(self, call: Call, bag: list[int]) -> np.ndarray:
        keys, rows = self.tables[call.option("table")]
        places = np.searchsorted(keys, np.array(bag, np.uint64))
        known = [at for at, wanted in zip(places, bag, strict=True) if at < len(keys) and keys[at] == wanted]
        return rows[known].sum(axis=0) / (max(len(bag), 1) if call.option("pool") == "mean" else 1)

    def value(self, name: str, row: dict[str, str]) -> Any:
        call = self.calls[name]
        if call.name == "numbers":
            return np.array([number(call, at, row[column]) for at, column in enumerate(call.reads)], "f4")
        if call.name == "ids" and not {"values", "value_after", "transform"} & call.options.keys():
            return [bag_of(call, column, row[column]) for column in call.reads]
        inputs = [self.value(read, row) for read in call.reads if read in self.calls]
        match call.name, inputs:
            case "embedding", _:
                return np.concatenate([self.pooled(call, bag) for bags in inputs for bag in bags])
            case "linear", _:
                bias = self.tensors[call.option("table") + ".bias"]
                return bias + sum(self.pooled(call, bag) for bags in inputs for bag in bags)
            case "fc", [x]:
                share = call.option("share")
                x = x @ self.tensors[share + ".weight"] + self.tensors[share + ".bias"]
                return {"none": x, "relu": np.maximum(x, 0), "tanh": np.tanh(x)}[call.option("act")]
            case "concat", _:
                return np.concatenate(inputs)
            case "add", _:
                return sum(inputs)
            case "dropout", [x]:
                return x
            case "sigmoid", [x]:
                return 1 / (1 + np.exp(-x))
            case "softmax", [x]:
                return np.exp(x - x.max()) / np.exp(x - x.max()).sum()
            case "cos_sim", [a, b]:
                lengths = np.linalg.norm(a) * np.linalg.norm(b)
                return np.array([float(call.option("scale")) * (a @ b) / lengths if lengths else 0], "f4")
            case "slope_intercept", [x]:
                return float(call.option("slope")) * x + float(call.option("intercept"))
        sys.exit(f"this reader does not know {call.name}(...) as `{name}` uses it")


def number(call: Call, place: int, cell: str) -> float:
    if cell.lower() in MISSING:
        return 0.0
    if not re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", cell.lower()):
        sys.exit(f"this reader knows only plain numbers, and not {cell!r}")
    x = float(cell)
    if call.option("transform") == "log1p":
        x = math.copysign(math.log1p(abs(x)), x)
    if "mean" in call.options:
        x -= float(call.options["mean"][place])
    return x / float(call.options["std"][place]) if "std" in call.options else x


def bag_of(call: Call, column: str, cell: str) -> list[int]:
    split, buckets = call.option("split"), int(call.option("buckets", "0"))
    if re.search(r"[])}】]$" if split else r"^[-+]?[0-9]*,[0-9]*([eE][-+]?[0-9]+)?$", cell):
        sys.exit(f"this reader knows no lists in brackets and no decimal commas, as in {cell!r}")
    ids = [part.strip() for part in cell.split(split) if part.strip()] if split else [cell]
    return [id_key(call.option("space", column), text, buckets) for text in ids]


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    model = Model(sys.argv[1])
    with open(sys.argv[2], encoding="utf-8") as rows:
        for line in (line for line in rows if line.strip(" \r\n")):
            print("\t".join(",".join(map(str, vector)) for vector in model.score(line)))


if __name__ == "__main__":
    main()

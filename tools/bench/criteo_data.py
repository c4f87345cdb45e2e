"""Rows in Criteo's layout as arrays, for the peers' drivers. Paddle's imports this under Python 3.7."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

COUNTS, SLOTS = 13, 26
# The sizes of ctr-dnn.net. A peer has no growing table, so its ids are hashed into one of a fixed size.
TABLE_ROWS, DIM, HIDDEN = 1_000_001, 10, [400, 400, 400]
BATCH_SIZE, RATE, TABLE_INIT = 1000, 0.001, 0.01
# Left off a peer's clock: they include its compiling and its first allocations.
WARM_UP_STEPS = 10


class Rows(NamedTuple):
    label: np.ndarray
    dense: np.ndarray
    ids: np.ndarray

    def batches(self, size: int) -> list[Rows]:
        starts = range(0, len(self.label) - size + 1, size)
        return [Rows(*(array[start : start + size] for array in self)) for start in starts]


def parse(path: Path) -> Rows:
    labels, counts, ids = [], [], []
    with path.open("rb") as file:
        for line in file:
            cells = line.rstrip(b"\n").split(b"\t")
            labels.append(int(cells[0]))
            counts.append([int(cell or 0) for cell in cells[1 : 1 + COUNTS]])
            ids.append([zlib.crc32(cell, slot) % TABLE_ROWS for slot, cell in enumerate(cells[-SLOTS:])])
    return Rows(np.array(labels), np.log1p(np.array(counts, np.float32)), np.array(ids))


def read(path: Path) -> Rows:
    """The arrays that running this file has saved, so that parsing adds nothing to a driver's memory."""
    return Rows(**np.load(path.with_suffix(".npz")))


if __name__ == "__main__":
    import sys

    np.savez(Path(sys.argv[1]).with_suffix(".npz"), **parse(Path(sys.argv[1]))._asdict())

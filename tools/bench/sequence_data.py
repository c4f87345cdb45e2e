"""What the PyTorch and JAX drivers of din.net and sasrec.net share: rows and recall."""

from __future__ import annotations

import csv
import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

LAST, NEGATIVES, DROPOUT = 50, 1024, 0.5
BATCH_SIZE, RATE = 256, 0.003


@dataclass
class Rows:
    """Ids count from 1. A history is padded with zeros at its end."""

    label: np.ndarray
    user: np.ndarray
    item: np.ndarray
    history: np.ndarray

    @classmethod
    def read(cls, path: str) -> Rows:
        with open(path, newline="") as file:
            rows = list(csv.DictReader(file))
        history = np.zeros((len(rows), LAST), np.int32)
        for padded, row in zip(history, rows, strict=True):
            items = row["history"].split()[-LAST:]
            padded[: len(items)] = items
        user, item = (np.array([row[column] for row in rows], np.int32) for column in ("user", "item"))
        return cls(np.array([row["label"] for row in rows], np.float32), user, item, history)

    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]

    def batches(self, size: int) -> Iterator[list[np.ndarray]]:
        for start in range(0, len(self.label), size):
            yield [array[start : start + size] for array in self.arrays()]


def arguments() -> tuple[str, Rows, Rows]:
    """The net's name, its training rows and its test rows."""
    return sys.argv[1], Rows.read(sys.argv[2]), Rows.read(sys.argv[3])


def table_rows(*parts: Rows) -> tuple[int, int]:
    """For the users and for the items."""
    items = max(max(rows.item.max(), rows.history.max()) for rows in parts)
    return 1 + int(max(rows.user.max() for rows in parts)), 1 + int(items)


def recall(queries: np.ndarray, table: np.ndarray, items: np.ndarray) -> float:
    """As `recall(..., k=10)`: among the items of the test rows."""
    candidates, places = np.unique(items, return_inverse=True)
    scores = queries @ table[candidates].T
    return float(((scores > scores[np.arange(len(items)), places, None]).sum(axis=1) < 10).mean())

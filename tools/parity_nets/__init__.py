"""Nets written out in PyTorch, in double precision.

Each module here is a family. Its `JOBS` names each `Job`, and tests/fixtures/parity/ has a file for it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

STEPS = 20

Rows = list[list[str]]


class Net:
    """A net's weights. It notes which table rows a step has used, since only those may change."""

    def __init__(self, dump: Path) -> None:
        self.weights: dict[str, Tensor] = {}
        self.places: dict[str, dict[int, int]] = {}
        self.used: dict[str, set[int]] = {}
        for file in sorted(dump.glob("*.npy")):
            name = file.stem.removesuffix(".rows")
            if name.endswith(".keys"):
                self.places[name.removesuffix(".keys")] = {
                    int(key): at for at, key in enumerate(np.load(file))
                }
            else:
                self.weights[name] = torch.tensor(np.load(file), dtype=torch.float64, requires_grad=True)

    def fc(self, name: str, x: Tensor) -> Tensor:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def mlp(self, name: str, x: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
        for layer in (1, 2, 3):
            x = activation(self.fc(f"{name}.{layer}", x))
        return x

    def look_up(self, table: str, keys: list[int]) -> Tensor:
        places = [self.places[table][key] for key in keys]
        self.used.setdefault(table, set()).update(places)
        return self.weights[table][places]

    def step(self, optimizer: torch.optim.Optimizer) -> None:
        """Steps, and puts the unused rows back with their state. SparseAdam places epsilon differently."""
        kept = []
        for table, used in self.used.items():
            rows = self.weights[table]
            unused = [place for place in range(len(rows)) if place not in used]
            states = [state for state in optimizer.state[rows].values() if state.shape == rows.shape]
            kept += [(part, unused, part[unused].clone()) for part in [rows.data, *states]]
        optimizer.step()
        optimizer.zero_grad()
        for part, unused, old in kept:
            part[unused] = old
        self.used.clear()


def numbers(rows: Rows, columns: slice) -> Tensor:
    return torch.tensor([[float(cell or 0) for cell in row[columns]] for row in rows], dtype=torch.float64)


@dataclass(frozen=True)
class Job:
    # The mean loss of a batch, given each row's cells.
    loss: Callable[[Net, Rows], Tensor]
    optimizer: Callable[[Iterable[Tensor]], torch.optim.Optimizer]
    # A layout of `synth`, or the rows themselves. The fixture keeps those, so let them be few.
    rows: str | Rows
    # The net's text. Without it, the file in examples/nets that has the job's name.
    net: str = ""
    batch_size: int = 64
    separator: str = "\t"
    header: str = ""
    # Whether read_model.py knows the net's calls, and is to be held against `predict`.
    is_readable: bool = False

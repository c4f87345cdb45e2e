"""Trains each example net in PyTorch from sculler's initial weights, and keeps the result as a fixture.

Usage: parity.py SCULLER

The nets are written out here by hand, in double precision. The script also prints how far sculler's own
training is from PyTorch's over every weight, and how far read_model.py is from `predict`.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from read_model import Model, id_key
from torch import Tensor
from torch.nn import functional

ROOT = Path(__file__).resolve().parent.parent
STEPS, BATCH_SIZE, SEED = 20, 64, 1
SAMPLED_WEIGHTS = 200
TOLERANCE = 1e-4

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


def criteo(net: Net, table: str, rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
    """The labels, the transformed counts, and each row's 26 table rows side by side."""
    counts = numbers(rows, slice(1, 14))
    keys = [id_key(f"C{slot}", cell) for row in rows for slot, cell in enumerate(row[14:], 1)]
    slots = net.look_up(table, keys).reshape(len(rows), -1)
    return numbers(rows, slice(0, 1))[:, 0], counts.sign() * counts.abs().log1p(), slots


def ctr_dnn(net: Net, rows: Rows) -> Tensor:
    labels, counts, slots = criteo(net, "slots", rows)
    hidden = net.mlp("hidden", torch.cat([slots, counts], dim=1), torch.relu)
    return functional.cross_entropy(net.fc("click", hidden), labels.long())


def ctr_lr(net: Net, rows: Rows) -> Tensor:
    labels, counts, slots = criteo(net, "click.linear", rows)
    logits = slots.sum(dim=1) + net.weights["click.linear.bias"] + net.fc("click.fc", counts)[:, 0]
    return functional.binary_cross_entropy_with_logits(logits, labels)


def fleet_sync(net: Net, rows: Rows) -> Tensor:
    hidden = torch.tanh(net.fc("fc_0", numbers(rows, slice(1, 14))))
    return functional.cross_entropy(net.fc("y_predict", hidden), numbers(rows, slice(0, 1))[:, 0].long())


def two_tower(net: Net, rows: Rows) -> Tensor:
    def tower(name: str, column: int) -> Tensor:
        bags = [[id_key("word", word) for word in row[column].split()] for row in rows]
        words = net.look_up("words", [key for bag in bags for key in bag]).split([len(bag) for bag in bags])
        return net.mlp(name, torch.stack([bag.mean(dim=0) for bag in words]), torch.tanh)

    cosine = functional.cosine_similarity(tower("source_vec", 0), tower("target_vec", 1))
    return functional.mse_loss(0.5 * cosine + 0.5, numbers(rows, slice(2, 3))[:, 0])


JOBS = {
    "ctr-dnn": ("criteo", ctr_dnn, torch.optim.Adam, 0.0001),
    "ctr-lr": ("criteo", ctr_lr, torch.optim.Adagrad, 0.05),
    "fleet-sync": ("dense", fleet_sync, torch.optim.Adam, 0.001),
    "two-tower": ("pairs", two_tower, torch.optim.Adam, 0.0002),
}


def compare(name: str, sculler: Path, folder: Path) -> dict[str, object]:
    def run(line: str) -> str:
        done = subprocess.run([sculler, *line.split()], cwd=folder, capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else sys.exit(done.stderr)

    def train(net: str, passes: int, out: str) -> Net:
        (folder / "net").write_text(net)
        order = f"--batch-size {BATCH_SIZE} --shuffle-buffer 0"
        run(f"train --net net --train-data rows.tsv {order} --passes {passes} --out {out}")
        run(f"inspect {out}/model.sculler --dump {out}/dump")
        return Net(folder / out / "dump")

    layout, loss_of, optimizer_class, rate = JOBS[name]
    text = (ROOT / "examples/nets" / f"{name}.net").read_text()
    lines = run(f"synth --layout {layout} --rows {STEPS * BATCH_SIZE} --seed {SEED}").splitlines()
    (folder / "rows.tsv").write_text("\n".join(lines))

    # A table has no rows before its first step. A pass that learns nothing shows their first values.
    net = train(re.sub(r"\w+\(lr=[0-9.]+\)", "sgd(lr=1e-30)", text), 1, "still")
    first = train(text, 0, "first").weights
    net.weights |= {tensor: weights for tensor, weights in first.items() if tensor not in net.places}

    optimizer, losses = optimizer_class(net.weights.values(), lr=rate), []
    for start in range(0, len(lines), BATCH_SIZE):
        loss = loss_of(net, [line.split("\t") for line in lines[start : start + BATCH_SIZE]])
        loss.backward()
        net.step(optimizer)
        losses.append(round(loss.item(), 8))

    ours = train(text, 1, "trained").weights
    gap = max((ours[tensor] - weights).abs().max().item() for tensor, weights in net.weights.items())
    printed = np.array(run("predict --model trained/model.sculler --data rows.tsv").split(), float)
    model = Model(str(folder / "trained/model.sculler"))
    score_gap = np.abs(printed - [model.score(line)[0][0] for line in lines]).max()
    count = sum(weights.numel() for weights in ours.values())
    print(f"{name}: {count} weights within {gap:.1e} of PyTorch; read_model.py within {score_gap:.1e}")
    if not (gap < TOLERANCE and score_gap < 1e-5):
        sys.exit(f"{name} differs too much")
    return {"layout": layout, "losses": losses, "weights": {it: sample(net.weights[it]) for it in ours}}


def sample(weights: Tensor) -> dict[str, object]:
    """Every `stride`th weight. The stride shares no factor with the width, so it meets many columns."""
    stride = next(
        n for n in range(1 + weights.numel() // SAMPLED_WEIGHTS, 2**31) if np.gcd(n, weights.shape[-1]) == 1
    )
    values = [round(value, 7) for value in weights.flatten()[::stride].tolist()]
    return {"stride": stride, "values": values}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    nets = {}
    for name in JOBS:
        with tempfile.TemporaryDirectory() as folder:
            nets[name] = compare(name, Path(sys.argv[1]).resolve(), Path(folder))
    fixture = {"torch": torch.__version__, "batch_size": BATCH_SIZE, "seed": SEED, "nets": nets}
    lines = re.sub(r'("[^"]+":\{)', r"\n\1", json.dumps(fixture, separators=(",", ":")))
    (ROOT / "tests/fixtures/parity.json").write_text(lines + "\n")


if __name__ == "__main__":
    main()

"""Trains nets in PyTorch from sculler's initial weights, and keeps the results as fixtures.

Usage: parity.py SCULLER [FAMILY...]

A family is a module of parity_nets, and the default is all of them. The script also prints how far sculler's
own training is from PyTorch's over every weight, and how far read_model.py is from `predict`.
"""

import importlib
import json
import pkgutil
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import parity_nets
import torch
from parity_nets import STEPS, Job, Net
from read_model import Model
from torch import Tensor

ROOT = Path(__file__).resolve().parent.parent
SEED = 1
SAMPLED_WEIGHTS = 200
TOLERANCE = 1e-4


def compare(name: str, job: Job, sculler: Path, folder: Path) -> dict[str, object]:
    def run(line: str) -> str:
        done = subprocess.run([sculler, *line.split()], cwd=folder, capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else sys.exit(done.stderr)

    def train(net: str, passes: int, out: str) -> Net:
        (folder / "net").write_text(net)
        order = f"--batch-size {job.batch_size} --shuffle-buffer 0"
        run(f"train --net net --train-data rows {order} --passes {passes} --out {out}")
        run(f"inspect {out}/model.sculler --dump {out}/dump")
        return Net(folder / out / "dump")

    text = job.net or (ROOT / "examples/nets" / f"{name}.net").read_text()
    if isinstance(job.rows, str):
        lines = run(f"synth --layout {job.rows} --rows {STEPS * job.batch_size} --seed {SEED}").splitlines()
    else:
        lines = [job.separator.join(row) for row in job.rows]
    data = "\n".join([job.header, *lines] if job.header else lines)
    (folder / "rows").write_text(data)

    # A table has no rows before its first step. A pass that learns nothing shows their first values.
    net = train(re.sub(r"\b(sgd|adagrad|adam|ftrl)\([^()]*\)", "sgd(lr=1e-30)", text), 1, "still")
    first = train(text, 0, "first").weights
    net.weights |= {tensor: weights for tensor, weights in first.items() if tensor not in net.places}
    # Frequencies are counted even then.
    net.weights |= {
        name: torch.zeros_like(net.weights[name]) for name in net.places if name.endswith(".frequency")
    }

    optimizer, losses = job.optimizer(net.weights.values()), []
    for start in range(0, len(lines), job.batch_size):
        loss = job.loss(net, [line.split(job.separator) for line in lines[start : start + job.batch_size]])
        loss.backward()
        net.step(optimizer)
        losses.append(round(loss.item(), 8))

    ours = train(text, 1, "trained").weights
    gap = max((ours[tensor] - weights).abs().max().item() for tensor, weights in net.weights.items())
    print(f"{name}: {sum(weights.numel() for weights in ours.values())} weights within {gap:.1e} of PyTorch")
    if not gap < TOLERANCE:
        sys.exit(f"{name} differs too much")
    if job.is_readable:
        printed = np.array(run("predict --model trained/model.sculler --data rows").split(), float)
        model = Model(str(folder / "trained/model.sculler"))
        score_gap = np.abs(printed - [model.score(line)[0][0] for line in lines]).max()
        print(f"{name}: read_model.py within {score_gap:.1e} of predict")
        if not score_gap < 1e-5:
            sys.exit(f"{name} is read differently")
    return {
        **({"net": job.net} if job.net else {}),
        **({"layout": job.rows} if isinstance(job.rows, str) else {"rows": data}),
        "batch_size": job.batch_size,
        "losses": losses,
        "weights": {it: sample(net.weights[it]) for it in ours},
    }


def sample(weights: Tensor) -> dict[str, object]:
    """Every `stride`th weight. The stride shares no factor with the width, so it meets many columns."""
    stride = next(
        n for n in range(1 + weights.numel() // SAMPLED_WEIGHTS, 2**31) if np.gcd(n, weights.shape[-1]) == 1
    )
    values = [round(value, 7) for value in weights.flatten()[::stride].tolist()]
    return {"stride": stride, "values": values}


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(parity_nets.__path__)]
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(known):
        sys.exit(f"{__doc__}\nThe families are {', '.join(known)}.")
    for family in sys.argv[2:] or known:
        nets = {}
        for name, job in importlib.import_module(f"parity_nets.{family}").JOBS.items():
            with tempfile.TemporaryDirectory() as folder:
                nets[name] = compare(name, job, Path(sys.argv[1]).resolve(), Path(folder))
        fixture = {"torch": torch.__version__, "seed": SEED, "nets": nets}
        lines = re.sub(r'("[\w.-]+":\{)', r"\n\1", json.dumps(fixture, separators=(",", ":")))
        (ROOT / f"tests/fixtures/parity/{family}.json").write_text(lines + "\n")


if __name__ == "__main__":
    main()

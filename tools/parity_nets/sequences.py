"""The ops on sequences, each row by itself. The GRU and the transformer's layers are PyTorch's own."""

import math
import random
from collections import Counter
from functools import partial

import torch
from read_model import id_key
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from . import STEPS, Job, Net, Rows
from .statistics import Frequencies

BATCH_SIZE, LAST, DIM, HEADS = 8, 5, 6, 2
DATA = "data(format=tsv, columns=[label, item, kind, items, kinds])\n"
INPUTS = f"""{DATA}y = label(label)
candidate = embedding([ids(item), ids(kind)], dim={DIM}, init=0.5, table=rows)
history = sequence([ids(items, split=" ", space=item), ids(kinds, split=" ", space=kind)],
                   dim={DIM}, last={LAST}, table=rows)
"""
HEAD = """score = fc(pooled, size=1, act=sigmoid)
output(score)
minimize(log_loss(score, y), sgd(lr=0.3))
"""
WIDTH = 2 * DIM


def draw_rows() -> Rows:
    """Histories of 0 to 7 ids. A row's candidate recurs as an id of a history."""
    draw, rows = random.Random(1), []
    for _ in range(STEPS * BATCH_SIZE):
        item, *items = (int(draw.triangular(0, 20, 0)) for _ in range(1 + draw.randrange(8)))
        lists = [" ".join(str(it % modulus) for it in items) for modulus in (20, 3)]
        rows.append([str(int(item in items)), str(item), str(item % 3), *lists])
    return rows


def vectors(net: Net, items: str, kinds: str) -> Tensor:
    """One for each of the last ids."""
    keys = [
        [id_key(space, it) for it in cell.split()[-LAST:]]
        for space, cell in (("item", items), ("kind", kinds))
    ]
    return torch.cat([net.look_up("rows", column) for column in keys], dim=1)


def log_loss(net: Net, rows: Rows, pooled: list[Tensor]) -> Tensor:
    labels = torch.tensor([float(row[0]) for row in rows], dtype=torch.float64)
    return functional.binary_cross_entropy_with_logits(net.fc("score", torch.stack(pooled))[:, 0], labels)


def pool(x: Tensor, how: str) -> Tensor:
    if len(x) == 0:
        return x.sum(dim=0)
    return {"mean": x.mean(dim=0), "sum": x.sum(dim=0), "max": x.amax(dim=0), "last": x[-1]}[how]


def norm(net: Net, name: str, x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[1:], net.weights[f"{name}.gain"], net.weights[f"{name}.bias"])


def attention(net: Net, name: str, query: Tensor, history: Tensor, *, softmax: bool) -> Tensor:
    hidden = torch.cat([history, query.expand_as(history), history * query], dim=1)
    for layer in (1, 2):
        hidden = torch.relu(net.fc(f"{name}.{layer}", hidden))
    weights = net.fc(f"{name}.score", hidden)[:, 0]
    return (weights.softmax(dim=0) if softmax else weights) @ history


def din(net: Net, rows: Rows) -> Tensor:
    pooled = []
    for row in rows:
        query, history = vectors(net, *row[1:3]), vectors(net, *row[3:])
        each = norm(net, "each", torch.tanh(net.fc("mixed", history * query)) + history)
        parts = [
            attention(net, "plain", query, history, softmax=False),
            attention(net, "shares", query, history, softmax=True),
            *(pool(each, how) for how in ("mean", "sum", "max", "last")),
        ]
        pooled.append(torch.cat(parts))
    return log_loss(net, rows, pooled)


DIN = f"""plain = attention(candidate, history, sizes=[9, 5], softmax=false)
shares = attention(candidate, history, sizes=[9, 5])
mixed = fc(mul(history, candidate), size={WIDTH}, act=tanh)
each = layer_norm(add(mixed, history))
pooled = concat(plain, shares, pool(each), pool(each, how=sum), pool(each, how=max), pool(each, how=last))
"""


def gru(net: Net, x: Tensor) -> Tensor:
    if len(x) == 0:
        return x
    weights = {}
    for ours, theirs in (("input", "ih"), ("state", "hh")):
        weights[f"weight_{theirs}_l0"] = net.weights[f"states.{ours}.weight"].T
        weights[f"bias_{theirs}_l0"] = net.weights[f"states.{ours}.bias"]
    states: Tensor = functional_call(nn.GRU(WIDTH, WIDTH).double(), weights, x)[0]
    return states


def transformer(net: Net, x: Tensor, *, causal: bool) -> Tensor:
    if len(x) == 0:
        return x
    places = [min(at, LAST - 2) if causal else len(x) - 1 - at for at in range(len(x))]
    x = norm(net, "states.norm", x + net.weights["states.positions.places"][places])
    mask = nn.Transformer.generate_square_subsequent_mask(len(x), dtype=torch.float64) if causal else None
    products = {
        "self_attn.in_proj_": "query_key_value",
        "self_attn.out_proj.": "attended",
        "linear1.": "hidden",
        "linear2.": "output",
    }
    for layer in (1, 2):
        weights = {}
        for theirs, ours in products.items():
            weights[f"{theirs}weight"] = net.weights[f"states.{layer}.{ours}.weight"].T
            weights[f"{theirs}bias"] = net.weights[f"states.{layer}.{ours}.bias"]
        for theirs, ours in (("norm1", "attended"), ("norm2", "output")):
            weights[f"{theirs}.weight"] = net.weights[f"states.{layer}.{ours}.norm.gain"]
            weights[f"{theirs}.bias"] = net.weights[f"states.{layer}.{ours}.norm.bias"]
        x = functional_call(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, 0).double(), weights, (x, mask)
        )
    return x


def recurrent(net: Net, rows: Rows) -> Tensor:
    states = [gru(net, vectors(net, *row[3:])) for row in rows]
    return log_loss(
        net,
        rows,
        [pool(it, "mean") * vectors(net, *row[1:3])[0] for it, row in zip(states, rows, strict=True)],
    )


def encoder(net: Net, rows: Rows) -> Tensor:
    states = [transformer(net, vectors(net, *row[3:]), causal=False) for row in rows]
    return log_loss(
        net,
        rows,
        [pool(it, "mean") * vectors(net, *row[1:3])[0] for it, row in zip(states, rows, strict=True)],
    )


class NextItem:
    """With more negatives than positions, all ids of a batch are drawn."""

    def __init__(self) -> None:
        self.frequencies = Frequencies("loss.frequency")

    def __call__(self, net: Net, rows: Rows) -> Tensor:
        lists = [row[3].split()[-LAST:] for row in rows]
        counts = Counter(item for items in lists for item in items)
        known = {item: self.frequencies.of(item) for item in counts if self.frequencies.of(item)}
        draws = [len(rows) * known.get(item, min(known.values(), default=1)) for item in counts]
        corrections = torch.tensor([math.log1p(1 / (x + x**2 / 2 + x**3 / 6)) for x in draws])
        candidates = torch.cat([vectors(net, item, str(int(item) % 3)) for item in counts])
        states = torch.cat([transformer(net, vectors(net, *row[3:]), causal=True)[:-1] for row in rows])
        targets = torch.tensor([list(counts).index(item) for items in lists for item in items[1:]])
        self.frequencies.count(net, list(counts.elements()), len(rows))
        return functional.cross_entropy(states @ candidates.T + corrections, targets, reduction="sum") / len(
            rows
        )


SASREC = f"""history = sequence([ids(items, split=" ", space=item), ids(kinds, split=" ", space=kind)],
                   dim={DIM}, last={LAST}, init=0.5, table=rows)
states = transformer(history, heads={HEADS}, layers=2, causal=true)
loss = next_item(states, history, negatives={BATCH_SIZE * LAST})
output(pool(states, how=last))
minimize(loss, sgd(lr=0.05))
"""
POOLED = "pooled = mul(pool(states), candidate)\n"
job = partial(Job, optimizer=partial(torch.optim.SGD, lr=0.3), rows=draw_rows(), batch_size=BATCH_SIZE)
JOBS = {
    "next-item": job(NextItem(), net=DATA + SASREC, optimizer=partial(torch.optim.SGD, lr=0.05)),
    "attention": job(din, net=INPUTS + DIN + HEAD),
    "gru": job(recurrent, net=f"{INPUTS}states = gru(history, size={WIDTH})\n{POOLED}{HEAD}"),
    "transformer": job(
        encoder, net=f"{INPUTS}states = transformer(history, heads={HEADS}, layers=2)\n{POOLED}{HEAD}"
    ),
}

"""The calls that keep statistics: batch norm, and the in-batch softmax with its items' frequencies."""

import math
import random
from functools import partial

import torch
from read_model import id_key
from torch import Tensor
from torch.nn import functional
from torch.optim import SGD

from . import STEPS, Job, Net, Rows, numbers

BATCH_NORM = """data(format=tsv, columns=[label, x1..x13])
scaled = batch_norm(numbers(x1..x13), momentum=0.3)
wide = fc(scaled, size=9, act=tanh)
normed = batch_norm(wide)
p = fc(normed, size=1, act=sigmoid)
output(p)
minimize(log_loss(p, label(label)), sgd(lr=0.2))
"""

CORRECTED = """data(format=tsv, columns=[user, item])
u = embedding(ids(user), dim=6, init=0.5)
v = embedding(ids(item), dim=6, init=0.5)
choice = in_batch_softmax(u, v, scale=2, item=ids(item))
output(u, v)
minimize(choice, sgd(lr=0.5))
"""
PAIRS_IN_A_BATCH = 16
FORGETTING = 0.005


def batch_norm(net: Net, rows: Rows) -> Tensor:
    def normed(name: str, x: Tensor, momentum: float) -> Tensor:
        mean, variance, gain, bias = (
            net.weights[f"{name}.{part}"] for part in ("mean", "variance", "gain", "bias")
        )
        return functional.batch_norm(x, mean.data, variance.data, gain, bias, True, momentum)

    wide = torch.tanh(net.fc("wide", normed("scaled", numbers(rows, slice(1, 14)), 0.3)))
    logits = net.fc("p", normed("normed", wide, 0.1))[:, 0]
    return functional.binary_cross_entropy_with_logits(logits, numbers(rows, slice(0, 1))[:, 0])


class Frequencies:
    """Keeps each item's frequency as a ratio of two fading sums: its shares of the rows, and the steps."""

    def __init__(self, table: str) -> None:
        self.table = table
        self.step = 0
        self.sums: dict[str, tuple[float, float, int]] = {}

    def of(self, item: str) -> float:
        shares, steps, _ = self.sums.get(item, (0, 0, 0))
        return shares / steps if steps else 0

    def count(self, net: Net, items: list[str], rows: int) -> None:
        self.step += 1
        for item in set(items):
            if item in self.sums:
                shares, steps, last = self.sums[item]
                shares = (1 - FORGETTING) * shares + items.count(item) / rows
                self.sums[item] = (shares, (1 - FORGETTING) * steps + self.step - last, self.step)
            else:
                self.sums[item] = (0, 0, self.step)
            place = net.places[self.table][id_key("item", item)]
            net.weights[self.table].data[place] = self.of(item)


class Corrected:
    def __init__(self) -> None:
        self.frequencies = Frequencies("choice.frequency")

    def __call__(self, net: Net, rows: Rows) -> Tensor:
        items = [item for _, item in rows]
        u = net.look_up("u", [id_key("user", user) for user, _ in rows])
        v = net.look_up("v", [id_key("item", item) for item in items])
        known = {item: self.frequencies.of(item) for item in items if self.frequencies.of(item)}
        rarest = min(known.values(), default=1)
        logits = 2 * u @ v.T - torch.tensor([math.log(known.get(item, rarest)) for item in items])
        repeats = torch.tensor([[one == other for other in items] for one in items]).fill_diagonal_(False)
        logits = logits + (1 + repeats.sum(dim=1)).double().log().diag()
        self.frequencies.count(net, items, len(rows))
        return functional.cross_entropy(logits.masked_fill(repeats, -math.inf), torch.arange(len(rows)))


def pairs() -> Rows:
    draw = random.Random(1)
    count = STEPS * PAIRS_IN_A_BATCH
    items = draw.choices(range(30), [1 / rank for rank in range(1, 31)], k=count)
    return [[str(draw.randrange(12)), str(item)] for item in items]


JOBS = {
    "batch-norm": Job(batch_norm, partial(SGD, lr=0.2), "dense", net=BATCH_NORM),
    "corrected-softmax": Job(
        Corrected(), partial(SGD, lr=0.5), pairs(), net=CORRECTED, batch_size=PAIRS_IN_A_BATCH
    ),
}

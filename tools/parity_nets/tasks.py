"""Nets of several tasks, DLRM and ranking, with the optimizers' schedules."""

import math
import random
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby

import torch
from read_model import id_key
from torch import Tensor
from torch.nn import functional
from torch.optim import SGD, Adagrad, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from . import STEPS, Job, Net, Rows, numbers

BATCH_SIZE = 12
INPUTS = """data(format=tsv, columns=[a, b, query, u, v, x1..x3])
x = numbers(x1..x3)
e = embedding(ids(u, v), dim=5, init=0.5)
"""

EXPERTS = (
    INPUTS
    + """a = label(a)
b = label(b, missing=skip)
both = concat(e, x)
first = fc(both, size=6, act=gelu)
second = fc(both, size=6, act=silu)
third = fc(both, size=6, act=prelu)
gate_a = fc(both, size=3, act=softmax)
gate_b = fc(stop_gradient(both), size=2, act=softmax)
pa = fc(mix(gate_a, [first, second, third]), size=1)
pb = fc(mix(gate_b, [first, third]), size=1, act=sigmoid)
output(pa, pb)
minimize([square_error(pa, a), log_loss(pb, b)], weights=[0.2, 1],
    optimizer=adam(lr=0.01, warmup_steps=4, decay=cosine, decay_steps=20, weight_decay=0.3))
"""
)

PAIRS = (
    INPUTS
    + """bottom = fc(x, size=5, act=tanh)
top = fc([bottom, interact(bottom, e)], size=3)
scores = sub(slice(top, 1, 2), mul(slice(top, 0, 1), slice(x, 0, 2)))
output(scores)
minimize(bpr(slice(scores, 0, 1), slice(scores, 1, 1)),
    sgd(lr=0.2, decay=linear, decay_steps=15, weight_decay=0.05))
"""
)

LISTS = (
    INPUTS
    + """hidden = fc([e, x], size=7, act=tanh)
score = fc(hidden, size=1)
query = ids(query)
output(score)
minimize([rank_loss(score, label(a), query), rank_loss(score, label(b, missing=skip), query)],
    adagrad(lr=0.1, epsilon=0.01, warmup_steps=3))
"""
)


def make_rows() -> Rows:
    """Queries of several sizes, which fill each batch exactly."""
    draw, rows = random.Random(1), []
    sizes = [size for _ in range(STEPS) for size in draw.choice([[12], [1, 4, 7], [3, 3, 2, 4]])]
    for query, size in enumerate(sizes):
        for _ in range(size):
            labels = [draw.choice(["0", "0", "1", "2", "3.5"]), draw.choice(["0", "1", ""])]
            ids = [str(query), str(draw.randrange(9)), str(draw.randrange(30))]
            rows.append([*labels, *ids, *(f"{draw.gauss(0, 1):.2f}" for _ in range(3))])
    return rows


def inputs(net: Net, rows: Rows) -> tuple[Tensor, Tensor]:
    keys = [id_key(column, cell) for row in rows for column, cell in zip("uv", row[3:5], strict=True)]
    return net.look_up("e", keys).reshape(len(rows), -1), numbers(rows, slice(5, 8))


def experts(net: Net, rows: Rows) -> Tensor:
    def mix(gate: Tensor, parts: list[Tensor]) -> Tensor:
        return torch.einsum("rk,krd->rd", gate.softmax(dim=1), torch.stack(parts))

    both, (a, b) = torch.cat(inputs(net, rows), dim=1), numbers(rows, slice(0, 2)).T
    first, second = functional.gelu(net.fc("first", both)), functional.silu(net.fc("second", both))
    third = functional.prelu(net.fc("third", both), net.weights["third.slope"])
    pa = net.fc("pa", mix(net.fc("gate_a", both), [first, second, third]))[:, 0]
    pb = net.fc("pb", mix(net.fc("gate_b", both.detach()), [first, third]))[:, 0]
    known = [at for at, row in enumerate(rows) if row[1]]
    of_b = functional.binary_cross_entropy_with_logits(pb[known], b[known], reduction="sum")
    return 0.2 * functional.mse_loss(pa, a) + of_b / len(rows)


def pairs(net: Net, rows: Rows) -> Tensor:
    e, x = inputs(net, rows)
    bottom = torch.tanh(net.fc("bottom", x))
    vectors = torch.cat([bottom, e], dim=1).reshape(len(rows), 3, 5)
    later, earlier = torch.tril_indices(3, 3, -1)
    top = net.fc("top", torch.cat([bottom, (vectors @ vectors.mT)[:, later, earlier]], dim=1))
    scores = top[:, 1:] - top[:, :1] * x[:, :2]
    return -functional.logsigmoid(scores[:, 0] - scores[:, 1]).mean()


def lists(net: Net, rows: Rows) -> Tensor:
    scores = net.fc("score", torch.tanh(net.fc("hidden", torch.cat(inputs(net, rows), dim=1))))[:, 0]
    total = 0 * scores.sum()
    for column in (0, 1):
        gains = 2 ** numbers(rows, slice(column, column + 1))[:, 0] - 1
        for _, places in groupby(range(len(rows)), key=lambda at: rows[at][2]):
            known = [at for at in places if rows[at][column]]
            if gains[known].sum() > 0:
                total = total + functional.cross_entropy(scores[known], gains[known] / gains[known].sum())
    return total / len(rows)


def scheduled(
    make: Callable[[Iterable[Tensor]], Optimizer], share: Callable[[int], float]
) -> Callable[[Iterable[Tensor]], Optimizer]:
    """`share` is given the number of steps that are done."""

    def with_schedule(weights: Iterable[Tensor]) -> Optimizer:
        optimizer = make(weights)
        schedule = LambdaLR(optimizer, share)
        optimizer.register_step_post_hook(lambda *_: schedule.step())
        return optimizer

    return with_schedule


def warm_cosine(done: int) -> float:
    return (done + 1) / 4 if done < 4 else (1 + math.cos(math.pi * (done - 4) / 20)) / 2


ADAMW = scheduled(partial(AdamW, lr=0.01, weight_decay=0.3), warm_cosine)
FALLING_SGD = scheduled(partial(SGD, lr=0.2, weight_decay=0.05), lambda done: max(0, 1 - done / 15))
WARM_ADAGRAD = scheduled(partial(Adagrad, lr=0.1, eps=0.01), lambda done: min(1, (done + 1) / 3))

JOBS = {
    "experts": Job(experts, ADAMW, make_rows(), EXPERTS, BATCH_SIZE),
    "pairs": Job(pairs, FALLING_SGD, make_rows(), PAIRS, BATCH_SIZE),
    "lists": Job(lists, WARM_ADAGRAD, make_rows(), LISTS, BATCH_SIZE),
}

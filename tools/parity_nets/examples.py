"""The first example nets: click-through models and two towers."""

from functools import partial

import torch
from read_model import id_key
from torch import Tensor
from torch.nn import functional
from torch.optim import Adagrad, Adam

from . import Job, Net, Rows, numbers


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
    "ctr-dnn": Job(ctr_dnn, partial(Adam, lr=0.0001), "criteo", is_readable=True),
    "ctr-lr": Job(ctr_lr, partial(Adagrad, lr=0.05), "criteo", is_readable=True),
    "fleet-sync": Job(fleet_sync, partial(Adam, lr=0.001), "dense", is_readable=True),
    "two-tower": Job(two_tower, partial(Adam, lr=0.0002), "pairs", is_readable=True),
}

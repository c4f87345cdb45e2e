"""One process of a sync job in Paddle 1.8, under Python 3.7: ctr-dnn.net, or the tiny fleet-sync.net.

It takes the role flags of `sculler train`. Each trainer reports its own rate.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
from criteo_data import COUNTS, DIM, HIDDEN, RATE, SLOTS, TABLE_INIT, TABLE_ROWS, WARM_UP_STEPS, Rows, read
from paddle import fluid
from scores import auc, report

TEST_BATCH = 1000


def build(net: str) -> tuple[Any, Any]:
    """Adds the net and its optimizer to the default program. Gives the two classes' chances, and the loss."""
    x = fluid.data("dense", [None, COUNTS])
    label, ids = (fluid.data(name, [None, 1], "int64") for name in ("label", "ids"))
    if net == "fleet-sync":
        x = fluid.layers.fc(x, 1, act="tanh")
    else:
        initial = fluid.initializer.Uniform(-TABLE_INIT, TABLE_INIT)
        # One lookup for all slots takes one round trip to the servers.
        rows = fluid.layers.embedding(ids, [TABLE_ROWS, DIM], is_sparse=True, param_attr=initial)
        x = fluid.layers.concat([fluid.layers.reshape(rows, [-1, SLOTS * DIM]), x], axis=1)
        for size in HIDDEN:
            x = fluid.layers.fc(x, size, act="relu")
    chances = fluid.layers.fc(x, 2, act="softmax")
    loss = fluid.layers.reduce_mean(fluid.layers.cross_entropy(chances, label))
    fluid.optimizer.Adam(RATE, lazy_mode=True).minimize(loss)
    return chances, loss


def feeds(batches: list[Rows]) -> list[dict[str, np.ndarray]]:
    return [
        {"dense": it.dense, "label": it.label.reshape(-1, 1), "ids": it.ids.reshape(-1, 1)} for it in batches
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("net", choices=["ctr-dnn", "fleet-sync"])
    for name in ("train", "test"):
        parser.add_argument(name, type=Path)
    for name in ("--role", "--endpoints", "--current-endpoint"):
        parser.add_argument(name)
    for name in ("--trainers", "--trainer-id", "--batch-size", "--steps"):
        parser.add_argument(name, type=int, default=0)
    args = parser.parse_args()

    chances, loss = build(args.net)
    executor, transpiler = fluid.Executor(fluid.CPUPlace()), fluid.DistributeTranspiler()
    transpiler.transpile(args.trainer_id, pservers=args.endpoints, trainers=args.trainers)
    if args.role == "pserver":
        for program in reversed(transpiler.get_pserver_programs(args.current_endpoint)):
            executor.run(program)
        return
    program = transpiler.get_trainer_program()
    executor.run(fluid.default_startup_program())
    own = feeds(read(args.train).batches(args.batch_size)[args.trainer_id :: args.trainers][: args.steps])
    for number, feed in enumerate(own):
        if number == WARM_UP_STEPS:
            began = time.perf_counter()
        executor.run(program, feed=feed, fetch_list=[loss], use_program_cache=True)
    seconds, score = time.perf_counter() - began, 0.0

    if args.trainer_id == 0:
        test, scoring = read(args.test), program._prune(chances)
        parts = [executor.run(scoring, it, [chances.name])[0] for it in feeds(test.batches(TEST_BATCH))]
        score = auc(np.concatenate(parts)[:, 1], test.label)
    report((len(own) - WARM_UP_STEPS) * args.batch_size, seconds, score)


if __name__ == "__main__":
    main()

"""din.net and sasrec.net beside the same nets in PyTorch and JAX, for one pass over generated histories.

A history has 5 to 50 ids, which the peers pad to 50.
sculler's time includes reading and parsing, and theirs does not.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from comparisons import Comparison
from jobs import NETS, Result, Sculler
from peers import Peers

USERS, ITEMS, TOPICS, CORES = 1000, 2000, 8, 2
# Whole batches, since JAX would compile a shorter one anew.
ROWS = {"din": 102_400, "sasrec": 12_800}
TEST_ROWS = 4000
SCORES = {"din": "auc", "sasrec": "recall"}


def rows(net: str, count: int, seed: int) -> Iterator[str]:
    """A row's items are of two topics, and often one of three that follow the item before.

    For DIN, a candidate of those topics is likelier to be clicked, and higher topics raise the chance.
    """
    draw = random.Random(seed)

    def of_topic(topic: int) -> int:
        return 1 + topic + TOPICS * int(ITEMS / TOPICS * draw.random() ** 2)

    yield "label,user,item,history\n"
    for _ in range(count):
        topics = draw.sample(range(TOPICS), 2)
        items = [of_topic(topics[0])]
        for _ in range(draw.randint(5, 50)):
            follower = 1 + (items[-1] - 1 + TOPICS * 7 * draw.randint(1, 3)) % ITEMS
            items.append(follower if draw.random() < 0.5 else of_topic(draw.choice(topics)))
        item = items.pop()
        if net == "din" and draw.random() < 0.5:
            item = of_topic(draw.randrange(TOPICS))
        topic = (item - 1) % TOPICS
        label = draw.random() < 0.4 * (topic in topics) + 0.2 * (2 * topic + sum(topics) / 2) / TOPICS
        yield f"{int(label)},{draw.randint(1, USERS)},{item},{' '.join(map(str, items))}\n"


def files(net: str, folder: Path) -> list[Path]:
    """The training rows and the test rows."""
    paths = [folder / f"{net}-{count}.csv" for count in (ROWS[net], TEST_ROWS)]
    for seed, (path, count) in enumerate(zip(paths, (ROWS[net], TEST_ROWS), strict=True)):
        if not path.exists():
            path.write_text("".join(rows(net, count, seed)))
    return paths


def result(net: str, rate: float, score: float, peak_mb: float) -> Result:
    return Result(rate, score, peak_mb) if net == "din" else Result(rate, None, peak_mb, {"recall@10": score})


def ours(sculler: Sculler, net: str) -> Result:
    train, test = files(net, sculler.folder)
    flags = ["--net", NETS / f"{net}.net", "--passes", 1, "--threads", CORES, "--out", sculler.out, "--fresh"]
    ended = sculler.run("train", "--train-data", train, *flags, "--json", cores=CORES)
    figures = sculler.run("eval", "--model", sculler.out, "--data", test, "--json").json()
    return result(net, ended.json()["examples_per_s"], figures[SCORES[net]], ended.peak_mb)


def theirs(peers: Peers, peer: str, net: str) -> Result:
    ended = peers.start(peer, f"sequence_{peer}.py", net, *files(net, peers.folder), cores=CORES).wait()
    return result(net, ended.json()["examples_per_s"], ended.json()["score"], ended.peak_mb)


def comparisons(sculler: Sculler, peers: Peers) -> Iterator[Comparison]:
    for net in ROWS:
        yield Comparison(
            net,
            f"{net}.net, examples/s on {CORES} cores",
            {
                "sculler": partial(ours, sculler, net),
                "PyTorch": partial(theirs, peers, "torch", net),
                "JAX": partial(theirs, peers, "jax", net),
            },
            [("sculler", "PyTorch", 1.5), ("sculler", "JAX", 1.5)],
            is_charted=False,
        )

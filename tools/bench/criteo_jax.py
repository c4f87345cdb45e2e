"""ctr-dnn.net in JAX, for one pass. Usage: criteo_jax.py float32|bfloat16 TRAIN TEST

A step is one compiled function. As in sculler, Adam moves only the table rows that a batch has.
"""

import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from criteo_data import (
    BATCH_SIZE,
    COUNTS,
    DIM,
    HIDDEN,
    RATE,
    SLOTS,
    TABLE_INIT,
    TABLE_ROWS,
    WARM_UP_STEPS,
    Rows,
    read,
)
from jax import Array
from scores import auc, report

# Each size of a batch's distinct ids would be compiled anew, so they are padded to a multiple of this.
PADDING = 2048
Layers = list[tuple[Array, Array]]


def logits(factors: str, layers: Layers, embedded: Array, dense: Array) -> Array:
    x = jnp.hstack([embedded.reshape(len(dense), -1), dense])
    for number, (weight, bias) in enumerate(layers):
        left, right = (jax.nn.relu(x) if number else x).astype(factors), weight.astype(factors)
        x = jnp.matmul(left, right, preferred_element_type=jnp.float32) + bias
    return x[:, 1] - x[:, 0]


def train_step(factors: str, state: list[Any], step: int, batch: Rows, distinct: Array) -> list[Any]:
    """The state is the layers, their two moments, and the table, whose rows have their moments beside them.

    The batch's ids are places in `distinct`.
    """

    def loss(weights: tuple[Layers, Array]) -> Array:
        scores = logits(factors, weights[0], weights[1][batch.ids], batch.dense)
        return (jax.nn.softplus(scores) - batch.label * scores).mean()

    def moved(weight: Array, mean: Array, square: Array) -> Array:
        return weight - RATE / (1 - 0.9**step) * mean / (jnp.sqrt(square / (1 - 0.999**step)) + 1e-8)

    *dense_state, table = state
    row_state = jnp.split(jnp.take(table, distinct, axis=0, mode="clip"), 3, axis=1)
    weights, means, squares = zip(dense_state, row_state, strict=True)
    gradients = jax.grad(loss)(weights)
    means = jax.tree.map(lambda mean, it: 0.9 * mean + 0.1 * it, means, gradients)
    squares = jax.tree.map(lambda square, it: 0.999 * square + 0.001 * it * it, squares, gradients)
    parts = [jax.tree.map(moved, weights, means, squares), means, squares]
    rows = jnp.hstack([part[1] for part in parts])
    return [*(part[0] for part in parts), table.at[distinct].set(rows, mode="drop")]


def initial_state() -> list[Any]:
    draws, sizes = np.random.default_rng(0), [SLOTS * DIM + COUNTS, *HIDDEN, 2]
    layers = []
    for shape in zip(sizes, sizes[1:], strict=False):
        limit = (6 / sum(shape)) ** 0.5
        layers.append((jnp.array(draws.uniform(-limit, limit, shape), jnp.float32), jnp.zeros(shape[1])))
    table = np.zeros((TABLE_ROWS, 3 * DIM), np.float32)
    table[:, :DIM] = draws.uniform(-TABLE_INIT, TABLE_INIT, (TABLE_ROWS, DIM))
    return [layers, *(jax.tree.map(jnp.zeros_like, layers) for _ in range(2)), jnp.asarray(table)]


def main() -> None:
    factors, train, test = sys.argv[1], read(Path(sys.argv[2])), read(Path(sys.argv[3]))
    state, step = initial_state(), jax.jit(partial(train_step, factors), donate_argnums=0)
    batches = train.batches(BATCH_SIZE)
    for number, batch in enumerate(batches):
        if number == WARM_UP_STEPS:
            jax.block_until_ready(state)
            began = time.perf_counter()
        # NumPy finds them sooner than XLA does.
        distinct, places = np.unique(batch.ids, return_inverse=True)
        padded = np.append(distinct, np.full(-len(distinct) % PADDING, TABLE_ROWS))
        state = step(state, number + 1, batch._replace(ids=places), padded)
    layers, *_, table = jax.block_until_ready(state)
    seconds = time.perf_counter() - began

    rows, score = np.asarray(table)[:, :DIM], jax.jit(partial(logits, factors))
    scores = np.concatenate([score(layers, rows[it.ids], it.dense) for it in test.batches(BATCH_SIZE)])
    report((len(batches) - WARM_UP_STEPS) * BATCH_SIZE, seconds, auc(scores, test.label))


if __name__ == "__main__":
    main()

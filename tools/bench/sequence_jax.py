"""din.net or sasrec.net in JAX, for one pass. Usage: sequence_jax.py din|sasrec TRAIN TEST

A step is one compiled function. Only the steps are timed, without compiling, on rows that are arrays already.
SASRec's loss has room for the most positions that any batch has, and skips the rest of the padding.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scores import auc, report
from sequence_data import BATCH_SIZE, DROPOUT, LAST, NEGATIVES, RATE, arguments, recall, table_rows

Weights = dict[str, Any]
draws = np.random.default_rng(0)


def uniform(rows: int, columns: int, limit: float) -> Array:
    return jnp.array(draws.uniform(-limit, limit, (rows, columns)), jnp.float32)


def layers(*sizes: tuple[int, int]) -> list[tuple[Array, Array]]:
    return [(uniform(inputs, size, (6 / (inputs + size)) ** 0.5), jnp.zeros(size)) for inputs, size in sizes]


def network(weights: list[tuple[Array, Array]], x: Array) -> Array:
    """ReLU stands between the layers. One matrix of all positions is quicker than a batch of matrices."""
    flat = x.reshape(-1, x.shape[-1])
    for number, (weight, bias) in enumerate(weights):
        flat = (jax.nn.relu(flat) if number else flat) @ weight + bias
    return flat.reshape(*x.shape[:-1], -1)


def din_weights(users: int, items: int) -> Weights:
    return {
        "users": uniform(users, 16, 0.01),
        "items": uniform(items, 32, 0.1),
        "attention": layers((96, 64), (64, 32), (32, 1)),
        "top": layers((112, 128), (128, 64), (64, 1)),
    }


def din(weights: Weights, user: Array, item: Array, history: Array) -> Array:
    candidate, positions = weights["items"][item], weights["items"][history]
    query = jnp.broadcast_to(candidate[:, None], positions.shape)
    scores = network(weights["attention"], jnp.concatenate([positions, query, positions * query], 2))[..., 0]
    interest = (jax.nn.softmax(jnp.where(history == 0, -1e9, scores))[..., None] * positions).sum(1)
    joined = jnp.concatenate([weights["users"][user], candidate, interest, candidate * interest], 1)
    return network(weights["top"], joined)[:, 0]


def din_loss(weights: Weights, batch: list[Array], _key: Array) -> Array:
    logits = din(weights, *batch[1:])
    return (jax.nn.softplus(logits) - batch[0] * logits).mean()


def sasrec_weights(items: int) -> Weights:
    return {
        "items": uniform(items, 64, 0.03),
        "places": uniform(LAST, 64, 0.01),
        "joined": layers((64, 192)),
        "attended": layers((64, 64)),
        "network": layers((64, 128), (128, 64)),
        "norms": [(jnp.ones(64), jnp.zeros(64)) for _ in range(3)],
    }


def sasrec(weights: Weights, history: Array, key: Array | None) -> Array:
    def norm(number: int, x: Array) -> Array:
        gain, bias = weights["norms"][number]
        return jax.nn.standardize(x, epsilon=1e-5) * gain + bias

    def dropout(number: int, x: Array) -> Array:
        if key is None:
            return x
        return jnp.where(
            jax.random.bernoulli(jax.random.fold_in(key, number), DROPOUT, x.shape), 0, x / (1 - DROPOUT)
        )

    x = dropout(0, norm(0, weights["items"][history] + weights["places"]))
    queries, keys, values = (
        network(weights["joined"], x).reshape(len(x), LAST, 3, 2, 32).transpose(2, 0, 3, 1, 4)
    )
    logits = jnp.where(jnp.tri(LAST, dtype=bool), queries @ keys.swapaxes(2, 3) / 32**0.5, -1e9)
    attended = (jax.nn.softmax(logits) @ values).swapaxes(1, 2).reshape(x.shape)
    x = norm(1, x + dropout(1, network(weights["attended"], attended)))
    return norm(2, x + dropout(2, network(weights["network"], x)))


def sasrec_loss(most_positions: int, weights: Weights, batch: list[Array], key: Array) -> Array:
    history, table = batch[3], weights["items"]
    rows, places = jnp.nonzero(history[:, 1:], size=most_positions)
    counts = jnp.arange(most_positions) < (history[:, 1:] != 0).sum()
    states = sasrec(weights, history, key)[rows, places]
    negatives = table[jax.random.randint(key, (NEGATIVES,), 1, len(table))]
    own = (states * table[history[rows, places + 1]]).sum(1)
    return ((jnp.logaddexp(own, jax.nn.logsumexp(states @ negatives.T, 1)) - own) * counts).sum() / len(
        history
    )


def adam_step(
    loss: Callable[..., Array], rate: float, state: list[Weights], batch: list[Array], step: int
) -> list[Weights]:
    weights, means, squares = state
    gradients = jax.grad(loss)(weights, batch, jax.random.key(step, impl="rbg"))
    means = jax.tree.map(lambda mean, it: 0.9 * mean + 0.1 * it, means, gradients)
    squares = jax.tree.map(lambda square, it: 0.999 * square + 0.001 * it * it, squares, gradients)

    def moved(weight: Array, mean: Array, square: Array) -> Array:
        return weight - rate * mean / (1 - 0.9**step) / (jnp.sqrt(square / (1 - 0.999**step)) + 1e-8)

    return [jax.tree.map(moved, weights, means, squares), means, squares]


def main() -> None:
    net, train, test = arguments()
    users, items = table_rows(train, test)
    batches = list(train.batches(BATCH_SIZE))
    most_positions = max(int((batch[3][:, 1:] != 0).sum()) for batch in batches)
    weights = din_weights(users, items) if net == "din" else sasrec_weights(items)
    loss: Callable[..., Array] = din_loss if net == "din" else partial(sasrec_loss, most_positions)
    state = [weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights)]
    step = jax.jit(partial(adam_step, loss, RATE), donate_argnums=0)
    jax.block_until_ready(step(jax.tree.map(jnp.copy, state), batches[0], 1))
    began = time.perf_counter()
    for number, batch in enumerate(batches, 1):
        state = step(state, batch, number)
    weights = jax.block_until_ready(state)[0]
    seconds = time.perf_counter() - began

    if net == "din":
        score = auc(np.array(jax.jit(din)(weights, *test.arrays()[1:])), test.label)
    else:
        states = np.array(jax.jit(sasrec)(weights, test.history, None))
        queries = states[np.arange(len(states)), (test.history != 0).sum(axis=1) - 1]
        score = recall(queries, np.array(weights["items"]), test.item)
    report(len(train.label), seconds, score)


if __name__ == "__main__":
    main()

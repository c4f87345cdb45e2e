"""Prints the numbers that the optimizer tests compare against.

    KERAS_BACKEND=torch python tools/optimizer_reference.py > src/math/optimizer/reference.json

SGD, AdaGrad and Adam are PyTorch's, and FTRL is Keras's.
"""

import json
import math
from collections.abc import Callable
from typing import Any

import keras
import torch

WEIGHTS, STEPS, ROWS = 19, 6, 4
Settings = dict[str, Any]


def mean_gradient(summed: torch.Tensor, settings: Settings) -> torch.Tensor:
    clip = settings["clip"] or math.inf
    return (summed / ROWS).clamp(-clip, clip)


def with_torch(start: torch.Tensor, gradients: torch.Tensor, settings: Settings) -> list[float]:
    rules: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "sgd": torch.optim.SGD,
        "adagrad": lambda *args, **kwargs: torch.optim.Adagrad(*args, eps=1e-3, **kwargs),
        "adam": lambda *args, **kwargs: torch.optim.Adam(*args, betas=(0.9, 0.999), eps=1e-3, **kwargs),
    }
    weights = start.clone().requires_grad_()
    optimizer = rules[settings["rule"]]([weights], lr=settings["lr"], weight_decay=settings["l2"])
    for summed in gradients:
        weights.grad = mean_gradient(summed, settings)
        optimizer.step()
    return weights.tolist()


def with_keras(start: torch.Tensor, gradients: torch.Tensor, settings: Settings) -> list[float]:
    # Keras doubles its l2 in the denominator, where the FTRL paper does not.
    optimizer = keras.optimizers.Ftrl(
        settings["lr"],
        initial_accumulator_value=0,
        l1_regularization_strength=0.05,
        l2_regularization_strength=settings["l2"] / 2,
        beta=0.5,
    )
    weights = keras.Variable(start.clone(), dtype="float64")
    for summed in gradients:
        optimizer.apply([mean_gradient(summed, settings)], [weights])
    return weights.value.tolist()


def short(values: list[float]) -> list[float]:
    return [round(value, 8) for value in values]


def main() -> None:
    torch.manual_seed(0)
    start = torch.randn(WEIGHTS, dtype=torch.float64).round(decimals=2)
    # From far below epsilon to far above it, so that its place in the formula shows.
    sizes = torch.logspace(-4, 1, WEIGHTS, dtype=torch.float64)
    gradients = (torch.randn(STEPS, WEIGHTS, dtype=torch.float64) * sizes).round(decimals=6)
    cases = []
    for rule in ("sgd", "adagrad", "adam", "ftrl"):
        for l2, clip in ((0.0, None), (0.1, 0.2)):
            settings = {"rule": rule, "lr": 0.05, "l2": l2, "clip": clip}
            train = with_keras if rule == "ftrl" else with_torch
            cases.append(settings | {"weights": short(train(start, gradients, settings))})
    fields = {"rows": ROWS, "start": start.tolist(), "gradients": gradients.tolist(), "cases": cases}
    print(
        json.dumps({"torch": torch.__version__, "keras": keras.__version__} | fields)
        .replace(' {"', '\n{"')
        .replace("], [", "],\n[")
    )


if __name__ == "__main__":
    main()

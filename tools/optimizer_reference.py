"""Prints the numbers that the optimizer tests compare against.

    python tools/optimizer_reference.py > src/math/optimizer/reference.json

SGD, AdaGrad and Adam are PyTorch's. PyTorch has no FTRL, so that follows Algorithm 1 of McMahan et al.,
"Ad Click Prediction: a View from the Trenches" (2013), in double precision.
"""

import json
import math
from collections.abc import Callable
from typing import Any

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


def with_ftrl(start: torch.Tensor, gradients: torch.Tensor, settings: Settings) -> list[float]:
    alpha, beta, l1, l2 = settings["lr"], 0.5, 0.05, settings["l2"]
    result = []
    for w, history in zip(start.tolist(), mean_gradient(gradients, settings).T.tolist(), strict=True):
        z = n = 0.0
        for g in history:
            sigma = (math.sqrt(n + g * g) - math.sqrt(n)) / alpha
            z += g - sigma * w
            n += g * g
            w = 0.0 if abs(z) <= l1 else -(z - math.copysign(l1, z)) / ((beta + math.sqrt(n)) / alpha + l2)
        result.append(w)
    return result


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
            train = with_ftrl if rule == "ftrl" else with_torch
            cases.append(settings | {"weights": short(train(start, gradients, settings))})
    fields = {"rows": ROWS, "start": start.tolist(), "gradients": gradients.tolist(), "cases": cases}
    print(json.dumps({"torch": torch.__version__} | fields).replace(' {"', '\n{"').replace("], [", "],\n["))


if __name__ == "__main__":
    main()

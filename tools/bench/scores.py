"""How a peer's driver scores its model, and reports to the benchmark."""

from __future__ import annotations

import json

import numpy as np


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """A tie counts as half."""
    negatives, positives = np.sort(scores[labels == 0]), scores[labels == 1]
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def report(rows: int, seconds: float, score: float) -> None:
    print(json.dumps({"examples_per_s": rows / seconds, "score": score}), flush=True)

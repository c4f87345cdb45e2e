"""Trains sculler's models, and scores pandas and Polars frames with them."""

from ._commands import eval, topk, train
from ._errors import Error, ScoreWarning
from ._model import Model

__all__ = ["Error", "Model", "ScoreWarning", "eval", "topk", "train"]

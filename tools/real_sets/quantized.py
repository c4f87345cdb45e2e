"""A quantized model's test AUC is held against that of the model that it was exported from."""

from functools import partial

from . import Check, Figure, Setup
from .clicks import SETS, DataSet

MOST_LOSS = 0.001
NAMES = ("criteo-45k", "frappe", "movielens-100k")


def measure(dataset: DataSet, setup: Setup) -> list[Figure]:
    train, test = (setup.data / dataset.name / name for name in (dataset.train, dataset.test))
    flags = [*dataset.flags.split(), "--preset", "deepfm", "--threads", "1"]
    setup.run("train", "--train-data", train, *flags, "--out", setup.scratch)
    whole, figures = setup.json("eval", "--model", setup.scratch, "--data", test)["auc"], []
    for kind in ("f16", "int8"):
        model = setup.scratch / f"{kind}.sculler"
        setup.run("export", "--from", setup.scratch, "--quantize", kind, "--out", model)
        auc = setup.json("eval", "--model", model, "--data", test)["auc"]
        figures.append(Figure(f"deepfm on {dataset.name}, {kind}", "AUC", auc, whole - MOST_LOSS))
    return figures


CHECKS = [Check("quantized", partial(measure, it)) for it in SETS if it.name in NAMES]

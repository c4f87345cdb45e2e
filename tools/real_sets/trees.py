"""The defaults beside untuned LightGBM, on every set of two classes."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import mean

from . import Check, Figure, Setup
from .clicks import SETS, files, train_and_test

ROOT = Path(__file__).resolve().parents[2]
BASELINE = ROOT / "tools" / "lightgbm_scores.py"
PACKAGES = ["lightgbm==4.7.0", "pandas", "scikit-learn"]
MOST_AUC_GAP = 0.005
MOST_LOSS_RATIO = 1.03


def python_with_lightgbm() -> Path:
    environment = ROOT / "target" / "lightgbm-env"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin" / "pip", "install", "-q", *PACKAGES], check=True)
    return environment / "bin" / "python"


def compare(setup: Setup) -> list[Figure]:
    python, figures, leads = python_with_lightgbm(), [], []
    for dataset in SETS:
        command: list[str | Path] = [python, BASELINE, *files(dataset, setup), *dataset.flags.split()]
        theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        ours = train_and_test(dataset, None, setup)
        leads.append(ours["auc"] - theirs["auc"])
        name = f"{dataset.name}, in {ours['seconds']:.1f} s against {theirs['seconds']:.1f}"
        figures += [
            Figure(name, f"AUC against {theirs['auc']:.4f}", ours["auc"], theirs["auc"] - MOST_AUC_GAP),
            Figure(
                dataset.name,
                f"loss {theirs['loss']:.4f} over our {ours['loss']:.4f}",
                theirs["loss"] / ours["loss"],
                1 / MOST_LOSS_RATIO,
            ),
        ]
    return [*figures, Figure("all", "mean lead in AUC", mean(leads), 0.0)]


CHECKS = [Check("lightgbm", compare)]

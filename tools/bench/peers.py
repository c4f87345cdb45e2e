"""Installs the peers, each in its own environment, and runs their drivers."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from jobs import Process, Result

PINS = {
    "jax": ["jax==0.10.2"],
    "torch": ["torch==2.16.0", "numpy==2.4.6"],
    "faiss": ["faiss-cpu==1.16.1", "numpy==2.4.6"],
    "serving": ["onnxruntime==1.32.0", "onnx==1.24.0", "pandas==3.1.2", "polars==2.2.0", "numpy==2.4.6"],
    "vw": ["vowpalwabbit==9.11.9", "numpy==2.4.6"],
    "fluid": ["--only-binary", "opencv-python", "paddlepaddle==1.8.5", "protobuf==3.20.3"],
}


@dataclass
class Peers:
    drivers: Path
    folder: Path

    def python(self, peer: str) -> Path:
        home = self.folder / peer
        if not (home / "ready").exists():
            print(f"installing {PINS[peer]}", file=sys.stderr)
            # Paddle 1.8.5, the last whose sync mode works, has no wheel for a later Python.
            conda = ["micromamba", "create", "-qy", "-c", "conda-forge", "python=3.7", "pip", "-p"]
            subprocess.run(
                [*(conda if peer == "fluid" else [sys.executable, "-m", "venv"]), home], check=True
            )
            subprocess.run([home / "bin" / "pip", "install", "-q", *PINS[peer]], check=True)
            (home / "ready").touch()
        return home / "bin" / "python"

    def criteo(self, rows: int, seed: int) -> Path:
        path = self.folder / f"generated-{rows}-{seed}.tsv"
        if not path.exists():
            draft = path.with_suffix(".part")
            flags = ["--out", draft, "--rows", rows, "--seed", seed]
            Process([self.python("jax"), self.drivers / "gen_criteo.py", *flags], self.log, 1).wait()
            draft.rename(path)
        return path

    @property
    def log(self) -> Path:
        return self.folder / "peer.log"

    def run(self, peer: str, *flags: object, cores: int) -> Result:
        words = [self.python(peer), self.drivers / f"bench_{peer}.py", *flags]
        # Without the first setting, Paddle's MKL picks slow kernels on AMD processors.
        report = (
            Process(words, self.log, cores, MKL_DEBUG_CPU_TYPE="5", PYTHONDONTWRITEBYTECODE="1").wait().json()
        )
        return Result(report["examples_per_s"], report["test_auc"], report["peak_rss_mb"])

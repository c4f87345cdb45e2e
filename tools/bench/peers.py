"""Installs the peers, each in its own environment, and runs their drivers."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jobs import Ended, Process, Result, free_endpoints, roles, wait_for_all

PINS = {
    "jax": ["jax==0.10.2"],
    "torch": ["torch==2.16.0", "numpy==2.4.6"],
    "faiss": ["faiss-cpu==1.16.1", "numpy==2.4.6"],
    "serving": ["onnxruntime==1.32.0", "onnx==1.24.0", "pandas==3.1.2", "polars==2.2.0", "numpy==2.4.6"],
    "vw": ["vowpalwabbit==9.11.9", "numpy==2.4.6"],
    "paddle": ["--only-binary", "opencv-python", "paddlepaddle==1.8.5", "protobuf==3.20.3"],
}


@dataclass
class Peers:
    folder: Path

    def python(self, peer: str) -> Path:
        home = self.folder / peer
        if not (home / "ready").exists():
            print(f"installing {PINS[peer]}", file=sys.stderr)
            # Paddle 1.8.5, the last whose sync mode works, has no wheel for a later Python.
            conda = ["micromamba", "create", "-qy", "-c", "conda-forge", "python=3.7", "pip", "-p"]
            subprocess.run(
                [*(conda if peer == "paddle" else [sys.executable, "-m", "venv"]), home], check=True
            )
            subprocess.run([home / "bin" / "pip", "install", "-q", *PINS[peer]], check=True)
            (home / "ready").touch()
        return home / "bin" / "python"

    @property
    def log(self) -> Path:
        return self.folder / "peer.log"

    def start(self, peer: str, driver: str, *words: object, cores: int, log: Path | None = None) -> Process:
        command = [self.python(peer), Path(__file__).with_name(driver), *words]
        threads = "1" if peer == "paddle" else str(cores)
        # Without MKL's setting, Paddle picks slow kernels on AMD processors.
        environment = {"MKL_DEBUG_CPU_TYPE": "5", "OMP_NUM_THREADS": threads, "PYTHONDONTWRITEBYTECODE": "1"}
        return Process(command, log or self.log, cores, **environment)

    def with_arrays(self, *files: Path) -> Sequence[Path]:
        for path in files:
            if not path.with_suffix(".npz").exists():
                self.start("jax", "criteo_data.py", path, cores=1).wait()
        return files

    def jax(self, factors: str, train: Path, test: Path, cores: int) -> Result:
        files = self.with_arrays(train, test)
        return combined([self.start("jax", "criteo_jax.py", factors, *files, cores=cores).wait()], 1)

    def vw(self, train: Path, test: Path, cores: int) -> Result:
        return combined([self.start("vw", "criteo_vw.py", train, test, cores=cores).wait()], 1)

    def paddle(
        self, net: str, train: Path, test: Path, *flags: object, servers: int, trainers: int
    ) -> Result:
        """On two cores."""
        words = [net, *self.with_arrays(train, test), *flags]
        processes = [
            self.start(
                "paddle", "criteo_paddle.py", *words, *role, cores=2, log=self.folder / f"peer-{at}.log"
            )
            for at, role in enumerate(roles(free_endpoints(servers), trainers))
        ]
        try:
            ended = wait_for_all(processes[:trainers])
        finally:
            # They do not end with their trainers.
            stopped = [server.stop() for server in processes[trainers:]]
        return combined(ended + stopped, trainers)


def combined(processes: Sequence[Ended], trainers: int) -> Result:
    """The result of a job, whose trainers come first."""
    rate = sum(ended.json()["examples_per_s"] for ended in processes[:trainers])
    return Result(rate, processes[0].json()["score"], sum(ended.peak_mb for ended in processes))

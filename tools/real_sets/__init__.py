"""Checks on public data sets. Each module here lists its own in `CHECKS`."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Setup:
    sculler: str
    data: Path
    # An empty folder, which is removed afterwards.
    scratch: Path

    def run(self, *arguments: str | Path) -> str:
        done = subprocess.run([self.sculler, *arguments], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"sculler {' '.join(map(str, arguments))} failed:\n{done.stderr}")
        return done.stdout

    def json(self, *arguments: str | Path) -> Any:
        return json.loads(self.run(*arguments, "--json"))


@dataclass(frozen=True)
class Figure:
    model: str
    metric: str
    value: float
    # The least value that passes.
    target: float


@dataclass(frozen=True)
class Check:
    # By which it is picked: mostly that of its folder in DATA.
    name: str
    measure: Callable[[Setup], list[Figure]]
    # Whether it takes under ten seconds, and so runs in CI.
    is_quick: bool = False

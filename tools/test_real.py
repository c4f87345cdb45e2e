"""Trains on public data sets, and holds each test score against a target.

Usage: test_real.py SCULLER DATA [NAME...]

docs/init.md says what the folder DATA holds. A NAME is one of its sets, or `quick` for those that CI runs.
The default is all. The checks stand in real_sets, and two run at a time.
"""

import importlib
import pkgutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import real_sets
from real_sets import Check, Setup


def passes(check: Check, sculler: str, data: Path) -> bool:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        figures = check.measure(Setup(sculler, data, Path(scratch)))
    seconds = time.monotonic() - start
    for it in figures:
        print(
            f"| {check.name} | {it.model} | {it.metric} | {it.value:.4f} | {it.target:.4f} | {seconds:.1f} |"
            f"{'' if it.value >= it.target else ' TOO LOW'}",
            flush=True,
        )
    return all(it.value >= it.target for it in figures)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sculler, data, names = sys.argv[1], Path(sys.argv[2]), set(sys.argv[3:])
    if not data.is_dir():
        sys.exit(f"{data} is no folder; docs/init.md says where to get the data sets")
    modules = [f"real_sets.{module.name}" for module in pkgutil.iter_modules(real_sets.__path__)]
    checks: list[Check] = [check for module in modules for check in importlib.import_module(module).CHECKS]
    known = {check.name for check in checks} | {"quick"}
    if unknown := names - known:
        sys.exit(f"there is no set {min(unknown)}; the names are {', '.join(sorted(known))}")
    checks = [it for it in checks if not names or it.name in names or (it.is_quick and "quick" in names)]
    print("| data | model | metric | test | target | seconds |\n" + "|---" * 6 + "|")
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda check: passes(check, sculler, data), checks))
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} checks failed")


if __name__ == "__main__":
    main()

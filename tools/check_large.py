"""Checks at sizes too large for the test suite, on Linux. Each module of large_checks has its CHECKS."""

import argparse
import contextlib
import importlib
import os
import pkgutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import large_checks
from large_checks import Setup


def every_check() -> dict[str, Callable[[Setup], None]]:
    names = (found.name for found in pkgutil.iter_modules(large_checks.__path__))
    modules = (importlib.import_module(f"large_checks.{name}") for name in names)
    return {check.__name__: check for module in modules for check in module.CHECKS}


def main() -> None:
    checks = every_check()
    listing = "".join(f"\n  {name}: {check.__doc__}" for name, check in checks.items())
    parser = argparse.ArgumentParser(
        epilog=f"checks:{listing}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sculler", type=Path)
    parser.add_argument("names", nargs="*", metavar="check", help="default: all")
    parser.add_argument("--rows", type=int, default=10_000_000, help="in a large table")
    parser.add_argument("--scale-rows", type=int, default=300_000_000, help="in that of `scale`")
    parser.add_argument("--folder", default="/var/tmp", help="for the files; it must be on a disk")
    given = parser.parse_args()
    if unknown := set(given.names) - set(checks):
        parser.error(f"there is no check {min(unknown)}; choose from {', '.join(checks)}")
    setup = Setup(str(given.sculler.resolve()), given.rows, given.scale_rows)
    os.environ["RUST_LOG"] = "warn"
    for name in given.names or checks:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory(dir=given.folder) as folder, contextlib.chdir(folder):
            checks[name](setup)
    if large_checks.FAILURES:
        sys.exit(f"{len(large_checks.FAILURES)} failed")


if __name__ == "__main__":
    main()

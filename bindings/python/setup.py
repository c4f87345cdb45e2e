"""Builds the library and the command with cargo, and puts both in the wheel.

SCULLER_PROFILE names another cargo profile, such as `dev`.
"""

import json
import os
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parents[2]


class BuildWithCargo(build_py):
    def run(self) -> None:
        super().run()
        if shutil.which("cargo") is None:
            raise SystemExit("building sculler needs Rust's cargo on the PATH")
        command = ["cargo", "build", "--locked", "--all-features", "-p", "sculler", "-p", "sculler-c"]
        command += ["--profile", os.environ.get("SCULLER_PROFILE", "lib")]
        command += ["--message-format=json-render-diagnostics"]
        built = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
        folder = Path(self.build_lib, "sculler", "native")
        folder.mkdir(exist_ok=True)
        for message in map(json.loads, built.stdout.splitlines()):
            if message["reason"] == "compiler-artifact" and message["target"]["name"] == "sculler":
                for file in map(Path, message["filenames"]):
                    if file.suffix in ("", ".exe", ".so", ".dll"):
                        shutil.copy(file, folder)


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The library is loaded with ctypes, so it is tied to a platform but to no version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", sysconfig.get_platform().replace("-", "_").replace(".", "_")


setup(
    version=tomllib.loads((ROOT / "Cargo.toml").read_text("utf-8"))["workspace"]["package"]["version"],
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithCargo, "bdist_wheel": WheelForAnyPython},
)

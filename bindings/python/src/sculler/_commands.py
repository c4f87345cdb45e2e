"""`train`, `eval` and `topk`, which run the command."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import Error
from ._paths import COMMAND
from ._tables import table_of


def train(data: Any, **flags: Any) -> dict[str, Any]:
    """Runs `sculler train`, and gives its JSON summary.

    `data`, `test_data` and `valid_data` are each a path, a list of paths, a frame or a list of dicts.
    Each keyword is a flag: `batch_size=500`, `fresh=True`, `ignore=["a", "b"]`, `load_table={"a": path}`.
    `join={"item": items}` takes a path or a frame for each key.
    After Ctrl-C the run saves a checkpoint, and the same call resumes it.
    """
    return _summary("train", {"train_data": data, **flags})


def eval(model: str | os.PathLike[str], data: Any, **flags: Any) -> dict[str, Any]:
    """Runs `sculler eval`, and gives the loss and the metrics. `data` and the keywords are as for `train`."""
    return _summary("eval", {"model": model, "data": data, **flags})


def topk(
    model: str | os.PathLike[str], data: Any, items: Any, id: str, **flags: Any
) -> list[tuple[Any, ...]]:
    """Runs `sculler topk`, and gives a tuple for each line: the kept cells and the id, then the score.

    `data`, `items` and `exclude` are each as for `train`. The keywords are flags: `k=10`, `keep="user"`.
    """
    lines = _run(["topk"], {"model": model, "data": data, "items": items, "id": id, **flags})
    rows = (line.decode(errors="replace").split("\t") for line in lines)
    return [(*cells, float(score)) for *cells, score in rows]


def _summary(command: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    lines = _run([command, "--json"], flags)
    # A server, or a trainer other than the first, may have no summary.
    return json.loads(lines[-1]) if lines else {}


def _run(command: list[str], flags: Mapping[str, Any]) -> list[bytes]:
    with tempfile.TemporaryDirectory(prefix="sculler-") as folder, tempfile.TemporaryFile() as output:
        words = [str(COMMAND), *command]
        for name, value in flags.items():
            words += _words(name, value, Path(folder))
        # In a session of its own it gets a terminal's Ctrl-C only from here, and so only once.
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        with process:
            message = _watch(process)
        if process.returncode != 0:
            raise Error(message or f"sculler {command[0]} ended with status {process.returncode}")
        output.seek(0)
        return output.read().splitlines()


def _words(name: str, value: Any, folder: Path) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    is_list = isinstance(value, list | tuple)
    if value is None or value is False:
        return
    if value is True:
        yield flag
    elif isinstance(value, Mapping) and name == "load_table":
        for table, path in value.items():
            yield from (flag, f"{table}={os.fspath(path)}")
    elif name == "join" and isinstance(value, Mapping):
        for number, (column, rows) in enumerate(value.items()):
            yield from (flag, f"{column}={_path_of(rows, folder / f'join-{number}.csv')}")
    elif name == "join" and is_list:
        for join in value:
            yield from (flag, join)
    elif name not in ("data", "items", "exclude") and not name.endswith("_data"):
        yield from (flag, ",".join(map(str, value)) if is_list else str(value))
    elif all(isinstance(path, str | os.PathLike) for path in (value if is_list else [value])):
        for path in value if is_list else [value]:
            yield from (flag, os.fspath(path))
    else:
        yield from (flag, _path_of(value, folder / f"{name}.csv"))


def _path_of(rows: Any, file: Path) -> str:
    """Rows that are no path already are written to `file`."""
    if isinstance(rows, str | os.PathLike):
        return str(os.fspath(rows))
    table_of(rows).write_csv(file)
    return str(file)


def _watch(process: "subprocess.Popen[str]") -> str:
    """Shows the log until the process ends, and gives its error message."""
    log: Iterable[str] = process.stderr or []
    try:
        return _show(log)
    except KeyboardInterrupt:
        # On Windows the console has told it already.
        if os.name != "nt":
            process.send_signal(signal.SIGINT)
        try:
            sys.stderr.write(_show(log))
        except BaseException:
            process.kill()
        raise
    except BaseException:
        process.kill()
        raise


def _show(log: Iterable[str]) -> str:
    message = ""
    for line in log:
        if message or line.startswith("error: "):
            message += line
        else:
            print(line, end="", file=sys.stderr, flush=True)
    return message.removeprefix("error: ").rstrip()

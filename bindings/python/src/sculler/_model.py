import os
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _commands
from ._errors import Error, ScoreWarning
from ._library import NativeModel
from ._tables import Table, table_of

_CHUNK_ROWS = 16384


class Model:
    """A model file, the folder of a finished run, or a published folder. Threads may share it."""

    def __init__(self, path: str | os.PathLike[str], targets: str | Sequence[str] = ()) -> None:
        """`targets` names the layers to give, in place of the net's outputs."""
        self._path = os.path.abspath(path)
        self._native = NativeModel(
            os.fspath(path), targets if isinstance(targets, str) else ",".join(targets)
        )

    @property
    def columns(self) -> list[str]:
        """Those that the targets need."""
        return list(self._native.metadata["columns"])

    @property
    def targets(self) -> list[str]:
        return list(self._native.metadata["targets"])

    def predict(self, rows: Any, threads: int | None = None) -> NDArray[np.float32]:
        """Scores a pandas or Polars frame, or a list of dicts, on all cores unless `threads` says otherwise.

        The result has one number for each row or, if the targets have more, one row of them all.
        """
        table, width = table_of(rows), sum(self._native.metadata["sizes"])
        scores = np.empty((len(table), width), np.float32)
        if len(table) > 0:
            self._fill(scores, table, threads or os.cpu_count())
        return scores[:, 0] if width == 1 else scores

    def eval(self, data: Any, **flags: Any) -> dict[str, Any]:
        """`sculler.eval` of the model that is now at this one's path."""
        return _commands.eval(self._path, data, **flags)

    def _fill(self, scores: NDArray[np.float32], table: Table, threads: int | None) -> None:
        json_lines = table.json_lines(_wanted(table.names(), self.columns))

        def score(start: int) -> list[str]:
            rows = slice(start, start + _CHUNK_ROWS)
            try:
                scores[rows], notes = self._native.score(json_lines(rows))
            except Error as error:
                message = re.sub(r"^line (\d+)", lambda line: f"row {start + int(line[1]) - 1}", str(error))
                raise Error(message) from None
            return notes

        starts = range(0, len(scores), _CHUNK_ROWS)
        if len(starts) == 1:
            notes = [score(0)]
        else:
            with ThreadPoolExecutor(threads) as pool:
                notes = list(pool.map(score, starts))
        # Each chunk says much the same, so the one with the most to say speaks for all.
        for note in max(notes, key=len):
            warnings.warn(note, ScoreWarning, stacklevel=3)


def _wanted(names: list[str], columns: list[str]) -> list[str]:
    """The names that hold the columns, matched as a header's are. A nested column `a.b` may be in `a`."""

    def folded(name: str) -> str:
        return re.sub(r"^[#\ufeff]+|[\s_-]", "", name).lower()

    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(folded(name), []).append(name)
    wanted = []
    for column in columns:
        found = alike.get(folded(column)) or alike.get(folded(column.split(".")[0]), [])
        if column in found:
            found = [name for name in found if name == column]
        if len(found) != 1:
            fault = "more than one" if found else "no"
            raise Error(f"the rows have {fault} column {column!r}, which the model reads")
        wanted += found
    return list(dict.fromkeys(wanted))

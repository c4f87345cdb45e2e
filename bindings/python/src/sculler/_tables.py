"""Each kind of rows as a CSV file for the command, and as JSON Lines for the library.

A cell has the same text in both, so a frame scores as its CSV does.
In JSON, numbers and lists keep their types.
"""

import csv
import io
import json
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ._errors import Error

# Gives the lines of some rows.
JsonLines = Callable[[slice], bytes]


class Table(Protocol):
    def __len__(self) -> int: ...
    def names(self) -> list[str]: ...
    def write_csv(self, path: Path) -> None: ...
    def json_lines(self, names: list[str]) -> JsonLines: ...


def table_of(rows: Any) -> Table:
    # Whoever has a frame has imported its package.
    for package, table in (("pandas", _PandasTable), ("polars", _PolarsTable)):
        if package in sys.modules and isinstance(rows, sys.modules[package].DataFrame):
            return table(rows)
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return _DictTable(rows)
    raise TypeError(f"expected a pandas or Polars DataFrame, or a list of dicts, not {type(rows).__name__}")


def _plain(value: Any) -> Any:
    """The value in JSON's types. What is no number or list becomes the text that `str` gives it."""
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, float | np.floating):
        # By way of its text, a float32 keeps its short form.
        return None if math.isnan(value) else str(value) if math.isinf(value) else float(str(value))
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    return None if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


class _DictTable:
    def __init__(self, rows: Sequence[Mapping[Any, Any]]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def names(self) -> list[str]:
        return list(dict.fromkeys(str(name) for row in self._rows for name in row))

    def write_csv(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, self.names())
            writer.writeheader()
            writer.writerows(map(_plain, self._rows))

    def json_lines(self, names: list[str]) -> JsonLines:
        def line(row: Mapping[Any, Any]) -> str:
            cells = {str(name): value for name, value in row.items()}
            return json.dumps({name: _plain(cells.get(name)) for name in names})

        return lambda rows: "\n".join(map(line, self._rows[rows])).encode()


class _PandasTable:
    def __init__(self, frame: Any) -> None:
        self._frame = frame.rename(columns=str)

    def __len__(self) -> int:
        return len(self._frame)

    def names(self) -> list[str]:
        return list(self._frame.columns)

    def write_csv(self, path: Path) -> None:
        import pandas as pd

        def listed(column: Any) -> Any:
            # An array's own text has no commas, and leaves out its middle.
            is_mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
            return (
                pd.Series(list(map(_plain, column)), column.index, object, column.name)
                if is_mixed
                else column
            )

        pd.concat([listed(column) for _, column in self._frame.items()], axis=1).to_csv(path, index=False)

    def json_lines(self, names: list[str]) -> JsonLines:
        # `to_json` rounds floats, which would change an id such as 1234.56.
        columns = [self._fields(name) for name in names]

        def lines(rows: slice) -> bytes:
            fields = (texts[codes[rows]].tolist() for codes, texts in columns)
            return ("{" + "}\n{".join(map(",".join, zip(*fields, strict=True))) + "}").encode()

        return lines

    def _fields(self, name: str) -> tuple[Any, Any]:
        """The column's distinct fields, as `"name":value`, and each row's index among them."""
        import pandas as pd

        column, start = self._frame[name], json.dumps(name) + ":"
        try:
            codes, distinct = pd.factorize(column)
        except (TypeError, NotImplementedError):
            # Lists have no hash.
            objects = column.to_frame().to_json(orient="records", lines=True, double_precision=15)
            fields = map(operator.itemgetter(slice(1, -1)), objects.splitlines())
            return np.arange(len(column)), np.array(list(fields), object)
        if isinstance(distinct.dtype, pd.CategoricalDtype):
            distinct = distinct.astype(distinct.dtype.categories.dtype)
        if distinct.dtype.kind in "iuf" and np.isfinite(numbers := np.array(distinct.array)).all():
            texts = numbers.astype(str).tolist()
        elif distinct.dtype.kind in "mM" or distinct.inferred_type == "string":
            texts = map(json.encoder.encode_basestring_ascii, distinct.astype(str).tolist())
        else:
            texts = map(json.dumps, map(_plain, distinct))
        # A missing value has the index -1.
        return codes, np.array([*map(start.__add__, texts), start + "null"], object)


class _PolarsTable:
    def __init__(self, frame: Any) -> None:
        self._frame = frame.fill_nan(None)

    def __len__(self) -> int:
        return len(self._frame)

    def names(self) -> list[str]:
        return list(self._frame.columns)

    def write_csv(self, path: Path) -> None:
        import polars as pl

        def as_text(column: Any) -> Any:
            text = (
                pl.DataFrame({"x": column})
                .to_struct()
                .struct.json_encode()
                .str.slice(len('{"x":'))
                .str.head(-1)
            )
            return text.set(column.is_null(), None).alias(column.name)

        self._frame.with_columns(
            as_text(column) for column in self._frame if column.dtype.is_nested()
        ).write_csv(path)

    def json_lines(self, names: list[str]) -> JsonLines:
        import polars as pl

        frame = self._frame[names]
        for column in frame:
            if column.dtype.is_float() and column.is_infinite().any():
                # JSON would have null in its place.
                row = column.is_infinite().arg_max()
                raise Error(f'row {row}: column "{column.name}": {column[row]} is not a finite number')
            if column.dtype.is_temporal():
                # Polars spells times otherwise in JSON. The index keeps a null's line from being blank.
                text = pl.DataFrame({"x": column}).with_row_index().write_csv()
                frame = frame.with_columns(
                    pl.read_csv(text.encode(), infer_schema=False)["x"].alias(column.name)
                )

        def lines(rows: slice) -> bytes:
            text = io.BytesIO()
            frame[rows].write_ndjson(text)
            return text.getvalue()

        return lines

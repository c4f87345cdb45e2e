"""The C library. ctypes releases the GIL for each call."""

import ctypes
import functools
import json
import weakref
from ctypes import POINTER, c_char_p, c_float, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._paths import LIBRARY

# Each function's result, then its arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "sculler_open": (c_void_p, c_char_p, c_char_p, c_char_p, POINTER(c_char_p)),
    "sculler_close": (None, c_void_p),
    "sculler_metadata": (c_char_p, c_void_p),
    "sculler_score_json": (c_void_p, c_void_p, c_char_p, c_size_t, POINTER(c_char_p)),
    "sculler_rows": (c_size_t, c_void_p),
    "sculler_values": (POINTER(c_float), c_void_p),
    "sculler_warnings": (c_char_p, c_void_p),
    "sculler_free_scores": (None, c_void_p),
    "sculler_free_error": (None, c_char_p),
}


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _checked(function: Any, *arguments: object) -> int:
    error = c_char_p()
    handle: int | None = function(*arguments, ctypes.byref(error))
    if handle is None:
        message = (error.value or b"").decode()
        _library().sculler_free_error(error)
        raise Error(message)
    return handle


class NativeModel:
    def __init__(self, path: str, targets: str) -> None:
        if "\0" in path + targets:
            raise Error("a path or a target's name cannot hold a zero byte")
        library = _library()
        self._handle = _checked(library.sculler_open, path.encode(), targets.encode(), None)
        # At exit a daemon thread may still be scoring.
        weakref.finalize(self, library.sculler_close, self._handle).atexit = False  # type: ignore[misc]
        self.metadata: dict[str, Any] = json.loads(library.sculler_metadata(self._handle))

    def score(self, json_lines: bytes) -> tuple[NDArray[np.float32], list[str]]:
        """Gives a row of numbers for each line, of which there must be some, and the warnings."""
        library = _library()
        scores = _checked(library.sculler_score_json, self._handle, json_lines, len(json_lines))
        try:
            shape = (library.sculler_rows(scores), sum(self.metadata["sizes"]))
            values = np.ctypeslib.as_array(library.sculler_values(scores), shape).copy()
            return values, library.sculler_warnings(scores).decode().splitlines()
        finally:
            library.sculler_free_scores(scores)

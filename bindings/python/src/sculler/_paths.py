"""Where the wheel keeps what cargo built."""

import os
from pathlib import Path

_FOLDER = Path(__file__).parent / "native"
COMMAND = _FOLDER / ("sculler.exe" if os.name == "nt" else "sculler")
LIBRARY = _FOLDER / ("sculler.dll" if os.name == "nt" else "libsculler.so")

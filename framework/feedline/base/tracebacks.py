"""Finding a plugin's own line in a traceback."""

from __future__ import annotations

import re
import sysconfig
import traceback
from pathlib import Path

_FRAMEWORK = f"{Path(__file__).parents[1]}/"
_LIBRARIES = re.compile(r"site-packages.(tensorflow|numpy|keras)\b|^<")


def through_library(error: Exception) -> bool:
    """Whether the error passed through TensorFlow, NumPy or Keras."""
    return any(_LIBRARIES.search(frame.filename) for frame in traceback.extract_tb(error.__traceback__))


def plugin_line(error: Exception) -> str:
    """A sentence with the innermost line that is not Feedline's own or a library's, if there is one."""
    standard = sysconfig.get_path("stdlib")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        in_library = _LIBRARIES.search(frame.filename) or (
            "site-packages" not in frame.filename and frame.filename.startswith(standard)
        )
        if not (in_library or frame.filename.startswith(_FRAMEWORK)):
            return f" At {frame.filename}:{frame.lineno}" + (f": {frame.line}" if frame.line else ".")
    return ""

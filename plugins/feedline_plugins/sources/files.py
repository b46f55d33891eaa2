"""Opening a local or remote file for libraries that take a file object."""

from __future__ import annotations

from typing import IO

import tensorflow as tf


class _Remote(tf.io.gfile.GFile):
    closed = False  # pyarrow asks


def open_file(path: str) -> IO[bytes]:
    return _Remote(path, "rb") if "://" in path else open(path, "rb")

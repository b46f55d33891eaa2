"""What the containers share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import IO, Any

import tensorflow as tf

Layout = Mapping[str, Mapping[str, Any]]


class _Remote(tf.io.gfile.GFile):
    closed = False  # pyarrow asks


def class_ids(count: int, names: list[str], listed: bool) -> dict[str, Any]:
    """A feature of ids from 0, which is `listed` if it has one for each instance."""
    stated = {"names": names} if names else {"num_classes": count} if count else {}
    return {"kind": "classes", **stated, **({"axis": "instances"} if listed else {})}


def open_file(path: str) -> IO[bytes]:
    """A local or remote file, for libraries that take a file object."""
    return _Remote(path, "rb") if "://" in path else open(path, "rb")

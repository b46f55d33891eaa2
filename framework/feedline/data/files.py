"""From `data.files` to a sorted list of files."""

from __future__ import annotations

import glob
import logging
import os
import re
from collections import Counter

import tensorflow as tf

from feedline.errors import DataError

log = logging.getLogger("feedline")
_SHARD_SPEC = re.compile(r"(?P<name>.+)@(?P<count>[1-9]\d{0,4})(?P<suffix>\.\w+)?")
_SHARD_NAME = re.compile(r"(?P<name>.+)-\d+-of-(?P<count>\d+)(?P<suffix>\..+)?")
_RECORD_NAME = re.compile(r"\.(tf)?rec(ords?)?\b|-\d+-of-\d+", re.IGNORECASE)


def is_local(path: str) -> bool:
    return "://" not in path


def find_files(patterns: str | list[str]) -> list[str]:
    """Every file that paths, folders, globs or `name@N` specs stand for, each once."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not patterns or not all(pattern.strip() for pattern in patterns):
        raise DataError("data.files is empty. Give a path or a glob, or leave it unset for demo data.")
    found = (path for pattern in patterns for path in _expand(os.path.expanduser(pattern)))
    return sorted({os.path.abspath(path) if is_local(path) else path for path in found})


def _expand(pattern: str) -> list[str]:
    if tf.io.gfile.isdir(pattern):
        names = [name for name in tf.io.gfile.listdir(pattern) if _RECORD_NAME.search(name) and name[0] != "."]
        if not names:
            raise DataError(f"the folder {pattern} holds no *.tfrecord or *.record file. Name the files or a glob.")
        return _note_missing_shards(pattern, [os.path.join(pattern, name) for name in names])
    if tf.io.gfile.exists(pattern):
        return [pattern]
    if spec := _SHARD_SPEC.fullmatch(pattern):
        return _shards(pattern, spec["name"], int(spec["count"]), spec["suffix"])
    if matches := [path for path in _glob(pattern) if not tf.io.gfile.isdir(path)]:
        return _note_missing_shards(pattern, matches)
    if "," in pattern:
        return [path for part in pattern.split(",") if part.strip() for path in _expand(part.strip())]
    raise DataError(f"data.files: no file matches {pattern} (from {os.getcwd()}). Check the path.")


def _glob(pattern: str) -> list[str]:
    if not is_local(pattern):
        return tf.io.gfile.glob(pattern)
    folder = os.path.dirname(pattern)  # the part that exists is meant as written, brackets and all
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.glob(glob.escape(folder) + pattern[len(folder) :], recursive=True)


def _shards(spec: str, name: str, count: int, suffix: str | None) -> list[str]:
    endings = [suffix] if suffix else ["", ".tfrecord", ".tfrecords", ".record"]
    sets = [[f"{name}-{index:05d}-of-{count:05d}{ending}" for index in range(count)] for ending in endings]
    paths, missing = min(((paths, _absent(paths)) for paths in sets), key=lambda pair: len(pair[1]))
    if missing:
        raise DataError(f"data.files: {len(missing)} of the {count} shards of {spec} are missing, first {missing[0]}.")
    return paths


def _absent(paths: list[str]) -> list[str]:
    return [path for path in paths if not tf.io.gfile.exists(path)]


def _note_missing_shards(pattern: str, paths: list[str]) -> list[str]:
    """A glob may pick some shards on purpose, so shards that are not on disk are a warning here."""
    sets = Counter(match.groups() for path in paths if (match := _SHARD_NAME.fullmatch(path)))
    for (name, count, suffix), found in sets.items():
        if found < int(count) < 100_000:
            missing = _absent(
                [f"{name}-{index:0{len(count)}d}-of-{count}{suffix or ''}" for index in range(int(count))]
            )
            if missing:
                log.warning(f"{pattern}: {len(missing)} of {int(count)} shards are missing, first {missing[0]}.")
    return paths

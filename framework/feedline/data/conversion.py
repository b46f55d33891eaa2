"""Writing an importer's records as shards."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tensorflow as tf

from feedline.errors import DataError
from feedline.terminal import progress

RECORDS_PER_SHARD = 2000


@dataclass(frozen=True)
class Conversion:
    """What an importer returns."""

    records: Iterable[bytes]
    """Serialised records, made one at a time."""
    count: int
    """How many there will be."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Text files to write beside them, by name."""
    overrides: Sequence[str] = ()
    """What `feedline train` needs besides `data.files`. `{out}` stands for the output folder. It is read after the
    last record."""
    notes: Counter[str] = field(default_factory=Counter)
    """Counts of all that was changed or left out. It is read after the last record."""


def write_conversion(conversion: Conversion, folder: Path, shards: int | None = None) -> list[Path]:
    """Write the shards and side files into a new or empty folder, which appears whole or not at all."""
    if conversion.count == 0:
        raise DataError("the source holds nothing to convert.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(f"{folder} exists and is not an empty folder. Choose another, or remove it.")
    shards = min(shards or -(-conversion.count // RECORDS_PER_SHARD), conversion.count)
    names = [f"data-{shard:05d}-of-{shards:05d}.tfrecord" for shard in range(shards)]
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}-", dir=folder.parent))
    try:
        (draft := scratch / "draft").mkdir()
        records = iter(conversion.records)
        with progress("Converting", conversion.count) as bar:
            for shard, file in enumerate(names):
                share = range(shard * conversion.count // shards, (shard + 1) * conversion.count // shards)
                with tf.io.TFRecordWriter(os.fspath(draft / file)) as writer:
                    for _, record in zip(share, records, strict=False) if file != names[-1] else enumerate(records):
                        writer.write(record)
                        bar.advance()
        for file, text in conversion.files.items():
            (draft / file).write_text(text, encoding="utf-8")
        draft.replace(folder)
    finally:
        shutil.rmtree(scratch)
    return [folder / file for file in names]

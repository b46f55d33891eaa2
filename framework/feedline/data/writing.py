"""Writing an importer's records as shards."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

from feedline.base.terminal import progress
from feedline.data.imported import separate_files
from feedline.data.in_place import load_file
from feedline.data.protos import serialize
from feedline.errors import DataError, RecordError
from feedline.plugin.conversion import Conversion, Deferred, Made
from feedline.plugin.kinds import Importer

RECORDS_PER_SHARD = 2000


def write_conversion(importer: Importer, conversion: Conversion, folder: Path, shards: int | None = None) -> list[Path]:
    """Write the shards and side files into a new or empty folder, which appears whole or not at all."""
    if conversion.count == 0:
        raise DataError("the source holds nothing to convert.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(f"{folder} exists and is not an empty folder. Choose another, or remove it.")
    shards = min(shards or -(-conversion.count // RECORDS_PER_SHARD), conversion.count)
    names = [f"data-{shard:05d}-of-{shards:05d}.tfrecord" for shard in range(shards)]
    target = folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # A folder that exists may be a mount point or the working folder, so it is filled and not replaced.
    fills = target.exists()
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}-", dir=target if fills else target.parent))
    try:
        (partial := scratch / "partial").mkdir()
        records = iter(conversion.records)
        with progress("Converting", conversion.count) as bar:
            for shard, file in enumerate(names):
                share = range(shard * conversion.count // shards, (shard + 1) * conversion.count // shards)
                with tf.io.TFRecordWriter(os.fspath(partial / file)) as writer:
                    for _, record in zip(share, records, strict=False) if file != names[-1] else enumerate(records):
                        writer.write(whole_record(importer, record))
                        bar.advance()
        for file, text in conversion.files.items():
            (partial / file).write_text(text, encoding="utf-8")
        for path in sorted(partial.iterdir()) if fills else [partial]:
            path.replace(target / path.name if fills else target)
    finally:
        shutil.rmtree(scratch)
    return [folder / file for file in names]


def whole_record(importer: Importer, record: Made | Deferred) -> bytes:
    """One of an importer's records, serialised with the contents of its files."""
    record = record.make() if isinstance(record, Deferred) else record
    if isinstance(record, bytes):
        return record
    if isinstance(record, RecordError):
        raise DataError(record.problem if (record.file or "") in record.problem else str(record))
    labels, files = separate_files(record)
    values = {key: value for key, value in record.items() if key not in files}
    for file in files.items():
        values.update(load_file(importer, *file, labels))
    return serialize(values)

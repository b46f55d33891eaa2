"""Parquet files, read by pyarrow."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import feedline
from feedline_plugins.sources.containers.files import Layout, class_ids, open_file

_BATCH = 32  # rows decoded at a time
_STORABLE = ("NONE", "INT", "STRING", "JSON", "ENUM", "UNKNOWN")  # of Parquet's logical types


@dataclass(frozen=True)
class Parquet(feedline.Source):
    """Parquet files, with Hugging Face's images and class names. It needs `feedline[parquet]`.

    A row's keys are its columns. Those of a struct, or of a list of structs, are joined as in `objects/bbox`.

    Hugging Face's image struct is read as its file. Where it holds only a path, a replaced file is noticed at the next
    start. Columns with dates, times, decimals or maps are left out and counted. A test split whose labels are all -1 is
    called `unlabelled`, so that no run validates on it.

    A row can be reached only from the start of its row group, so each file is unpacked once into a local copy.
    `data.read=stream` needs no copy, even of a remote file. To check that its data is unchanged, a resumed run compares
    all columns, but binary ones only by size.
    """

    suffixes = (".parquet",)
    reads_remote = True

    @classmethod
    def recognizes(cls, path: str, head: bytes) -> bool:
        return head.startswith(b"PAR1")

    @classmethod
    def recognizes_folder(cls, path: str) -> bool:
        """img2dataset lists its downloads in a table beside each archive, which has the images."""
        if not super().recognizes_folder(path):
            return False
        names = {name for depth in ("*", "*/*") for name in tf.io.gfile.glob(os.path.join(path, f"{depth}.tar"))[:1]}
        return not any(tf.io.gfile.exists(f"{name.removesuffix('.tar')}.parquet") for name in names)

    def find_splits(self) -> Mapping[str, Sequence[feedline.Source]]:
        """The engine compares the files of one split. Class ids must mean the same in the other splits too."""
        splits, lists = dict(super().find_splits()), {}
        for split, (first, *_) in list(splits.items()) if len(splits) > 1 else ():
            # A bad file is named when its split is read.
            with contextlib.suppress(ValueError, OSError), _opened(first.path) as table:
                if names := _layout(table.schema_arrow).get("classes", {}).get("names"):
                    lists[tuple(names)] = first.path
                if split == "test" and _withholds_labels(table):  # so that no run validates on it
                    splits["unlabelled"] = splits.pop(split)
        if len(lists) > 1:
            files = " and ".join(lists.values())
            raise feedline.DataError(f"{files} differ in their classes, so they are not one dataset. Write them again.")
        return splits

    def build_index(self) -> Mapping[str, Any]:
        with _opened(self.path) as table:
            metadata, schema = table.metadata, table.schema_arrow
            leaves = [table.schema.column(number) for number in range(metadata.num_columns)]
            unread = {leaf.path.partition(".")[0] for leaf in leaves if not _storable(leaf)}
            facts = {
                "columns": [name for name in schema.names if name not in unread],
                "notes": {
                    f"values of the column {name!r} left out for their type": metadata.num_rows for name in unread
                },
                "layout": _layout(schema),
                "hash": self._hash(metadata, leaves),
            }
            files = list(_named_files(table, [leaf.path for leaf in leaves]))
            counts = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        texts = {"facts": json.dumps(facts), "files": json.dumps(files)}
        arrays = {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}
        return {"starts": np.cumsum([0, *counts]), **arrays}

    def __len__(self) -> int:
        return int(self.index["starts"][-1])

    @property
    def seeks(self) -> bool:
        """A row can be reached only from the start of its row group."""
        return False

    def read(self, number: int) -> dict[str, Any]:
        group = int(np.searchsorted(self.index["starts"], number, "right")) - 1
        batch, row = divmod(number - int(self.index["starts"][group]), _BATCH)
        with _opened(self.path) as table:
            return next(itertools.islice(self._batches(table, group), batch, None)).slice(row, 1).to_pylist()[0]

    def scan(self) -> Iterator[dict[str, Any]]:
        with _opened(self.path) as table:
            for group in range(table.num_row_groups):
                for batch in self._batches(table, group):
                    yield from batch.to_pylist()

    def fingerprint(self) -> str:
        return self._facts["hash"]

    def dependencies(self) -> Sequence[str]:
        return json.loads(self.index["files"].tobytes())

    def notes(self) -> Mapping[str, int]:
        return self._facts["notes"]

    def layout(self) -> Layout:
        return self._facts["layout"]

    def write_samples(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
        arrow, path = _library(), folder / "samples.parquet"
        arrow.parquet.write_table(arrow.Table.from_pylist(list(rows)), path, row_group_size=5)
        return path

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        return json.loads(self.index["facts"].tobytes())

    def _batches(self, table: Any, group: int) -> Iterator[Any]:
        return table.iter_batches(_BATCH, [group], self._facts["columns"], use_threads=False)

    def _hash(self, metadata: Any, leaves: list[Any]) -> str:
        """Of the stored bytes of every column, except that files such as images count only by their size."""
        contents = hashlib.sha256()
        with open_file(self.path) as file:
            for group, (number, leaf) in itertools.product(range(metadata.num_row_groups), enumerate(leaves)):
                chunk = metadata.row_group(group).column(number)
                contents.update(ascii((leaf.path, chunk.num_values, chunk.total_compressed_size)).encode())
                if not _holds_files(leaf):
                    file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
                    contents.update(file.read(chunk.total_compressed_size))
        return contents.hexdigest()[:16]


def _library() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise feedline.DataError("Parquet files need `pip install 'feedline[parquet]'`.") from None
    return pyarrow


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    arrow = _library()
    with open_file(path) as file:
        yield arrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)


def _withholds_labels(table: Any) -> bool:
    """Hugging Face stores -1 for a class that is kept secret."""
    key = _layout(table.schema_arrow).get("classes", {}).get("key")
    return key in table.schema_arrow.names and set(map(str, table.read([key]).column(0).to_pylist())) == {"-1"}


def _storable(leaf: Any) -> bool:
    """Records have no place for dates, times, decimals and maps."""
    return leaf.logical_type.type in _STORABLE and leaf.physical_type != "INT96" and ".key_value." not in leaf.path


def _holds_files(leaf: Any) -> bool:
    return leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"


def _named_files(table: Any, leaves: list[str]) -> Iterator[str]:
    """Where one of Hugging Face's files has no `bytes`, its `path` is read."""
    columns = {leaf[:-6]: number for number, leaf in enumerate(leaves) if leaf.endswith(".bytes")}
    for (column, number), group in itertools.product(columns.items(), range(table.num_row_groups)):
        counted = table.metadata.row_group(group).column(number).statistics
        if f"{column}.path" in leaves and not (counted and counted.has_null_count and not counted.null_count):
            # Damage is named when its row is read.
            with contextlib.suppress(ValueError, OSError):
                for batch in table.iter_batches(_BATCH, [group], [column], use_threads=False):
                    yield from _paths(batch.column(0).to_pylist())


def _paths(value: Any) -> Iterator[str]:
    """Of the files without bytes, at any depth of lists and structs."""
    if isinstance(value, dict) and value.keys() >= {"path", "bytes"}:
        yield from [value["path"]] if value["path"] and not value["bytes"] else ()
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _paths(each)


def _layout(schema: Any) -> Layout:
    stated = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return feedline.Schema.layout_of(dict(_features(stated.get("info", {}).get("features") or {})))


def _features(node: Any, key: str = "", listed: bool = False) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every key among Hugging Face's features, with a declaration if it holds an image or class ids."""
    if isinstance(node, list):
        yield from _features(node[0], key, True)
    elif not isinstance(kind := node.get("_type"), str):
        for name, child in node.items():
            yield from _features(child, f"{key}/{name}" if key else name, listed)
    elif "feature" in node:
        yield from _features(node["feature"], key, True)
    elif kind == "ClassLabel":
        yield key, class_ids(node.get("num_classes", 0), node.get("names", []), listed)
    else:
        yield key, {"kind": "image"} if kind == "Image" and not listed else {}

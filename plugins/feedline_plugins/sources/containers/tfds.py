"""Folders that TensorFlow Datasets has prepared. The library itself is not needed."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tensorflow as tf

import feedline
from feedline_plugins.sources.containers.array_record import ArrayRecord
from feedline_plugins.sources.containers.files import Layout, class_ids, open_file
from feedline_plugins.sources.containers.tfrecord import TfRecord

_INFO, _FEATURES = "dataset_info.json", "features.json"
_VERSION = re.compile(r"\d+\.\d+\.\d+/?")
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


@dataclass(frozen=True)
class Tfds(feedline.Source):
    """A folder that TensorFlow Datasets has prepared, with TFRecord or ArrayRecord shards.

    Splits, fields and class names come from its `dataset_info.json`, `features.json` and `*.labels.txt`.

    Name the folder of one version, such as `mnist/3.0.1`, or the folder above it if that has no other version. The
    library itself is not needed. Of several images or labels, the dataset's `supervised_keys` are taken.

    A shard that is absent, or holds another number of records than is stated, is an error. Shards in the file formats
    `riegeli` and `parquet` are refused. TFRecord shards can be read remotely and by the tf.data service.
    """

    precedence = 3

    @classmethod
    def recognizes(cls, path: str, head: bytes) -> bool:
        return os.path.basename(path) == _INFO and _is_info(path)

    @classmethod
    def recognizes_folder(cls, path: str) -> bool:
        return bool(_infos(path))

    def find_splits(self) -> Mapping[str, Sequence[feedline.Source]]:
        infos = _infos(self.path) if tf.io.gfile.isdir(self.path) else [self.path]
        if len(infos) != 1:
            found = ", ".join(map(os.path.dirname, infos)) or f"no {_INFO} of TensorFlow Datasets"
            raise feedline.DataError(f"{self.path} holds {found}. Name the folder of one version of a dataset.")
        folder, info = os.path.dirname(infos[0]), _read_json(infos[0])
        container = info.get("fileFormat", "tfrecord")
        if container not in _SHARDS:
            raise feedline.DataError(
                f"{folder} is stored as {container}. Prepare it with the `file_format` {' or '.join(_SHARDS)}."
            )
        layout = _layout(folder, info)
        return {
            split["name"]: [
                _SHARDS[container](path=os.path.join(folder, name), info=infos[0], count=count, stated=layout)
                for name, count in _shards(info["name"], split, container)
            ]
            for split in info["splits"]
        }

    def write_samples(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
        TfRecord().write_samples(folder, rows).rename(folder / "samples-train.tfrecord-00000-of-00001")
        splits = [{"name": "train", "shardLengths": [str(len(rows))]}]
        features: dict[str, Any] = {"image": {"image": {}}, "label": {"classLabel": {}}}
        (folder / _INFO).write_text(json.dumps({"name": "samples", "splits": splits}))
        (folder / _FEATURES).write_text(json.dumps({"featuresDict": {"features": features}}))
        return folder


@dataclass(frozen=True)
class _Shard(feedline.Source):
    """What the dataset states about one of its files."""

    info: str = feedline.derived("")
    count: int = feedline.derived(0)
    stated: Layout = feedline.derived()

    def build_index(self) -> Mapping[str, Any]:
        index = super().build_index()
        # A cut between two records, or a shard of another dataset, shows only in this number.
        if (found := len(replace(self, index=index))) != self.count:
            raise feedline.DataError(
                f"{self.path} holds {found} records, but {self.info} states {self.count}. It is cut off, damaged or "
                "from another dataset. Copy or prepare it again."
            )
        return index

    def dependencies(self) -> Sequence[str]:
        return [self.info]

    def layout(self) -> Layout:
        return self.stated


@dataclass(frozen=True)
class _TfRecordShard(_Shard, TfRecord):
    name = Tfds.name


@dataclass(frozen=True)
class _ArrayRecordShard(_Shard, ArrayRecord):
    name = Tfds.name


_SHARDS: dict[str, type[_Shard]] = {"tfrecord": _TfRecordShard, "array_record": _ArrayRecordShard}


def _infos(folder: str) -> list[str]:
    """The folder's own description, or else those of the versions in it."""
    if _is_info(own := os.path.join(folder, _INFO)):
        return [own]
    versions = sorted(filter(_VERSION.fullmatch, tf.io.gfile.listdir(folder)))
    return list(filter(_is_info, (os.path.join(folder, version, _INFO) for version in versions)))


def _is_info(path: str) -> bool:
    """Hugging Face and users' own scripts write files of the same name, in other layouts."""
    match _read_json(path) if tf.io.gfile.exists(path) else None:
        case {"name": str(), "splits": list(splits)}:
            return all(isinstance(split, dict) and "name" in split for split in splits)
    return False


def _read_json(path: str) -> Any:
    try:
        with open_file(path) as file:
            return json.loads(file.read())
    except (OSError, ValueError) as error:
        raise feedline.DataError(f"{path} cannot be read ({error}). Copy or prepare the dataset again.") from None


def _shards(dataset: str, split: Mapping[str, Any], container: str) -> Iterator[tuple[str, int]]:
    """Each one's file name and number of records."""
    counts = split.get("shardLengths", [])
    total = f"{len(counts):05d}"
    for number, count in enumerate(counts):
        index = str(number).zfill(len(total))
        words = {"DATASET": dataset, "SPLIT": split["name"], "FILEFORMAT": container}
        words |= {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}
        name = split.get("filepathTemplate") or _TEMPLATE
        for word, text in words.items():
            name = name.replace(f"{{{word}}}", text)
        yield name, int(count)


def _layout(folder: str, info: Mapping[str, Any]) -> Layout:
    if not tf.io.gfile.exists(path := os.path.join(folder, _FEATURES)):
        return {}
    pair = info.get("supervisedKeys", {}).get("tuple", {}).get("items", [])
    preferred = [item.get("featureKey") for item in pair]
    return feedline.Schema.layout_of(dict(_features(folder, _read_json(path))), preferred)


def _features(folder: str, node: Any, path: tuple[str, ...] = (), listed: bool = False) -> Iterator[tuple[str, Any]]:
    """The keys that hold images, class ids or boxes, each with its declaration. A `listed` node is in a Sequence."""
    key = "/".join(path)
    if "featuresDict" in node:
        for name, child in node["featuresDict"].get("features", {}).items():
            yield from _features(folder, child, (*path, name), listed)
    elif "sequence" in node and not listed:
        yield from _features(folder, node["sequence"]["feature"], path, True)
    elif "image" in node and not listed:
        yield key, {"kind": "image"}
    elif "classLabel" in node:
        names = _names(os.path.join(folder, f"{'-'.join(path).replace('/', '.')}.labels.txt"))
        yield key, class_ids(int(node["classLabel"].get("numClasses", 0)), names, listed)
    elif "boundingBox" in node:
        relative, _, order = node["boundingBox"].get("bboxFormat", "REL_YXYX").lower().rpartition("_")
        yield key, {"kind": "boxes", "order": order, "units": "normalized" if relative else "pixels"}


def _names(path: str) -> list[str]:
    if not tf.io.gfile.exists(path):
        return []
    with open_file(path) as file:
        return [name for line in file.read().decode("utf-8-sig").split("\n") if (name := line.strip())]

"""WebDataset shards: tar files in which neighbours with the same name before the first dot are one sample."""

from __future__ import annotations

import contextlib
import hashlib
import io
import itertools
import json
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

import feedline
from feedline_plugins.sources.containers.files import open_file

_NAME = re.compile(r"(?!__[^/]*__(?:$|/))(?P<key>(?:.*/)?[^./]+)\.(?P<suffix>[^/]*)")
# By the last extension. All other files stay bytes, which suits text too. Nothing is ever unpickled.
_DECODERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), int),
    **dict.fromkeys(("json", "jsn"), json.loads),
    "npy": lambda data: np.load(io.BytesIO(data)),
    "npz": lambda data: dict(np.load(io.BytesIO(data))),
}
_HASHED = 2**12  # the largest file of any other type that the fingerprint reads
_AGAIN = "Copy or write the file again."


class _Member(NamedTuple):
    key: str
    suffix: str
    offset: int
    size: int


@dataclass(frozen=True)
class WebDataset(feedline.Source):
    """WebDataset `.tar` files. A sample's keys are `__key__` and its files' extensions, such as `jpg` and `cls`.

    `.cls`, `.json`, `.npy` and `.npz` files are decoded, and a JSON object gives keys such as `json/label`.

    Neighbouring files whose names agree up to the first dot, such as `7.jpg` and `7.cls`, are one record. `cls`,
    `cls2`, `index`, `inx` and `id` are integers, and a uint8 array in the shape of a picture is an image. Any other
    file gives its bytes: nothing is unpickled. Some records may have their picture as `jpg` and others as `jpeg`, `png`
    or `webp`. In a folder from img2dataset, the Parquet files beside the shards are passed over.

    `.tar.gz` and `.tgz` are read too, but need a local copy if they are remote. Links, hidden files and files without
    an extension are left out and counted. An archive without its end marker has been cut off, so its last record is
    bad. An archive in which a record's files are not neighbours is refused: write it with `tar --sort=name`.

    Tar files have no checksums of their contents. So a resumed run compares every name and size, the contents of the
    files that are decoded, and those of any other file of 4 KiB or less.
    """

    name = "webdataset"
    suffixes = (".tar", ".tgz")
    precedence = -1  # a folder may hold the archive that it was unpacked from
    reads_remote = True

    @classmethod
    def recognizes(cls, path: str, head: bytes) -> bool:
        with contextlib.suppress(tarfile.HeaderError):
            return bool(tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace"))
        return False

    def build_index(self) -> Mapping[str, Any]:
        with open_file(self.path) as file:
            members, others, damage = _members(file)
            if damage and not members:
                raise feedline.DataError(f"{self.path} is cut off, damaged or not a tar file. {_AGAIN}")
            samples = [list(sample) for _, sample in itertools.groupby(members, lambda member: member.key)]
            self._refuse_scattered(samples)
            suffixes, numbers = np.unique([member.suffix for member in members], return_inverse=True)
            return {
                "keys": np.array([sample[0].key.encode(errors="replace") for sample in samples], bytes),
                "starts": np.cumsum([0, *map(len, samples)]),
                "members": np.column_stack([numbers, np.reshape([each[2:] for each in members], (-1, 2))]).astype(int),
                "suffixes": suffixes,
                "others": others,
                "damage": damage,
                "hash": _hash(file, members),
            }

    def __len__(self) -> int:
        return len(self.index["keys"])

    def read(self, number: int) -> dict[str, Any]:
        with open_file(self.path) as file:
            return self._sample(file, number)

    def scan(self) -> Iterator[dict[str, Any]]:
        with open_file(self.path) as file:
            for number in range(len(self)):
                yield self._sample(file, number)

    def fingerprint(self) -> str:
        return str(self.index["hash"])

    def sizes(self) -> np.ndarray:
        return np.diff(np.cumsum(np.append(0, self.index["members"][:, 2]))[self.index["starts"]])

    def faults(self) -> Mapping[int, str]:
        damage = str(self.index["damage"])
        return {len(self) - 1: f"{damage}. {_AGAIN}"} if damage else {}

    def notes(self) -> Mapping[str, int]:
        return {"links, hidden files and files without an extension left out": int(self.index["others"])}

    def write_samples(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
        with tarfile.open(path := folder / "samples.tar", "w") as archive:
            for number, row in enumerate(rows):
                for suffix, data in ("image", row["image"]), ("json", json.dumps({"label": row["label"]}).encode()):
                    member = tarfile.TarInfo(f"{number}.{suffix}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
        return path

    def _sample(self, file: IO[bytes], number: int) -> dict[str, Any]:
        key, (start, end) = bytes(self.index["keys"][number]), self.index["starts"][number : number + 2]
        sample: dict[str, Any] = {"__key__": key}
        for which, offset, size in self.index["members"][start:end].tolist():
            suffix = str(self.index["suffixes"][which])
            name = f"{key.decode()}.{suffix}"
            if suffix in sample:
                raise feedline.RecordError(f"{name} is in the file twice. Give each sample its own name.", suffix)
            file.seek(offset)
            if len(data := file.read(size)) < size:
                raise feedline.RecordError(f"the file is cut off inside {name}. {_AGAIN}", suffix)
            try:
                sample[suffix] = _DECODERS.get(_extension(suffix), bytes)(data)
            except (ValueError, EOFError) as error:
                raise feedline.RecordError(f"{name} cannot be decoded ({error}). Write it again.", suffix) from None
        return sample

    def _refuse_scattered(self, samples: list[list[_Member]]) -> None:
        seen: dict[str, set[str]] = {}
        for sample in samples:
            key, suffixes = sample[0].key, {member.suffix for member in sample}
            if seen.setdefault(key, suffixes).isdisjoint(suffixes):
                raise feedline.DataError(
                    f"{self.path}: the files of the sample {key!r} do not follow each other. "
                    "Write the archive again with `tar --sort=name`."
                )


def _members(file: IO[bytes]) -> tuple[list[_Member], int, str]:
    """The samples' files, the number of other files, and the damage that ends the archive, if any."""
    members, others, end = [], 0, 0
    with contextlib.suppress(tarfile.TarError), tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
        for entry in archive:
            end = archive.offset
            if entry.isreg() and not entry.issparse() and (name := _NAME.fullmatch(entry.name)):
                members.append(_Member(name["key"], name["suffix"].lower(), entry.offset_data, entry.size))
            else:
                others += not entry.isdir()
    # The library takes a cut or a bad header for the end. The real end is a block of zeros, with only zeros after it.
    file.seek(end)
    rest = file.read(2**20)
    if len(rest) < tarfile.BLOCKSIZE:
        return members, others, "the file is cut off in or after this sample"
    damage = f"the file is cut off or damaged at byte {end}, after this sample, so the rest of it is lost"
    return members, others, damage if rest.strip(b"\0") else ""


def _hash(file: IO[bytes], members: list[_Member]) -> str:
    """Of all names and sizes, and of the contents of what may be labels."""
    contents = hashlib.sha256()
    for key, suffix, offset, size in members:
        contents.update(ascii((key, suffix, size)).encode())
        if size <= _HASHED or _extension(suffix) in _DECODERS:
            file.seek(offset)
            contents.update(file.read(size))
    return contents.hexdigest()[:16]


def _extension(suffix: str) -> str:
    return suffix.rpartition(".")[2]

"""Raw folders of the KITTI object benchmark."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import feedline
from feedline_plugins.formats.kitti.writer import CLASS_NAMES, Label, kitti_features
from feedline_plugins.sources.importing.files import ending, normal, read_text
from feedline_plugins.sources.importing.ledger import Ledger, option
from feedline_plugins.sources.importing.pictures import KEY, Picture, _PictureImporter, load_picture
from feedline_plugins.sources.importing.splits import SPLITS, usual_name

_SUFFIXES = {"velodyne": (".bin",), "calib": (".txt",), "label_2": (".txt",), "image_2": (".png", ".jpg", ".jpeg")}
_SCAN, _REFLECTANCE = "pointcloud/xyz", "pointcloud/reflectance"
_SPELLINGS = {name.lower(): name for name in CLASS_NAMES}
_MATRICES = {"P2": (3, 4), "R0_rect": (3, 3), "Tr_velo_to_cam": (3, 4)}


@dataclass(frozen=True)
class Kitti(_PictureImporter):
    """Raw KITTI to Lingvo's layout. SOURCE is KITTI's root, or a folder such as `training` that holds `velodyne`.

    That folder also needs `calib`. `label_2` and `image_2` are used if they are there. Boxes are moved from the
    camera's coordinates to the lidar's. Each scan is read once beforehand, to count the points that must be left out.
    """

    split: Path | None = None
    """A text file of frame names, such as `ImageSets/val.txt`, or just `val` for that one. Unset: every scan."""
    images: bool = True
    """Store the images. Their size is stored in any case."""
    point_values: Annotated[int, Field(ge=4)] = 4
    """How many floats a point has in a scan. Those after x, y, z and reflectance are left out."""

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return any((root / "velodyne").is_dir() and (root / "calib").is_dir() for root in (source, source / "training"))

    def find_splits(self, source: Path) -> Mapping[str, tuple[feedline.Importer, Path]]:
        if self.split:
            return {"": (self, source)}
        found = {
            name: (replace(self, split=path), _frames_folder(source, name)) for name, path in _lists(source).items()
        }
        if not (source / "velodyne").is_dir() and (source / "testing/velodyne").is_dir():
            found = {"test": (self, source / "testing")} | (found or {"train": (self, source / "training")})
        return {name: found[name] for name in SPLITS if name in found} or {"": (self, source)}

    def __call__(self, source: Path) -> feedline.Conversion:
        lists, split = _lists(source), self.split
        if split and not split.is_file():
            if (name := usual_name(str(split))) not in (stated := replace(self, split=None).find_splits(source)):
                raise feedline.ConfigError(f"there is no file {split}, and no split of that name.", "split")
            return stated[name][0](stated[name][1])
        ledger, root = self._ledger(source), _frames_folder(source, usual_name(split.stem) if split else "")
        folders = {
            name: {path.stem: path for path in ending(ledger.within(root / name), suffixes)}
            for name, suffixes in _SUFFIXES.items()
            if (root / name).is_dir()
        }
        for name in "velodyne", "calib":
            if name not in folders:
                raise feedline.DataError(f"{source} has no `{name}`. Name KITTI's `training` or `testing` folder.")
        frames = _listed(ledger.use(split)) if split else sorted(folders["velodyne"])
        ledger.notes.update({f"frames without `{name}`": len(frames) for name in _SUFFIXES if name not in folders})
        elsewhere = {frame for path in lists.values() if split for frame in _listed(path)}
        for files in folders.values():
            ledger.leave(path for frame, path in files.items() if frame in elsewhere)
            ledger.leave(files.values(), f"not listed in {split.name}" if split else "no scan")
        ledger.need("experiment=kitti", *([] if self.images and "image_2" in folders else ["format.image=false"]))
        ledger.state("points_3d", _SCAN)

        def record(frame: str) -> dict[str, Any]:
            if lacking := [name for name, files in folders.items() if frame not in files]:
                raise feedline.DataError(
                    f"{root / lacking[0] / frame}{_SUFFIXES[lacking[0]][0]} is missing. "
                    f"Add it, or list the frames to read with {option('split')}."
                )
            return self._record(frame, {name: ledger.use(files[frame]) for name, files in folders.items()}, ledger)

        return ledger.conversion(frames, record, lambda frame: root / "velodyne" / f"{frame}.bin")

    def load_file(self, key: str, path: Path, labels: bytes) -> Mapping[str, Any]:
        if key != _SCAN:
            return load_picture(key, path)
        points = _read_scan(path, self.point_values, Counter())
        return {_SCAN: points[:, :3], _REFLECTANCE: points[:, 3]}

    def _record(self, frame: str, paths: dict[str, Path], ledger: Ledger) -> dict[str, Any]:
        projection, velo_to_camera = read_calibration(paths["calib"])
        labels = read_labels(paths["label_2"], velo_to_camera, ledger.notes) if "label_2" in paths else []
        if "label_2" in paths and not labels:
            ledger.notes["empty label files, read as frames without objects"] += 1
        ledger.annotations(len(labels))
        ledger.notes.update(
            f"objects of the class {label.name!r}, which needs `format.class_names`"
            for label in labels
            if label.name not in CLASS_NAMES
        )
        # The calibration is that of the stored pixels.
        picture = Picture.read(paths["image_2"], ledger, "ignore") if "image_2" in paths else None
        size = picture.size if picture else None
        points = _read_scan(ledger.small(paths["velodyne"]), self.point_values, ledger.notes)
        features = kitti_features(frame, points, labels, projection, velo_to_camera, size, b"")
        del features[_REFLECTANCE]
        if picture and self.images:
            del features[KEY]
            features = picture.features | features | {"image/format": picture.features["image/format"].upper()}
        return features | {_SCAN: paths["velodyne"]}


def _frames_folder(source: Path, split: str) -> Path:
    return source if (source / "velodyne").is_dir() else source / ("testing" if split == "test" else "training")


def _lists(source: Path) -> dict[str, Path]:
    """The lists in `ImageSets`, which lies in SOURCE or beside `training`. The test frames are in `testing`."""
    inside = normal(source).name == "training"
    folder = (
        normal(source).with_name("ImageSets")
        if inside and not (source / "ImageSets").is_dir()
        else source / "ImageSets"
    )
    names = SPLITS[:2] if inside or not _frames_folder(source, "test").is_dir() else SPLITS
    return {name: path for name in names if (path := folder / f"{name}.txt").is_file()}


def _listed(path: Path) -> list[str]:
    return list(dict.fromkeys(Path(word).stem for _, words in _lines(path) for word in words))


def read_calibration(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The left colour camera's projection [3, 4], and the way [4, 4] from the lidar to that camera's frame."""
    lines = {words[0].rstrip(":").lower(): (place, words[1:]) for place, words in _lines(path)}
    matrices = []
    for key, (rows, columns) in _MATRICES.items():
        if key.lower() not in lines:
            raise feedline.DataError(f"{path} has no line `{key}:`. It needs {', '.join(_MATRICES)}.")
        place, words = lines[key.lower()]
        if len(words) != rows * columns:
            raise feedline.DataError(f"{place}: {key} has {len(words)} values, but needs {rows * columns}.")
        matrices.append(np.eye(4))
        matrices[-1][:rows, :columns] = np.reshape(_numbers(words, place), (rows, columns))
    projection, rectify, to_camera = matrices
    if abs(np.linalg.det(rectify @ to_camera)) < 1e-6:
        raise feedline.DataError(f"{path}: R0_rect and Tr_velo_to_cam must hold rotations, but have no inverse.")
    return projection[:3], rectify @ to_camera


def read_labels(path: Path, velo_to_camera: np.ndarray, notes: Counter[str]) -> list[Label]:
    """The objects of a label file, with their 3D boxes moved from the camera's frame to the lidar's."""
    labels = []
    for place, words in _lines(path):
        if len(words) not in (15, 16):
            raise feedline.DataError(
                f"{place} has {len(words)} value(s). A label has 15, or 16 with a score, separated by spaces."
            )
        if len(words) == 16:
            notes["labels whose score is left out"] += 1
        truncation, occlusion, _, *box, height, width, length, x, y, z, turn = _numbers(words[1:], place)[:14]
        if box[0] > box[2] or box[1] > box[3]:
            raise feedline.DataError(f"{place}: the 2D box {box} is not left, top, right, bottom.")
        box_3d = None
        if min(height, width, length) >= 0:
            x, y, bottom, _ = np.linalg.solve(velo_to_camera, [x, y, z, 1])
            box_3d = x, y, bottom + height / 2, length, width, height, -turn - math.pi / 2
        elif -1 not in (height, width, length):
            raise feedline.DataError(f"{place}: a 3D size is negative. Only -1 may stand for an object without one.")
        labels.append(Label(_SPELLINGS.get(words[0].lower(), words[0]), box, box_3d, truncation, round(occlusion)))
    return labels


def _read_scan(path: Path, values: int, notes: Counter[str]) -> np.ndarray:
    content, remedy = path.read_bytes(), f"For points of more floats, give their number with {option('point_values')}."
    if len(content) % (4 * values):
        raise feedline.DataError(
            f"{path} has {len(content)} bytes, so it is cut off or not rows of {values} float32. {remedy}"
        )
    points = np.frombuffer(content, "<f4").reshape(-1, values)[:, :4]
    # Rows of another length put coordinates of either sign where the reflectance should be.
    if (points[:, 3] < -1).any():
        raise feedline.DataError(f"{path} has a negative reflectance, so its rows are not of {values} floats. {remedy}")
    if (points[:, 3] > 1).any():
        notes["scans with a reflectance above 1, kept as it is"] += 1
    finite = np.isfinite(points).all(1)
    if not finite.all():
        notes["points with NaN or infinity, left out"] += int((~finite).sum())
    if not finite.any():
        notes["scans without points"] += 1
    return points[finite]


def _lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The place and the words of each line that has any."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return ((f"{path}, line {number}", line.split()) for number, line in lines if line.strip())


def _numbers(words: Sequence[str], place: str) -> list[float]:
    def number(word: str) -> float:
        try:
            if math.isfinite(value := float(word)):
                return value
        except ValueError:
            pass
        raise feedline.DataError(f"{place}: {word!r} is not a finite number such as -1.57.")

    return list(map(number, words))

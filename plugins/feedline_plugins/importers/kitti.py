"""Raw folders of the KITTI object benchmark."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import feedline
from feedline_plugins.formats.kitti.writer import CLASS_NAMES, Label, kitti_features
from feedline_plugins.importers.files import Picture, files_in, read_text

_SUFFIXES = {"velodyne": (".bin",), "calib": (".txt",), "label_2": (".txt",), "image_2": (".png", ".jpg", ".jpeg")}
_SPELLINGS = {name.lower(): name for name in CLASS_NAMES}
_MATRICES = {"P2": (3, 4), "R0_rect": (3, 3), "Tr_velo_to_cam": (3, 4)}


@dataclass(frozen=True)
class Kitti(feedline.Importer):
    """Raw KITTI to Lingvo's layout. SOURCE holds `velodyne` and `calib`, and may hold `label_2` and `image_2`."""

    split: Path | None = None
    """A text file of frame names, such as `ImageSets/val.txt`. Unset: every scan."""
    images: bool = True
    """Store the images. Their size is stored in any case."""

    def __call__(self, source: Path) -> feedline.Conversion:
        folders = {name: _files(source / name) for name in _SUFFIXES if (source / name).is_dir()}
        for name in "velodyne", "calib":
            if name not in folders:
                raise feedline.DataError(f"{source} has no `{name}`. Name KITTI's `training` or `testing` folder.")
        if self.split and not self.split.is_file():
            raise feedline.ConfigError(f"there is no file {self.split}.", "--split")
        listed = [Path(word).stem for _, words in _lines(self.split) for word in words] if self.split else None
        frames = sorted(folders["velodyne"]) if listed is None else list(dict.fromkeys(listed))
        for name, files in folders.items():
            if missing := [frame for frame in frames if frame not in files]:
                raise feedline.DataError(
                    f"{source / name} lacks {len(missing)} of the {len(frames)} frames, first {missing[0]}"
                    f"{_SUFFIXES[name][0]}. Add the files, or list the frames to convert with --split."
                )
        notes = Counter({f"frames without `{name}`": len(frames) for name in _SUFFIXES if name not in folders})
        if listed is None and (unused := set(folders.get("label_2", ())) - set(frames)):
            notes["label files without a scan, left out"] = len(unused)

        def record(frame: str) -> bytes:
            try:
                return self._record(frame, {name: files[frame] for name, files in folders.items()}, notes)
            except OSError as error:
                raise feedline.DataError(f"the frame {frame} of {source} cannot be read: {error}") from error

        overrides = ["experiment=kitti", *([] if self.images and "image_2" in folders else ["format.image=false"])]
        return feedline.Conversion(map(record, frames), len(frames), overrides=overrides, notes=notes)

    def _record(self, frame: str, paths: dict[str, Path], notes: Counter[str]) -> bytes:
        projection, velo_to_camera = read_calibration(paths["calib"])
        labels = read_labels(paths["label_2"], velo_to_camera) if "label_2" in paths else []
        if "label_2" in paths and not labels:
            notes["empty label files, read as frames without objects"] += 1
        notes.update(
            f"objects of the class {label.name!r}, which needs `format.class_names`"
            for label in labels
            if label.name not in CLASS_NAMES
        )
        size, encoded = None, b""
        if "image_2" in paths:
            picture = Picture.read(paths["image_2"])
            size, encoded = picture.size, picture.encoded if self.images else b""
        points = _read_scan(paths["velodyne"], notes)
        return feedline.serialize(kitti_features(frame, points, labels, projection, velo_to_camera, size, encoded))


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


def read_labels(path: Path, velo_to_camera: np.ndarray) -> list[Label]:
    """The objects of a label file, with their 3D boxes moved from the camera's frame to the lidar's."""
    labels = []
    for place, words in _lines(path):
        if len(words) not in (15, 16):
            raise feedline.DataError(
                f"{place} has {len(words)} value(s). A label has 15, or 16 with a score, separated by spaces."
            )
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


def _read_scan(path: Path, notes: Counter[str]) -> np.ndarray:
    content = path.read_bytes()
    if len(content) % 16:
        raise feedline.DataError(
            f"{path} has {len(content)} bytes, so it is cut off or not rows of four float32: x, y, z, reflectance."
        )
    points = np.frombuffer(content, "<f4").reshape(-1, 4)
    finite = np.isfinite(points).all(1)
    if not finite.all():
        notes["points with NaN or infinity, left out"] += int((~finite).sum())
    if not finite.any():
        notes["scans without points"] += 1
    return points[finite]


def _files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in files_in(folder, _SUFFIXES[folder.name])}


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

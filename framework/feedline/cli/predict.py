"""`feedline predict`."""

from __future__ import annotations

import argparse
import glob
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from feedline.cli.results_folder import add_overwrite, new_results
from feedline.errors import ConfigError, DataError
from feedline.pipeline import preprocessor_of
from feedline.results.decoding import Arrays, Decoder
from feedline.results.drawing import picture
from feedline.results.new_images import SOURCE_IMAGE
from feedline.terminal import printable
from feedline.trainers.run_folder import Run, open_run

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp")
_COCO_SHAPES = ("boxes", "masks", "keypoints")
_RESULTS, _PICTURES = "results.json", "pictures"
_MOST_NUMBERS = 30_000  # of one entry in the JSON file


def main(arguments: list[str]) -> None:
    given = _parser().parse_intermixed_args(arguments)
    overrides = [each for each in given.images if "=" in each and not os.path.exists(each) and not glob.glob(each)]
    files = _image_files([each for each in given.images if each not in overrides], given.out)
    with new_results(str(given.out), given.overwrite, [_RESULTS, *[_PICTURES] * given.pictures]) as folder:
        run = open_run(given.run, overrides, given.weights)
        count = _write_results(run, files, Path(folder), given)
    pictures = f", and pictures to {given.out / _PICTURES}" * given.pictures
    print(printable(f"Wrote {count} results for {len(files)} images to {given.out / _RESULTS}{pictures}."))


def _write_results(run: Run, files: dict[str, Path], out: Path, given: argparse.Namespace) -> int:
    preprocessor = preprocessor_of(run.pipe)
    decoder, size = Decoder(preprocessor.dataset, run.plugin), run.pipe.settings.batch_size
    class_names = getattr(decoder.fields.get("classes"), "names", {})
    names, results = list(files), []
    for batch in (names[start : start + size] for start in range(0, len(names), size)):
        features = preprocessor([files[name] for name in batch])
        sizes = dict(enumerate(features["source_size"].numpy()))
        for number, row in decoder.rows(decoder.decode(run.model.call(features)), features["transform"], sizes).items():
            name, stem = batch[number], Path(batch[number]).stem
            image = {"image_id": int(stem) if stem.isdecimal() else stem, "file_name": name}
            fits_coco = row.keys() & _COCO_SHAPES
            for entry in _coco_entries(row) if fits_coco else [_plain_entry(row, decoder, out, name)]:
                id = entry.get("category_id", entry.get("classes"))
                results.append(image | entry | ({"class_name": class_names[id]} if id in list(class_names) else {}))
            if given.pictures:
                drawn = picture(decoder, preprocessor.source(features[SOURCE_IMAGE][number]), row, given.min_score)
                PIL.Image.fromarray(drawn).save(_new_file(out / _PICTURES / f"{name}.png"))
    (out / _RESULTS).write_text("[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n")
    return len(results)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("feedline predict", description="Write a trained run's results for images.")
    parser.add_argument("run", metavar="RUN", help="the folder that `feedline train` printed")
    parser.add_argument("images", nargs="+", metavar="IMAGES", help="files, folders or globs; then any key=value")
    parser.add_argument("--out", type=Path, default=Path("predictions"), help="the folder to write (predictions)")
    parser.add_argument("--pictures", action=argparse.BooleanOptionalAction, default=True, help="draw each image")
    parser.add_argument(
        "--min-score", type=float, default=0.3, help="the least score of an instance that is drawn (0.3)"
    )
    parser.add_argument("--weights", help="a weights file. Unset: the run's best, else its last")
    add_overwrite(parser)
    return parser


def _image_files(patterns: list[str], out: Path) -> dict[str, Path]:
    """The images, named by their paths below the folder that holds them all."""
    found: list[Path] = []
    for pattern in map(os.path.expanduser, patterns):
        before = len(found)
        for path in map(Path, [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))):
            inside = (each for each in sorted(path.rglob("*")) if _is_image(each, path, out))
            found += inside if path.is_dir() else [path]
        if len(found) == before:
            raise DataError(f"{pattern} is no image and holds none. Folders are searched for {', '.join(_SUFFIXES)}.")
    if not found:
        raise DataError("no images are given.")
    paths = [Path(os.path.abspath(path)) for path in found]
    root = os.path.commonpath([path.parent for path in paths])
    return {path.relative_to(root).as_posix(): path for path in paths}


def _is_image(path: Path, folder: Path, out: Path) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    drawn_before = path.resolve().is_relative_to(out.resolve() / _PICTURES)
    return path.suffix.lower() in _SUFFIXES and path.is_file() and not (hidden or drawn_before)


def _coco_entries(row: Arrays) -> Iterator[dict[str, Any]]:
    """COCO's format for results. A row of one instance has a score for each keypoint, and their mean as its own."""
    kind = next(kind for kind in _COCO_SHAPES if kind in row)
    single = row[kind].ndim == (1 if kind == "boxes" else 2)
    for at in np.ndindex(() if single else row[kind].shape[:1]):
        own = {name: row[name][at] for name in (*_COCO_SHAPES, "classes", "scores") if name in row}
        scores = own.get("scores", 1.0)
        entry = {"category_id": int(own.get("classes", 1)), "score": _plain(np.mean(scores))}
        if "boxes" in own:
            entry["bbox"] = _plain(np.concatenate([own["boxes"][:2], own["boxes"][2:] - own["boxes"][:2]]))
        if "keypoints" in own:
            points = own["keypoints"]
            entry["keypoints"] = _plain(np.column_stack([points, np.broadcast_to(scores, len(points))]).ravel())
        if "masks" in own:
            entry["segmentation"] = _run_lengths(own["masks"])
        if entry["category_id"] >= 0:  # else it is padding
            yield entry


def _run_lengths(mask: np.ndarray) -> dict[str, Any]:
    try:
        from pycocotools.mask import encode
    except ImportError:
        raise ConfigError('masks are written by pycocotools. Install it with: pip install "feedline[coco]"') from None
    return {"size": list(mask.shape), "counts": encode(np.asfortranarray(mask > 0, np.uint8))["counts"].decode()}


def _plain_entry(row: Mapping[str, np.ndarray], decoder: Decoder, out: Path, image: str) -> dict[str, Any]:
    """One entry for the image. A map, or any other large array, is a NumPy file that the entry names."""
    entry = {}
    for name, value in row.items():
        if hasattr(decoder.fields.get(name), "size") or value.size > _MOST_NUMBERS:
            entry[name] = f"{name}/{image}.npy"
            np.save(_new_file(out / entry[name]), value)
        else:
            entry[name] = _plain(value)
    return entry


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, and float32 has about seven digits."""
    if np.ndim(value):
        return [_plain(each) for each in value]
    if value.dtype.kind != "f":
        return value.item()
    return float(f"{value:.7g}") if np.isfinite(value) else None


def _new_file(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path

"""`feedline predict`."""

from __future__ import annotations

import argparse
import glob
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import tensorflow as tf

from feedline.adapters.runs.folder import Run, open_run
from feedline.app.photos import Photo, photos
from feedline.app.results_folder import add_overwrite, new_results
from feedline.base.terminal import printable
from feedline.config.overrides import to_plain
from feedline.config.settings import Data, Service, Settings
from feedline.errors import ConfigError
from feedline.example.field import Classes
from feedline.pipeline import preprocessor_of
from feedline.plugin.configs import compose
from feedline.results.categories import Categories
from feedline.results.decoding import Arrays, Decoder
from feedline.results.drawing import picture
from feedline.results.merging import merged
from feedline.results.new_images import SOURCE_IMAGE, Preprocessor
from feedline.results.way_back import checked

_COCO_SHAPES = ("boxes", "masks", "keypoints")
_RESULTS, _PICTURES = "results.json", "pictures"
_READING = ("data.split=", "data.source=")
_MOST_NUMBERS = 30_000  # of one entry in the JSON file


def main(arguments: list[str]) -> None:
    given = _parser().parse_intermixed_args(arguments)
    overrides = [each for each in given.images if "=" in each and not os.path.exists(each) and not glob.glob(each)]
    overrides, reading = ([each for each in overrides if each.startswith(_READING) == side] for side in (False, True))
    patterns = [each for each in given.images if each not in (*overrides, *reading)]
    with new_results(str(given.out), given.overwrite, [_RESULTS, *[_PICTURES] * given.pictures]) as folder:
        run = open_run(given.run, overrides, given.weights)
        preprocessor, settings = preprocessor_of(run.pipe), _for_datasets(run.pipe.settings, reading)
        found = photos(patterns, given.out / _PICTURES, settings, preprocessor.picture.suffixes)
        results, images = _write_results(run, found, Path(folder), given)
    pictures = f", and pictures to {given.out / _PICTURES}" * given.pictures
    print(printable(f"Wrote {results} results for {images} images to {given.out / _RESULTS}{pictures}."))


def _for_datasets(run: Settings, overrides: list[str]) -> Settings:
    """The run's own split and source are those of its training data, and not of what is predicted."""
    chosen = to_plain(compose(None, overrides))["data"] if overrides else {}
    data = Data(split=chosen.get("split", "auto"), source=chosen.get("source"), repair_boxes=run.data.repair_boxes)
    return replace(run, data=data, mode="eval", renderer="opencv", service=Service())


def _write_results(run: Run, found: Iterator[Photo], out: Path, given: argparse.Namespace) -> tuple[int, int]:
    preprocessor = preprocessor_of(run.pipe)
    decoder = Decoder(preprocessor.dataset, run.plugin)
    class_names = getattr(decoder.fields.get("classes"), "names", {})
    trained, results, images = preprocessor.dataset.index.source.layout().get("categories", {}), [], 0
    for images, (photo, file, row) in enumerate(_predicted(run, preprocessor, decoder, found), 1):  # noqa: B007
        categories = Categories(class_names, photo.layout.get("categories", trained))
        for entry in _coco_entries(row) if row.keys() & _COCO_SHAPES else [_plain_entry(row, decoder, out, photo.name)]:
            id = entry.get("category_id", entry.get("classes"))
            entry |= {"class_name": class_names[id]} if id in list(class_names) else {}
            entry |= {"category_id": categories.own_id(entry["category_id"])} if "category_id" in entry else {}
            results.append({"image_id": photo.id, "file_name": photo.name, **entry})
        if given.pictures:
            drawn = picture(decoder, preprocessor.source(file), row, given.min_score)
            PIL.Image.fromarray(drawn).save(_new_file(out / _PICTURES / f"{photo.name}.png"))
    (out / _RESULTS).write_text("[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n")
    return len(results), images


def _predicted(
    run: Run, preprocessor: Preprocessor, decoder: Decoder, found: Iterator[Photo]
) -> Iterator[tuple[Photo, Any, Arrays]]:
    """Each photo with its bytes and its results. One that gives several rows is a batch by itself, or several."""
    size, merge = (
        run.pipe.settings.batch_size,
        tf.function(partial(merged, decoder), autograph=False, reduce_retracing=True),
    )
    while batch := list(itertools.islice(found, 1 if preprocessor.splitting else size)):
        features = preprocessor([each.file for each in batch], [each.place for each in batch])
        transforms, sizes = features["transform"], features["source_size"]
        if len(sizes) == len(batch):
            rows = decoder.rows(decoder.decode(run.model.call(features)), transforms, dict(enumerate(sizes.numpy())))
        else:
            parts = (
                {name: value[at : at + size] for name, value in features.items()} for at in range(0, len(sizes), size)
            )
            scored = [decoder.scored(run.model.call(part)) for part in parts]
            stacked = {
                name: tf.concat([each[name] for each in scored], 0) for name in scored[0] if scored[0][name].shape.rank
            }
            rows = {
                0: {
                    name: value.numpy()
                    for name, value in merge(stacked, tf.constant(checked(transforms)), sizes[0]).items()
                }
            }
        yield from ((batch[number], features[SOURCE_IMAGE][number], row) for number, row in rows.items())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("feedline predict", description="Write a trained run's results for images.")
    parser.add_argument("run", metavar="RUN", help="the folder that `feedline train` printed")
    parser.add_argument(
        "images", nargs="+", metavar="IMAGES", help="images, videos, or any dataset; then any key=value"
    )
    parser.add_argument("--out", type=Path, default=Path("predictions"), help="the folder to write (predictions)")
    parser.add_argument("--pictures", action=argparse.BooleanOptionalAction, default=True, help="draw each image")
    parser.add_argument(
        "--min-score", type=float, default=0.3, help="the least score of an instance that is drawn (0.3)"
    )
    parser.add_argument("--weights", help="a weights file. Unset: the run's best, else its last")
    add_overwrite(parser)
    return parser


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
    entry: dict[str, Any] = {}
    for name, value in row.items():
        if hasattr(decoder.fields.get(name), "size") or value.size > _MOST_NUMBERS:
            entry[name] = f"{name}/{image}.npy"
            np.save(_new_file(out / entry[name]), value)
        elif isinstance(found := decoder.fields.get(name), Classes) and found.several:
            entry[name] = (np.flatnonzero(value) + found.first).tolist()
            entry["class_names"] = [found.names.get(id, str(id)) for id in entry[name]]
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

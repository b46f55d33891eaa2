"""COCO's average precision, as pycocotools computes it."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat

import feedline
from feedline_plugins.formats.skeleton import SKELETONS

log = logging.getLogger("feedline")
Kind = Literal["boxes", "masks", "keypoints"]
Annotation = dict[str, Any]
_IOU_TYPES: dict[Kind, str] = {"boxes": "bbox", "masks": "segm", "keypoints": "keypoints"}
_PREFIXES = {"boxes": "", "masks": "mask_", "keypoints": "keypoint_"}


class _Row(NamedTuple):
    image: tuple[int, int]
    size: tuple[int, ...]
    truth: list[Annotation]
    found: dict[Kind, list[Annotation]]


@dataclass(frozen=True)
class Coco(feedline.Metric):
    """COCO's average precision and recall, from 0 to 1. It needs the extra `coco`.

    Boxes give `AP`, `AP50`, `AP75`, `AP_small`, `AP_medium`, `AP_large`, `AR1`, `AR10` and `AR100`. Figures of masks
    start with `mask_`, and those of keypoints with `keypoint_`. A size that no object has gives -1. It heeds `is_crowd`
    and `area`; an object without an area has that of its mask, or else of its box.
    """

    kinds: tuple[Kind, ...] = ()
    """What to score. Unset: all that the model predicts."""
    sigmas: tuple[PositiveFloat, ...] = ()
    """For each keypoint, its spread as a share of the object's size. Unset: COCO's, for its own 17 keypoints."""
    classes: bool = True
    """False scores all objects as one class, for a model that predicts no `classes`."""
    max_detections: Annotated[int, Field(gt=10)] | None = None
    """The most objects of one class that are scored in an image. `AR100` then has this number in its name. Unset:
    COCO's 100, and 20 for keypoints."""
    has_coco_parts: bool = feedline.derived(False)

    extra_labels = ("is_crowd", "area")

    def prepare(self, data: feedline.Survey) -> Self:
        if not importlib.util.find_spec("pycocotools"):
            raise feedline.ConfigError('needs pycocotools. Install it with: pip install "feedline[coco]"')
        if data.field("boxes", feedline.Boxes).axes != ("instances",):
            raise feedline.ConfigError("needs records with a list of boxes.")
        data.field("classes", feedline.Classes)
        for kind in self.kinds:
            _require_labels(kind, data.fields)
        if "keypoints" not in data.fields:
            return self
        points = data.field("keypoints", feedline.Keypoints)
        if len(self.sigmas) not in (0, count := points.value.shape[-2]):
            raise feedline.ConfigError(f"has {len(self.sigmas)} values for {count} keypoints.", "sigmas")
        prepared = replace(self, has_coco_parts=points.names == SKELETONS["coco"].names)
        if "keypoints" in self.kinds:
            prepared._require_sigmas()
        return prepared

    def __call__(self, predictions: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray]) -> _Row:
        kinds = self.kinds or tuple(kind for kind in _IOU_TYPES if kind in predictions) or ("boxes",)
        for kind in kinds:
            _require_labels(kind, labels)
        self._require_names(predictions, labels, listed=not all(_is_one(kind, predictions[kind]) for kind in kinds))
        found = {kind: _detections(kind, predictions, self.classes) for kind in kinds}
        truth = _truth(labels, kinds, with_classes=self.classes and "classes" in predictions)
        return _Row((int(labels["record"]), int(labels["part"])), tuple(labels["source_size"].tolist()), truth, found)

    def result(self, rows: Sequence[_Row]) -> dict[str, float]:
        figures: dict[str, float] = {}
        for kind in rows[0].found:
            with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
                figures |= {_PREFIXES[kind] + name: value for name, value in self._figures(kind, rows).items()}
        return figures

    def _figures(self, kind: Kind, rows: Sequence[_Row]) -> dict[str, float]:
        from pycocotools.cocoeval import COCOeval

        images = {row.image: row for row in rows}  # a record may give a row for each of its instances
        ids = {image: id for id, image in enumerate(images, 1)}
        truth = [{**each, "image_id": ids[image]} for image, row in images.items() for each in row.truth]
        found = [{**each, "image_id": ids[row.image]} for row in rows for each in row.found[kind]]
        listed = [{"id": ids[image], "height": row.size[0], "width": row.size[1]} for image, row in images.items()]
        judge = COCOeval(_dataset(listed, truth), _dataset(listed, found), _IOU_TYPES[kind])
        if kind == "keypoints":
            self._require_sigmas()
            judge.params.kpt_oks_sigmas = np.array(self.sigmas or judge.params.kpt_oks_sigmas)
        most = judge.params.maxDets[-1] = self.max_detections or judge.params.maxDets[-1]
        crowded = max(Counter((each["image_id"], each["category_id"]) for each in truth).values(), default=0)
        if crowded > most:
            log.warning(
                f"An image has {crowded} objects of one class, but `coco` scores only the {most} most confident. "
                "Raise its option `max_detections`, and that of the target."
            )
        judge.evaluate()
        judge.accumulate()
        # Its own summary takes the limit to be 100. The axes are threshold, [recall,] class, size and limit.
        precision, recall = judge.eval["precision"][..., -1], judge.eval["recall"][:, :, 0]
        parts = {"AP": precision[..., 0], "AP50": precision[0, ..., 0], "AP75": precision[5, ..., 0]}
        parts |= {f"AP_{size}": precision[..., at] for at, size in enumerate(judge.params.areaRngLbl) if at}
        limits = [""] if kind == "keypoints" else judge.params.maxDets
        parts |= {f"AR{limit}": recall[..., at] for at, limit in enumerate(limits)}
        return {name: float(each[each > -1].mean()) if (each > -1).any() else -1.0 for name, each in parts.items()}

    def _require_names(self, predictions: Mapping[str, np.ndarray], labels: Mapping[str, Any], listed: bool) -> None:
        """A crop of one instance needs no class, and labels that stand in for predictions have no scores."""
        others = {name: value for name, value in predictions.items() if name not in labels}
        ids = [name for name in others if re.search("label|class|categor", name)]
        if self.classes and "classes" not in predictions and (listed or ids):
            raise feedline.ConfigError(
                f"needs the prediction 'classes', but there are only: {', '.join(predictions)}. Rename "
                f"{repr(ids[0]) if ids else 'the class ids'}, or set `classes: false` to score all as one class."
            )
        for name, value in () if "scores" in predictions else others.items():
            if re.search("score|conf|prob", name) or (listed and value.ndim == 1 and value.dtype.kind == "f"):
                raise feedline.ConfigError(f"needs the prediction 'scores', but gets {name!r}. Rename it.")

    def _require_sigmas(self) -> None:
        if not (self.sigmas or self.has_coco_parts):
            raise feedline.ConfigError(
                "must be set, with a value for each keypoint, as these are not COCO's.", "sigmas"
            )


def _require_labels(kind: Kind, labels: Mapping[str, Any]) -> None:
    if kind not in labels:
        remedy = "`format.load=[masks]`" if kind == "masks" else "`format.keypoints=true`"
        raise feedline.ConfigError(f"scores {kind}, but the format reads none. Read them, as with {remedy}.")


def _dataset(images: list[dict[str, int]], annotations: list[Annotation]) -> Any:
    from pycocotools.coco import COCO

    dataset = COCO()
    dataset.dataset = {
        "images": images,
        "annotations": [{**each, "id": id} for id, each in enumerate(annotations, 1)],
        "categories": [{"id": id} for id in sorted({each["category_id"] for each in annotations})],
    }
    dataset.createIndex()
    return dataset


def _truth(labels: Mapping[str, np.ndarray], kinds: Sequence[Kind], with_classes: bool) -> list[Annotation]:
    objects = []
    for n, box in enumerate(labels["boxes"]):
        each = _box(box) | {"category_id": int(labels["classes"][n]) if with_classes else 1}
        each["iscrowd"] = int(labels["is_crowd"][n]) if "is_crowd" in labels else 0
        if "masks" in kinds:
            each |= _mask(labels["masks"][n])
        if "keypoints" in kinds:
            visibility = labels["keypoints_visibility"][n]
            each["keypoints"] = np.column_stack([labels["keypoints"][n], visibility]).ravel().tolist()
            each["num_keypoints"] = int(np.count_nonzero(visibility))
        if "area" in labels and labels["area"][n] > 0:
            each["area"] = float(labels["area"][n])
        objects.append(each)
    return objects


def _is_one(kind: Kind, shapes: np.ndarray) -> bool:
    """Whether the row is one instance, and no list of them."""
    return shapes.ndim == (1 if kind == "boxes" else 2)


def _detections(kind: Kind, predictions: Mapping[str, np.ndarray], with_classes: bool) -> list[Annotation]:
    shapes = predictions[kind]
    if _is_one(kind, shapes):  # its score is the mean of its parts'
        shapes, scores = shapes[None], np.array([np.mean(predictions.get("scores", 1.0))])
    else:
        scores = predictions.get("scores", np.ones(len(shapes)))
    classes = np.reshape(predictions.get("classes", np.ones(len(shapes))), -1)
    if not scores.shape == classes.shape == shapes.shape[:1]:
        problem = f"needs a class and a score for each of the {len(shapes)} {kind} of a row"
        raise feedline.ConfigError(f"{problem}, but `classes` is {classes.shape} and `scores` {scores.shape}.")
    describe = {"boxes": _box, "masks": _mask, "keypoints": _points}[kind]
    return [
        describe(shape) | {"category_id": int(id) if with_classes else 1, "score": float(score)}
        for shape, id, score in zip(shapes, classes, scores, strict=True)
        if id >= 0 and np.isfinite(score) and np.isfinite(shape).all()  # keras-hub pads with the class -1
    ]


def _box(box: np.ndarray) -> Annotation:
    left, top, right, bottom = box.tolist()
    return {"bbox": [left, top, right - left, bottom - top], "area": (right - left) * (bottom - top)}


def _mask(mask: np.ndarray) -> Annotation:
    from pycocotools.mask import encode

    return {"segmentation": encode(np.asfortranarray(mask > 0, np.uint8)), "area": int(np.count_nonzero(mask))}


def _points(points: np.ndarray) -> Annotation:
    flat = np.column_stack([points, np.ones(len(points))]).ravel().tolist()
    return {"keypoints": flat, "area": float(np.ptp(points, axis=0).prod())}

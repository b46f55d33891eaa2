"""Whether labels stay with the pixels that they describe. The kit and the matrix both ask."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.base.rng import Rng
from feedline.errors import ConfigError
from feedline.example.example import Example
from feedline.example.planar import Boxes, Planar
from feedline.geometry.transform import Transform
from feedline.plugin.kinds import Augmentation
from feedline.testing import marker

_REMEDY = "Move pixels with `example.warp`, which takes all labels along."
_SHIFT = 7, 19  # two amounts, so that a kind's x and y can be told apart
_ROUNDING = 1.5  # pixels by which conventions for coordinates may differ


def require(ok: Any, problem: str) -> None:
    if not ok:
        raise AssertionError(problem)


def require_step_moves_all(step: Augmentation, examples: Iterable[Example], enough: int, labels: bool = True) -> None:
    """Run the step on marked examples, with other draws for each, until it has kept `enough` of their pictures.

    Without `labels`, pixels may go anywhere on the canvas.
    """
    step, kept = replace(step, p=1, epochs=None, only=None), 0
    for draw, example in enumerate(examples):
        kept += _judge(step, example.settle().render(), draw, labels)
        if kept == enough:
            break
    require(kept, "it throws the whole picture off the canvas, in every row that was tried. Check its matrix and size.")


def _judge(step: Augmentation, example: Example, draw: int, labels: bool) -> bool:
    """False if nothing of the picture is left."""

    def run(inverse: bool) -> tuple[Example, Example]:
        row = replace(example.row, partner=lambda *_: marker.marked(example, probes, own=False))
        given = replace(marker.marked(example, probes, inverse=inverse), row=row)
        return given, step.apply(given, Rng(row=(draw, 0) if row.training else None)).settle()

    # A step may refuse a kind of field, or count on the data's own skeleton.
    probes = [marker.keypoints_name(example), marker.FOREIGN]
    while True:
        try:
            given, made = run(inverse=False)
            made = made.render()
            break
        except Exception:
            if not probes:
                raise
            probes.pop()
    name, boxes = marker.photo(made), marker.instance_boxes(example)
    if name is None or not labels:
        return marker.SPOTS not in made or bool(made[marker.SPOTS].numpy().any())
    require(marker.MASK in made and marker.SPOTS in made, "it drops a mask that it does not know. Use `example.set`.")
    shown = marker.difference(made[name], run(inverse=True)[1][name])
    if marker.is_solid(shown):  # else it was cut off or painted over
        share = marker.share_in_mask(shown, made[marker.MASK].numpy())
        require(share > 0.95, f"only {share:.0%} of an object's pixels lie under its mask. {_REMEDY}")
        # The marker fills its box, so it may reach out of one that a kind draws around some other shape.
        if boxes and boxes in made and marker.OWNER in made and type(made.fields[boxes]).resolve is Boxes.resolve:
            owned = np.reshape(made[boxes], (-1, 4))[np.ravel(made[marker.OWNER]) == 1]
            if len(owned):
                # A step may jitter, tighten or repeat boxes.
                share = marker.share_in_boxes(shown, owned)
                require(share > 0.6, f"only {share:.0%} of an object's pixels lie in its box in {boxes!r}. {_REMEDY}")
    require_none_left_behind(given, made)
    for probe in filter(made.__contains__, probes):
        _require_on_spots(probe, given, made)
    require_kinds_follow([made], known=set(map(type, given.fields.values())))
    return bool(made[marker.SPOTS].numpy().any())


def require_none_left_behind(given: Example, made: Example) -> None:
    """No field of any kind may be just as it was, if the step's own warp would have changed it."""
    if made.canvas is given.canvas:
        return
    warp = given.canvas.transform.inverse().then(made.canvas.transform)
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.float32) * np.array(given.extent[::-1])
    if np.abs(warp.apply(corners) - corners).max() <= marker.SLACK:
        return
    for name, now in _on_canvas(made).items():
        if isinstance(was := given.fields.get(name), Planar) and _among(now, was, 0):
            with suppress(ConfigError):
                due = was.warp(warp).resolve(replace(given, views=made.views))
                require(_among(now, due, 0.5), f"the picture moves, but {_called(name)} stays behind. {_REMEDY}")


def _among(some: Planar, others: Planar, tolerance: float) -> bool:
    """Whether each entry of one field is an entry of the other. A step may have dropped or reordered them."""
    ours, theirs = (each.value.numpy() if each.axes else each.value.numpy()[None] for each in (some, others))
    if ours.shape[1:] != theirs.shape[1:] or ours.dtype.kind not in "iuf":
        return False
    return all(
        any(np.abs(entry - other.astype(np.float32)).max(initial=0) <= tolerance for other in theirs) for entry in ours
    )


def _require_on_spots(name: str, given: Example, made: Example) -> None:
    """This also judges a step that moves pixels and masks by hand."""
    spots, sided = marker.spots_of(made), name != marker.FOREIGN
    before, after = (each[name].numpy().reshape(-1, 3, 2 + sided) for each in (given, made))
    if not (all(map(len, spots)) and len(before)):
        return
    mirrored = _winding([spot.mean(0) for spot in spots]) < 0
    places = [spots[number] for number in ((1, 0, 2) if sided and mirrored else (0, 1, 2))]

    def distance(points: np.ndarray, spots: Sequence[np.ndarray]) -> float:
        return max(np.linalg.norm(spot - point[:2], axis=1).min() for point, spot in zip(points, spots, strict=True))

    if (moved := distance(before[0], spots)) <= marker.SLACK:
        return  # so that a step may add noise to points
    for points in (each for each in after if not sided or each[:, 2].all()):
        unswapped = sided and mirrored and _winding(points[:, :2]) < 0 and distance(points, spots) <= marker.SLACK
        problem = "it mirrors the picture, but left and right keypoints are not swapped. Leave that to `example.warp`."
        require(not unswapped, problem)
        near = distance(points, places) <= 2 * marker.SLACK + moved / 3
        require(near, f"the picture moves, but {_called(name)} does not follow it. {_REMEDY}")


def require_kinds_follow(examples: Sequence[Example], known: Collection[type] = ()) -> int:
    """Warp and flip the fields of all but the `known` kinds. Returns how many there were to judge."""
    follows: dict[str, bool] = {}
    for each in examples:
        for example in (replace(each, view=view) for view in each.views):
            for name, found in _on_canvas(example).items():
                if type(found) not in known and _has_a_place(found):
                    follows[name] = _follows(name, example) or follows.get(name, False)
    for name, moves in follows.items():
        require(moves, f"{name!r} stays behind when its picture is warped. Apply the transform in its kind's `placed`.")
    return len(follows)


def _has_a_place(found: Planar) -> bool:
    """Not so an empty field, or a kind that only has a left and a right. The engine itself moves its rasters."""
    kind, value = type(found), np.asarray(found.value)
    only_sides = kind.mirror is not Planar.mirror and (kind.warp is not Planar.warp or value.dtype.kind != "f")
    return not (found.waits or only_sides) and value.dtype.kind in "iuf" and bool(value.any())


def _follows(name: str, example: Example) -> bool:
    """Whether warps change the field, or are refused."""
    (height, width), found = map(int, example.size), example.field(name, Planar)

    def after(matrix: Any, size: tuple[int, int] = (height, width), of: Planar = found) -> Planar:
        step = Transform.of(matrix)
        views = {**example.views, example.view: example.canvas.warp(step, size, True)}
        return of.warp(step).resolve(replace(example, views=views))

    try:
        still, flipped = after(np.eye(3)), after([[-1, 0, width], [0, 1, 0]])
        shifted = after([[1, 0, _SHIFT[0]], [0, 1, _SHIFT[1]]], (height + _SHIFT[1], width + _SHIFT[0]))
        doubled = after([[2, 0, 0], [0, 2, 0]], (2 * height, 2 * width))
        if all(np.array_equal(still.value, each.value) for each in (flipped, shifted, doubled)):
            turned = after([[0, 2, 0], [-1, 0, width]], (width // 2 + 1, height // 2 + 1))
            return not np.array_equal(still.value, turned.value)
        _require_extent_kept(name, still, after(np.eye(3), of=still), doubled)
    except ConfigError:
        return True
    _require_places_move(name, width, *map(_numbers, (still, flipped, shifted, doubled)))
    return True


def _require_places_move(
    name: str, width: int, still: np.ndarray, flipped: np.ndarray, shifted: np.ndarray, doubled: np.ndarray
) -> None:
    """Numbers that a shift shows to be places must move as places."""
    if {flipped.shape, shifted.shape, doubled.shape} != {still.shape}:
        return
    xs, ys, rest = (np.isclose(shifted - still, amount, 0, 1e-2) for amount in (*_SHIFT, 0))
    if (xs | ys | rest).all() and xs.any() and ys.any():
        problem = (
            f"{name!r} follows a shift of its picture, but not {{}}. Use `transform.apply` in its kind's `placed`."
        )
        require(np.allclose(doubled[~rest], 2 * still[~rest], 0, _ROUNDING), problem.format("a change of scale"))
        if np.allclose(doubled[rest], still[rest]):  # else it has a width, and x may be the left or right side
            require(
                np.allclose(np.sort(flipped[xs]), np.sort(width - still[xs]), 0, _ROUNDING), problem.format("a flip")
            )


def _require_extent_kept(name: str, unmoved: Planar, again: Planar, doubled: Planar) -> None:
    """The first warp may cut or tidy a value. A second one that moves nothing must leave it as it is."""

    def alike(first: Planar, second: Planar, scale: int) -> bool:
        # An outline can be written in several ways, such as with its angle turned by half.
        ours, theirs = (each.bounds().numpy() if each.has_outline else _numbers(each) for each in (first, second))
        return ours.shape != theirs.shape or np.allclose(scale * ours, theirs, 0, _ROUNDING, equal_nan=True)

    remedy = "Check the lengths, and the order of x and y, in its kind's `placed`."
    require(alike(unmoved, again, 1), f"{name!r} changes under a warp that moves nothing. {remedy}")
    if unmoved.has_outline:
        require(alike(unmoved, doubled, 2), f"the outline of {name!r} does not grow with its picture. {remedy}")


def _numbers(found: Planar) -> np.ndarray:
    return np.asarray(found.value, np.float64)


def _on_canvas(example: Example) -> dict[str, Planar]:
    return {name: found for name, found in example.find(Planar).items() if found.view == example.view}


def _winding(points: Any) -> float:
    return float(np.linalg.det([points[1] - points[0], points[2] - points[0]]))


def _called(name: str) -> str:
    probes = {marker.FOREIGN: "a field of another package's kind", "kit_keypoints": "a field of keypoints"}
    return probes.get(name, repr(name))

"""Kinds that Feedline does not know."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pytest
import tensorflow as tf

import feedline
import feedline.testing
from field_support import flipped, read
from support import RENDERERS, changed, encoded, example, smooth_image

PICTURE = smooth_image(24, 40)


@dataclass(frozen=True, eq=False)
class Spots(feedline.Planar):
    stored = {"axis": "instances", "shape": (2,)}  # noqa: RUF012

    _: KW_ONLY
    radius: float = 1.0

    def placed(self, transform, view):
        return transform.apply(self.value)

    @classmethod
    def sample(cls, masks, classes, **options):
        return np.float32([np.argwhere(mask).mean(0)[::-1] + 0.5 for mask in masks])


@dataclass(frozen=True, eq=False)
class Heat(feedline.Raster):
    pass


@dataclass(frozen=True, eq=False)
class WarpsItself(feedline.Planar):
    def placed(self, transform, view):
        return tf.zeros(view.size)


def with_partner(field):
    def one(level):
        return example(
            row={"image_size": (24, 40)}, image=feedline.Image(np.full((24, 40, 3), level, np.uint8)), x=field(level)
        )

    own = one(50)
    return replace(own, row=replace(own.row, partner=lambda *_: one(200)))


def test_a_registered_kind_is_declared_by_name_with_checked_options(own_registry):
    feedline.register(Spots)
    record, image = {"image": encoded(PICTURE), "x": [3.0, 4, 10, 20]}, {"image": {"kind": "image"}}
    made = flipped(read(record, image | {"x": {"kind": "spots", "options": {"radius": 3}}}))
    assert made["x"].numpy().tolist() == [[37, 4], [30, 20]] and made.fields["x"].radius == 3
    for declared, message in [
        ({"kind": "spot"}, "fields.x.kind: .*Did you mean 'spots'"),
        ({"kind": "spots", "options": {"radios": 3}}, "fields.x.options.radios: .*Did you mean 'radius'"),
        ({"kind": "spots", "options": {"radius": "big"}}, "fields.x.options.radius: cannot be 'big'"),
        ({"kind": "spots", "channels": 2}, "fields.x.channels: needs the `kind`"),
    ]:
        with pytest.raises(feedline.ConfigError, match=message):
            read(record, image | {"x": declared})
    with pytest.raises(feedline.ConfigError, match="'boxes' is taken"):
        feedline.register(type("Boxes", (feedline.Planar,), {}))


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    ("hooks", "reason"),
    [
        ({"placed": lambda self, transform: self.value}, "TypeError: .*takes 2 positional"),
        ({"placed": feedline.Planar.placed}, "NotImplementedError"),
        ({"survivors": lambda self: len(None)}, r"TypeError: .* At .*test_own_kinds.py:\d+"),
        ({"survivors": lambda self: self.bounds()[:, 2] > 0, "corners": lambda self: len(None)}, "TypeError"),
        ({"survivors": lambda self: tf.constant([True]), "take": lambda self, axis: self}, "TypeError"),
        ({"mirror": lambda self: len(None)}, "TypeError"),
    ],
)
def test_a_bug_in_a_hook_names_the_field_and_its_kind(hooks, reason, traced):
    def settled():
        spots = type("Broken", (Spots,), hooks)([[3.0, 4]], ("instances",))
        example(image=feedline.Image(PICTURE), x=spots).warp([[-1, 0, 40], [0, 1, 0]]).settle().render()

    with pytest.raises(feedline.PluginError, match=f"^the kind Broken of the field 'x' has a bug: {reason}"):
        tf.function(settled, autograph=False)() if traced else settled()


@pytest.mark.parametrize("hook", ["concat", "hidden", "merge", "mixed"])
def test_a_bug_in_a_hook_of_a_mix_names_the_field(hook):
    base, axes = (feedline.Field, ()) if hook == "mixed" else (Spots, ("instances",))
    broken = type("Broken", (base,), {hook: None})
    start, other = (example(image=feedline.Image(PICTURE), x=broken([[3.0, 4]], axes)) for _ in range(2))
    with pytest.raises(feedline.PluginError, match=r"^the kind Broken of the field 'x' has a bug: TypeError"):
        start.when(tf.constant(True), lambda each: each.paste(other, np.ones((24, 40), bool)))


@pytest.mark.parametrize("hook", ["draw", "from_outputs", "stand_in"])
def test_a_bug_in_a_hook_of_the_way_back_names_the_field(hook, own_registry):
    feedline.register(type("Broken", (Spots,), {hook: None}))
    fields = {"image": {"kind": "image"}, "x": {"kind": "broken", "axis": "instances", "shape": [2]}}
    config = {"format": {"name": "example", "fields": fields}, "padding": {"name": "fit"}, "mode": "eval"}
    pipe = feedline.Pipeline(config | {"batch_size": 1}, source=[{"image": PICTURE, "x": [3.0, 4]}])
    with pytest.raises(feedline.PluginError, match="the kind Broken of the field 'x' has a bug: TypeError"):
        pipe.preprocess([PICTURE]) if hook == "stand_in" else pipe.draw(*next(iter(pipe.dataset())))


@pytest.mark.parametrize("step", [{"mosaic": {}}, {"cutmix": {}}, {"mixup": {"alpha": 32}}])
def test_a_third_partys_raster_is_mixed_or_refused(step):
    made = changed(with_partner(lambda level: Heat(np.full((24, 40), level * 100, np.uint16))), step)
    assert made["x"].numpy().max() > 5000
    np.testing.assert_allclose(made["x"].numpy() / 100, made["image"][..., 0], atol=0.51)
    with pytest.raises(feedline.ConfigError, match=r"the field 'x' \(WarpsItself\).*feedline.Raster"):
        changed(with_partner(lambda level: WarpsItself(np.full((24, 40), level, np.float32))), step)


@pytest.mark.parametrize("renderer", RENDERERS)
def test_a_remap_moves_each_kind_through_its_points(renderer):
    def wave(sign):
        return lambda points: points + sign * tf.round(3 * tf.sin(tf.floor(points[:, 1:]) / 4)) * [1.0, 0.0]

    shifts = np.round(3 * np.sin(np.arange(24) / 4)).astype(int)
    fields = {"image": feedline.Image(PICTURE), "spots": Spots([[10.0, 6.5], [39, 6.5]], ("instances",))}
    start = example(renderer, {"fill": (1, 2, 3)}, boxes=feedline.Boxes([[8.0, 0, 12, 23], [38, 5, 40, 8]]), **fields)
    made = start.remap(wave(1), wave(-1))
    padded = np.full((24, 46, 3), (1, 2, 3), np.uint8)
    padded[:, 3:43] = PICTURE
    np.testing.assert_array_equal(
        made["image"], [row[3 - shift : 43 - shift] for row, shift in zip(padded, shifts, strict=True)]
    )
    assert made["spots"].numpy().tolist() == [[13, 6.5]] and made["boxes"].numpy().tolist() == [[5, 0, 15, 23]]
    assert made.counts["dropped_instances"] == 1
    with pytest.raises(feedline.ConfigError, match="cannot be mapped back"):
        feedline.boxes_to_source(made["boxes"][None], flipped(made).canvas.from_source()[None])
    spared = start.when(tf.constant(False), lambda each: each.remap(wave(1), wave(-1)))
    np.testing.assert_array_equal(spared.canvas.from_source(), np.eye(3))
    with pytest.raises(feedline.ConfigError, match=r"the field 'camera'.*needs a matrix"):
        start.set(camera=feedline.Camera(np.eye(3, 4, dtype=np.float32))).remap(wave(1), wave(-1))


@pytest.mark.slow
def test_the_matrix_tries_each_step_on_each_kind(own_registry):
    @dataclass(frozen=True)
    class HalfAndHalf(feedline.Augmentation):
        """It joins the picture and the masks, and forgets all other rasters."""

        def __call__(self, example, rng):
            other, width = example.partner(rng), example.size[1]
            other = other.warp(
                [[width / other.extent[1], 0, 0], [0, example.extent[0] / other.extent[0], 0]], example.size
            )
            joined = example.combine([other], lambda each: tf.concat([each[0][:, :8], each[1][:, 8:]], 1))
            return joined.set(**{name: example[name] for name in example.find(Heat)})

    for each in HalfAndHalf, Heat, Spots:
        feedline.register(each)
    chosen = {"augmentations": ["mixup", "half_and_half"], "fields": ["heat", "spots", "flow"]}
    cases = feedline.testing.cases("detection", targets=[], paddings=[], **chosen)
    results = [result for case in cases if case.fields for result in case.run()]
    verdicts = {(result.case.placements[0].name, *result.case.fields): result.verdict for result in results}
    assert len(verdicts) == 6
    assert {pair: verdict for pair, verdict in verdicts.items() if verdict != "passed"} == {
        ("mixup", "flow"): "refused",
        ("half_and_half", "heat"): "failed",
    }

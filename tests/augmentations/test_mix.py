"""Steps that mix rows, hold other steps or change labels."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.plugin.build import build_chain
from feedline_plugins.augmentations.mixes.copy_paste import CopyPaste
from feedline_plugins.augmentations.mixes.mix import Cutmix, Mixup, Mosaic
from support import detection, example, rows, small, write_records


def chain(steps):
    return build_chain(feedline.Augmentation, steps)


def applied(start, steps):
    (step,) = chain(steps).values()
    return step.apply(start, feedline.Rng(0))


def plain(level, id, **row):
    """A picture of one grey, whose class is stated for the row and for every pixel."""
    image, ids = np.full((40, 60, 3), level, np.uint8), np.full((40, 60), id, np.uint8)
    return example(row=row, image=feedline.Image(image), classes=feedline.Classes(id), ids=feedline.Masks(ids, ()))


@pytest.mark.parametrize("kind", [Mixup, Cutmix, Mosaic])
def test_soft_labels_are_each_pictures_share(kind):
    step = kind(
        class_counts={"classes": 3}, **({"size": (40, 60), "scale": (1, 1)} if kind is Mosaic else {"alpha": 2})
    )
    start = plain(0, 1, partner=lambda *_: plain(200, 3))
    for seed in range(3):
        end = step.apply(start, feedline.Rng(seed))
        share = end["image"].numpy().mean() / 200
        assert 0 < share < 1
        np.testing.assert_allclose(end["classes"], [1 - share, 0, share], atol=0.003)
        np.testing.assert_array_equal(end["ids"], np.where(end["image"][..., 0] > 100, 3, 1))
    assert step.apply(start, feedline.Rng(row=None))["classes"].numpy().tolist() == [1, 0, 0]


def tagged(level, **more):
    """A picture of one grey with one object. Its vector of labels says whether it is dark or bright."""
    mask = np.zeros((1, 40, 60), np.uint8)
    mask[:, 5:25, 10:40] = 1
    fields = {"y": np.float32([level == 0, level != 0]), "masks": feedline.Masks(mask), "id": feedline.Text(str(level))}
    number = feedline.Field(level, bookkeeping=True)
    start = example(image=feedline.Image(np.full((40, 60, 3), level, np.uint8))).set(**fields, number=number, **more)
    theirs = {name: replace(field) for name, field in more.items()}  # the same object would be one picture shown twice
    return replace(start, row=replace(start.row, partner=lambda *_: tagged(200, **theirs)))


def left_third(planes):
    return tf.concat([planes[0][:, :20], planes[1][:, 20:]], 1)


MIXES = {
    "mixup": Mixup(alpha=2),
    "cutmix": Cutmix(alpha=2),
    "mosaic": Mosaic(size=(40, 60), scale=(1, 1)),
    "copy_paste": CopyPaste(chance=1),
    "blend": lambda each, rng: each.blend(each.partner(rng), 0.7),
    "paste": lambda each, rng: each.paste(each.partner(rng), np.indices((40, 60))[0] < 10),
    "combine": lambda each, rng: each.combine([each.partner(rng)], left_third),
}


@pytest.mark.parametrize("mix", MIXES)
def test_a_vector_of_labels_is_blended_by_the_share(mix):
    end = MIXES[mix](tagged(0, classes=feedline.Classes(1, count=2)), feedline.Rng(1))
    share = end["image"].numpy().mean() / 200
    assert 0 < share < 1 and (end["id"], end["number"]) == ("0", 0)
    np.testing.assert_allclose(end["y"], [1 - share, share], atol=0.003)
    np.testing.assert_allclose(end["classes"], [1, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("field", "problem"),
    [
        (feedline.Field([0, 1]), "dtype: float32"),
        (feedline.Field(3), "kind: classes"),
        (feedline.Classes([1, 2], ("tags",)), "on the axis 'tags'"),
        (feedline.Classes(1), "number of classes"),
        (feedline.Waveform([0.5], role="label"), "its kind does not say"),
    ],
)
def test_a_label_that_cannot_be_blended_is_refused_by_name(field, problem):
    for mix in MIXES.values():
        with pytest.raises(feedline.ConfigError, match=f"the field 'z' .*{problem}"):
            mix(tagged(0, z=field), feedline.Rng(1))


def test_finished_pixels_need_their_shares_and_a_doubled_picture_keeps_its_labels():
    start, other = tagged(0), tagged(200)
    with pytest.raises(feedline.ConfigError, match=r"the field 'y' .*`shares`"):
        start.combine([other], start["image"])
    assert start.combine([other], start["image"], shares=lambda: [0.25, 0.75])["y"].numpy().tolist() == [0.25, 0.75]
    assert applied(start.set(z=3), {"self_concat": {"p": 1}})["z"] == 3


def test_a_mix_leaves_the_flags_of_a_single_instance_and_blends_its_quantities():
    def single(level):
        each = {"is_crowd": [level], "age": [float(level)]}
        start = tagged(level, **{name: feedline.Field(value, ("instances",)) for name, value in each.items()})
        return applied(start, {"per_instance": {}})

    end = single(0).blend(single(200), 0.75)
    assert (end["is_crowd"], end["age"]) == (0, 50)


def test_cutmix_clears_what_lies_under_the_patch():
    def whole(level, **row):
        grid = np.float32([[(x + 0.5, y + 0.5, 2) for y in range(40) for x in range(60)]])
        labels = {"masks": feedline.Masks(np.ones((1, 40, 60), np.uint8)), "points": feedline.Keypoints(grid)}
        return plain(level, 1, **row).without("classes").set(boxes=feedline.Boxes([[0.0, 0, 60, 40]]), **labels)

    end = applied(whole(0, partner=lambda *_: whole(200)), {"cutmix": {"min_visible": 0, "alpha": 5}})
    patch = end["image"].numpy()[..., 0] > 0
    np.testing.assert_array_equal(end["masks"], [~patch, patch])
    np.testing.assert_array_equal(end["points"].numpy()[..., 2].reshape(2, 40, 60) > 0, [~patch, patch])
    y, x = np.nonzero(patch)
    np.testing.assert_allclose(end["boxes"], [[0, 0, 60, 40], [x.min(), y.min(), x.max() + 1, y.max() + 1]])


@pytest.mark.slow
def test_a_mosaic_keeps_classes_on_their_pictures_resumes_exactly_and_ends_with_its_epochs(tmp_path):
    records = [detection([[0, 0, 90, 60]], [n], np.full((60, 90, 3), 20 * n, np.uint8)) for n in range(1, 9)]
    steps = [
        "~augment.flip",
        "~augment.scale_jitter",
        "augment.mosaic={epochs:[0,1],min_visible:0}",
        "augment.resize={}",
    ]
    pipe = small(write_records(tmp_path / "a", records), *steps, "padding.max_instances=4", "finish=device")
    found = rows(pipe, 4)
    assert found["num_instances"].tolist() == [4] * 8 + [1] * 8
    assert len(np.unique(found["classes"][:8, 1:])) > 4
    for image, boxes, classes in zip(found["image"], found["boxes"], found["classes"], strict=True):
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).astype(int)[classes > 0].T
        np.testing.assert_array_equal(image[y, x, 0], 20 * classes[classes > 0])
    np.testing.assert_array_equal(rows(pipe, 1, start_step=1)["image"], found["image"][4:8])


@pytest.mark.slow
def test_a_choice_of_mixup_or_cutmix_gives_soft_one_hot_labels():
    mix = "augment.one_of={p:0.6,steps:{mixup:{alpha:4},cutmix:{}}}"
    pipe = feedline.load("classification", [mix, "target.one_hot={}", "image_size=[24,32]", "data.demo_records=16"])
    found = rows(pipe, 1)
    np.testing.assert_allclose(found["classes"].sum(1), 1, atol=1e-5)
    np.testing.assert_array_equal(found["one_hot"], found["classes"])
    assert set((found["classes"] > 0).sum(1)) == {1, 2}


SHIFTS = {f"add{n}": {"name": "brightness", "factor": [1, 1], "shift": [n, n]} for n in (1, 2, 4)}


@pytest.mark.parametrize(
    ("steps", "levels"),
    [
        ({"one_of": {"steps": SHIFTS, "weights": {"add2": 0}}}, {1, 4}),
        ({"some_of": {"steps": SHIFTS, "count": 2}}, {3, 5, 6}),
        ({"some_of": {"steps": SHIFTS, "count": [0, 1]}}, {0, 1, 2, 4}),
        ({"sequence": {"steps": SHIFTS, "p": 0.5}}, {0, 7}),
    ],
)
def test_what_each_combinator_can_choose(steps, levels):
    (step,) = chain(steps).values()
    draw = tf.function(lambda row: step.apply(plain(0, 1), feedline.Rng(0, row))["image"][0, 0, 0], autograph=False)
    assert {int(draw(tf.constant([0, row], tf.int64))) for row in range(60)} == levels
    assert not step.apply(plain(0, 1), feedline.Rng(row=None))["image"].numpy().any()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"one_of": {"steps": {"hue": {"degres": 1}}}}, "one_of.steps.hue.degres"),
        ({"one_of": {"steps": {"hue": {}}, "weights": {"hua": 1}}}, "Did you mean 'hue'"),
        ({"some_of": {"steps": {"hue": {}}}}, "more than the 1 steps"),
        ({"sequence": {"steps": {"jitter_boxes": {}}}}, "steps.jitter_boxes: unknown field 'boxes'"),
        ({"filter_classes": {"drop": ["cat"]}}, "drop: unknown class 'cat'"),
        ({"zoom_out": {"scale": [0.5, 2]}}, "zoom_out.scale: must be at least 1"),
        ({"posterize": {"bits": [0, 9]}}, "between 1 and 8"),
    ],
)
def test_a_mistake_names_its_key(steps, message):
    with pytest.raises(feedline.ConfigError, match=message):
        applied(plain(0, 1), steps)


@pytest.mark.parametrize(
    ("steps", "classes", "places"),
    [
        ({"filter_classes": {"keep": ["cat", 3]}}, [1, 3, 1], [0, 2, 3]),
        ({"filter_classes": {"drop": [1]}}, [2, 3], [1, 2]),
        ({"filter_classes": {"drop": [1], "chance": 0}}, [1, 2, 3, 1], [0, 1, 2, 3]),
        ({"remap_classes": {"mapping": {"cat": 2, 2: 1, "3": 1}}}, [2, 1, 1, 2], [0, 1, 2, 3]),
        ({"drop_crowds": {}}, [1, 3, 1], [0, 2, 3]),
    ],
)
def test_label_steps(steps, classes, places):
    axes = ("instances",)
    ids = feedline.Classes([1, 2, 3, 1], axes, names={1: "cat", 2: "dog", 3: "fox"}, count=3)
    start = example(classes=ids, place=feedline.Field(np.arange(4), axes), is_crowd=feedline.Field([0, 1, 0, 0], axes))
    end = applied(start, steps)
    assert (end["classes"].numpy().tolist(), end["place"].numpy().tolist()) == (classes, places)
    if "remap_classes" in steps:
        assert (end.field("classes").names, end.field("classes").count) == ({1: "dog", 2: "cat"}, 2)

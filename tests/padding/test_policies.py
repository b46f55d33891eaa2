from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf

import feedline
import support
from feedline.adapters.runs.validation import both_pipelines
from feedline.engine.run.passes import LabelPass
from feedline_plugins.padding.fixed import Fixed
from feedline_plugins.padding.overflow import fitted

SIDES = [3, 9, 1, 7, 8]


def five():
    return support.example(
        boxes=feedline.Boxes(np.array([[0, 0, side, side] for side in SIDES], np.float32)),
        sides=feedline.Field(SIDES, ("instances",)),
        points=feedline.Field(np.arange(20), ("points",)),
        num_instances=feedline.Length(of="instances"),
    )


def counts(example, axis="instances"):
    return [int(example.counts[f"{verb}_{axis}"]) for verb in ("kept", "clipped", "padded")]


@pytest.mark.parametrize(("keep", "wanted"), [("first", [3, 9, 1]), ("largest", [9, 7, 8])])
def test_clipping_keeps_fields_aligned_and_clamps_the_count(keep, wanted):
    example = Fixed(max_instances=3, keep=keep)(five(), feedline.Rng())
    assert example["sides"].numpy().tolist() == example["boxes"][:, 2].numpy().tolist() == wanted
    assert int(example["num_instances"]) == 3 and counts(example) == [3, 2, 0]


def test_a_random_subset_is_in_order_repeatable_and_can_hold_any_entry():
    def subset(seed):
        example = Fixed(sizes={"points": 6}, keep={"points": "random"})(five(), feedline.Rng(seed))
        assert counts(example, "points") == [6, 14, 0]
        return example["points"].numpy().tolist()

    subsets = [subset(seed) for seed in range(25)]
    assert all(each == sorted(set(each)) for each in subsets) and subset(0) == subsets[0]
    assert set(np.ravel(subsets)) == set(range(20))


@pytest.mark.parametrize("keep", ["first", "largest", "random"])
@pytest.mark.parametrize("length", [0, 5])
def test_a_row_that_fits_is_only_padded(keep, length):
    example = Fixed(max_instances=7, keep=keep)(five().take("instances", np.arange(length)), feedline.Rng())
    assert example["sides"].numpy().tolist() == SIDES[:length] + [0] * (7 - length)
    assert counts(example) == [length, 0, 7 - length]


def test_overflow_can_be_a_fault():
    with pytest.raises(feedline.RecordError, match="it has 5 instances, but `padding` allows 4"):
        Fixed(max_instances=4, overflow="error")(five(), feedline.Rng())


@pytest.mark.parametrize(
    ("keep", "message"), [({"points": "largest"}, "needs boxes"), ({"point": "random"}, "Did you mean 'points'")]
)
def test_a_rule_that_cannot_apply_is_refused(keep, message):
    with pytest.raises(feedline.ConfigError, match=message):
        Fixed(sizes={"points": 6}, keep=keep)(five(), feedline.Rng())


def test_fit_takes_the_longest_row_and_the_largest_picture_rounded_up(tmp_path):
    pictures = [support.smooth_image(30, 53), support.smooth_image(41, 20)]
    records = [support.detection([[1, 1, 9, 9]] * n, pixels=p) for n, p in zip((0, 101), pictures, strict=True)]
    files = support.write_records(tmp_path / "a", records)
    options = [f"data.files={files}", "mode=eval", "batch_size=2", "~augment.scale_jitter", "~target.normalize"]
    rows = support.rows(feedline.load("detection", [*options, "padding=fit", "padding.multiple=4"]))
    assert rows["image"].shape == (2, 44, 56, 3) and rows["boxes"].shape == (2, 104, 4)
    assert rows["num_instances"].tolist() == [0, 101]
    assert not any(value.any() for name, value in rows.items() if name.startswith("count_clipped"))
    np.testing.assert_array_equal(rows["image"][0], np.pad(pictures[0], [(0, 14), (0, 3), (0, 0)]))


def test_fit_leaves_room_for_a_step_that_joins_rows(tmp_path, own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Quadruple(feedline.Augmentation):
        """Stands for a mosaic."""

        def __call__(self, example, rng):
            return example

        def examples_per_row(self):
            return 4

    files = support.write_records(tmp_path / "a", [support.detection([[30, 20, 60, 40]] * 3)] * 2)
    options = [f"data.files={files}", "image_size=[32,48]", "augment.quadruple={}", "padding=fit", "padding.multiple=1"]
    assert feedline.load("detection", options).element_spec[1]["boxes"].shape[1] == 12


def crowded(path, *counts):
    return support.write_records(path, [support.detection([[30, 20, 60, 40]] * n, source_id=f"id{n}") for n in counts])


def plain(data, padding="fixed", **keys):
    """Without steps or pictures, which makes it quick to build."""
    fields = {"ids": {"key": "image/object/class/label", "type": "int64", "axis": "instances"}}
    padding = feedline.compose("detection", [f"padding={padding}"]).padding
    config = {"data": data, "format": {"name": "example", "fields": fields}, "padding": padding, "batch_size": 2}
    return feedline.Pipeline(config | keys)


def room(pipe):
    return pipe.element_spec[1]["ids"].shape[1]


@dataclass(frozen=True)
class Twice(feedline.Augmentation):
    """Repeat the instances. It is a random step, which a pass over the labels does not see."""

    says_so: bool = False

    def __call__(self, example, rng):
        return example.take("instances", tf.tile(tf.range(example.length("instances")), [rng.integer(2, 3)]))

    def examples_per_row(self):
        return 2 if self.says_so else 1


def test_default_padding_keeps_all_of_150_objects_and_a_stated_size_clips(tmp_path):
    options = [f"data.files={crowded(tmp_path / 'a', 150, 0)}", "mode=eval", "batch_size=2", "image_size=[32,48]"]
    pipe, stated = (feedline.load("detection", [*options, *more]) for more in ([], ["padding.max_instances=100"]))
    for each, kept, clipped in (pipe, 150, 0), (stated, 100, 50):
        rows = support.rows(each)
        assert (rows["num_instances"].tolist(), rows["count_clipped_instances"].tolist()) == ([kept, 0], [clipped, 0])
    assert pipe.state(1) == stated.state(1)  # which is what a release stored


def test_the_default_size_is_one_for_both_sides_of_a_split_and_for_a_mix(tmp_path):
    (folder := tmp_path / "sides").mkdir()
    few, many = crowded(folder / "train-0.tfrecord", 3, 0), crowded(folder / "validation-0.tfrecord", 120)
    assert room(plain({"files": few})) == 100
    assert [room(plain({"files": str(folder)}, mode=mode)) for mode in ("train", "eval")] == [120, 120]
    assert room(plain({"mix": {"a": {"files": few}, "b": {"files": many}}})) == 120
    one = {"files": crowded(tmp_path / "a", *range(100, 110)), "validation_fraction": 0.5}
    assert [room(plain(one | {"split": side})) for side in ("train", "validation")] == [109, 109]


def test_the_default_size_is_measured_once_and_has_room_for_joined_rows(tmp_path, own_registry, monkeypatch):
    feedline.register(Twice)
    data, steps = {"files": crowded(tmp_path / "a", 70, 1)}, {"twice": {"says_so": True}}
    assert sorted(support.rows(plain(data, augment=steps), 1)["count_kept_instances"]) == [2, 140]
    monkeypatch.delattr(LabelPass, "run")
    assert room(plain(data, augment=steps, mode="eval")) == 140


@pytest.mark.parametrize("padding", ["fixed", "fit", "kitti"])
def test_a_row_that_outgrows_a_size_from_the_data_ends_the_run_and_is_not_skipped(tmp_path, own_registry, padding):
    feedline.register(Twice)
    pipe = plain({"files": crowded(tmp_path / "a", 70, 1)}, padding, augment={"twice": {}}, on_bad_record="skip")
    assert room(pipe) == {"fixed": 100, "fit": 72, "kitti": 70}[padding]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"padding\.max_instances: must be set"):
        support.rows(pipe, 1)


def test_a_short_rows_bucket_has_room_for_the_longest_partner(tmp_path, own_registry):
    feedline.register(Twice)
    config = {"name": "buckets", "by": "instances", "multiple": 1}
    pipe = plain({"files": crowded(tmp_path / "a", 1, 2, 3, 4, 20)}, augment={"twice": {"says_so": True}})
    specs = feedline.Pipeline(pipe.config | {"padding": config}).element_specs
    assert [labels["ids"].shape[1] for _, labels in specs] == [22, 23, 24, 40]


def test_a_rigs_usual_sizes_resume_as_its_stated_ones_did(tmp_path):
    pipe = plain({"files": crowded(tmp_path / "a", 70, 1)}, "kitti")
    released = {"name": "sensors", "max_instances": 50, "max_points": 128500, "canvas": [512, 1382], "overflow": "clip"}
    state = feedline.Pipeline(pipe.config | {"padding": released}).state(1)
    stored = {key: value for key, value in state["fingerprint"].items() if key.startswith("padding")}
    assert stored == {"padding.name": "sensors", "padding.max_instances": 50, "padding.canvas": [512, 1382]}
    assert room(pipe.resume(state)) == 70


def test_fit_has_room_for_what_a_random_crop_keeps_and_evaluations_would_not(tmp_path, own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Crop(feedline.Augmentation):
        def __call__(self, example, rng):
            return example.keep("instances", rng.chance(0.99, [example.length("instances")]))

        def evaluate(self, example):
            return example.take("instances", tf.range(1))

    assert room(plain({"files": crowded(tmp_path / "a", 20, 1)}, "fit", augment={"crop": {}})) == 24


@pytest.mark.parametrize("padding", [{"name": "fit", "multiple": 1}, {"name": "sensors", "usual": {"points": 1}}])
def test_points_have_room_for_a_step_that_joins_rows(tmp_path, own_registry, padding):
    feedline.register(Twice)
    fields = {axis: {"type": "int64", "axis": axis} for axis in ("instances", "points")}
    files = support.write_records(tmp_path / "a", [{"instances": [1], "points": [0] * n} for n in (7, 3)])
    config = {"data": {"files": files}, "format": {"name": "example", "fields": fields}, "padding": padding}
    assert (
        feedline.Pipeline(config | {"augment": {"twice": {"says_so": True}}}).element_spec[1]["points"].shape[1] == 14
    )


@dataclass(frozen=True)
class Bright(feedline.Format):
    """An instance for each row of the picture, or with `by_pixels` for each of its values that is not 0."""

    by_pixels: bool = False

    def __call__(self, record):
        file = record.parse({"image": tf.io.FixedLenFeature([], tf.string)})["image"]
        count = (
            tf.math.count_nonzero(tf.io.decode_image(file)) if self.by_pixels else record.image(file, "image").size[0]
        )
        return feedline.Example({"ones": feedline.Field(tf.ones([count]), ("instances",))})


@pytest.mark.parametrize(("by_pixels", "wanted"), [(False, 120), (True, 720)])
def test_python_rows_are_sized_by_headers_unless_the_format_needs_pixels(own_registry, tmp_path, by_pixels, wanted):
    feedline.register(Bright)
    (tmp_path / "a.png").write_bytes(support.encoded(np.ones((120, 2, 3), np.uint8)))
    rows = [{"image": np.ones((5, 2, 3), np.uint8)}, {"image": tmp_path / "a.png"}]
    config = {"format": {"name": "bright", "by_pixels": by_pixels}, "padding": {"name": "fixed"}}
    assert feedline.Pipeline(config, source=rows).survey.sizes["instances"] == wanted


@pytest.mark.parametrize("counts", [(150, 3), (3, 150)])
def test_training_and_its_validation_files_get_one_size(tmp_path, counts):
    train, validation = (crowded(tmp_path / str(count), count) for count in counts)
    pipes = both_pipelines(plain({"files": train}).config, validation)
    assert [room(pipe) for pipe in pipes] == [150, 150]


def test_only_a_targets_stated_size_clips():
    with pytest.raises(feedline.RecordError, match=r"has 20 entries .* room for 8\. Raise its `most`"):
        fitted(five(), "points", None, 8, "most")
    assert counts(fitted(five(), "points", 8, 8, "most"), "points") == [8, 12, 0]
    assert counts(fitted(five(), "points", None, 20, "most"), "points") == [20, 0, 0]

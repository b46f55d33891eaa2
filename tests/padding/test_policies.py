from dataclasses import dataclass

import numpy as np
import pytest

import feedline
import support
from feedline_plugins.padding.fixed import Fixed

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

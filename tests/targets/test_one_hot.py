from dataclasses import replace

import numpy as np
import pytest

import feedline
import support
from detection_support import made
from feedline_plugins.targets.one_hot import OneHot


def test_smoothing_leaves_padding_at_zero_even_where_0_is_a_class():
    target = replace(OneHot(smoothing=0.3), ids=range(3))
    labels, _ = made(target, np.zeros((2, 4)), [0, 2])
    np.testing.assert_allclose(labels["one_hot"][0], [[0.8, 0.1, 0.1], [0.1, 0.1, 0.8], [0] * 3, [0] * 3], atol=1e-6)
    assert target.decode(labels)["classes"].tolist() == [[0, 2, 0, 0]]


def test_one_class_for_the_row_can_replace_its_id():
    target = replace(OneHot(into="classes"), ids=range(1, 5))
    example = target(support.example(classes=feedline.Classes(3)))
    _, labels = target.finish({}, {name: example[name][None] for name in example.fields})
    assert {name: value.numpy().tolist() for name, value in labels.items()} == {"classes": [[0, 0, 1, 0]]}
    assert target.decode(labels)["classes"].tolist() == [3]


def test_an_id_below_the_offset_is_a_fault_and_not_a_row_of_zeros():
    with pytest.raises(feedline.RecordError, match="the id 0 has no one-hot column"):
        made(replace(OneHot(), ids=range(1, 4)), np.zeros((2, 4)), [1, 0])


def test_columns_come_from_the_data_and_an_offset_of_0_adds_background(tmp_path):
    files = support.write_records(tmp_path / "a", support.numbered(3))
    second = "target.second={name:one_hot,into:with_background,offset:0}"
    rows = support.rows(support.small(files, "mode=eval", "target.one_hot={}", second))
    np.testing.assert_array_equal(rows["one_hot"][:, 0], np.eye(4, 3))
    np.testing.assert_array_equal(rows["with_background"][:, 0], np.eye(4, k=1))
    assert not rows["one_hot"][:, 1:].any() and not rows["with_background"][:, 1:].any()

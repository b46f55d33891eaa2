import itertools

import numpy as np
import pytest
import tensorflow as tf

import feedline


@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 1)])
def test_every_mix_of_padding_clipping_and_leaving_alone(shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    for sizes in itertools.product([None, 0, 2, 5], repeat=3):
        wanted = np.full([old if new is None else new for old, new in zip(shape, sizes, strict=True)], -1)
        both = tuple(map(slice, np.minimum(shape, wanted.shape)))
        wanted[both] = values[both]
        np.testing.assert_array_equal(feedline.pad_or_clip(values, sizes, -1).numpy(), wanted, strict=True)


def test_stated_sizes_are_static_in_a_graph_and_the_others_stay_as_they_are():
    fit = tf.function(lambda x, rows: feedline.pad_or_clip(x, [rows, 4, None]), autograph=False)
    traced = fit.get_concrete_function(tf.TensorSpec([None, None, None, 2]), tf.TensorSpec([], tf.int32))
    assert traced.structured_outputs.shape.as_list() == [None, 4, None, 2]
    assert traced(tf.ones([1, 6, 3, 2]), tf.constant(2)).numpy().sum((1, 2, 3)).tolist() == [24, 0]


def test_text_flags_and_six_axes():
    assert feedline.pad_or_clip(["a"], [2]).numpy().tolist() == [b"a", b""]
    assert feedline.pad_or_clip([True], [2]).numpy().tolist() == [True, False]
    assert feedline.pad_or_clip(np.ones([1] * 6), [2] * 6).numpy().sum() == 1


def test_more_sizes_than_axes_are_refused():
    with pytest.raises(ValueError, match="2 sizes"):
        feedline.pad_or_clip([1, 2], [2, 2])

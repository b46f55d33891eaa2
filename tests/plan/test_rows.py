"""What a plugin's `rows` may return."""

import pytest
import tensorflow as tf

import feedline
from support import detection, small, write_records


@pytest.mark.parametrize("count", [0.9, 1.9, -1, [1, 1], 2.0])
def test_only_a_whole_number_of_rows_is_taken(own_registry, tmp_path, count):
    @feedline.register
    class Repeat(feedline.Augmentation):
        def rows(self, example):
            return tf.constant(count)

        def __call__(self, example, rng):
            return example

    arguments = write_records(tmp_path / "a", [detection()]), "augment=null", "augment={repeat:{},resize:{}}"
    if count == 2:
        assert small(*arguments).rows == 2
    else:
        with pytest.raises(feedline.PluginError, match=r"augment\.repeat: `rows` must return one whole number"):
            small(*arguments)

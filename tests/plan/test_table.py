"""The table of rows is no part of any graph."""

import numpy as np
import tensorflow as tf

import feedline
from feedline.engine.plan.table import large_tensor
from support import NUMBER_FORMAT, proto, write_records


def test_a_graph_does_not_grow_with_the_number_of_records(tmp_path):
    def sizes(count):
        files = write_records(tmp_path / f"{count}.tfrecord", [proto({"number": 7})] * count)
        pipe = feedline.Pipeline({"data": {"files": files}, "format": NUMBER_FORMAT, "renderer": "graph"})
        variant = tf.data.experimental.to_variant(pipe.dataset())
        serialized = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1)
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            iterator = tf.compat.v1.data.make_initializable_iterator(pipe.dataset())
            session.run(iterator.initializer)
            assert session.run(iterator.get_next())[1]["number"].tolist() == [7] * 16
        return len(serialized.numpy()), graph.as_graph_def().ByteSize()

    assert all(abs(large - small) < 5000 for small, large in zip(sizes(2000), sizes(52_000), strict=True))


def test_a_cache_that_cannot_be_written_does_not_end_the_run(tmp_path, monkeypatch):
    (tmp_path / "tables").touch()
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path))
    table = large_tensor(lambda: [np.arange(2), np.arange(2, 6)], tf.int64, [3, 2], embedded=False)
    assert table.numpy().tolist() == [[0, 1], [2, 3], [4, 5]]

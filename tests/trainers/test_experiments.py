"""The experiments' pipelines. On TensorFlow 2.15 they run as an Estimator would run them, in a graph."""

import functools
from importlib import resources

import numpy as np
import pytest
import tensorflow as tf

import feedline

ALL = {file.name.removesuffix(".yaml") for file in (resources.files("feedline_conf") / "experiment").iterdir()}
# Others run nearly the same ops as these, or test_estimator.py trains them.
COVERED = {"audio_classification", "classification", "detection", "kitti", "mars_eval", "od_api", "pose"}
EXPERIMENTS = sorted(ALL - COVERED)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(tf, "estimator"), reason="this TensorFlow has no Estimators")
@pytest.mark.parametrize(
    ("experiment", "mode"),
    [*((each, "train") for each in EXPERIMENTS), *((each, "eval") for each in ("audio", "coco_pose", "detection"))],
)
def test_input_fn_in_a_graph_gives_the_eager_batch(experiment, mode):
    pipe = feedline.load(experiment, [f"mode={mode}", "batch_size=2", "data.demo_records=6"])
    expected = next(pipe.dataset().as_numpy_iterator())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        dataset = pipe.input_fn(mode)
        assert dataset.element_spec == pipe.element_spec
        batches = tf.compat.v1.data.make_initializable_iterator(dataset)
        session.run(batches.initializer)
        close = functools.partial(
            np.testing.assert_allclose, rtol=1e-5, atol=1e-4
        )  # a session fuses ops in its own way
        tf.nest.map_structure(close, session.run(batches.get_next()), expected)

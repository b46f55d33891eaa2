"""A GPU multiplies float32 matrices in TF32, which is too coarse for coordinates. So geometry never does that there."""

import numpy as np
import pytest
import tensorflow as tf

import feedline
import support
from feedline.pipeline import preprocessor_of
from feedline.results import way_back
from feedline.results.decoding import Decoder
from feedline.results.serving import serving_function

PRODUCTS = ("MatMul", "BatchMatMul", "Einsum", "Conv", "DepthwiseConv")
OTHERS = ("coco_pose", "centernet", "retinanet", "kitti_pillars", "od_api")


def products(function, *arguments):
    """For each product of float32 matrices in the traced function, whether it is pinned to the CPU."""
    graph = tf.function(function, autograph=False).get_concrete_function(*arguments).graph.as_graph_def()
    bodies = {each.signature.name: each.node_def for each in graph.library.function}

    def walk(nodes, pinned):
        for node in nodes:
            here = pinned or "CPU" in node.device
            if node.op.startswith(PRODUCTS) and tf.float32.as_datatype_enum in (a.type for a in node.attr.values()):
                yield here
            for called in (each for attr in node.attr.values() for each in (attr.func, *attr.list.func)):
                yield from walk(bodies.get(called.name, ()), here)

    return list(walk(graph.node, False))


def test_serving_pins_its_geometry_and_leaves_the_model_alone():
    pipe = feedline.load("oriented_detection", ["mode=eval", "image_size=[32,48]", "data.demo_records=2"])
    labels = pipe.finished_specs[0][1]

    def predict(features):
        one = tf.matmul([[1.0]], [[1.0]])[0, 0]
        return {name: one * tf.ones([1, *spec.shape[1:]]) for name, spec in labels.items() if "center" in name}

    serve = serving_function(preprocessor_of(pipe, portable=True), predict, Decoder(pipe._plan.datasets[0]))
    pinned = products(serve, tf.TensorSpec([None], tf.string))
    assert pinned.count(False) == 1 and pinned.count(True) > 3


def test_the_public_way_back_is_pinned():
    pinned = products(lambda: way_back._rows(tf.ones([2, 3, 4]), tf.eye(3, batch_shape=[2]), None))
    assert pinned and all(pinned)


@pytest.mark.parametrize(
    ("experiment", "overrides"),
    [
        ("mars_train", ["target.heatmaps.background=true"]),
        ("instance_masks", []),
        *(pytest.param(name, [], marks=pytest.mark.slow) for name in OTHERS),
    ],
)
def test_no_finish_or_decoder_multiplies_float32_matrices_on_a_gpu(experiment, overrides):
    pipe = feedline.load(experiment, [*overrides, "data.demo_records=2", "batch_size=1", "finish=device"])

    def there_and_back(batch):
        features, labels = pipe.finish(*batch)
        return features, labels, [target.decode(labels) for target in pipe.targets.values() if decodes(target)]

    def decodes(target):
        return type(target).decode is not feedline.Target.decode

    assert all(products(there_and_back, pipe.element_spec))


def test_eager_geometry_stays_on_the_cpu_beside_an_accelerator():
    with tf.device("CPU:1"):
        start = support.example(
            image=feedline.Image(np.zeros((20, 40, 3), np.uint8)),
            boxes=feedline.Boxes([[2.0, 3, 20, 10]]),
            camera=feedline.Camera(np.eye(3, 4, dtype=np.float32)),
        )
        end = start.warp([[1, 0.2, 0], [0, 1, 0]]).warp([[2, 0, 0], [0, 2, 0]]).move(np.eye(4))
        made = end.canvas.transform.matrix, end.fields["camera"].value, end.field("boxes").value
    assert all(tensor.device.endswith("CPU:0") for tensor in made)

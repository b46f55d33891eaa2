"""Running a detection target on one eager example."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

import feedline
import support

CANVAS = (90, 140)


def prepared(target):
    return replace(target, canvas=CANVAS, ids=range(1, 4))


def random_boxes(count, seed=0):
    """Boxes from 2 pixels to nearly the whole canvas, and their class ids."""
    random, extent = np.random.default_rng(seed), np.array(CANVAS[::-1])
    sizes = np.exp(random.uniform(np.log(2), np.log(60), (count, 1))) * random.uniform(0.7, 1.45, (count, 2))
    low = random.uniform(0, 1, (count, 2)) * (extent - sizes)
    return np.concatenate([low, low + sizes], 1).astype(np.float32), random.integers(1, 4, count)


def made(target, boxes, classes, **more):
    """The finished labels of a batch of one padded row, and the target's counts."""
    example = support.example(
        boxes=feedline.Boxes(np.array(boxes, np.float32).reshape(-1, 4)),
        classes=feedline.Classes(np.array(classes, np.int32), ("instances",)),
        **{name: v if isinstance(v, feedline.Field) else feedline.Field(v, ("instances",)) for name, v in more.items()},
    )
    example = target(replace(example, sizes={"instances": len(classes) + 2}))
    _, labels = target.finish({}, {name: example[name][None] for name in example.fields})
    return tf.nest.map_structure(np.asarray, labels), {name: int(count) for name, count in example.counts.items()}

"""Plugins with one fault each, for the tests of the kit and of the matrix."""

from dataclasses import dataclass, replace

import tensorflow as tf

import feedline
import support


def augmentation(function):
    @dataclass(frozen=True)
    class Broken(feedline.Augmentation):
        """Does what the function does."""

        def __call__(self, example, rng):
            return function(example)

    return Broken


def padding(function):
    @dataclass(frozen=True)
    class Broken(feedline.Padding):
        """Does what the function does."""

        def __call__(self, example, rng):
            return function(example.fit("instances", 4), rng)

    return Broken


def target(finish=None, call=None, decode=None):
    @dataclass(frozen=True)
    class Broken(feedline.Target):
        """Does what the functions do."""

        def __call__(self, example):
            return call(example) if call else example

        def finish(self, features, labels):
            return finish(features, labels) if finish else (features, labels)

    if decode:
        Broken.decode = staticmethod(decode)
    return Broken


def corners(place, outline=None):
    """A field of a third party's own kind, whose `placed` and `corners` are the functions."""

    @dataclass(frozen=True, eq=False)
    class Corners(feedline.Planar):
        def placed(self, transform, view):
            return place(self.value, transform)

        if outline:

            def corners(self):
                return outline(self.value)

    return Corners(tf.constant([[10.0, 8.0], [30.0, 20.0]]))


def format_with(place, outline=None):
    @dataclass(frozen=True)
    class Broken(feedline.Format):
        """A picture and its corners."""

        def __call__(self, record):
            image = record.parse({"image": tf.io.FixedLenFeature([], tf.string)})["image"]
            return feedline.Example({"image": record.image(image, "image"), "corners": corners(place, outline)})

        def samples(self, count, random):
            return [support.proto({"image": support.encoded(support.smooth_image(32, 48))})] * count

    return Broken


def flipped(example):
    return example.warp([[-1, 0, example.size[1]], [0, 1, 0]])


def leaving(chosen):
    """Flips all fields but the chosen ones."""
    return lambda example: flipped(example).set(**{n: f for n, f in example.fields.items() if chosen(n, f)})


def flipped_by_hand(example, kinds=(feedline.Keypoints, feedline.Planar), swap=True):
    """Reverses the pixels itself, and moves the labels of some kinds."""
    result, step = example, feedline.Transform.of([[-1, 0, example.size[1]], [0, 1, 0]])
    for name, found in example.fields.items():
        if isinstance(found, feedline.Image | feedline.Masks):
            result = result.set(**{name: tf.reverse(example[name], [1 if name == "image" else -1])})
        elif isinstance(found, (feedline.Boxes, *kinds)):
            result = result.set(**{name: replace(found, value=found.placed(step, example.canvas))})
    for name, found in example.find(feedline.Keypoints).items() if swap else ():
        result = result.take(found.parts_axis, found.mirrored_order(name))
    return result


def thrown_off(example):
    return example.warp([[1, 0, 10_000], [0, 1, 0]])

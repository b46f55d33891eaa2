"""Declared records, read eagerly."""

from dataclasses import replace

import tensorflow as tf

import feedline
import support


def read(record, fields, renderer="opencv", pixels=None):
    """The example that the format `example` makes of a dict of stored values."""
    format = feedline.build_plugin(feedline.Format, {"name": "example", "fields": fields})
    made = format(feedline.Record(tf.constant(support.proto(record))))
    return replace(made, row=support.example(renderer, pixels).row)


def flipped(example):
    return support.changed(example, {"flip": {"p": 1}})

"""Plain tf.data: the decode-only limit, and a per-record port of the stacked-hourglass reader."""

import math

import tensorflow as tf
from harness import BATCH, THREADS, serve


def decode(record):
    encoded = tf.io.parse_single_example(record, {"image/encoded": tf.io.FixedLenFeature([], tf.string)})
    return tf.io.decode_jpeg(encoded["image/encoded"], 3)[0, 0]


def hourglass(record):
    keys = {"image": tf.io.FixedLenFeature([], tf.string), "key2d": tf.io.FixedLenFeature([72], tf.float32)}
    parsed = tf.io.parse_single_example(record, keys)
    image = tf.cast(tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [64, 64, 3]), tf.float32) - 128
    x, y = tf.unstack(tf.reshape(parsed["key2d"], [36, 2]) * 64, axis=1)
    cells = tf.range(64, dtype=tf.float32)[:, None]
    heat = tf.exp(-4 * math.log(2) / 9 * ((cells - x)[None] ** 2 + (cells - y)[:, None] ** 2))
    return image, tf.stack([heat] * 4)


def build(data, job):
    folder, function = {"limit": ("boxes", decode), "hourglass": ("hourglass", hourglass)}[job]
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{data}/{folder}/*.tfrecord")).repeat()
    dataset = records.map(function, THREADS).batch(BATCH, drop_remainder=True).prefetch(2)
    return lambda: iter(dataset)


serve(build)

"""A pipeline touches only what is its own."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import atexit
atexit.register(lambda: print("at exit", int(next(own)), cv2.getNumThreads()))  # runs after Feedline's handler
import cv2, feedline, tensorflow as tf
cv2.setNumThreads(3)
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
own = iter(tf.data.Dataset.range(5, 9))
pipe = feedline.load("detection", ["renderer=graph", "image_size=[32,32]", "data.demo_records=4"])
ours = iter(pipe.dataset().take(9))
next(ours)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
slow = tf.data.Dataset.range(99).map(lambda _: tf.reduce_sum(tf.random.normal([2, 500_000]), 1))
distributed = strategy.experimental_distribute_dataset(slow.with_options(pipe.dataset().options()))
for _ in range(5):
    next(iter(distributed))  # released while its thread reads ahead
"""


FAILING = """
import dataclasses, feedline

@feedline.register
@dataclasses.dataclass(frozen=True)
class Fussy(feedline.Augmentation):
    "Fails now and then."

    def __call__(self, example, rng):
        feedline.check(rng.uniform() > 0.05, "image", "is unlucky.")
        return example

for _ in feedline.load("detection", ["image_size=[96,128]", "augment.fussy={}"]).dataset():
    pass
"""


@pytest.mark.slow
def test_a_script_that_dies_of_a_bad_record_neither_hangs_nor_aborts():
    done = subprocess.run([sys.executable, "-c", FAILING], capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "is unlucky" in done.stderr, done.stderr


@pytest.mark.slow
def test_the_users_iterators_and_opencv_threads_are_left_alone_and_a_strategys_can_be_released():
    spoiling = os.environ | {"MALLOC_PERTURB_": "165"}  # glibc then overwrites freed memory
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=300, env=spoiling)
    assert (done.returncode, done.stdout) == (0, "at exit 5 3\n"), done.stderr

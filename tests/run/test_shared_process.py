"""A pipeline touches only what is its own."""

import subprocess
import sys

import pytest

SCRIPT = """
import atexit
atexit.register(lambda: print("at exit", int(next(own)), cv2.getNumThreads()))  # runs after Feedline's handler
import cv2, feedline, tensorflow as tf
cv2.setNumThreads(3)
own = iter(tf.data.Dataset.range(5, 9))
pipe = feedline.load("detection", ["renderer=graph", "image_size=[32,32]", "data.demo_records=4"])
ours = iter(pipe.dataset().take(9))
next(ours)
"""


@pytest.mark.slow
def test_the_users_iterators_and_opencv_threads_are_left_alone():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "at exit 5 3\n"), done.stderr

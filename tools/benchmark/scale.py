"""How start-up, resuming and memory grow with the data: `tools/run python tools/benchmark/scale.py`."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import feedline  # isort: skip  (before TensorFlow starts)

import cv2
import numpy as np
import tensorflow as tf

from feedline_plugins.formats.od_api.writer import detection_features

RECORDS = 1_000_000
_START = """
import sys, time, feedline, tensorflow
start = time.perf_counter()
next(iter(feedline.load("detection", sys.argv[1:]).dataset()))
print(time.perf_counter() - start)
"""


def write(path: Path, count: int, size: tuple[int, int], instances: int) -> str:
    noise = np.random.default_rng(0).integers(0, 256, (size[0] // 8, size[1] // 8, 3), np.uint8)
    jpeg = cv2.imencode(".jpg", cv2.resize(noise, size[::-1]))[1].tobytes()
    boxes = [[0, 0, size[1] / 2, size[0] / 2]] * instances
    record = feedline.serialize(detection_features(jpeg, size, boxes, [1] * instances, [], source_id=""))
    with tf.io.TFRecordWriter(str(path)) as writer:
        for _ in range(count):
            writer.write(record)
    return f"data.files={path}"


def first_batch(overrides: list[str], step: int = 0) -> float:
    start = time.perf_counter()
    next(iter(feedline.load("detection", overrides).dataset(step)))
    return time.perf_counter() - start


def first_batch_of_a_process(override: str) -> float:
    """Feedline's own imports count here, and so does all that TensorFlow sets up once."""
    return float(subprocess.run([sys.executable, "-c", _START, override], check=True, capture_output=True).stdout)


def cpu_per_example(overrides: list[str], steps: int) -> float:
    pipe = feedline.load("detection", [*overrides, "finish=device"])
    batches = iter(pipe.dataset())
    for _ in range(2):  # the first round uses up what was made during start-up
        start = time.process_time()
        for _ in range(steps):
            next(batches)
    return (time.process_time() - start) / (steps * pipe.settings.batch_size) * 1000


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(folder: Path) -> None:
    os.environ["FEEDLINE_CACHE"] = str(folder / "cache")
    photos = write(folder / "photos", 100, (480, 640), 7)
    starts = sorted(first_batch_of_a_process(photos) for _ in range(5))
    print(f"first batch of `detection` in a new process: {starts[2]:.1f} s ({starts[0]:.1f} to {starts[-1]:.1f})")
    batches = iter(feedline.load("detection", [photos]).dataset())
    for epochs in 5, 20:
        for _ in range(epochs * 100 // 16):
            next(batches)
        print(f"peak memory after {epochs} more epochs: {peak_gb():.2f} GB")
    del batches
    for title, count, size, instances, steps in [
        ("640×480, 7 boxes", 100, (480, 640), 7, 60),
        ("ten times the records", 1000, (480, 640), 7, 60),
        ("ten times the boxes", 100, (480, 640), 70, 60),
        ("12 megapixels (39 times the pixels)", 16, (3000, 4000), 7, 10),
    ]:
        print(f"{title}: {cpu_per_example([write(folder / 'varied', count, size, instances)], steps):.2f} ms of CPU")
    few, many = ([write(folder / f"{n}", n, (8, 8), 1), "image_size=[32,32]"] for n in (100, RECORDS))
    print(f"first batch from 100 small records: {first_batch(few):.1f} s")
    print(f"from {RECORDS:,}, with the first index: {first_batch(many):.1f} s; later: {first_batch(many):.1f} s")
    print(f"from {RECORDS:,}, at step 1,000,000: {first_batch(many, 1_000_000):.1f} s")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))

"""What many records and many files add to a start: `tools/run python tools/benchmark/many_records.py`."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import feedline  # isort: skip  (before TensorFlow starts)

import tensorflow as tf

RECORDS, FILES = 10_000_000, 20_000
# It reads enough shuffled rows to touch nearly every page of the table.
_CHILD = """
import re, sys, time, feedline, tensorflow as tf
start = time.process_time()
format = {"name": "example", "fields": {"number": {"type": "int64"}}}
pipe = feedline.Pipeline({"data": {"files": sys.argv[1]}, "format": format, "batch_size": 1000})
if sys.argv[2] == "graph":
    (scope := tf.Graph().as_default()).__enter__()
    iterator, session = tf.compat.v1.data.make_initializable_iterator(pipe.dataset()), tf.compat.v1.Session()
    session.run(iterator.initializer)
    step = lambda batch=iterator.get_next(): session.run(batch)
else:
    step = iter(pipe.dataset()).get_next
step()
seconds = time.process_time() - start
for _ in range(50):
    step()
if sys.argv[2] == "graph":
    session.close()  # one that is left to Python's exit can wait for ever on its prefetching threads
peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]  # getrusage would count the parent's too
print(seconds, int(peak) / 1024)
"""


def write(folder: Path, files: int, records: int) -> Path:
    folder.mkdir()
    with tf.io.TFRecordWriter(str(first := folder / "0.tfrecord")) as writer:
        writer.write(feedline.serialize({"number": 7}))
    contents = first.read_bytes() * (records // files)
    for number in range(files):
        (folder / f"{number}.tfrecord").write_bytes(contents)
    return folder


def start(folder: Path, mode: str) -> tuple[float, float]:
    """The CPU seconds to the first batch of a new process, and its peak memory in MB."""
    printed = subprocess.run([sys.executable, "-c", _CHILD, folder, mode], check=True, capture_output=True).stdout
    seconds, peak = map(float, printed.split())
    return seconds, peak


def main(scratch: Path) -> None:
    os.environ["FEEDLINE_CACHE"] = str(scratch / "cache")
    few = write(scratch / "few", 1, 2000)
    base = {mode: start(few, mode) for mode in ("eager", "graph")}
    print(f"2,000 records: {base['eager'][0]:.1f} CPU s")
    for title, folder in [
        (f"{RECORDS:,} records", write(scratch / "records", 1, RECORDS)),
        (f"{FILES:,} files", write(scratch / "files", FILES, FILES)),
    ]:
        for when, mode in ("first start", "eager"), ("second start", "eager"), ("in a graph", "graph"):
            seconds, peak = start(folder, mode)
            print(f"{title}, {when}: {seconds:.1f} CPU s, {peak - base[mode][1]:+.0f} MB")


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))

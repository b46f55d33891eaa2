"""The loop that every contender's process runs. It needs only the standard library."""

import json
import os
import resource
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

BATCH = 16
SIDE = 640
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
THREADS = len(os.sched_getaffinity(0))


def serve(build: Callable[..., Callable[[], Iterator[object]]]) -> None:
    """`build(data, *arguments)` returns what starts an endless run of batches.

    Each line on standard input asks for a measurement of that many seconds. Between them the process is idle.
    """
    start = build(Path(sys.argv[1]), *sys.argv[2:])
    print("result null", flush=True)
    for line in sys.stdin:
        batches = start()
        next(batches)
        _drain(batches, float(line) / 2)  # empties the buffers that filled during start-up
        result = _drain(batches, float(line))
        del batches
        print("result", json.dumps(result), flush=True)


def _drain(batches: Iterator[object], seconds: float) -> dict[str, float]:
    wall, cpu, examples = time.perf_counter(), time.process_time(), 0
    while time.perf_counter() - wall < seconds:
        next(batches)
        examples += BATCH
    return {
        "rate": examples / (time.perf_counter() - wall),
        "cpu": (time.process_time() - cpu) / examples * 1000,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


def threaded(make_batch: Callable[[range], object]) -> Callable[[], Iterator[object]]:
    """Batches of consecutive example numbers, made by one thread for each core."""

    def start() -> Iterator[object]:
        with ThreadPoolExecutor(THREADS) as pool:
            waiting: deque = deque()
            for first in count(0, BATCH):
                waiting.append(pool.submit(make_batch, range(first, first + BATCH)))
                if len(waiting) > THREADS:
                    yield waiting.popleft().result()

    return start

"""Short sounds whose pitch tells their class."""

from __future__ import annotations

import numpy as np

CLASS_COUNT = 3


def tone(random: np.random.Generator, kind: int, samples: int) -> np.ndarray:
    """float32 [samples]: a swelling note with two overtones. Kind 0 is low and rises, 1 is steady, 2 high and falls."""
    progress = np.linspace(0, 1, samples)
    cycles_per_sample = (0.012, 0.04, 0.11)[kind] * random.uniform(0.9, 1.1) * (1.4, 1, 0.75)[kind] ** progress
    phase = 2 * np.pi * np.cumsum(cycles_per_sample)
    note = sum(np.sin(multiple * phase) / multiple**2 for multiple in (1, 2, 3))
    loudness = random.uniform(0.2, 0.5) * np.sin(np.pi * progress)
    return (note * loudness + random.normal(0, 0.002, samples)).astype(np.float32)

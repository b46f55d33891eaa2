"""Rotation, flip, scaling and pillars in vectorised NumPy. Its scans are already in memory, and it has no labels."""

import pickle

import numpy as np
from harness import serve, threaded

LOW, HIGH, CELL, COLUMNS = np.float32([0, -39.68, -3]), np.float32([69.12, 39.68, 1]), 0.16, 432
PILLARS, POINTS = 16000, 32


def pillars(scan, random, out, cells):
    angle, scale, flip = random.uniform(-np.pi / 4, np.pi / 4), random.uniform(0.95, 1.05), random.choice([-1, 1])
    cos, sin = np.cos(angle), np.sin(angle)
    matrix = np.diag([scale, flip * scale, scale, 1]) @ [
        [cos, -sin, 0, 0],
        [sin, cos, 0, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
    ]
    moved = np.float32(matrix) @ scan.T
    points = moved.T[((moved[:3] >= LOW[:, None]) & (moved[:3] < HIGH[:, None])).all(0)]
    column, row = ((points[:, :2] - LOW[:2]) / CELL).astype(np.int32).T
    numbers = row * COLUMNS + column
    order = np.argsort(numbers, kind="stable")
    first = np.diff(numbers[order], prepend=-1) != 0
    starts, pillar = np.flatnonzero(first), np.cumsum(first) - 1
    turn = np.arange(len(order)) - starts[pillar]
    kept = (pillar < PILLARS) & (turn < POINTS)
    out[pillar[kept], turn[kept]] = points[order[kept]]
    cells[: len(starts)] = numbers[order[starts[:PILLARS]]]


def build(data):
    scans = pickle.loads((data / "scans.pickle").read_bytes())

    def batch(numbers):
        random = np.random.default_rng(numbers[0])
        out, cells = np.zeros((len(numbers), PILLARS, POINTS, 4), np.float32), np.zeros((len(numbers), PILLARS), int)
        for row, number in enumerate(numbers):
            pillars(scans[number % len(scans)], random, out[row], cells[row])
        return out, cells

    return threaded(batch)


serve(build)

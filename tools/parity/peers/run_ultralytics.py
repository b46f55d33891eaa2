"""Draws from Ultralytics' default training input."""

import sys
from pathlib import Path

import numpy as np
import torch
from recipes import ultralytics_recipe
from samples import of_boxes, of_picture, order, stacked

WARM_UP = 128  # its partners are the photos that it read last, of which there are few at first
folder, draws = Path(sys.argv[1]), int(sys.argv[2])
dataset, rows = ultralytics_recipe(folder / "yolo", 16), []
for number in order(len(dataset), WARM_UP + draws, torch.manual_seed):
    row = dataset[number]
    picture = row["img"].permute(1, 2, 0).numpy()
    sides = row["bboxes"].numpy()[:, 2:] * picture.shape[1::-1]
    rows.append(of_picture(picture) | of_boxes(sides, row["cls"].numpy().ravel()))
np.savez(folder / "ultralytics.npz", **stacked(rows[WARM_UP:]))

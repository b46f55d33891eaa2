"""Draws from timm's DeiT recipe."""

import sys
from pathlib import Path

import numpy as np
import torch
from recipes import timm_recipe
from samples import of_labels, of_picture, of_window, order, stacked

folder, draws = Path(sys.argv[1]), int(sys.argv[2])
dataset, mix = timm_recipe(folder / "class_folders")
crop, rows, before = dataset.transform.transforms[0], [], dataset[0]
for number in order(len(dataset), draws, torch.manual_seed):
    photo, now = dataset.loader(dataset.samples[number][0]), dataset[number]
    # timm draws one share for a whole batch, so each row gets a batch of its own.
    images, labels = mix(torch.stack([now[0], before[0]]), torch.tensor([now[1], before[1]]))
    window = crop.get_params(photo, crop.scale, crop.ratio)[2:]
    picture = images[0].permute(1, 2, 0).numpy()
    rows.append(of_window(window, photo.size[::-1]) | of_picture(picture) | of_labels(labels[0].numpy()))
    before = now
np.savez(folder / "timm.npz", **stacked(rows))

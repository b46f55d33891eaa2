"""timm's DeiT recipe and Ultralytics' YOLO recipe, through a `DataLoader` on one thread."""

import torch
from harness import BATCH, serve
from recipes import timm_recipe, ultralytics_recipe


def epochs(dataset, **options):
    loader = torch.utils.data.DataLoader(dataset, BATCH, shuffle=True, drop_last=True, **options)
    while True:
        yield from loader


def build(data, peer, folder):
    torch.set_num_threads(1)
    if peer == "timm":
        dataset, mix = timm_recipe(data / folder)
        batches = (mix(*batch) for batch in epochs(dataset))
    else:
        dataset = ultralytics_recipe(data / folder, BATCH)
        batches = epochs(dataset, collate_fn=dataset.collate_fn)
    for _ in range(8):  # until the memory that the peer reuses is in place
        next(batches)
    # Ultralytics keeps the photos that it read last. A new epoch for each measurement would find too many of them.
    return lambda: batches


serve(build)

"""Feedline: an experiment and its overrides."""

from harness import BATCH, serve

import feedline


def build(data, experiment, *overrides):
    pipe = feedline.load(
        experiment, [f"batch_size={BATCH}", *(each.replace("{data}", str(data)) for each in overrides)]
    )
    dataset = pipe.dataset() if pipe.settings.training else pipe.dataset().repeat()
    return lambda: iter(dataset)


serve(build)

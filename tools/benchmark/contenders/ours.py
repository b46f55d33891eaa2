"""Feedline: an experiment and its overrides."""

from harness import BATCH, serve

import feedline


def load(data, experiment, *overrides):
    overrides = [each.replace("{data}", str(data)) for each in overrides]
    return feedline.load(experiment, [f"batch_size={BATCH}", *overrides])


def build(*arguments):
    pipe = load(*arguments)
    dataset = pipe.dataset() if pipe.settings.training else pipe.dataset().repeat()
    if pipe.settings.pixels.cache_gb and pipe.settings.pixels.cache == "memory":  # an epoch fills it
        for _ in dataset.take(pipe.steps_per_epoch + 1):
            pass
    return lambda: iter(dataset)


if __name__ == "__main__":
    serve(build)

"""What is measured in each row of a recipe, in the same way on both sides. A row gives any number of each value."""

import random

import numpy as np

MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
LUMA = (0.299, 0.587, 0.114)


def of_window(window, photo):
    """Both are a height and a width."""
    return {"crop area": np.prod(window) / np.prod(photo), "crop width over height": window[1] / window[0]}


def of_picture(picture):
    """From uint8 levels or normalised floats, with channels last."""
    levels = picture[::4, ::4] if picture.dtype == np.uint8 else picture[::4, ::4] * STD + MEAN
    grey = levels @ LUMA
    return {"brightness": grey.mean(), "contrast": grey.std(), "colourfulness": np.ptp(levels, axis=-1).mean()}


def of_labels(shares):
    """Rounded, since the smoothing is one value, on which both sides must agree."""
    mixed = shares - shares.min()
    return {"mixing share": mixed.max() / mixed.sum(), "label smoothing": round(float(shares.min()) * len(shares), 3)}


def of_boxes(sides, photos):
    """From each box's width and height, and the number of the photo that it came from."""
    areas = sides.prod(1).round()  # so that the share of a single photo is exactly 1
    return {
        "objects for each row": len(sides),
        "box size": np.sqrt(areas),
        "box width over height": sides[:, 0] / sides[:, 1],
        "mixing share": np.bincount(photos.astype(int), areas).max() / areas.sum() if areas.any() else [],
    }


def stacked(rows):
    """All values by name, and as `rows with NAME` how many rows gave them."""
    values = {name: [row[name] for row in rows if name in row] for name in set().union(*rows)}
    counts = {f"rows with {name}": sum(np.size(each) > 0 for each in own) for name, own in values.items()}
    return {name: np.hstack(own) for name, own in values.items()} | counts


def order(records, draws, seed_peer):
    """Shuffled epochs. It also seeds all that the peer draws from."""
    for seed in random.seed, np.random.seed, seed_peer:
        seed(0)
    return np.hstack([np.random.permutation(records) for _ in range(draws // records + 1)])[:draws].tolist()
